"""The pytest plug-in of `hil regress --adapter`, which replaces the tests that need the packaged layout."""

import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

from hal.errors import FirmwareError
from hil import RECENT_EDGE_COUNT
from hil.adapter import suite
from hil.adapter.board import AdapterBoard
from hil.adapter.loader import load_adapter, read_firmware_image
from hil.adapter.rig import Rig
from hil.firmware_outputs import format_failure_report
from hil.plugin.artifacts import ArtifactCollector
from hil.plugin.scenarios import run_scenario_test
from sim.evaluation.result import Result
from sim.execution.runner import run
from sim.outputs.log import open_log
from sonarbench_pytest import ScenarioFile


class _SuiteFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield from ()


class _AdapterItem(pytest.Function):
    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


@dataclass
class _ScenarioRunner:
    create_board: Callable[[], AdapterBoard]
    log_directory: Path | None

    def run(self, scenario: Path) -> Result:
        outputs = [partial(open_log, self.log_directory / "run-1.mcap")] if self.log_directory else []
        return run(scenario, outputs, self.create_board)


class AdapterPlugin:
    def __init__(self, adapter_reference: str, firmware: Path, seed: int) -> None:
        """Raise `BadInput` if the adapter or the firmware is invalid, before any test runs."""
        self._create_board = partial(AdapterBoard, adapter_reference, firmware)
        self._adapter, self._image = load_adapter(adapter_reference), read_firmware_image(firmware)
        self._firmware, self._seed = firmware, seed
        Rig(self._adapter, self._image)

    @pytest.hookimpl(tryfirst=True)  # before -k selects
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        suite_file = _SuiteFile.from_parent(session, path=Path(suite.__file__))
        new_items = [
            _create_item(suite_file, test.name, partial(self._run_firmware_test, test), test.skip_reason)
            for test in suite.list_tests(self._adapter)
        ]
        for parent, name in dict.fromkeys((item.parent, item.name.partition("[")[0]) for item in items):
            assert isinstance(parent, pytest.Collector)
            is_scenario = isinstance(parent, ScenarioFile)
            skip_reason = None if is_scenario else "specific to the packaged firmware"
            new_items.append(_create_item(parent, name, self._run_scenario, skip_reason))
        items[:] = new_items

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        """List the skipped tests in one paragraph for each reason, in place of pytest's line for each."""
        terminalreporter.reportchars = "fE"
        names_by_reason: dict[str, list[str]] = {}
        for report in terminalreporter.stats.get("skipped", []):
            reason = report.longrepr[2].removeprefix("Skipped: ")
            names_by_reason.setdefault(reason, []).append(report.nodeid.rpartition("::")[2])
        for reason, names in names_by_reason.items():
            text = f"Skipped, not applicable ({reason}): {', '.join(names)}"
            terminalreporter.write_line(textwrap.fill(text, 110, subsequent_indent="    "))

    def _run_firmware_test(self, test: suite.AdapterTest, item: pytest.Item) -> None:
        rig = Rig(self._adapter, self._image, self._seed)
        try:
            test.check(rig)
        except FirmwareError as error:
            output_directory = _create_output_directory(item)
            vcd_path = output_directory and output_directory / "pins.vcd"
            report = format_failure_report(rig.take_snapshot(RECENT_EDGE_COUNT), self._firmware, vcd_path)
            message = f"{str(error).splitlines()[0]}\n{report}"
            raise pytest.fail.Exception(message, pytrace=False) from None

    def _run_scenario(self, item: pytest.Item) -> None:
        run_scenario_test(_ScenarioRunner(self._create_board, _create_output_directory(item)), item.path)


def _create_item(
    parent: pytest.Collector, name: str, function: Callable[[pytest.Item], None], skip_reason: str | None
) -> pytest.Item:
    def run_test(request: pytest.FixtureRequest) -> None:
        function(request.node)

    item = _AdapterItem.from_parent(parent, name=name, callobj=run_test)
    item.user_properties.append(("board", AdapterBoard.kind))
    if skip_reason:
        item.add_marker(pytest.mark.skip(reason=skip_reason))
    return item


def _create_output_directory(item: pytest.Item) -> Path | None:
    for plugin in item.config.pluginmanager.get_plugins():
        if isinstance(plugin, ArtifactCollector):
            output_directory = plugin.get_test_directory(item.nodeid)
            output_directory.mkdir(parents=True, exist_ok=True)
            return output_directory
    return None
