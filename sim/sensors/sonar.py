"""The HC-SR04 model, which converts an echo's path length to the pulse on the echo pin."""

from math import cos, radians, sin
from random import Random

from hal import DEADLINE_US, SHORTEST_ECHO_US, Ping
from hal.decode import compute_speed_of_sound
from hal.signals import BUSY_PING
from sim.scenario import Scenario
from sim.sensors.beam import ECHO_LIMIT_JITTER, measure_beam_range, measure_ray_range
from sim.world.physics import PhysicsWorld
from sim.world.surfaces import MAX_RANGE

RISE_DELAY_US = 450  # from the trigger to the echo pin's rise
NO_ECHO = Ping(False, RISE_DELAY_US, DEADLINE_US - RISE_DELAY_US)
BLIND_ZONE = 0.02
_BASE_JITTER, _JITTER_PER_METRE = 0.0004, 0.0005
_RANGE_PER_CYCLE = 0.0043  # the detector sometimes fires one 40 kHz cycle late
_LATE_PROBABILITY_PER_METRE = 0.1
_MIN_FALSE_ECHO_RANGE = 0.05


def make_echo_pulse(width_us: float) -> Ping:
    """Return a pulse of `width_us`, rounded and clamped to the range that the sonar and firmware support."""
    return Ping(False, RISE_DELAY_US, min(max(round(width_us), SHORTEST_ECHO_US), NO_ECHO.width_us))


class Sonar:
    def __init__(self, name: str, scenario: Scenario, world: PhysicsWorld) -> None:
        self.true_range: float | None = None  # the last ping's range without noise or faults
        self._world, self._model = world, scenario.sensors.sonar
        self._mount = scenario.car.model.sonars[name]
        self._us_per_metre = 2e6 / compute_speed_of_sound(scenario.world.temperature)
        self._random = Random(f"{scenario.seed}/{name}")
        self._pulse_end_time = -1.0
        variation = world.variation
        self._bearing = self._mount.bearing + variation[f"sonar_bearing.{name}"]
        self._echo_limit = self._model.echo_limit + variation[f"echo_limit.{name}"]
        self._miss_probability = variation["missed_echo"]
        # Conditional on no miss, so that `false_echo` is a fraction of all pings.
        self._false_probability = min(variation["false_echo"] / (1 - self._miss_probability or 1), 1.0)
        self._draw_miss = Random(f"{scenario.seed}/variation/missed_echo/{name}").random
        self._draw_false = Random(f"{scenario.seed}/variation/false_echo/{name}").random

    def end_pulse(self) -> None:
        """Release the echo pin, which is otherwise held for `no_echo_pulse` after a ping without an echo."""
        self._pulse_end_time = -1.0

    def simulate_ping(self, time: float) -> Ping:
        # Draw the same number of values on every ping, so that its noise is independent of earlier echoes.
        draw, model = self._random.random, self._model
        limit_jitter, range_jitter, late_cycle_draw = draw() - draw(), self._random.gauss(), draw()
        is_missed, false_draw = self._draw_miss() < self._miss_probability, self._draw_false()
        x, y, heading = self._world.pose
        right, ahead = self._mount.at
        east, north = sin(radians(heading)), cos(radians(heading))
        x, y = x + right * north + ahead * east, y - right * east + ahead * north
        if is_ideal := model.model == "ray":
            distance = measure_ray_range(self._world, x, y, heading + self._bearing)
        else:
            echo_limit = self._echo_limit + ECHO_LIMIT_JITTER * limit_jitter
            distance = measure_beam_range(self._world, x, y, heading + self._bearing, echo_limit)
        self.true_range = distance
        if time < self._pulse_end_time:
            return BUSY_PING
        if (
            false_draw < self._false_probability
            and not is_missed
            and (distance or MAX_RANGE) > _MIN_FALSE_ECHO_RANGE
        ):
            fraction = false_draw / self._false_probability  # uniform, given the condition
            distance = _MIN_FALSE_ECHO_RANGE + fraction * ((distance or MAX_RANGE) - _MIN_FALSE_ECHO_RANGE)
            return make_echo_pulse(distance * self._us_per_metre)
        if distance is None or is_missed:
            self._pulse_end_time = time + RISE_DELAY_US / 1e6 + model.no_echo_pulse
            return NO_ECHO
        if not is_ideal:
            # In the blind zone the transducer is still ringing, so only a later echo is detected.
            if distance < BLIND_ZONE:
                distance += BLIND_ZONE + distance
            late_cycle_bias = (
                _RANGE_PER_CYCLE if late_cycle_draw < _LATE_PROBABILITY_PER_METRE * distance else 0.0
            )
            distance += model.noise * (
                range_jitter * (_BASE_JITTER + _JITTER_PER_METRE * distance) + late_cycle_bias
            )
        return make_echo_pulse(distance * self._us_per_metre)
