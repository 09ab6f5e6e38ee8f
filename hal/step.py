"""The control step that every board runs: from signals to a wheel command."""

import hashlib
import re
import struct
from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice
from math import isfinite
from typing import Any, NamedTuple

from hal.car import Car
from hal.controller import Controller, ControllerError, get_declared_states, validate_required_sensors
from hal.decode import Decoder
from hal.errors import format_unknown_name
from hal.frame import NO_READINGS, Frame, Wheels
from hal.quantization import COMMAND_SCALE, TRUST_SCALE, Trust, encode_readings, quantize_tick
from hal.signals import Signals

MAX_TELEMETRY_NAMES = 32  # in one run
TELEMETRY_NAME_PATTERN = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,31}")

# Iterable, but their items are characters, keys or in arbitrary order.
_NON_SEQUENCE_TYPES = (str, bytes, dict, set, frozenset)


class Tick(NamedTuple):
    """A controller's input and output in one slot.

    Attributes:
        number: The tick's index, from 0.
        frame: The decoded sensor readings.
        wheels: The command. It applies from the start of the next slot, so the next ping never depends on it.
        state: The controller's `state`, or "" if it has none.
        trust: The controller's `trust` in the order of `car.sensor_names`, or None if it has none.
        telemetry: A copy of the controller's `telemetry`, or None if it has none. It is not in the digest.
    """

    number: int
    frame: Frame
    wheels: Wheels
    state: str = ""
    trust: Trust | None = None
    telemetry: Mapping[str, float] | None = None


class Pilot:
    """Decodes signals, calls the controller, and validates and rounds its output.

    Args:
        car: The car whose signals are decoded.
        controller: The controller to call.

    Raises:
        InvalidValueError: The controller's `states` attribute is malformed, or `car` lacks a sensor in its
            `required_sensors`.
    """

    def __init__(self, car: Car, controller: Controller) -> None:
        validate_required_sensors(car, type(controller))
        self.controller = controller
        self.states = get_declared_states(controller)
        self._get_state = _make_attribute_getter(controller, "state", "")
        self._get_trust = _make_attribute_getter(controller, "trust", None)
        self._get_telemetry = _make_attribute_getter(controller, "telemetry", None)
        self._telemetry_names: set[str] = set()
        self._sensor_names = car.sensor_names
        self._decoder = Decoder(car)

    def step(self, signals: Signals) -> Tick:
        """Run the controller for one tick.

        Args:
            signals: The next tick's raw signals.

        Returns:
            The tick, with the command clamped to [-1, 1] and rounded to 0.001.

        Raises:
            ControllerError: The controller raised, or its command or an attribute is invalid.
        """
        number, controller = self._decoder.tick_count, self.controller
        frame = self._decoder.decode_signals(signals)
        try:
            command = controller.step(frame)
            state = str(self._get_state())
            trust, telemetry = self._get_trust(), self._get_telemetry()
            # Iterating over any of these values can run the controller's code.
            wheels = round_command(command)
            if trust is not None:
                trust = _round_trust(trust, self._sensor_names)
            if telemetry is not None:
                telemetry = copy_telemetry(telemetry, self._telemetry_names)
        except (KeyboardInterrupt, ControllerError):
            raise
        except BaseException as error:
            raise ControllerError.from_exception(error) from error
        if self.states is not None and state not in self.states:
            raise ControllerError(
                f"undeclared state: `state` is {state!r:.80}, "
                f"but {type(controller).__name__}.states is {self.states}"
            )
        return Tick(number, frame, wheels, state, trust, telemetry)


def _make_attribute_getter(controller: Controller, name: str, default: Any) -> Callable[[], Any]:
    """Return a getter for `name`. A property gets no `default`, which would hide its own AttributeError."""
    if isinstance(getattr(type(controller), name, None), property):
        return partial(getattr, controller, name)
    return partial(getattr, controller, name, default)


def round_command(command: Any) -> Wheels:
    """Clamp `command` to [-1, 1] and round it. Raises ControllerError unless it is two finite numbers."""
    try:
        left, right = command
        is_valid = isfinite(left) and isfinite(right) and not isinstance(command, _NON_SEQUENCE_TYPES)
    except (TypeError, ValueError, OverflowError):
        is_valid = False
    if not is_valid:
        raise ControllerError(f"step returned {command!r:.80}, where Wheels of two finite numbers are needed")
    return Wheels(
        1.0 if left > 1 else -1.0 if left < -1 else round(float(left) * COMMAND_SCALE) / COMMAND_SCALE,
        1.0 if right > 1 else -1.0 if right < -1 else round(float(right) * COMMAND_SCALE) / COMMAND_SCALE,
    )


def _round_trust(trust: Any, sensor_names: tuple[str, ...]) -> Trust:
    try:
        if isinstance(trust, Mapping):
            for name in trust:
                if name not in sensor_names:
                    raise ControllerError(
                        f"invalid trust key: {format_unknown_name('sensor', name, sensor_names)}"
                    )
            trust_values = [trust.get(name) for name in sensor_names]
        elif isinstance(trust, _NON_SEQUENCE_TYPES):
            raise TypeError
        else:
            trust_values = list(islice(trust, len(sensor_names) + 1))
        rounded = [
            None if value is None else round(float(value) * TRUST_SCALE) / TRUST_SCALE
            for value in trust_values
        ]
    except (TypeError, ValueError, OverflowError):
        raise ControllerError(
            f"trust is {trust!r:.80}, where a finite number for each sensor is needed"
        ) from None
    if len(rounded) > len(sensor_names):
        raise ControllerError(
            f"trust is too long: {trust!r:.80} has more values than the sensors {', '.join(sensor_names)}"
        )
    return (*rounded, *[None] * (len(sensor_names) - len(rounded)))


def copy_telemetry(telemetry: Any, known_names: set[str]) -> dict[str, float] | None:
    """Validate and copy `telemetry`, and add its names to the run's `known_names`. Raises ControllerError."""
    if not isinstance(telemetry, Mapping):
        raise ControllerError(
            f"telemetry is {telemetry!r:.80}, where a mapping of names to numbers is needed"
        )
    values = {}
    for name, value in telemetry.items():
        if name not in known_names:
            if not isinstance(name, str) or not TELEMETRY_NAME_PATTERN.fullmatch(name):
                raise ControllerError(
                    f"invalid telemetry name: {name!r:.80} is not an identifier of at most 32 characters"
                )
            if len(known_names) == MAX_TELEMETRY_NAMES:
                raise ControllerError(
                    f"too many telemetry names: {name!r} exceeds the limit of {MAX_TELEMETRY_NAMES}"
                )
            known_names.add(name)
        try:
            is_valid = isfinite(value)
        except (TypeError, ValueError, OverflowError):
            is_valid = False
        if not is_valid:
            raise ControllerError(f"invalid telemetry value: {name} is {value!r:.80}, not a finite number")
        values[str.__str__(name)] = float(value)
    return values or None


class Digest:
    """A hash of every frame and command, taken over their quantized values."""

    _RECORD = struct.Struct("<BHiqhh")

    def __init__(self) -> None:
        self._hash = hashlib.sha256()

    def add_tick(self, tick: Tick) -> None:
        self._hash.update(self._RECORD.pack(*quantize_tick(tick.frame, tick.wheels)))
        if tick.frame.sensors is not NO_READINGS:
            self._hash.update(encode_readings(tick.frame.sensors))

    def __str__(self) -> str:
        return self._hash.hexdigest()[:16]
