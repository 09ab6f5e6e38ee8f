"""The exit status of `hil regress`. pytest's own doesn't distinguish a failed bench from a failed test."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import pytest

from hal.errors import BadInput, BenchError, FirmwareError
from sonarbench_common.exit_status import ExitStatus
from sonarbench_pytest import BENCH_SESSION_KEY


class ExitStatusPlugin:
    def __init__(self, scenario_files: Sequence[Path]) -> None:
        """Each of `scenario_files` must be collected as a test."""
        self._uncollected_files = {os.path.normpath(file) for file in scenario_files}
        self._passed_count = 0
        self._worst_status = ExitStatus.PASSED

    def get_exit_status(self, pytest_status: int) -> ExitStatus:
        """Return the worst status of any test. PASSED requires a passed test and every scenario collected."""
        if pytest_status in (pytest.ExitCode.USAGE_ERROR, pytest.ExitCode.NO_TESTS_COLLECTED):
            return ExitStatus.BAD_INPUT
        if pytest_status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            return ExitStatus.NOT_EVALUATED
        if self._uncollected_files:
            print(f"error: not collected: {', '.join(sorted(self._uncollected_files))}", file=sys.stderr)
            return ExitStatus.NOT_EVALUATED
        if pytest_status == pytest.ExitCode.OK and not self._passed_count:
            print("error: every selected test was skipped, so nothing was evaluated", file=sys.stderr)
            return ExitStatus.NOT_EVALUATED
        return max(self._worst_status, ExitStatus(pytest_status))

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._uncollected_files.discard(str(item.path))

    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        if call.excinfo is None:
            self._passed_count += call.when == "call"
            return
        error: BaseException | None = call.excinfo.value
        if isinstance(error, pytest.fail.Exception):
            error = error.__context__
        if isinstance(error, BadInput):
            self._worst_status = max(self._worst_status, ExitStatus.BAD_INPUT)
        elif isinstance(error, BenchError | OSError) and not isinstance(error, FirmwareError):
            self._worst_status = ExitStatus.NOT_EVALUATED

    def pytest_unconfigure(self, config: pytest.Config) -> None:
        if BENCH_SESSION_KEY in config.stash and config.stash[BENCH_SESSION_KEY].has_failed:
            self._worst_status = ExitStatus.NOT_EVALUATED
