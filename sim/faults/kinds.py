"""The effect of each fault kind on a signal."""

from collections import deque
from collections.abc import Callable
from itertools import pairwise
from math import inf
from random import Random
from typing import Any

from hal.glitches import Glitch, add_glitches, get_glitches
from hal.signals import BUSY_PING, COMPASS_OVERFLOW, DEADLINE_US, NO_RESPONSE_PING, Ping
from sim.faults.channels import CompassChannel, SonarChannel
from sim.scenario.faults import FAULT_KINDS, Fault
from sim.sensors.compass import pack_registers
from sim.sensors.model import Channel
from sim.sensors.sonar import NO_ECHO

PIN_FAULT_KINDS = ("late_rise", "glitch")  # they alter the waveform of the pulse that the other kinds leave
_GHOST_RANGE, _GHOST_SIGMA = 0.25, 0.001
_DEFAULT_DELAYS = {"delayed": 0.5, "late_rise": 0.006}
_MIN_RISE_DELAY_US = 100
_TRIGGER_COPY = Glitch(2, 12)
_MAX_GLITCH_US = 4
_MAX_BURST_LENGTH = 3
_GLITCH_MARGIN_US = 40  # between a burst's start and a true edge. A longer burst could move that edge.
_LAST_GLITCH_US = 20_000  # before the deadline of the shortest tick


class FaultInjection:
    """One fault on one target."""

    def __init__(self, fault: Fault, channel: Channel, random: Random) -> None:
        self.fault, self.channel, self.random = fault, channel, random
        self.is_active = False
        self.sample_count = 0  # the samples taken in the fault's window
        self.first_effect_time = inf  # of the first sample that the fault changed
        # (time, input signal), oldest first. Only the entries that `stuck` and `delayed` need are kept.
        self.signal_history: deque[tuple[float, Any]] = deque(
            [] if channel.initial_signal is None else [(-1e9, channel.initial_signal)]
        )
        self.start_reading: float | None = None  # a cumulative sensor's first reading in the window
        self.delay = _DEFAULT_DELAYS.get(fault.kind, 0) if fault.delay is None else fault.delay
        self._effect = _EFFECTS_BY_KIND[fault.kind]
        default_probability = FAULT_KINDS[fault.kind].default_probability
        self._probability = default_probability if fault.probability is None else fault.probability
        # A kind that is intermittent by default calls `draw_occurrence` in its effect.
        self._skips_samples = self._probability < default_probability == 1

    def apply_fault(self, signal: Any, time: float) -> Any:
        if self.fault.kind == "delayed":
            self.signal_history.append((time, signal))
            while len(self.signal_history) > 1 and self.signal_history[1][0] <= time - self.delay + 1e-9:
                self.signal_history.popleft()
        elif self.fault.kind == "stuck" and not (self.is_active and self.signal_history):
            self.signal_history = deque([(time, signal)])
        if not self.is_active:
            return signal
        self.sample_count += 1
        if self._skips_samples and not self.draw_occurrence():
            return signal
        faulty_signal = self._effect(self, signal, time)
        if time < self.first_effect_time and faulty_signal != signal:
            self.first_effect_time = time
        return faulty_signal

    def get_parameter(self, key: str) -> float:
        value = getattr(self.fault, key)
        return getattr(self.channel.scale, key) if value is None else value

    def add_offset(self, signal: Any, offset: float) -> Any:
        return self.channel.map_reading(signal, lambda reading: reading + offset)

    def draw_occurrence(self) -> bool:
        return self.random.random() < self._probability


def _apply_stuck(injection: FaultInjection, signal: Any, time: float) -> Any:
    last_signal = injection.signal_history[0][1]
    return (
        last_signal
        if injection.fault.value is None
        else injection.channel.encode_reading(last_signal, injection.fault.value)
    )


def _apply_gaussian(injection: FaultInjection, signal: Any, time: float) -> Any:
    """Scale the thesis's N(0, 1) from a range of ±1 to the sensor's. A heading wraps; the others clip."""
    low, high = injection.channel.scale[:2]
    reading = injection.random.gauss((low + high) / 2, (high - low) / 2)
    if not isinstance(injection.channel, CompassChannel):
        reading = min(max(reading, low), high)
    return injection.channel.encode_reading(signal, reading)


def _apply_drift(injection: FaultInjection, signal: Any, time: float) -> Any:
    return injection.add_offset(
        signal,
        (injection.fault.offset or 0.0) + injection.get_parameter("rate") * (time - injection.fault.start),
    )


def _apply_crosstalk(injection: FaultInjection, signal: Any, time: float) -> Any:
    """Return the previous ping's echo or, if it had none, a random shorter range, as from a late echo."""
    assert isinstance(injection.channel, SonarChannel)
    has_occurred, fraction = injection.draw_occurrence(), injection.random.random()
    if not has_occurred or signal.width_us == 0:
        return signal
    if injection.channel.decode_signal(injection.channel.previous_ping) is not None:
        return injection.channel.previous_ping
    return injection.channel.encode_reading(
        signal, fraction * (injection.channel.decode_signal(signal) or injection.channel.scale.high)
    )


