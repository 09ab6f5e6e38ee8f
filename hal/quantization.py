"""Conversion between a tick's values and the integers that the digest hashes and the link transmits."""

import json
from collections.abc import Mapping, Sequence

from hal.decode import METRES_PER_US, Decoder
from hal.frame import STATUSES, Frame, SensorValue, Wheels
from hal.sensors.user import normalize_reading

Trust = tuple[float | None, ...]  # in the order of `car.sensor_names`

MISSING = -1  # the heading and the field of a tick without a compass reading
COMMAND_SCALE = TRUST_SCALE = 1000

_STATUS_CODES = {status: code for code, status in enumerate(STATUSES)}
_encode_json = json.JSONEncoder(separators=(",", ":")).encode


def quantize_tick(frame: Frame, wheels: Wheels) -> tuple[int, int, int, int, int, int]:
    """Return the status code, echo width (µs), heading (0.01°), field (mG) and both commands (0.001)."""
    _, sonars, heading, field, fresh, _ = frame
    distance, status, _ = sonars[fresh]
    left, right = wheels
    return (
        _STATUS_CODES[status],
        0 if distance is None else round(distance / METRES_PER_US),
        MISSING if heading is None else round(heading * 100),
        MISSING if field is None else round(field * 1000),
        round(left * COMMAND_SCALE),
        round(right * COMMAND_SCALE),
    )


def dequantize_tick(
    decoder: Decoder,
    status_code: int,
    width_us: int,
    heading: int,
    field: int,
    left: int,
    right: int,
    readings: Sequence[SensorValue] = (),
) -> tuple[Frame, Wheels]:
    """Invert `quantize_tick`. `decoder` supplies the time and the other sonars' latest readings."""
    frame = decoder.build_frame(
        STATUSES[status_code],
        width_us,
        None if heading == MISSING else heading / 100,
        None if field == MISSING else field / 1000,
        readings,
    )
    return frame, Wheels(left / COMMAND_SCALE, right / COMMAND_SCALE)


def encode_readings(sensors: Mapping[str, SensorValue]) -> bytes:
    """Return `frame.sensors` as a JSON list, which represents each number exactly; b"" if there are none."""
    return _encode_json(list(sensors.values())).encode() if sensors else b""


def decode_readings(data: bytes) -> list[SensorValue]:
    """Invert `encode_readings`."""
    return [normalize_reading(value) for value in json.loads(data)] if data else []


def quantize_trust(trust: Trust) -> list[int | None]:
    return [None if value is None else round(value * TRUST_SCALE) for value in trust]


def dequantize_trust(quantized: Sequence[int | None]) -> Trust:
    return tuple([None if value is None else value / TRUST_SCALE for value in quantized])
