"""Builds the evidence directory, the session's link and each test's bench from pytest's options."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from firmware.commands.options import load_selected_car
from firmware.pru import SONAR_ELF
from hal import SONARS, Car
from hal.errors import BadInput, BenchError
from hil.bench import Bench
from hil.plugin.artifacts import ArtifactCollector
from hil.plugin.bench_session import BenchSession


def register_artifact_collector(config: pytest.Config, parent_directory: Path) -> ArtifactCollector:
    try:
        artifact_collector = ArtifactCollector(parent_directory)
    except BadInput as error:
        raise pytest.UsageError(str(error)) from None
    config.pluginmanager.register(artifact_collector)
    config.option.xmlpath = config.option.xmlpath or str(artifact_collector.output_directory / "junit.xml")
    return artifact_collector


def load_bench_car(path: Path) -> Car:
    try:
        return load_selected_car(path)
    except BadInput as error:
        raise pytest.UsageError(str(error)) from None


@contextmanager
def open_bench_session(
    config: pytest.Config, artifact_collector: ArtifactCollector | None
) -> Iterator[BenchSession]:
    option = config.option
    capture_file = artifact_collector.capture_file if artifact_collector else None
    bench_session = BenchSession(
        option.sonarbench_port, capture_file, option.sonarbench_reset_command, option.sonarbench_reset_wait
    )
    try:
        yield bench_session
    finally:
        if artifact_collector:
            artifact_collector.record_board(bench_session.identity, bench_session.get_agent_messages())
        bench_session.close()


def start_bench(
    bench_session: BenchSession,
    request: pytest.FixtureRequest,
    artifact_collector: ArtifactCollector | None,
    car: Car | None,
) -> Bench:
    firmware = request.config.option.sonarbench_firmware or SONAR_ELF
    try:
        link = bench_session.get_link()
        request.node.user_properties.append(("board", link.identity["kind"]))
        node_id = request.node.nodeid
        log_directory = artifact_collector.get_test_directory(node_id) if artifact_collector else None
        # From the name, so that a test gets the same state when it is run alone.
        seed = zlib.crc32(f"{request.config.option.sonarbench_seed} {request.node.name!a}".encode())
        bench = Bench(link, firmware, log_directory, car, seed=seed)
        is_parametrized = request.node.get_closest_marker("sonarbench_each_sonar")
        if is_parametrized and not car and len(bench.channels) > len(SONARS):
            raise BadInput(
                "the board has six sonars, but five were collected: pass its car file as an option"
            )
    except (BenchError, BadInput) as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    bench_session.identity |= {"firmware": bench.firmware_hashes}
    return bench
