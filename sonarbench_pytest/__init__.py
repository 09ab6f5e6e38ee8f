"""The pytest plug-in's entry point: options, the `bench` fixture, and scenario files as tests.

pytest loads this in every project that has sonarbench installed. Such a project may have its own `hal` or
`sim`, so no other sonarbench package is imported until a bench is used. `hil.plugin` does that work.
"""

from __future__ import annotations

import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from sonarbench_pytest import bench_alias
from sonarbench_pytest.detection import is_scenario
from sonarbench_pytest.imports import ProjectFirstFinder, explain_shadowed_packages

if TYPE_CHECKING:
    from hal import Car
    from hil.bench import Bench
    from hil.plugin.artifacts import ArtifactCollector
    from hil.plugin.bench_session import BenchSession

BENCH_SESSION_KEY: pytest.StashKey[BenchSession] = pytest.StashKey()
_CAR_KEY: pytest.StashKey[Car] = pytest.StashKey()
_ARTIFACTS_KEY: pytest.StashKey[ArtifactCollector] = pytest.StashKey()
_BENCH_KEY: pytest.StashKey[Bench] = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    add_option = parser.getgroup("sonarbench").addoption
    add_option(
        "--sonarbench-port",
        metavar="URL",
        help="the board's serial port, or any pyserial URL (default: a virtual board)",
    )
    add_option("--sonarbench-firmware", type=Path, metavar="ELF", help="the firmware to test on PRU0")
    add_option(
        "--sonarbench-car", type=Path, metavar="FILE", help="the car file whose sonars the bench plays"
    )
    add_option(
        "--sonarbench-reset-command", metavar="COMMAND", help="a shell command that resets a hung board"
    )
    add_option(
        "--sonarbench-reset-wait",
        type=float,
        default=120,
        metavar="SECONDS",
        help="the timeout for the board to respond after a reset (default: 120)",
    )
    add_option(
        "--sonarbench-seed",
        type=int,
        default=0,
        metavar="N",
        help="the seed of a virtual board's initial registers and RAM (default: 0)",
    )
    add_option(
        "--sonarbench-evidence",
        type=Path,
        metavar="DIRECTORY",
        help="keep this run's logs in a new directory inside this one",
    )
    # The plug-in that is registered last provides a fixture, and `bench` must not override another's.
    if not any(map(bench_alias.defines_bench_fixture, pluginmanager.get_plugins())):
        pluginmanager.register(bench_alias)


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if not early_config.pluginmanager.has_plugin("hil.plugin"):
        sys.meta_path.insert(0, finder := ProjectFirstFinder())
        early_config.add_cleanup(lambda: sys.meta_path.remove(finder))


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    option = config.option
    port, evidence_directory = option.sonarbench_port, option.sonarbench_evidence
    if option.sonarbench_firmware:  # a test may change the working directory
        option.sonarbench_firmware = option.sonarbench_firmware.absolute()
    if port is not None and not port.strip():
        raise pytest.UsageError("--sonarbench-port is empty; name the board's port, or omit the option")
    if not 0 <= option.sonarbench_reset_wait < float("inf"):
        raise pytest.UsageError("--sonarbench-reset-wait must be a finite number of seconds, 0 or more")
    if (port or evidence_directory) and getattr(option, "numprocesses", None):
        raise pytest.UsageError("--sonarbench-port and --sonarbench-evidence run tests serially: omit -n")
    config.addinivalue_line("markers", "sonarbench_each_sonar: run with each sonar's name as `sonar`")
    if option.sonarbench_car:
        with explain_shadowed_packages():
            from hil.plugin.setup import load_bench_car

        config.stash[_CAR_KEY] = load_bench_car(option.sonarbench_car)
    if evidence_directory:
        with explain_shadowed_packages():
            from hil.plugin.setup import register_artifact_collector

        config.stash[_ARTIFACTS_KEY] = register_artifact_collector(config, evidence_directory)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if metafunc.definition.get_closest_marker("sonarbench_each_sonar"):
        with explain_shadowed_packages():
            from hal import Car

        metafunc.parametrize("sonar", list((metafunc.config.stash.get(_CAR_KEY, None) or Car()).sonars))


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not is_scenario(file_path, parent.session):
        return None
    # pytest would give the same empty node ID to every file outside its rootdir.
    node_id = None if file_path.is_relative_to(parent.config.rootpath) else str(file_path)
    return ScenarioFile.from_parent(parent, path=file_path, nodeid=node_id)


class ScenarioFile(pytest.File):
    def collect(self) -> Iterator[pytest.Function]:
        def run_scenario(_sonarbench_bench: Bench) -> None:
            with explain_shadowed_packages():
                from hil.plugin.scenarios import run_scenario_test

                run_scenario_test(_sonarbench_bench, self.path)

        yield _ScenarioTest.from_parent(self, name=self.path.stem, callobj=run_scenario)


class _ScenarioTest(pytest.Function):
    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.path.name


@pytest.fixture(scope="session")
def _sonarbench_session(pytestconfig: pytest.Config) -> Iterator[BenchSession]:
    with explain_shadowed_packages():
        from hil.plugin.setup import open_bench_session

    with open_bench_session(pytestconfig, pytestconfig.stash.get(_ARTIFACTS_KEY, None)) as bench_session:
        pytestconfig.stash[BENCH_SESSION_KEY] = bench_session
        yield bench_session


@pytest.fixture
def _sonarbench_bench(_sonarbench_session: BenchSession, request: pytest.FixtureRequest) -> Bench:
    from hil.plugin.failure_report import forget_loaded_core
    from hil.plugin.setup import start_bench

    forget_loaded_core()
    stash = request.config.stash
    bench = start_bench(
        _sonarbench_session, request, stash.get(_ARTIFACTS_KEY, None), stash.get(_CAR_KEY, None)
    )
    request.node.stash[_BENCH_KEY] = bench
    return bench


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    try:
        result = yield
    except Exception:
        if _BENCH_KEY in item.stash:
            messages = item.config.stash[BENCH_SESSION_KEY].get_agent_messages()[-5:]
            item.add_report_section("call", "messages of the agent", "\n".join(messages))
        raise
    # Here and not in the fixture's teardown, which would leave the test itself marked as passed.
    if _BENCH_KEY in item.stash and (error_counts := item.stash[_BENCH_KEY].get_error_counts()):
        summary = "; ".join(f"{name}: {count}" for name, count in error_counts.items())
        pytest.fail(f"the bench isn't healthy after this test: {summary}", pytrace=False)
    return result


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if _BENCH_KEY in item.stash:  # xdist forwards a report's attributes to the controlling process
        report.sonarbench_board = item.stash[_BENCH_KEY].kind  # type: ignore[attr-defined]
    stash, fixture_names = item.config.stash, getattr(item, "fixturenames", ())
    if report.failed and BENCH_SESSION_KEY in stash and "_sonarbench_bench" in fixture_names:
        from hil.plugin.failure_report import add_failure_report

        add_failure_report(item, report, stash[BENCH_SESSION_KEY], stash.get(_ARTIFACTS_KEY, None))
    return report


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    reports = (report for group in terminalreporter.stats.values() for report in group)
    port = config.option.sonarbench_port
    for kind in sorted({getattr(report, "sonarbench_board", "") for report in reports} - {""}):
        terminalreporter.write_line(f"The bench was a {kind} board{f' on {port}' if port else ''}.")
    if _ARTIFACTS_KEY in config.stash:
        terminalreporter.write_line(f"The evidence is in {config.stash[_ARTIFACTS_KEY].output_directory}")
