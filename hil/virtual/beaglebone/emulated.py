"""A bench BeagleBone with emulated PRUs and the jumper wires connected."""

import errno
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random

from firmware import pins
from firmware.pru import layout
from hal import Car
from hal.errors import BadInput, FirmwareError
from hil.pru import CYCLES_PER_US, PruFault, Pruss
from hil.virtual.beaglebone.compass import CompassChip, FakeI2cBus, Hmc5883lChip
from hil.virtual.beaglebone.kernel import FakeMachine
from hil.virtual.beaglebone.pwm import KernelPwmDriver, PwmState

_CYCLES_PER_SECOND = CYCLES_PER_US * 1_000_000
_PRUSS_BASE_ADDRESS = layout.PHYSICAL_ADDRESS - layout.PRU_ADDRESS  # physical address of PRU address 0


class EmulatedMachine(FakeMachine):
    """Its clock is the PRUs' cycle count, which advances only while a driver waits.

    The PWM's attributes are regular files, which the watchdog process writes too. Their values are applied to
    `pruss.pwm` before the clock advances.
    """

    has_interrupts = True

    def __init__(self, root: Path, car: Car | None = None, keep_history: bool = False) -> None:
        super().__init__(root, car)
        self.pruss = Pruss()
        self.shared_ram = self.pruss.shared_ram.cast("I")
        self.compass: CompassChip = Hmc5883lChip(self.get_time)
        self.i2c = FakeI2cBus(self.compass)
        self._keep_history = keep_history  # of edges and events; it grows without bound
        self._processed_event_count = 0
        self._pending_events: set[int] = set()
        self._wired_channels: list[pins.Channel] = []
        self._pwm_driver = KernelPwmDriver(self.pruss.pwm)
        self._pwm_descriptors: dict[int, list[int]] = {}  # by channel, in the order of PwmState's fields
        self._pwm_contents: dict[int, list[bytes]] = {}  # of those files, when they were last applied
        self.connect_jumpers(car or Car())

    def connect_jumpers(self, car: Car) -> None:
        """Replace the jumpers and the overlay with those of a bench for `car`."""
        channels = [channel for channel in pins.get_channels(car) if channel.is_wired]
        for channel in self._wired_channels:
            self.pruss.unwire((1, channel.jumper.trigger_bit))
            self.pruss.unwire((0, channel.echo_bit))
        for channel in channels:
            self.pruss.wire((0, channel.trigger_bit), (1, channel.jumper.trigger_bit))
            self.pruss.wire((1, channel.jumper.echo_bit), (0, channel.echo_bit))
        self._wired_channels, self._wired_car = channels, car
        self.load_overlay(car, is_bench=True)

    def write_attribute(self, attribute: Path, text: str) -> None:
        self._apply_pwm_attributes()
        super().write_attribute(attribute, text)
        if attribute.match("device/power/control"):
            self._pwm_driver.set_power_control(text.strip())
        elif attribute.name == "export" and pins.PWM_DEVICE in attribute.resolve().parts:
            directory = attribute.with_name(self._channel_name_format.format(channel := int(text)))
            self._pwm_descriptors[channel] = [
                os.open(directory / name, os.O_RDONLY) for name in PwmState._fields
            ]
            for descriptor in self._pwm_descriptors[channel]:
                weakref.finalize(self, os.close, descriptor)
        self._apply_pwm_attributes()

    def get_time(self) -> float:
        return self.pruss.cycles / _CYCLES_PER_SECOND

    def sleep(self, seconds: float) -> None:
        with self._collect_events_and_faults():
            self.pruss.idle(round(seconds * _CYCLES_PER_SECOND))

    def wait_for_echo(self, sonar: int, timeout: float) -> bool:
        event = pins.FIRST_EVENT + sonar
        if event not in self._pending_events:
            end_cycle = self.pruss.cycles + 1 + int(timeout * _CYCLES_PER_SECOND)
            with self._collect_events_and_faults():
                if not self.pruss.run(cycles=end_cycle - self.pruss.cycles, until_event=True):
                    self.pruss.idle(end_cycle - self.pruss.cycles)  # both cores may have halted
        was_raised = event in self._pending_events
        self._pending_events.discard(event)
        return was_raised

    def randomize_state(self, seed: int) -> None:
        """Fill the registers, the RAM and the timer's count, as an earlier program may have."""
        self.pruss.randomize_state(seed)
        self.pruss.iep_count = Random(seed).getrandbits(32)

    def stop_timer(self) -> None:
        self.pruss.cores[0].write(layout.TIMER_ADDRESS - _PRUSS_BASE_ADDRESS, bytes(4))

    def start_core(self, core: int, image: bytes) -> None:
        try:
            self.pruss.cores[core].load(image)
        except (ValueError, BadInput) as error:
            raise OSError(errno.EINVAL, str(error)) from None

    def stop_core(self, core: int) -> None:
        self.pruss.cores[core].stop()

    def _apply_pwm_attributes(self) -> None:
        for channel, descriptors in self._pwm_descriptors.items():
            contents = [os.pread(descriptor, 32, 0) for descriptor in descriptors]
            if contents != self._pwm_contents.get(channel):
                self._pwm_contents[channel] = contents
                values = [int(content.partition(b"\n")[0]) for content in contents]
                self._pwm_driver.apply_state(channel, PwmState(*values))

    @contextmanager
    def _collect_events_and_faults(self) -> Iterator[None]:
        self._apply_pwm_attributes()
        try:
            yield
        except PruFault as fault:
            raise FirmwareError(f"the firmware crashed: {fault}") from None
        events = self.pruss.events
        self._pending_events.update(event for _, event in events[self._processed_event_count :])
        if self._keep_history:
            self._processed_event_count = len(events)
        else:
            self.pruss.forget_history()
