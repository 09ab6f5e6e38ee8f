import json
import math
import random
from contextlib import suppress

import pytest
from mcap.reader import make_reader
from mcap.writer import Writer

from hal import Car, Digest, Pilot, Ping, Setup, Signals, Wheels
from hal.errors import BadInput
from hal.log import Header, Log, LogWriter, Truth, writer
from hal.replay import replay
from hal.signals import COMPASS_REGISTERS

HEADER = Header("a drive", "real", Setup(30.0, Car.from_dict({"radius": 0.2})), "custom.py:Fake", {"gap": 2})


class FakeController:
    def __init__(self, mismatch_tick=math.inf, failure_tick=math.inf):
        self.mismatch_tick, self.failure_tick, self.tick_number = mismatch_tick, failure_tick, -1

    def step(self, frame):
        self.tick_number += 1
        if self.tick_number == self.failure_tick:
            raise ValueError("lost")
        distance = frame.sonars.front.range or 4
        self.state = 'near "é" <b>\n' if distance < 2 else "far"
        self.trust = {"front": distance / 4} if self.tick_number % 2 else [0.5] * 6
        return Wheels(
            distance / 4, (frame.heading or 0) / -360 if self.tick_number < self.mismatch_tick else 1
        )


def generate_ticks(tick_count):
    generator, pilot = random.Random(1), Pilot(HEADER.setup.car, FakeController())
    for _ in range(tick_count):
        width = generator.choice(
            [0, 29_050, generator.randrange(116, 23_300), generator.randrange(116, 23_300)]
        )
        registers = COMPASS_REGISTERS.pack(*(generator.randrange(-400, 400) for _ in "xzy"))
        signals = Signals(
            Ping(generator.random() < 0.1, 450, width), registers if generator.random() < 0.9 else None
        )
        yield pilot.step(signals), signals


def write_log(log_path, tick_count=100, finish=True):
    with LogWriter(log_path, HEADER) as log:
        for tick, signals in generate_ticks(tick_count):
            log.write_tick(tick, signals)
        if finish:
            log.write_result({"ended": "manually"})
    return log_path


@pytest.fixture
def log_path(tmp_path):
    return tmp_path / "run.mcap"


def test_log_round_trips_header_ticks_and_result(log_path):
    log = Log(write_log(log_path, 500))
    assert list(log) == [(tick, signals, None) for tick, signals in generate_ticks(500)]
    assert log.header._replace(folder=".") == HEADER
    assert (log.result, log.is_truncated) == ({"ended": "manually"}, False)


def test_log_round_trips_truth_and_images(log_path):
    truths = [Truth((1.5, -2, 90), 0.25, 0.0, (1.6, -2), (0, 2)), Truth((0, 0, 0), None, math.inf, None, ())]
    with LogWriter(log_path, HEADER) as log:
        for (tick, signals), truth in zip(generate_ticks(2), truths, strict=True):
            log.write_tick(tick, signals, truth)
        log.write_image(b"\xff\xd8\x00")
    assert [entry.truth for entry in Log(log_path)] == truths
    assert list(Log(log_path).iter_images()) == [(0.03, "rgb", "jpeg", b"\xff\xd8\x00")]


def test_mcap_reader_yields_json_ticks_in_order(log_path):
    with write_log(log_path).open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        messages = [json.loads(message.data) for _, _, message in reader.iter_messages(topics=["/tick"])]
    assert [message["number"] for message in messages] == list(range(100))


def test_log_reads_up_to_truncation_at_any_offset(log_path):
    content, tick_counts = write_log(log_path).read_bytes(), set()
    for size in [*range(20), *range(20, content.index(b"manually"), 211)]:
        log_path.write_bytes(content[:size])
        try:
            result = replay(Log(log_path), FakeController())
        except BadInput as error:
            assert "no tick" in error.message or size < 8
            tick_counts.add(0)
        else:
            assert result.matches and result.is_truncated
            tick_counts.add(result.tick_count)
    assert tick_counts >= {0, 30, 60, 90}


