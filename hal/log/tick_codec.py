"""Encoding and decoding a tick as a JSON message. The key of an absent value is omitted.

A tick lasts about 60 µs, and `json.dumps` would take a third of that, so these messages come from templates.
"""

import json
from collections.abc import Mapping
from functools import lru_cache
from math import inf
from typing import Any

from hal.car import Car
from hal.controller import ControllerError
from hal.decode import METRES_PER_US, Decoder
from hal.frame import STATUSES, Frame, Wheels
from hal.log.records import LogEntry, Truth
from hal.quantization import Trust
from hal.sensors import SENSOR_KINDS
from hal.sensors.user import normalize_reading
from hal.signals import COMPASS_REGISTERS, Ping, Signals
from hal.step import Tick, copy_telemetry

_ENCODED_STATUSES = {status: status.encode() for status in STATUSES}
_MOTION_TEMPLATES = [b',"speed":%.5f,"turn_rate":%.3f,"stopped":' + flag for flag in (b"false", b"true")]
_encode_json = json.JSONEncoder(separators=(",", ":")).encode


class TickEncoder:
    """Encodes the ticks of one car."""

    def __init__(self, car: Car) -> None:
        self._sensor_names = car.sensor_names
        self._sonar_names = [name.encode() for name in car.sonar_names]
        self._auxiliary_names = [sensor.name for sensor in car.auxiliary_sensors]

    def build_schema_example(self, tick: Tick) -> dict[str, Any]:
        """Return a message that has every field, with the readings and the telemetry shaped as in `tick`."""
        example: dict[str, Any] = {
            "number": 0,
            "sonar": "",
            "signals": {"busy": False, "delay_us": 0, "width_us": 0, "compass": ""},
            "frame": {"status": "", "range": 0, "heading": 0, "field": 0},
            "wheels": {"left": 0, "right": 0},
            "state": "",
            "trust": dict.fromkeys(self._sensor_names, 0),
            "truth": {"x": 0, "y": 0, "heading": 0, "echo": 0, "clearance": 0, "contact": [0], "faults": [0]},
        }
        example["truth"] |= {"speed": 0, "turn_rate": 0, "stopped": False}
        if self._auxiliary_names:
            example["signals"]["sensors"] = dict.fromkeys(self._auxiliary_names, "")
            example["frame"]["sensors"] = json.loads(_encode_json(dict(tick.frame.sensors)))
        return example | ({"telemetry": dict(tick.telemetry)} if tick.telemetry else {})

    def encode_signals(self, signals: Signals) -> bytes:
        (busy, delay_us, width_us), compass, auxiliary = signals
        return b'{"busy":%s,"delay_us":%d,"width_us":%d%s%s}' % (
            b"true" if busy else b"false",
            delay_us,
            width_us,
            b"" if compass is None else b',"compass":"%s"' % compass.hex().encode(),
            self._encode_auxiliary_signals(auxiliary) if auxiliary else b"",
        )

    def encode_tick(self, tick: Tick, signals: Signals, truth: tuple[Any, ...] | None) -> bytes:
        number, (_, sonars, heading, field, fresh, readings), wheels, state, trust, telemetry = tick
        distance, status, _ = sonars[fresh]
        return b'{"number":%d,"sonar":"%s","signals":%s,"frame":{"status":"%s"%s%s%s},%s%s%s%s}' % (
            number,
            self._sonar_names[fresh],
            self.encode_signals(signals),
            _ENCODED_STATUSES[status],
            b"" if distance is None else b',"range":%.5f' % distance,  # resolves 1 µs of echo width
            b"" if heading is None else b',"heading":%.2f,"field":%.3f' % (heading, field or 0.0),
            _encode_mapping(b"sensors", readings) if self._auxiliary_names else b"",
            _encode_wheels_and_state(wheels, state),
            b"" if trust is None else _encode_trust(self._sensor_names, trust),
            _encode_mapping(b"telemetry", telemetry) if telemetry else b"",
            b"" if truth is None else _encode_truth(*truth),
        )

    def _encode_auxiliary_signals(self, signals: tuple[bytes | None, ...]) -> bytes:
        named_signals = zip(self._auxiliary_names, signals, strict=True)
        return _encode_mapping(b"sensors", {name: signal.hex() for name, signal in named_signals if signal})


def _encode_mapping(key: bytes, values: Mapping[str, Any]) -> bytes:
    present_values = {name: value for name, value in values.items() if value is not None}
    return b',"%s":%s' % (key, _encode_json(present_values).encode())


@lru_cache(maxsize=64)
def _encode_string(text: str) -> bytes:
    return json.dumps(text).encode()


@lru_cache(maxsize=64)
def _encode_wheels_and_state(wheels: Wheels, state: str) -> bytes:
    return b'"wheels":{"left":%.3f,"right":%.3f},"state":%s' % (*wheels, _encode_string(state))


