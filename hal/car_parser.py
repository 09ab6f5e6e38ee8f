"""Validating a car's description, and converting a `Car` back to one."""

import json
import keyword
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from difflib import get_close_matches
from math import sqrt
from pathlib import Path
from typing import Any

from hal import trig
from hal.car import DEFAULT_SONARS, MAX_SONARS, SONARS, Car, CompassMount, SonarMount
from hal.dataclass_validation import ABSENT, apply_overrides, is_absent, to_builtin_types
from hal.errors import InvalidValueError, KeyPath, format_unknown_name
from hal.sensors import BUILT_IN_KINDS
from hal.sensors.user import UserSensorConfig
from hal.signals import LONGEST_ECHO_US
from hal.value_rules import (
    format_value,
    normalize_keys,
    normalize_keyword,
    parse_flag,
    parse_keyword,
    parse_number,
    validate_keys,
)

MAX_PING_SLOTS = 32
MAX_USER_SENSORS = 8
MAX_NAME_LENGTH = 32
MIN_TICK, MAX_TICK = 0.025, 0.2

_PLAIN_KEYS = ("track", "wheel_radius", "speed", "dead_band", "lag", "mass", "left_servo", "right_servo")
_KEYS = (
    "radius",
    "size",
    *_PLAIN_KEYS,
    "tick",
    "sonars",
    "ping_order",
    "compass",
    *BUILT_IN_KINDS,
    "sensors",
)
_RESERVED_NAMES = frozenset(
    {
        *BUILT_IN_KINDS,
        *(name for kind in BUILT_IN_KINDS.values() for name in kind.sensor_names),
        *("sonars", "compass", "left_wheel", "right_wheel"),  # fault targets
        # The other columns of a trace, and the other names in a requirement.
        *("time", "x", "y", "heading", "state", "speed", "turn_rate", "stopped", "clearance", "contact"),
        *("goal_distance", "zone", "telemetry", "abs", "min", "max"),
    }
)
_I2C_PINS = ("P9_19", "P9_20")
_SONAR_RADIUS_FRACTION = 0.8  # a sonar's default distance from a round body's centre
_MAX_PROTRUSION = 0.02  # of a sonar's face beyond the outline; less than its blind zone
_TOLERANCE = 1e-4


def parse_car(description: object, directory: Path) -> Car:
    """Return the car in `description`. Raise InvalidValueError for anything but a pin conflict."""
    values = validate_keys(description, _KEYS, ())
    car = apply_overrides(_parse_body(values), {key: values.get(key) for key in _PLAIN_KEYS})
    sonars = _parse_sonars(values.get("sonars"), car)
    devices = {
        key: _parse_device(kind.config_type(), values[key], (key,))
        for key, kind in BUILT_IN_KINDS.items()
        if values.get(key) is not None
    }
    car = replace(
        car,
        tick=_parse_tick(values.get("tick"), car.tick),
        sonars=sonars,
        compass=_parse_device(CompassMount(), values.get("compass"), ("compass",)),
        devices={key: config for key, config in devices.items() if config},
        sensors=_parse_user_sensors(values.get("sensors"), {*SONARS, *sonars}),
        directory=directory,
    )
    car = replace(car, ping_order=_parse_ping_order(values.get("ping_order"), car))
    for name, mount in sonars.items():
        _validate_sonar_position(car, mount, ("sonars", name, "at"))
    _validate_wheels(car)
    if car.camera:
        car.camera.validate_view(("camera",))
    if car.compass:
        (xx, xy), (yx, yy) = car.compass.matrix
        if abs(xx * yy - xy * yx) < 1e-6:
            message = "the matrix is singular, so no heading can be computed; calibrate again"
            raise InvalidValueError(message, ("compass", "matrix"))
    return car


def describe_car(car: Car) -> dict[str, Any]:
    """Invert `parse_car`. A key that the thesis's car doesn't need is omitted if it has its default."""
    values, default_car = to_builtin_types(car), Car()
    values["sonars"] = dict.fromkeys(SONARS, ABSENT) | values["sonars"]
    values["compass"] = values["compass"] or ABSENT
    values |= values.pop("devices")
    del values["directory"], values["radius" if car.size else "size"]
    if car.ping_order == _get_default_ping_order(car):
        del values["ping_order"]
    for key in ("mass", "tick", "sensors"):
        if getattr(car, key) == getattr(default_car, key):
            del values[key]
    return values


def is_car_description(data: Mapping[str, Any]) -> bool:
    """Return whether a file with these keys describes a car. A scenario has `sensors` too, for its models."""
    values = {name.strip().lower(): value for name, value in data.items()}
    values.pop("format", None)
    if list(values) != ["sensors"]:
        return bool(values) and values.keys() <= set(_KEYS)
    sections = values["sensors"].values() if isinstance(values["sensors"], Mapping) else ()
    return any(".py" in str(section) for section in sections)