def _apply_ghost(injection: FaultInjection, signal: Any, time: float) -> Any:
    """Return an echo at `value`, unless the sonar didn't ping or a real echo arrives first."""
    assert isinstance(injection.channel, SonarChannel)
    value, sigma = injection.fault.value, injection.fault.sigma
    reading = injection.random.gauss(
        _GHOST_RANGE if value is None else value, _GHOST_SIGMA if sigma is None else sigma
    )
    ghost_ping = injection.channel.encode_reading(signal, reading)
    if ghost_ping.width_us >= signal.width_us:
        return signal
    injection.channel.has_ghost_echo = True
    return ghost_ping


def _apply_late_rise(injection: FaultInjection, signal: Ping, time: float) -> Ping:
    if signal.busy or not signal.width_us:
        return signal
    delay_us = max(round(injection.delay * 1e6), _MIN_RISE_DELAY_US)
    is_truncated = signal.delay_us + signal.width_us >= DEADLINE_US
    width_us = min(DEADLINE_US if is_truncated else signal.width_us, DEADLINE_US - delay_us)
    return Ping(False, delay_us, width_us) if width_us > 0 else NO_RESPONSE_PING


def _apply_glitch(injection: FaultInjection, signal: Ping, time: float) -> Ping:
    """Add a burst of spikes before the pulse, a burst of dips in it, and sometimes a copy of the trigger."""
    if signal.busy or get_glitches(signal):
        return signal
    random, glitches = injection.random, []
    if random.random() < 0.25:
        glitches.append(_TRIGGER_COPY)
    edge_times_us = [0, signal.delay_us, signal.delay_us + signal.width_us]
    for first_us, last_us in pairwise(edge_times_us if signal.width_us else (0, _LAST_GLITCH_US)):
        first_us, last_us = first_us + _GLITCH_MARGIN_US, min(last_us, _LAST_GLITCH_US) - _GLITCH_MARGIN_US
        if first_us <= last_us:
            start_us = random.randint(first_us, last_us)
            for _ in range(random.randint(1, _MAX_BURST_LENGTH)):
                glitches.append(Glitch(start_us, width_us := random.randint(1, _MAX_GLITCH_US)))
                start_us += width_us + random.randint(2, 8)
    return add_glitches(signal, glitches)


def _apply_interference(injection: FaultInjection, signal: Any, time: float) -> Any:
    assert isinstance(injection.channel, CompassChannel)
    return (
        signal
        if injection.channel.decode_signal(signal) is None
        else injection.channel.add_field(signal, *injection.fault.field)
    )


def _apply_saturated(injection: FaultInjection, signal: Any, time: float) -> Any:
    if isinstance(injection.channel, CompassChannel):
        return pack_registers(COMPASS_OVERFLOW, COMPASS_OVERFLOW, COMPASS_OVERFLOW)
    return injection.channel.encode_reading(signal, injection.channel.scale.high)


def _apply_weak(injection: FaultInjection, signal: Any, time: float) -> Any:
    """Multiply the reading by `gain` or, for a cumulative sensor, its change since the window opened."""
    if injection.channel.is_cumulative and injection.start_reading is None:
        injection.start_reading = injection.channel.decode_signal(signal)
    origin, gain = injection.start_reading or 0.0, injection.fault.gain
    return injection.channel.map_reading(signal, lambda reading: origin + (reading - origin) * gain)


_EFFECTS_BY_KIND: dict[str, Callable[[FaultInjection, Any, float], Any]] = {
    "off": lambda injection, signal, time: injection.channel.silent_signal,
    "stuck": _apply_stuck,
    "zero": lambda injection, signal, time: injection.channel.encode_reading(signal, 0.0),
    "uniform": lambda injection, signal, time: injection.channel.encode_reading(
        signal, injection.random.uniform(*injection.channel.scale[:2])
    ),
    "gaussian": _apply_gaussian,
    "noise": lambda injection, signal, time: injection.add_offset(
        signal, injection.random.gauss(0.0, injection.get_parameter("sigma"))
    ),
    "bias": lambda injection, signal, time: injection.add_offset(signal, injection.get_parameter("offset")),
    "drift": _apply_drift,
    "delayed": lambda injection, signal, time: injection.signal_history[0][1],
    "intermittent": lambda injection, signal, time: (
        injection.channel.silent_signal if injection.draw_occurrence() else signal
    ),
    "blind": lambda injection, signal, time: NO_ECHO,
    # The echo pin rises on the first ping and never falls.
    "stuck_high": lambda injection, signal, time: NO_ECHO if injection.sample_count == 1 else BUSY_PING,
    "crosstalk": _apply_crosstalk,
    "ghost": _apply_ghost,
    "late_rise": _apply_late_rise,
    "glitch": _apply_glitch,
    "interference": _apply_interference,
    "saturated": _apply_saturated,
    "weak": _apply_weak,
}
