"""Tests of the wire protocol without a port: each request is executed once, despite corruption or loss."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware.wire import (
    Deframer,
    Message,
    MessageKind,
    ProtocolError,
    Requester,
    Responder,
    compute_transmission_time,
    encode_message,
    encode_notification,
)
from firmware.wire.payloads import TickPacker, TickTiming, TickUnpacker, pack_signals, unpack_signals
from hal import TICK, Car, Pilot, Ping, Signals

messages = st.builds(
    Message,
    st.sampled_from(MessageKind),
    st.integers(0, 2**32 - 1),
    st.integers(0, 2**16 - 1),
    st.binary(max_size=40) | st.binary(min_size=190, max_size=700),
    st.integers(0, 255),
)
signals = st.builds(
    Signals,
    st.builds(Ping, st.booleans(), st.integers(0, 29_500), st.integers(0, 29_500)),
    st.none() | st.binary(min_size=6, max_size=6),
    st.just(()),
)


def test_encode_message_matches_reference_bytes():
    assert (
        encode_message(Message(MessageKind.TICK, 0x11223344, 7, b"hi", version=1)).hex()
        == "000801034433221107076869b056e01200"
    )


@given(st.lists(st.tuples(st.binary(max_size=400), messages), max_size=5), st.integers(1, 300))
def test_deframer_decodes_after_noise_with_any_chunk_size(parts, chunk_size):
    stream, deframer = b"".join(noise + encode_message(message) for noise, message in parts), Deframer()
    decoded_messages = [
        message
        for offset in range(0, len(stream), chunk_size)
        for message in deframer.feed_bytes(stream[offset : offset + chunk_size])
    ]
    assert decoded_messages == [message for _, message in parts]


@given(messages, st.lists(st.tuples(st.integers(0), st.integers(0, 3), st.binary(max_size=3)), min_size=1))
def test_deframer_never_decodes_corrupt_frame_as_other_message(message, edits):
    data = bytearray(encode_message(message))
    for position, length, replacement in edits:
        start = position % (len(data) + 1)
        data[start : start + length] = replacement
    assert set(Deframer().feed_bytes(bytes(data))) <= {message}


@given(
    st.lists(
        st.builds(
            Message, st.integers(0, 255), st.just(1), st.integers(0, 3), st.binary(max_size=9), st.just(2)
        )
    )
)
def test_session_handles_arbitrary_messages_with_valid_crc(random_messages):
    responder, requester = Responder(), Requester(1)
    requester.build_request(MessageKind.HELLO)
    for message in random_messages:
        responder.feed_bytes(encode_message(message), 0)
        try:
            requester.feed_bytes(encode_message(message))
        except ProtocolError as error:
            assert "echoes" in str(error) or "restarted" in str(error) or "another run" in str(error)
    assert len(responder.pending_requests) <= 4


def exchange_requests(payloads, transmit):
    """Return the payloads that the responder executed and the requester received, with two in flight."""
    requester, responder, executed, received = Requester(7), Responder(), [], []
    outgoing, request_history, response_history = b"", [], []
    for _ in range(len(payloads) * 200):
        while requester.pending_count < (2 if received else 1) and len(
            received
        ) + requester.pending_count < len(payloads):
            kind = MessageKind.CALL if received else MessageKind.HELLO
            outgoing += requester.build_request(kind, payloads[len(received) + requester.pending_count])
        incoming = responder.feed_bytes(
            transmit(outgoing or requester.build_retransmission(), request_history), 0
        )
        while responder.pending_requests:
            executed.append(responder.pending_requests[0].payload)
            incoming += responder.build_response(
                responder.pending_requests[0], MessageKind.DONE, executed[-1][::-1]
            )
        requester.feed_bytes(transmit(incoming, response_history))
        outgoing = b""
        while requester.pending_count and requester.has_response:
            received.append(requester.pop_response().payload[::-1])
        if len(received) == len(payloads):
            break
    return executed, received


@given(st.lists(st.binary(max_size=600), min_size=1, max_size=12), st.integers(0))
def test_session_executes_requests_once_in_order_on_lossy_link(payloads, seed):
    rng = Random(seed)

    def transmit(data, history):
        history.append(data)
        data = bytearray(rng.choice([data, data, data * 2, b"", rng.choice(history) + data]))
        if data and rng.random() < 0.5:
            data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        return bytes(data)

    assert exchange_requests(payloads, transmit) == (payloads, payloads)


def test_sequence_number_wraps_around():
    payloads = [b"%d" % number for number in range(66_000)]
    assert exchange_requests(payloads, lambda data, history: data) == (payloads, payloads)


def test_responder_rejects_replayed_session():
    requester, responder = Requester(7), Responder()
    session_bytes = requester.build_request(MessageKind.HELLO) + requester.build_request(
        MessageKind.CALL, b"drive"
    )
    responder.feed_bytes(session_bytes + encode_notification(MessageKind.BYE, 7), 0)
    responses = Deframer().feed_bytes(responder.feed_bytes(session_bytes, 0))
    assert not responder.pending_requests
    assert [response.kind for response in responses] == [MessageKind.REFUSED] * 2


def test_session_reports_version_mismatch():
    responder, requester = Responder(), Requester(7)
    (response,) = Deframer().feed_bytes(
        responder.feed_bytes(encode_message(Message(MessageKind.HELLO, 7, 0, version=1)), 0)
    )
    assert (response.kind, response.version, responder.session) == (MessageKind.REFUSED, 2, None)
    with pytest.raises(ProtocolError, match="version 1"):
        requester.feed_bytes(encode_message(response._replace(version=1)))


class ScriptedController:
    def step(self, frame):
        return self.wheels


numbers = st.floats(-1e9, 1e9)
decisions = st.tuples(
    st.tuples(numbers, numbers),
    st.sampled_from(["", "cruise"]) | st.text(),
    st.none() | st.lists(st.none() | numbers, max_size=6),
)


@given(st.lists(st.tuples(signals, decisions), max_size=8))
def test_signals_and_ticks_round_trip(steps):
    controller, packer, unpacker = ScriptedController(), TickPacker(), TickUnpacker(Car())
    pilot = Pilot(Car(), controller)
    for sent_signals, (controller.wheels, controller.state, controller.trust) in steps:
        assert unpack_signals(pack_signals(sent_signals)) == sent_signals
        tick = pilot.step(sent_signals)
        assert unpacker.unpack_tick(packer.pack_tick(tick, TickTiming(123_456, 2))) == (
            tick,
            TickTiming(123_456, 2),
        )


auxiliary_signals = st.tuples(
    *(st.none() | st.binary(min_size=size, max_size=size) for size in (4, 4, 2, 1)),
    st.sampled_from([None, b"0.1", b"[1,null,2.5e-9]", b"true"]),
)
telemetry = st.none() | st.dictionaries(st.sampled_from(["x_estimate", "y_estimate", "gain"]), numbers)


@given(
    st.lists(
        st.tuples(signals, auxiliary_signals, st.dictionaries(st.just("gyro"), numbers), telemetry),
        max_size=6,
    )
)
def test_auxiliary_signals_and_telemetry_round_trip(steps):
    devices = {"encoders": True, "gyro": True, "bumper": True, "sensors": {"tof": "tof.py:TimeOfFlight"}}
    car = Car.from_dict(devices | {"sonars": {"rear": {"bearing": 180}}})
    controller, packer, unpacker = ScriptedController(), TickPacker(), TickUnpacker(car)
    controller.wheels, controller.trust, controller.telemetry = (0, 0), None, None
    pilot = Pilot(car, controller)
    for sent_signals, auxiliary, controller.trust, controller.telemetry in steps:
        sent_signals = sent_signals._replace(auxiliary=auxiliary)
        assert unpack_signals(pack_signals(sent_signals)) == sent_signals
        tick = pilot.step(sent_signals)
        assert unpacker.unpack_tick(packer.pack_tick(tick, TickTiming()))[0] == tick


def test_tick_with_state_and_trust_fits_third_of_slot():
    controller, sent_signals = ScriptedController(), Signals(Ping(False, 450, 5000), b"\1" * 6)
    controller.wheels, controller.state, controller.trust = (1, -1), "pre_wall_follow", [1.0] * 6
    response = TickPacker().pack_tick(Pilot(Car(), controller).step(sent_signals), TickTiming())
    round_trip_bytes = encode_message(
        Message(MessageKind.TICK, 1, 1, pack_signals(sent_signals))
    ) + encode_message(Message(MessageKind.DONE, 1, 1, response))
    assert compute_transmission_time(len(round_trip_bytes)) < TICK / 3
    assert compute_transmission_time(384) == pytest.approx(1 / 30)
