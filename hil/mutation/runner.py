"""Runs the regression suite on one firmware image, and classifies the result."""

import io
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Literal, NamedTuple

import pytest

from hal.errors import BadInput, BenchError, FirmwareError
from hil.adapter.settings import LoadedAdapter
from hil.adapter.suite import list_tests, run_test
from hil.mutation.operators import Mutant
from hil.plugin.exit_status import ExitStatusPlugin
from hil.pru import Pruss
from hil.regression import SUITE_DIRECTORY, build_suite_arguments
from hil.virtual.server import serve_virtual_board
from hil.virtual.transports import PtyTcpTransport
from sonarbench_common.exit_status import ExitStatus
from sonarbench_common.isolation import run_in_subprocess

_MAX_ATTEMPTS = 2  # a link timeout on a loaded machine is transient
_BOOT_TIMEOUT = 60.0


class SuiteResult(NamedTuple):
    status: ExitStatus
    test_name: str = ""  # of the first failure
    message: str = ""
    durations: Mapping[str, float] = {}  # seconds, by the name of each test that passed

    @property
    def outcome(self) -> Literal["survived", "killed", "error"]:
        """The result for a mutant. Only a failure that the firmware caused is a kill."""
        if self.status == ExitStatus.PASSED:
            return "survived"
        return "killed" if self.status == ExitStatus.FAILED else "error"


class SuiteRunner:
    """Each run is a fork of this process with a new virtual board, so no mutant affects the next."""

    def __init__(self, image: bytes, adapter: LoadedAdapter | None = None) -> None:
        self._image, self._adapter = image, adapter
        self._durations: Mapping[str, float] = {}
        self._kill_counts: Counter[str] = Counter()

    def run_baseline(self) -> SuiteResult:
        """Run the suite on the unmutated image, in the same order as `hil regress -x`."""
        result = self._run_suite(self._image)
        self._durations = result.durations
        return result

    def run_mutant(self, mutant: Mutant) -> SuiteResult:
        """Run the suite on `mutant`, likely killers first, until a test fails."""
        for _ in range(_MAX_ATTEMPTS):
            if (result := self._run_suite(mutant.patch_image(self._image))).outcome != "error":
                break
        self._kill_counts[result.test_name] += result.outcome == "killed"
        return result._replace(durations={})

    def _run_suite(self, image: bytes) -> SuiteResult:
        def run_child() -> SuiteResult:
            tempfile.tempdir = directory  # the child is killed, and removes nothing itself
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                if self._adapter:
                    return self._run_adapter_tests(self._adapter, image)
                return self._run_bench_tests(Path(directory) / "firmware.elf", image)

        _preload_modules()
        with tempfile.TemporaryDirectory(prefix="sonarbench-", ignore_cleanup_errors=True) as directory:
            try:
                return run_in_subprocess(run_child)
            except BenchError as error:
                return SuiteResult(ExitStatus.NOT_EVALUATED, message=str(error))

    def _run_bench_tests(self, firmware_path: Path, image: bytes) -> SuiteResult:
        firmware_path.write_bytes(image)
        plugin = _FirstFailurePlugin(self._get_test_rank)
        arguments = build_suite_arguments({"firmware": firmware_path, "port": _start_board_thread()})
        options = "-x", "--tb=no", "--capture=no", "--assert=plain"
        return plugin.get_result(pytest.main([*arguments, *options], [plugin]))

    def _run_adapter_tests(self, adapter: LoadedAdapter, image: bytes) -> SuiteResult:
        tests = [test for test in list_tests(adapter) if not test.skip_reason]
        durations = {}
        for test in sorted(tests, key=lambda test: self._get_test_rank(test.name, 0)):
            start_time = time.process_time()
            try:
                run_test(test, adapter, image)
            except FirmwareError as error:
                return SuiteResult(ExitStatus.FAILED, test.name, str(error))
            except BadInput as error:  # the adapter's own code failed
                return SuiteResult(ExitStatus.BAD_INPUT, test.name, str(error))
            durations[test.name] = time.process_time() - start_time
        return SuiteResult(ExitStatus.PASSED, durations=durations)

    def _get_test_rank(self, test_name: str, case_index: int) -> float:
        """Return the expected seconds per kill. A function's later cases rarely add a kill."""
        return self._durations.get(test_name, 0) / (self._kill_counts[test_name] + 1 / (1 + 4 * case_index))


class _FirstFailurePlugin(ExitStatusPlugin):
    def __init__(self, get_test_rank: Callable[[str, int], float]) -> None:
        super().__init__([])
        self._get_test_rank = get_test_rank
        self._durations: dict[str, float] = {}
        self._failure: SuiteResult | None = None

    def get_result(self, pytest_status: int) -> SuiteResult:
        status = self.get_exit_status(pytest_status)
        if self._failure:
            return self._failure._replace(status=max(status, self._failure.status))
        message = "" if status == ExitStatus.PASSED else "the suite ran no test, or lost its board"
        return SuiteResult(status, message=message, durations=self._durations)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        case_counts: Counter[str] = Counter()
        ranks = {}
        for item in items:
            function_name = item.name.partition("[")[0]
            ranks[item] = self._get_test_rank(item.name, case_counts[function_name])
            case_counts[function_name] += 1
        items.sort(key=ranks.__getitem__)

    @pytest.hookimpl(specname="pytest_runtest_makereport")
    def pytest_runtest_record_call(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        if call.excinfo is None:
            self._durations[item.name] = self._durations.get(item.name, 0) + call.duration
        elif not self._failure and not isinstance(error := call.excinfo.value, pytest.skip.Exception):
            # `get_exit_status` detects a bench error that a test reported through `pytest.fail`.
            is_test_failure = isinstance(error, pytest.fail.Exception | AssertionError | FirmwareError)
            status = ExitStatus.FAILED if is_test_failure else ExitStatus.NOT_EVALUATED
            is_expected_type = is_test_failure or isinstance(error, BadInput | BenchError)
            message = str(error) if is_expected_type else repr(error)
            self._failure = SuiteResult(status, item.name, message)


def _start_board_thread() -> str:
    """Boot a virtual board, and return its port. Unlike a new process, a thread needs no imports."""
    transport, is_ready = PtyTcpTransport(), threading.Event()
    arguments = transport, None, True, is_ready.set
    threading.Thread(target=serve_virtual_board, args=arguments, daemon=True).start()
    if not is_ready.wait(_BOOT_TIMEOUT):
        raise BenchError(f"the virtual board didn't start within {_BOOT_TIMEOUT:g} s")
    return transport.urls[0]


@cache
def _preload_modules() -> None:
    """Load the compiled emulator and the tests once, for every fork to inherit."""
    Pruss().idle(1)
    for module in iter_modules([str(SUITE_DIRECTORY)], "hil.regression."):
        import_module(module.name)
    import_module("hil.plugin.setup")