def test_log_treats_trailing_zeros_as_truncation(log_path):
    content = write_log(log_path).read_bytes()
    for size in range(len(content) // 2, content.index(b"manually"), 997):
        log_path.write_bytes(content[:size] + bytes(len(content) - size))
        result = replay(Log(log_path), FakeController())
        assert result.matches and result.is_truncated and result.tick_count >= 30


def test_log_yields_no_altered_entry_after_bit_flip(log_path):
    content, entries = write_log(log_path, 3).read_bytes(), list(Log(log_path))
    for offset in [*range(160), *range(160, len(content), 53)]:
        log_path.write_bytes(content[:offset] + bytes([content[offset] ^ 64]) + content[offset + 1 :])
        with suppress(BadInput):
            assert list(Log(log_path)) == entries


def test_writer_buffers_less_than_one_second(log_path):
    with LogWriter(log_path, HEADER) as log:
        for tick, signals in generate_ticks(100):
            log.write_tick(tick, signals)
            if tick.number >= 33:
                assert len(list(Log(log_path))) > tick.number - 33


def test_writer_flushes_by_wall_clock_in_slow_run(log_path, monkeypatch):
    monkeypatch.setattr(writer, "monotonic", iter(range(100)).__next__)
    with LogWriter(log_path, HEADER) as log:
        log.write_tick(*next(generate_ticks(1)))
        assert len(list(Log(log_path))) == 1


def test_replay_rejects_empty_log(log_path):
    with pytest.raises(BadInput, match="no tick"):
        replay(Log(write_log(log_path, 0)), FakeController())


def test_log_reports_changed_digit_as_damage(log_path):
    log_path.write_bytes(write_log(log_path).read_bytes().replace(b'"delay_us":450', b'"delay_us":451', 1))
    with pytest.raises(BadInput, match="damaged"):
        list(Log(log_path))


def test_log_rejects_foreign_files_and_newer_format(log_path, monkeypatch):
    log_path.write_text("seed: 1\nduration: 4\n")
    with pytest.raises(BadInput, match="not an MCAP log"):
        Log(log_path)
    foreign_writer = Writer(str(log_path))
    foreign_writer.start()
    foreign_writer.finish()
    with pytest.raises(BadInput, match="not written by sonarbench"):
        Log(log_path)
    monkeypatch.setattr(writer, "FORMAT_VERSION", 2)
    with pytest.raises(BadInput, match="format 2"):
        Log(write_log(log_path))


def test_writer_replaces_existing_log_only_when_finished(log_path):
    original_content = write_log(log_path, 10).read_bytes()
    write_log(log_path, 20, finish=False)
    write_log(log_path, 30, finish=False)
    write_log(log_path, 0)
    assert log_path.read_bytes() == original_content
    write_log(log_path, 40)
    tick_counts = {file.name: len(list(Log(file))) for file in log_path.parent.iterdir()}
    assert tick_counts == {"run.mcap": 40, "run.partial.mcap": 20, "run.partial-2.mcap": 30}


def test_replay_reports_first_mismatch(log_path):
    log, digest = Log(write_log(log_path)), Digest()
    for tick, _ in generate_ticks(100):
        digest.add_tick(tick)
    matching, mismatching, failing = (
        replay(log, controller)
        for controller in (FakeController(), FakeController(mismatch_tick=42), FakeController(failure_tick=7))
    )
    assert matching.matches and matching.digest == str(digest) and matching.first_frame_mismatch is None
    assert (mismatching.matches, mismatching.logged_tick.number, mismatching.replayed_tick.wheels.right) == (
        False,
        42,
        1,
    )
    assert (mismatching.tick_count, mismatching.mismatch_count) == (100, 58)
    assert (failing.matches, failing.failure_tick, str(failing.failure)) == (False, 7, "ValueError: lost")


def test_writer_leaves_truncated_log_after_interrupt_inside_record(log_path, monkeypatch):
    def raise_interrupt(builder):
        raise KeyboardInterrupt

    with LogWriter(log_path, HEADER) as log:
        for tick, signals in generate_ticks(40):
            log.write_tick(tick, signals)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr("mcap._chunk_builder.ChunkBuilder.reset", raise_interrupt)
            log.flush()
        log.write_result()
    result = replay(Log(log_path), FakeController())
    assert result.matches and result.is_truncated and result.tick_count >= 30
