"""Runs a user's code in a child process: a hang or a crash fails one run, and no state carries over."""

import faulthandler
import gc
import io
import logging
import mmap
import select
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from hal import ControllerError, Pilot, SensorError, Signals, Tick
from hal.errors import BadInput, BenchError, InvalidValueError
from sonarbench_common.exit_status import classify_error
from sonarbench_common.processes import ChildProcess, describe_exit_code, stop_processes

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

logger = logging.getLogger(__name__)

STEP_TIMEOUT = 5.0
LOAD_TIMEOUT = 20.0  # the controller may import a large library
STOP_TIMEOUT = 2.0  # from SIGTERM to SIGKILL; the child may be closing a log
_INTERRUPT_TIMEOUT = 1.0  # from interrupting a controller that has timed out to SIGKILL

# An isolated process shares `_watchdog_state` with its parent. These are its indices.
_ACTIVITY, _TICK_COUNT, _HAS_TIMED_OUT, _IS_DEBUGGING, _SENSOR_CALL_COUNT, _SENSOR_NAME = range(6)
_IDLE, _LOADING, _STEPPING = range(3)  # the values at _ACTIVITY
_STATE_BYTES = 8 * _SENSOR_NAME + 32  # the name, padded with zeros, is that of the user's sensor being called
_watchdog_state = memoryview(bytearray(_STATE_BYTES)).cast("q")
_is_debugger_allowed = False

Value = TypeVar("Value")


class ControllerProcessError(ControllerError):
    """The controller's process died, or was killed after a timeout."""

    tick_count = 0  # steps that it had completed


class SensorProcessError(ControllerProcessError, SensorError):
    """The process died, or was killed after a timeout, in a user-defined sensor."""


def allow_debugger() -> None:
    """From now on, a child process that starts pdb has no timeouts. It shares this process's terminal."""
    global _is_debugger_allowed
    _is_debugger_allowed = True


def run_in_subprocess(function: Callable[[], Value]) -> Value:
    """Call `function` in a child process, where `load_with_timeout` and `step_with_timeout` are enforced.

    Raises:
        ControllerProcessError: The process died or hung in one of those two calls.
        BenchError: It died elsewhere, or `function` raised an unexpected exception.
    """

    def serve(connection: "Connection") -> None:
        response = _capture_result(function)
        _flush_open_files()
        connection.send(response)

    with closing(_IsolatedProcess(serve)) as process:
        value = process.receive_result(poll_interval=0.1)
        process.kill()
        return value


def load_with_timeout(load: Callable[[], Value]) -> Value:
    """Call `load`, which creates a controller. In an isolated process, LOAD_TIMEOUT applies."""
    _watchdog_state[_TICK_COUNT], _watchdog_state[_ACTIVITY] = 0, _LOADING
    try:
        value = load()
    except Exception:  # after a TerminationRequest, the parent must see that the process died in this call
        _watchdog_state[_ACTIVITY] = _IDLE
        raise
    _watchdog_state[_ACTIVITY] = _IDLE
    if _watchdog_state[_HAS_TIMED_OUT]:  # the controller caught the TimeoutError
        raise ControllerError(_describe_timeout(_LOADING))
    return value


def step_with_timeout(pilot: Pilot, signals: Signals) -> Tick:
    """Call `pilot.step(signals)`. In an isolated process, STEP_TIMEOUT applies."""
    state = _watchdog_state
    state[_ACTIVITY] = _STEPPING
    try:
        tick = pilot.step(signals)
    except Exception:
        state[_ACTIVITY] = _IDLE
        raise
    state[_ACTIVITY] = _IDLE
    if state[_HAS_TIMED_OUT]:
        raise ControllerError(_describe_timeout(_STEPPING))
    state[_TICK_COUNT] += 1
    return tick


