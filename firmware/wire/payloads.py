"""Message payloads. A tick is binary, so that it takes under a third of its slot; the rest are JSON."""

import json
import struct
from typing import NamedTuple

from hal import Car, ControllerError, Decoder, Ping, Signals, Tick
from hal.errors import BenchError, FirmwareError, InvalidValueError
from hal.glitches import Glitch, add_glitches, get_glitches
from hal.quantization import (
    MISSING,
    Trust,
    decode_readings,
    dequantize_tick,
    dequantize_trust,
    encode_readings,
    quantize_tick,
    quantize_trust,
)

# A request: the ping, whose first byte is busy plus twice the glitch count; the glitches; then the compass's
# signal and each auxiliary sensor's, after its length, 0 if silent.
_PING = struct.Struct("<BHH")
_GLITCH = struct.Struct("<HB")
_LENGTH = struct.Struct("<H")
# A response: status, width, heading, field, two wheels, latency and missed slots. Optional parts follow:
# "T", a count and the telemetry as doubles; JSON for what has changed; a line feed and auxiliary readings.
_TICK = struct.Struct("<BHHihhIB")
_NO_HEADING = 0xFFFF  # the heading is unsigned on the wire
_MAX_TEXT_LENGTH = 8000

_ERROR_TYPES: dict[str, type[Exception]] = {
    "controller": ControllerError,
    "value": InvalidValueError,
    "firmware": FirmwareError,
}


class TickTiming(NamedTuple):
    """The timing of one tick in real-time mode."""

    latency_us: int = 0  # from the end of the echo to the PWM update
    missed_slot_count: int = 0


def pack_signals(signals: Signals) -> bytes:
    entries = (signal or b"" for signal in (signals.compass, *signals.auxiliary))
    (busy, delay_us, width_us), glitches = signals.ping, get_glitches(signals.ping)
    payload = _PING.pack(busy + 2 * len(glitches), delay_us, width_us)
    for glitch in glitches:
        payload += _GLITCH.pack(*glitch)
    return payload + b"".join([_LENGTH.pack(len(entry)) + entry for entry in entries])


def unpack_signals(payload: bytes) -> Signals:
    flags, delay_us, width_us = _PING.unpack_from(payload)
    ping, entries, end = Ping(bool(flags & 1), delay_us, width_us), [], _PING.size + flags // 2 * _GLITCH.size
    if end > _PING.size:
        ping = add_glitches(ping, map(Glitch._make, _GLITCH.iter_unpack(payload[_PING.size : end])))
    while end < len(payload):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(payload, end)[0]
        entries.append(payload[start:end] or None)
    return Signals(ping, entries[0], tuple(entries[1:]))


class TickPacker:
    """Packs one run's ticks, in order. The state, trust and telemetry names are sent when they change."""

    def __init__(self) -> None:
        self._state = ""
        self._trust: Trust | None = None
        self._telemetry_names: list[str] = []

    def pack_tick(self, tick: Tick, timing: TickTiming) -> bytes:
        frame, wheels, state, trust = tick.frame, tick.wheels, tick.state, tick.trust
        telemetry = tick.telemetry or {}
        status_code, width_us, heading, field, left, right = quantize_tick(frame, wheels)
        heading = _NO_HEADING if heading == MISSING else heading
        payload = _TICK.pack(
            status_code,
            width_us,
            heading,
            field,
            left,
            right,
            timing.latency_us,
            min(timing.missed_slot_count, 255),
        )
        if telemetry:
            payload += struct.pack(f"<cB{len(telemetry)}d", b"T", len(telemetry), *telemetry.values())
        new_names = [] if list(telemetry) == self._telemetry_names else [list(telemetry)]
        if state != self._state or trust != self._trust or new_names:
            payload += pack_json(
                [None if state == self._state else state, trust and quantize_trust(trust), *new_names]
            )
            self._state, self._trust, self._telemetry_names = state, trust, list(telemetry)
        return payload + b"\n" + encode_readings(frame.sensors) if frame.sensors else payload


class TickUnpacker:
    def __init__(self, car: Car) -> None:
        self._decoder = Decoder(car)
        self._state = ""
        self._trust: Trust | None = None
        self._telemetry_names: list[str] = []

    def unpack_tick(self, payload: bytes) -> tuple[Tick, TickTiming]:
        status_code, width_us, heading, field, left, right, *timing = _TICK.unpack_from(payload)
        tail = payload[_TICK.size :]
        values: tuple[float, ...] = ()
        if tail.startswith(b"T"):
            values, tail = struct.unpack_from(f"<{tail[1]}d", tail, 2), tail[2 + 8 * tail[1] :]
        changes, _, readings = tail.partition(b"\n")
        if changes:
            state, quantized_trust, *new_names = json.loads(changes)
            self._telemetry_names = new_names[0] if new_names else self._telemetry_names
            self._state = self._state if state is None else state
            self._trust = quantized_trust and dequantize_trust(quantized_trust)
        tick_index = self._decoder.tick_count
        heading = MISSING if heading == _NO_HEADING else heading
        frame, wheels = dequantize_tick(
            self._decoder, status_code, width_us, heading, field, left, right, decode_readings(readings)
        )
        telemetry = dict(zip(self._telemetry_names, values, strict=True)) or None
        return Tick(tick_index, frame, wheels, self._state, self._trust, telemetry), TickTiming(*timing)


def pack_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def pack_failure(error: Exception) -> bytes:
    if isinstance(error, ControllerError):
        return pack_json(["controller", error.message[:_MAX_TEXT_LENGTH], error.details[-_MAX_TEXT_LENGTH:]])
    if isinstance(error, InvalidValueError):
        return pack_json(["value", error.message, error.key])
    kind = "firmware" if isinstance(error, FirmwareError) else "bench"
    return pack_json([kind, str(error)[-_MAX_TEXT_LENGTH:]])


def unpack_failure(payload: bytes) -> Exception:
    kind, *arguments = json.loads(payload)
    return _ERROR_TYPES.get(kind, BenchError)(*arguments)
