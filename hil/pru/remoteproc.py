"""Provides a firmware's resources before it starts, as Linux's remoteproc does."""

import struct
from collections.abc import Iterable

from hil.pru import bus, intc
from hil.pru.address_space import AddressSpace
from hil.pru.resource_table import MAX_CARVEOUT_BYTES, InterruptRoute, ResourceTable
from hil.pru.rpmsg import RPMSG_BYTES, TO_LINUX_EVENTS, Rpmsg

_ANY_ADDRESS = 0xFFFF_FFFF
_CORE_POOL_BYTES = 2 * MAX_CARVEOUT_BYTES
_POOL_ADDRESS = bus.DDR_END - 2 * _CORE_POOL_BYTES
_PAGE_BYTES = 4096


def provide_resources(memory: AddressSpace, core_number: int, table: ResourceTable, rpmsg: Rpmsg) -> None:
    """Route the interrupts, allocate the carveouts and start RPMsg, as `table` requests."""
    pool_address = _POOL_ADDRESS + core_number * _CORE_POOL_BYTES
    if table.rpmsg:  # the device tree routes this event
        _route_interrupts(
            memory, [InterruptRoute(TO_LINUX_EVENTS[core_number], 2 + core_number, 2 + core_number)]
        )
    _route_interrupts(memory, table.routes)
    rpmsg.start(table, pool_address)
    free_address = pool_address + RPMSG_BYTES
    for entry_address, length in table.carveouts:
        (device_address,) = struct.unpack("<I", memory.read_bytes(core_number, entry_address + 4, 4))
        addresses = free_address if device_address == _ANY_ADDRESS else device_address, free_address
        memory.write_bytes(core_number, entry_address + 4, struct.pack("<2I", *addresses))
        free_address += length + -length % _PAGE_BYTES


def _route_interrupts(memory: AddressSpace, routes: Iterable[InterruptRoute]) -> None:
    for event, channel, host in routes:
        for offset, value in (
            (intc.CMR + event, channel),
            (intc.HMR + channel, host),
            (intc.SICR, event),
            (intc.EISR, event),
            (intc.HIEISR, host),
            (intc.GER, 1),
        ):
            memory.write_bytes(0, bus.INTC + offset, bytes([value]))