def validate_pins(car: Car, description: object) -> None:
    """Raise InvalidValueError if two parts of `car` use one pin, at a key that `description` has."""
    users_by_pin = dict.fromkeys(_I2C_PINS, "the I2C bus")
    for key, pin in sorted(_iter_pins(car), key=lambda item: _has_key(description, item[0])):
        pin = re.sub(r"_0+(?=\d)", "_", pin)
        if pin in users_by_pin:
            raise InvalidValueError(f"{pin} is used twice: here, and by {users_by_pin[pin]}", key)
        users_by_pin[pin] = ".".join(map(str, key))


def _iter_pins(car: Car) -> Iterator[tuple[KeyPath, str]]:
    parts: dict[KeyPath, Any] = {("sonars", name): mount for name, mount in car.sonars.items()}
    parts |= {("left_servo",): car.left_servo, ("right_servo",): car.right_servo}
    parts |= {(key,): config for key, config in car.devices.items()}
    for key, part in parts.items():
        for field in fields(part):
            if isinstance(pin := getattr(part, field.name), str) and pin:
                yield (*key, field.name), pin


def _has_key(description: object, key: KeyPath) -> bool:
    for name in key:
        description = (
            normalize_keys(description, ()).get(str(name)) if isinstance(description, Mapping) else None
        )
    return description is not None


def _parse_body(values: dict[str, Any]) -> Car:
    """Return the default car, with its wheels scaled to the body in `values`."""
    if values.get("size") is None:
        radius = apply_overrides(Car(), {"radius": values.get("radius")}).radius
        return Car(radius, round(1.6 * radius, 6), round(0.3 * radius, 6))
    if values.get("radius") is not None:
        raise InvalidValueError("a body has `radius` or `size`, not both", ("size",))
    width, length = size = apply_overrides((0.15, 0.22), values["size"], ("size",), (0.06, 2))
    radius = sqrt(width * width + length * length) / 2
    return Car(radius, round(0.8 * width, 6), round(0.15 * min(size), 6), size=size)


def _parse_tick(value: object, default: float) -> float:
    tick = default if value is None else parse_number(value, ("tick",))
    if tick < MIN_TICK:
        raise InvalidValueError(
            f"a tick of {tick:g} s is too short for the sonars' range: an echo from 4 m takes "
            f"{LONGEST_ECHO_US / 1e6:g} s, so the shortest tick is {MIN_TICK:g} s",
            ("tick",),
        )
    return round(parse_number(tick, ("tick",), (MIN_TICK, MAX_TICK)) * 1e6) / 1e6


def _parse_sonars(section: object, body: Car) -> dict[str, SonarMount]:
    sonars = {}
    for name, value in (dict.fromkeys(SONARS) | normalize_keys(section, ("sonars",))).items():
        key = ("sonars", name)
        if name not in SONARS:
            _validate_new_sonar(name, value, key)
        if is_absent(value, key):
            continue
        mount = apply_overrides(DEFAULT_SONARS.get(name, SonarMount((0.0, 0.0), 0.0)), value, key)
        if not _has_key(value, ("at",)):
            distance = body.compute_edge_distance(mount.bearing) * (
                1 if body.size else _SONAR_RADIUS_FRACTION
            )
            at = round(distance * trig.sin(mount.bearing), 6), round(distance * trig.cos(mount.bearing), 6)
            mount = replace(mount, at=at)
        sonars[name] = mount
        if len(sonars) > MAX_SONARS:
            raise InvalidValueError(
                f"a car has at most {MAX_SONARS} sonars, and this is one more after "
                f"{', '.join(list(sonars)[:-1])}; remove a default one with `NAME: absent`",
                key,
            )
    return sonars


def _validate_new_sonar(name: str, value: object, key: KeyPath) -> None:
    _validate_name(name, (), key)
    if isinstance(value, str) and is_absent(value, key):
        raise InvalidValueError(format_unknown_name("sonar", name, SONARS), key)
    if validate_keys(value, [field.name for field in fields(SonarMount)], key).get("bearing") is None:
        hint = "".join(f"; did you mean '{match}'?" for match in get_close_matches(name, SONARS, n=1))
        raise InvalidValueError(f"the new sonar '{name}' needs a `bearing`{hint}", key)


def _validate_name(name: str, taken_names: Collection[str], key: KeyPath) -> None:
    if not re.fullmatch(rf"[a-z][a-z0-9_]{{0,{MAX_NAME_LENGTH - 1}}}", name) or keyword.iskeyword(name):
        raise InvalidValueError(
            f"{name!r:.60} is not an identifier: a sensor's name is a letter and then letters, digits or "
            f"underscores, at most {MAX_NAME_LENGTH} in all, and not a Python keyword",
            key,
        )
    if name in _RESERVED_NAMES or name in taken_names:
        owner = "a sonar" if name in taken_names else "a built-in sensor, fault target or signal"
        raise InvalidValueError(f"the name '{name}' is taken by {owner}", key)