def call_sensor_with_timeout(name: str, function: Callable[[], Value], is_loading: bool = False) -> Value:
    """Call `function`, which runs the user's sensor `name`. A controller's timeouts apply."""
    state, activity = _watchdog_state, _LOADING if is_loading else _STEPPING
    name_bytes = _get_sensor_name_bytes(state)
    name_bytes[: len(name)] = name.encode()
    state[_SENSOR_CALL_COUNT] += 1
    state[_ACTIVITY] = activity
    try:
        value = function()
    except Exception:
        state[_ACTIVITY], name_bytes[:] = _IDLE, bytes(len(name_bytes))
        raise
    state[_ACTIVITY], name_bytes[:] = _IDLE, bytes(len(name_bytes))
    if state[_HAS_TIMED_OUT]:  # the sensor caught the TimeoutError
        raise SensorError(f"{name}: {_describe_timeout(activity)}")
    return value


def _get_sensor_name_bytes(state: memoryview) -> memoryview:
    return state[_SENSOR_NAME:].cast("B")


class IsolatedPilot:
    """A `Pilot` in a child process that inherits no device, port or pipe. The caller must `close` it.

    Args:
        create_pilot: Called in the child.
        poll_callback: Called every few milliseconds while the parent waits for the controller.
    """

    def __init__(
        self, create_pilot: Callable[[], Pilot], poll_callback: Callable[[], None] = lambda: None
    ) -> None:
        def serve(connection: "Connection") -> None:
            try:
                pilot, error = _capture_result(load_with_timeout, create_pilot)
                connection.send((pilot and pilot.states, error))
                while True:
                    connection.send(_capture_result(step_with_timeout, pilot, connection.recv()))
            finally:
                _flush_open_files()

        self._poll_callback = poll_callback
        # Open in the child, the PWM watchdog's pipe would not signal the end of a run.
        self._process = _IsolatedProcess(serve, close_descriptors=True)
        try:
            self.states: tuple[str, ...] | None = self._receive_result(_LOADING)
        except BaseException:
            self.close()
            raise

    def step(self, signals: Signals) -> Tick:
        with suppress(ConnectionError):  # `_receive_result` reports how the process ended
            self._process.connection.send(signals)
        return self._receive_result(_STEPPING)

    def close(self) -> None:
        if self._process.is_in_controller():
            self._process.kill()
        self._process.close()

    def _receive_result(self, activity: int) -> Any:
        return self._process.receive_result(0.005, self._poll_callback, activity)


