"""An HC-SR04 at the emulator's pins: it responds to each trigger with a pulse on the echo pin."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import NamedTuple

from hal import DEADLINE_US, Ping
from hal.decode import METRES_PER_US
from hal.errors import FirmwareError
from hal.glitches import Glitch, compute_edge_times, get_glitches
from hil.adapter.header_pins import ECAP_INPUT, find_emulator_pins
from hil.adapter.settings import SonarPins
from hil.pru import CYCLES_PER_US, Pruss

MIN_TRIGGER_US = 10
RISE_DELAY_US = 450
NO_ECHO_WIDTH_US = 38_000
_LATE_RISE_US = 1000
_MAX_TRIGGERS_PER_SLOT = 200


class Pulse(NamedTuple):
    """The response to a trigger. A width of 0 is no pulse, and an infinite one holds the pin high."""

    width_us: float
    delay_us: float = RISE_DELAY_US
    glitches: tuple[Glitch, ...] = ()


def convert_ping_to_pulse(ping: Ping, no_echo_width_us: float) -> Pulse:
    """Return the whole pulse of `ping`, which is truncated at the end of a slot."""
    if ping.busy:
        return Pulse(inf)
    is_truncated = ping.delay_us + ping.width_us >= DEADLINE_US
    width_us = max(ping.width_us, no_echo_width_us) if is_truncated else ping.width_us
    return Pulse(width_us if ping.width_us else 0, ping.delay_us, get_glitches(ping))


@dataclass
class PingRecord:
    """One trigger, and what the echo pin did."""

    start_cycle: int  # of the trigger's rising edge
    description: str
    distance: float = inf  # that the pulse encodes
    end_cycle: float = inf  # of the echo's falling edge
    is_late: bool = False  # the echo rose so late that the firmware may have timed out
    is_ambiguous: bool = False  # a stuck pin fell after this trigger, which resembles an echo


class EchoGenerator:
    """`get_pulse` is called on the falling edge of each valid trigger, and in each slot of a stuck pin."""

    def __init__(
        self,
        pruss: Pruss,
        core: int,
        pins: SonarPins,
        get_pulse: Callable[[], Pulse],
        on_trigger_rise: Callable[[], None],
        on_ping: Callable[[PingRecord], None],
    ) -> None:
        self._pruss, self._pins = pruss, pins
        self._get_pulse, self._on_trigger_rise, self._on_ping = get_pulse, on_trigger_rise, on_ping
        self.trigger_pins = find_emulator_pins(pins.trigger, core, is_output=True)
        self.echo_pins = find_emulator_pins(pins.echo, core, is_output=False)
        self._high_pins: set[str] = set()
        self._rise_cycle = self._slot_trigger_count = self._earliest_release_cycle = 0
        self._echo_end_cycle: float = 0
        self.last_ping: PingRecord | None = None
        self.trigger_count = self.short_trigger_count = 0
        self.min_trigger_us = inf
        self._set_echo(False, pruss.cycles)
        for pin in self.trigger_pins:
            pruss.add_edge_callback(pin, partial(self._handle_edge, pin))
            if pin.startswith("gpio"):  # as Linux would, for programs that don't write GPIO_OE
                bank, bit = map(int, pin.removeprefix("gpio").split("."))
                pruss.gpio[bank].set_direction(bit, True)

    @property
    def is_trigger_high(self) -> bool:
        return bool(self._high_pins)

    @property
    def is_echo_high(self) -> bool:
        """Whether the echo pin is high, or is about to rise."""
        return self._pruss.cycles < self._echo_end_cycle

    def start_slot(self) -> None:
        """Release a stuck echo pin if its fault has ended."""
        self._slot_trigger_count, now = 0, self._pruss.cycles
        is_stuck = self._echo_end_cycle == inf and now >= self._earliest_release_cycle
        if is_stuck and self._get_pulse().width_us != inf and self.last_ping:
            self._set_echo(False, now)
            self._echo_end_cycle = self.last_ping.end_cycle = now
            self.last_ping.is_ambiguous = True

    def _handle_edge(self, pin: str, cycle: int, level: bool) -> None:
        was_high = self.is_trigger_high
        (self._high_pins.add if level else self._high_pins.discard)(pin)
        if self.is_trigger_high and not was_high:
            self._rise_cycle = cycle
            self._on_trigger_rise()
        elif was_high and not self.is_trigger_high:
            self._slot_trigger_count += 1
            if self._slot_trigger_count > _MAX_TRIGGERS_PER_SLOT:
                raise FirmwareError(
                    f"the firmware pulsed the trigger {self._pins.trigger} more than "
                    f"{_MAX_TRIGGERS_PER_SLOT} times in one tick"
                )
            self.last_ping = self._respond_to_trigger(cycle)
            self._on_ping(self.last_ping)

    def _respond_to_trigger(self, fall_cycle: int) -> PingRecord:
        trigger_us = (fall_cycle - self._rise_cycle) / CYCLES_PER_US
        self.trigger_count += 1
        self.min_trigger_us = min(self.min_trigger_us, trigger_us)
        if trigger_us < MIN_TRIGGER_US:
            self.short_trigger_count += 1
            return PingRecord(self._rise_cycle, f"no echo, since the trigger lasted only {trigger_us:g} µs")
        if self.is_echo_high:
            description = "no echo, since the echo pin was still high at the trigger"
            return PingRecord(self._rise_cycle, description, end_cycle=self._echo_end_cycle)
        width_us, delay_us, glitches = self._get_pulse()
        echo_rise_cycle = max(fall_cycle + round(delay_us * CYCLES_PER_US), self._pruss.cycles)
        for index, time_us in enumerate(compute_edge_times(delay_us, width_us, glitches)):
            if time_us < inf:
                self._set_echo(index % 2 == 0, echo_rise_cycle + round((time_us - delay_us) * CYCLES_PER_US))
        glitch_text = ", with glitches" * bool(glitches)
        if not width_us:
            return PingRecord(self._rise_cycle, f"no pulse on the echo pin{glitch_text}")
        if width_us == inf:
            self._echo_end_cycle = inf
            self._earliest_release_cycle = echo_rise_cycle + NO_ECHO_WIDTH_US * CYCLES_PER_US
            return PingRecord(self._rise_cycle, "an echo pin that stayed high")
        self._echo_end_cycle = end_cycle = echo_rise_cycle + round(width_us * CYCLES_PER_US)
        distance, is_late = width_us * METRES_PER_US, delay_us > _LATE_RISE_US
        description = f"an echo of {width_us:.0f} µs ({distance:.3f} m)"
        description += f" that rose after {delay_us:.0f} µs" * is_late
        return PingRecord(self._rise_cycle, description + glitch_text, distance, end_cycle, is_late)

    def _set_echo(self, level: bool, cycle: int) -> None:
        level ^= self._pins.invert_echo
        for pin in self.echo_pins:
            if pin == ECAP_INPUT:
                self._pruss.ecap.set_input(level, at=cycle)
            else:
                self._pruss.set_input(pin, level, at=cycle)