def _parse_device(default: Any, value: object, key: KeyPath) -> Any:
    """Return `default` with the overrides in `value`, or None if `value` is `absent` or false."""
    assert is_dataclass(default)
    if not isinstance(value, str | bool):
        return apply_overrides(default, value, key)
    if normalize_keyword(value) == ABSENT:
        return None
    try:
        return default if parse_flag(value, key) else None
    except InvalidValueError:
        message = f"expected true, {ABSENT} or keys with values, not {format_value(value)}"
        raise InvalidValueError(message, key) from None


def _parse_user_sensors(section: object, sonar_names: Collection[str]) -> dict[str, UserSensorConfig]:
    sensors = {}
    for name, value in normalize_keys(section, ("sensors",)).items():
        key = ("sensors", name)
        _validate_name(name, sonar_names, key)
        values = validate_keys({"use": value} if isinstance(value, str) else value, ("use", "params"), key)
        use, params = values.get("use"), {} if values.get("params") is None else values["params"]
        if not isinstance(use, str) or not re.fullmatch(r"[^\0]+\.py\s*:\s*\w+\s*", use):
            message = f"`use` must be file.py:Class, not {format_value(use)}"
            raise InvalidValueError(message, (*key, "use") if "use" in values else key)
        sensors[name] = UserSensorConfig(use.strip(), _parse_params(params, (*key, "params")))
        if len(sensors) > MAX_USER_SENSORS:
            raise InvalidValueError(f"a car has at most {MAX_USER_SENSORS} user-defined sensors", key)
    return sensors


def _parse_params(params: object, key: KeyPath) -> dict[str, Any]:
    """Return a copy of `params` that a log can store."""
    if not isinstance(params, Mapping):
        raise InvalidValueError(f"expected keys with values, not {format_value(params)}", key)
    try:
        return json.loads(json.dumps(dict(params), allow_nan=False))
    except (TypeError, ValueError) as error:
        message = f"a parameter is text, a finite number, a list or a mapping: {error}"
        raise InvalidValueError(message, key) from None


def _get_default_ping_order(car: Car) -> tuple[str, ...]:
    return SONARS if _has_only_thesis_sensors(car) else tuple(car.sonars)


def _has_only_thesis_sensors(car: Car) -> bool:
    """The camera doesn't count: the thesis's car has one, and a scenario adds it to any car."""
    has_other_sensors = any(sensor.kind != "camera" for sensor in car.auxiliary_sensors)
    return car.sonars.keys() <= set(SONARS) and car.compass is not None and not has_other_sensors


def _parse_ping_order(value: object, car: Car) -> tuple[str, ...]:
    key = ("ping_order",)
    if not car.sonars and (value is not None or not _has_only_thesis_sensors(car)):
        raise InvalidValueError("every sonar is absent, but a car needs at least one", ("sonars",))
    if value is None:
        return _get_default_ping_order(car)
    if not isinstance(value, list | tuple):
        raise InvalidValueError(f"expected a list of sonars' names, not {format_value(value)}", key)
    if len(value) > MAX_PING_SLOTS:
        raise InvalidValueError(f"expected at most {MAX_PING_SLOTS} names, not {len(value):,}", key)
    order = tuple(parse_keyword(name, car.sonars, "sonar", (*key, index)) for index, name in enumerate(value))
    if omitted_names := [name for name in car.sonars if name not in order]:
        raise InvalidValueError(
            f"this order leaves out {', '.join(omitted_names)}; list every sonar, or make it `absent`", key
        )
    return order


def _validate_sonar_position(car: Car, mount: SonarMount, key: KeyPath) -> None:
    outline = f"is {car.width:g} by {car.length:g}" if car.size else f"has a radius of {car.radius:g}"
    right, ahead = mount.at
    if not _is_within_body(car, right, ahead, _MAX_PROTRUSION + _TOLERANCE):
        raise InvalidValueError(f"this position is outside the car, which {outline}", key)
    # The thesis's sonars are on a deck above its round body, so they can be anywhere on it.
    if not car.size and _has_only_thesis_sensors(car):
        return
    max_depth = min(car.width, car.length) / 4
    right, ahead = right + max_depth * trig.sin(mount.bearing), ahead + max_depth * trig.cos(mount.bearing)
    if _is_within_body(car, right, ahead, -_TOLERANCE):
        raise InvalidValueError(
            f"this sonar is inside the body, which {outline}: along its bearing of {mount.bearing:g}°, "
            f"the outline must be within {max_depth:g} m",
            key,
        )


def _is_within_body(car: Car, right: float, ahead: float, margin: float) -> bool:
    if car.size:
        return abs(right) <= car.width / 2 + margin and abs(ahead) <= car.length / 2 + margin
    return sqrt(right * right + ahead * ahead) <= car.radius + margin


def _validate_wheels(car: Car) -> None:
    if car.track > car.width:
        raise InvalidValueError(f"the wheels must fit in the car, which is {car.width} wide", ("track",))
    if car.wheel_radius > car.length / 2:
        outline = f"length is {car.length}" if car.size else f"radius is {car.radius}"
        raise InvalidValueError(f"a wheel can't be larger than the car, whose {outline}", ("wheel_radius",))