class _IsolatedProcess(ChildProcess):
    """A child process whose parent enforces timeouts on its controller calls."""

    def __init__(self, serve: Callable[["Connection"], None], close_descriptors: bool = False) -> None:
        self._state = memoryview(mmap.mmap(-1, _STATE_BYTES)).cast("q")
        self._stack_file = tempfile.TemporaryFile()  # noqa: SIM115

        def run_child(connection: "Connection") -> None:
            global _watchdog_state
            _watchdog_state = self._state
            signal.signal(signal.SIGUSR1, _raise_timeout)
            # These write the stack even during a C call, or when the process is dying.
            faulthandler.enable(self._stack_file, all_threads=False)
            faulthandler.register(signal.SIGUSR1, self._stack_file, all_threads=False, chain=True)
            if _is_debugger_allowed:
                sys.addaudithook(_detect_debugger)
            serve(connection)

        descriptors = [self._stack_file.fileno()] if close_descriptors else None
        super().__init__(run_child, new_session=True, inherited_descriptors=descriptors)
        self._poller = select.poll()
        self._poller.register(self.connection, select.POLLIN)

    def is_in_controller(self) -> bool:
        return self._state[_ACTIVITY] != _IDLE

    def receive_result(
        self, poll_interval: float, poll_callback: Callable[[], None] = lambda: None, activity: int = _IDLE
    ) -> Any:
        """Return the child's next result, or raise its exception.

        Unless `activity` is _IDLE, its timeout applies to the whole wait, whatever the child reports.
        """
        state, timed_call, start_time = self._state, None, 0.0
        while not self._poller.poll(1000 * poll_interval):
            # A grandchild may hold the connection open after the child's death.
            if not self.is_running() and not self._poller.poll(0):
                raise self._build_exit_error(activity)
            call_count = state[_TICK_COUNT] + state[_SENSOR_CALL_COUNT]
            call = (activity, 0) if activity != _IDLE else (state[_ACTIVITY], call_count)
            if call != timed_call:
                timed_call, start_time = call, time.monotonic()
            elif call[0] != _IDLE and not state[_IS_DEBUGGING]:
                self._enforce_timeout(call[0], time.monotonic() - start_time)
            poll_callback()
        try:
            value, error = self.connection.recv()
        except (EOFError, OSError):
            raise self._build_exit_error(activity) from None
        if error:
            raise error
        return value

    def close(self) -> None:
        with self._stack_file:
            stop_processes([self], STOP_TIMEOUT)

    def _enforce_timeout(self, activity: int, elapsed: float) -> None:
        overrun = elapsed - _get_timeout(activity)
        if overrun > 0 and not self._state[_HAS_TIMED_OUT]:
            logger.info("process %d: %s; interrupting it", self.pid, _describe_timeout(activity))
            self._state[_HAS_TIMED_OUT] = True
            self.send_signal(signal.SIGUSR1)
        elif overrun > _INTERRUPT_TIMEOUT:
            self.kill()
            raise self._build_controller_error(_describe_timeout(activity))

    def _build_exit_error(self, activity: int) -> Exception:
        description = describe_exit_code(self.kill())
        if activity == _IDLE and not self.is_in_controller():
            return BenchError(f"the run's process {description}")
        return self._build_controller_error(f"its process {description}")

    def _build_controller_error(self, message: str) -> ControllerProcessError:
        self._stack_file.seek(0)
        stack = self._stack_file.read().decode(errors="replace")
        sensor_name = bytes(_get_sensor_name_bytes(self._state)).rstrip(b"\0").decode()
        error = (
            SensorProcessError(f"{sensor_name}: {message}", stack)
            if sensor_name
            else ControllerProcessError(message, stack)
        )
        error.tick_count = self._state[_TICK_COUNT]
        logger.info("process %d, after %d ticks: %s", self.pid, error.tick_count, message)
        return error


def _get_timeout(activity: int) -> float:
    return LOAD_TIMEOUT if activity == _LOADING else STEP_TIMEOUT


def _describe_timeout(activity: int) -> str:
    return f"timed out: no response within {_get_timeout(activity):g} s"


def _detect_debugger(event: str, _: object) -> None:
    """The flag is never cleared: pdb can stop at a later tick without raising another event."""
    if event == "pdb.Pdb":
        _watchdog_state[_IS_DEBUGGING] = True


def _raise_timeout(*_: object) -> None:
    if _watchdog_state[_HAS_TIMED_OUT] and _watchdog_state[_ACTIVITY] != _IDLE:
        raise TimeoutError(_describe_timeout(_watchdog_state[_ACTIVITY]))


def _capture_result(function: Callable[..., Any], *arguments: Any) -> tuple[Any, Exception | None]:
    """Return `(value, None)` or `(None, error)`, where `error` can be pickled."""
    try:
        return function(*arguments), None
    except (BadInput, InvalidValueError, BenchError, ControllerError, OSError) as error:
        return None, error
    except (Exception, SystemExit) as error:
        return None, BenchError(classify_error(error)[1])


def _flush_open_files() -> None:
    """The process ends without finalizers, and the controller may have left a file open."""
    files = [item for item in gc.get_objects() if type(item) in (io.TextIOWrapper, io.BufferedWriter)]
    for file in (sys.stdout, sys.stderr, *files):
        with suppress(OSError, ValueError):
            file.flush()
