"""An emulator of the AM335x's two PRU cores, with their pins, peripherals and a debugger."""

from hil.pru.core import Core, PruFault
from hil.pru.debugger import DebugStop
from hil.pru.disassembler import disassemble
from hil.pru.pruss import CYCLES_PER_US, Pruss
from hil.pru.rpmsg import RpmsgMessage

__all__ = ["CYCLES_PER_US", "Core", "DebugStop", "PruFault", "Pruss", "RpmsgMessage", "disassemble"]