@lru_cache(maxsize=64)
def _encode_trust(sensor_names: tuple[str, ...], trust: Trust) -> bytes:
    if None in trust:
        sensor_names = tuple(
            name for name, value in zip(sensor_names, trust, strict=True) if value is not None
        )
        trust = tuple(value for value in trust if value is not None)
    return _build_trust_template(sensor_names) % trust


@lru_cache(maxsize=64)
def _build_trust_template(sensor_names: tuple[str, ...]) -> bytes:
    return b',"trust":{%s}' % b",".join(b'"%s":%%.3f' % name.encode() for name in sensor_names)


def _encode_truth(
    pose: tuple[float, ...],
    echo: float | None,
    clearance: float,
    contact: tuple[float, ...] | None,
    faults: tuple[int, ...],
    speed: float | None = None,
    turn_rate: float = 0.0,
    stopped: bool = False,
) -> bytes:
    return b',"truth":{%s%s%s%s%s%s}' % (
        b'"x":%.4f,"y":%.4f,"heading":%.2f' % pose,
        b"" if echo is None else b',"echo":%.4f' % echo,
        b"" if clearance == inf else b',"clearance":%.4f' % clearance,
        b',"contact":[%.4f,%.4f]' % contact if contact else b"",
        _encode_faults(faults) if faults else b"",
        b"" if speed is None else _MOTION_TEMPLATES[stopped] % (speed, turn_rate),
    )


@lru_cache(maxsize=8)
def _encode_faults(faults: tuple[int, ...]) -> bytes:
    return b',"faults":%s' % json.dumps(faults).encode()


class TickDecoder:
    """Decodes the ticks of one log, in order."""

    def __init__(self, car: Car) -> None:
        self._car = car
        self._frame_decoder = Decoder(car)  # holds the other sonars' readings
        self._telemetry_names: set[str] = set()

    @property
    def tick_count(self) -> int:
        return self._frame_decoder.tick_count

    def decode_signals(self, fields: dict[str, Any]) -> Signals:
        auxiliary = []
        for sensor in self._car.auxiliary_sensors:
            kind = SENSOR_KINDS[sensor.kind]
            auxiliary.append(signal := _decode_hex(fields["sensors"], sensor.name, kind.signal_size))
            if signal is not None and kind.signal_size is None:
                kind.create_decoder(sensor)(signal)  # raises here, not in a replay, if it is malformed
        return Signals(
            Ping(bool(fields["busy"]), int(fields["delay_us"]), int(fields["width_us"])),
            _decode_hex(fields, "compass", COMPASS_REGISTERS.size),
            tuple(auxiliary),
        )

    def decode_tick(self, fields: dict[str, Any]) -> LogEntry:
        """Return the next entry, with its frame as logged."""
        number, wheels = self._frame_decoder.tick_count, fields["wheels"]
        if fields["number"] != number:
            raise ValueError(f"expected tick {number}, not {fields['number']!r:.20}")
        frame = self._decode_frame(fields["frame"])
        trust, telemetry, truth = fields.get("trust"), fields.get("telemetry"), fields.get("truth")
        if trust is not None:
            trust = tuple([float(trust[name]) if name in trust else None for name in self._car.sensor_names])
        if telemetry is not None:
            try:
                telemetry = copy_telemetry(telemetry, self._telemetry_names)
            except ControllerError as error:
                raise ValueError(error.message) from None
        command = Wheels(float(wheels["left"]), float(wheels["right"]))
        tick = Tick(number, frame, command, str(fields["state"]), trust, telemetry)
        return LogEntry(
            tick, self.decode_signals(fields["signals"]), None if truth is None else _decode_truth(truth)
        )

    def _decode_frame(self, fields: dict[str, Any]) -> Frame:
        if fields["status"] not in _ENCODED_STATUSES:
            raise ValueError(f"{fields['status']!r:.20} is not a status")
        heading, field = (
            (float(fields["heading"]), float(fields["field"])) if "heading" in fields else (None, None)
        )
        readings = [
            normalize_reading(fields["sensors"].get(sensor.name)) for sensor in self._car.auxiliary_sensors
        ]
        width_us = round(fields.get("range", 0) / METRES_PER_US)
        return self._frame_decoder.build_frame(fields["status"], width_us, heading, field, readings)


def _decode_hex(fields: dict[str, Any], name: str, expected_size: int | None) -> bytes | None:
    if name not in fields:
        return None
    signal = bytes.fromhex(fields[name])
    if expected_size is not None and len(signal) != expected_size:
        raise ValueError(f"the {name} has {expected_size} register bytes, not {len(signal)}")
    return signal


def _decode_truth(fields: dict[str, Any]) -> Truth:
    contact = fields.get("contact")
    motion = (
        (float(fields["speed"]), float(fields["turn_rate"]), bool(fields["stopped"]))
        if "speed" in fields
        else (None, None, None)
    )
    return Truth(
        (float(fields["x"]), float(fields["y"]), float(fields["heading"])),
        float(fields["echo"]) if "echo" in fields else None,
        float(fields.get("clearance", inf)),
        (float(contact[0]), float(contact[1])) if contact else None,
        tuple(fields.get("faults", ())),
        *motion,
    )
