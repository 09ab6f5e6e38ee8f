"""Executes the guest's PRUs on the emulator, through the guest's RAM."""

import threading
import time
from contextlib import contextmanager

import numpy as np

from firmware.pru import layout
from hil.pru.control import ENABLE, RUNSTATE
from hil.pru.devices import epwm
from hil.virtual.beaglebone.emulated import EmulatedMachine

CONTROL_ADDRESSES = 0x4A32_2000, 0x4A32_4000
INSTRUCTION_RAM_ADDRESSES = 0x4A33_4000, 0x4A33_8000
INSTRUCTION_RAM_SIZE = 8192
PWMSS_ADDRESS = 0x4830_2000
# The registers that pwm-tiehrpwm writes. AQSFRC comes before AQCSFRC, whose load mode it sets.
PWM_OFFSETS = (
    epwm.TBCTL,
    epwm.TBPRD,
    epwm.CMPA,
    epwm.CMPB,
    epwm.AQCTLA,
    epwm.AQCTLB,
    epwm.AQSFRC,
    epwm.AQCSFRC,
)
POLL_INTERVAL = 0.002
MAX_STEP = 0.1  # seconds; on a loaded host, each step would otherwise be longer than the last


class PruBridge:
    """Runs the instructions that remoteproc loaded while it has a core enabled, with a bench's jumpers.

    The emulated ePWM follows the guest's registers, and `pulse_widths_ns` is measured on its outputs.
    """

    def __init__(self, guest, directory):
        self.machine = EmulatedMachine(directory)
        self.machine.sleep(0.001)  # compiles the emulator
        self._guest = guest
        self._guest_words = np.asarray(guest.map_memory(layout.PHYSICAL_ADDRESS, layout.SIZE))
        self._emulated_words = np.asarray(self.machine.shared_ram)
        self._pwm_registers = guest.map_memory(PWMSS_ADDRESS, 0x280, "H")
        self._copied_pwm_values = {}
        self.machine.pruss.pwm.set_clocks(module=True, time_base=True)
        self.pulse_widths_ns = 0, 0

    def advance(self, seconds):
        for core, control_address, code_address in zip(
            self.machine.pruss.cores, CONTROL_ADDRESSES, INSTRUCTION_RAM_ADDRESSES, strict=True
        ):
            control = self._guest.map_memory(control_address, 4)
            if not control[0] & ENABLE:
                core.stop()
            elif not control[0] & RUNSTATE:  # each start overwrites the whole register
                control[0] |= RUNSTATE
                core.load(bytes(self._guest.map_memory(code_address, INSTRUCTION_RAM_SIZE)))
        initial_words = self._guest_words.copy()
        if not np.array_equal(initial_words, self._guest_words):  # the guest is writing
            return
        self._emulated_words[:] = initial_words
        self.machine.sleep(seconds)
        self._exchange_pwm_registers()
        changed_indices = np.flatnonzero(self._emulated_words != initial_words)
        # In descending order, because a record follows its sequence number.
        self._guest_words[changed_indices[::-1]] = self._emulated_words[changed_indices[::-1]]

    def _exchange_pwm_registers(self):
        device = self.machine.pruss.pwm
        for offset in PWM_OFFSETS:
            if (value := self._pwm_registers[offset // 2]) != self._copied_pwm_values.get(offset):
                device.write_halfword(offset, value)
            elif offset in (epwm.AQCTLA, epwm.AQCTLB) and device.read_halfword(offset) != value:
                value = self._pwm_registers[offset // 2] = device.read_halfword(offset)  # by the failsafe
            self._copied_pwm_values[offset] = value
        self.pulse_widths_ns = device.get_pulse_widths_ns()

    @contextmanager
    def run_in_background(self):
        stop_event = threading.Event()

        def follow_wall_clock():
            last_time = time.monotonic()
            while not stop_event.wait(POLL_INTERVAL):
                elapsed_time, last_time = (now := time.monotonic()) - last_time, now
                self.advance(min(elapsed_time, MAX_STEP))

        (thread := threading.Thread(target=follow_wall_clock)).start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()
