"""Child processes that can't outlive their parent."""

import gc
import logging
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import pairwise
from typing import TYPE_CHECKING, NoReturn

from sonarbench_common.exit_status import (
    TERMINATION_SIGNALS,
    TerminationRequest,
    install_termination_handlers,
)

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

logger = logging.getLogger(__name__)

_EXIT_POLL_INTERVAL = 0.002
_parent_pipe_ends: set[int] = set()  # write ends of the pipes that kill this process's children


class ChildProcess:
    """A forked process that calls `target(connection)`. The kernel kills it when this process ends.

    SIGTERM unwinds the child's stack. It ignores SIGINT, which the parent handles with `stop_processes`.

    Args:
        target: The child's main function. `self.connection` is the other end of its argument.
        new_session: Start a session, so that the child's own children are killed with it.
        inherited_descriptors: If not None, the child closes all others except the standard streams.
    """

    def __init__(
        self,
        target: Callable[["Connection"], object],
        new_session: bool = False,
        inherited_descriptors: Iterable[int] | None = None,
    ) -> None:
        self.exit_code: int | None = None
        from multiprocessing import Pipe  # 3% of the start-up time of a run that needs no child process

        self.connection, child_connection = Pipe()
        read_end, self._write_end = os.pipe()

        def run_child() -> None:
            self.connection.close()
            if new_session:
                os.setsid()
            kill_on_pipe_close(read_end, -os.getpid() if new_session else os.getpid())
            os.close(self._write_end)
            if inherited_descriptors is not None:
                _close_descriptors_except(read_end, child_connection.fileno(), *inherited_descriptors)
            gc.freeze()  # from here on, the collector lists only the objects that the child creates
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            install_termination_handlers()
            signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)
            target(child_connection)

        sys.stdout.flush()
        sys.stderr.flush()
        # An exception from a signal handler before `_run_and_exit` would unwind the parent's stack twice.
        signal_mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, *TERMINATION_SIGNALS))
        try:
            self.pid = os.fork()
            if self.pid == 0:
                _run_and_exit(run_child)
            _parent_pipe_ends.add(self._write_end)
        finally:
            child_connection.close()
            os.close(read_end)
            signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)
        self._is_group_leader = new_session
        logger.debug("started process %d", self.pid)

    def is_running(self) -> bool:
        if self.exit_code is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            self.exit_code = os.waitstatus_to_exitcode(status) if pid else None
        return self.exit_code is None

    def send_signal(self, signal_number: int) -> None:
        if self.exit_code is None:
            os.kill(self.pid, signal_number)

    def kill(self) -> int:
        """Kill the child and its process group, and return its exit code. May be called again."""
        if not self.connection.closed:
            self.send_signal(signal.SIGKILL)
            if self._is_group_leader:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self.pid, signal.SIGKILL)
            self.connection.close()
            _parent_pipe_ends.discard(self._write_end)
            os.close(self._write_end)
        if self.exit_code is None:
            self.exit_code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self.exit_code


def stop_processes(processes: list[ChildProcess], timeout: float) -> None:
    """Send SIGTERM to each of `processes`, and kill those that still run after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    try:
        for process in processes:
            process.send_signal(signal.SIGTERM)
        while any(process.is_running() for process in processes) and time.monotonic() < deadline:
            time.sleep(_EXIT_POLL_INTERVAL)
    finally:
        for process in processes:
            exit_code = process.kill()
            logger.debug("stopped process %d, which %s", process.pid, describe_exit_code(exit_code))


def kill_on_pipe_close(read_end: int, target: int) -> None:
    """Make the kernel send SIGKILL to `target` when the last write end of a pipe closes.

    `target` is a process id, or a negated process group id. Unlike a signal handler or a thread, this works
    during a C call. Unlike PR_SET_PDEATHSIG, it reaches a whole group. Only Linux has F_SETSIG.
    """
    if sys.platform == "linux":
        import fcntl

        fcntl.fcntl(read_end, fcntl.F_SETOWN, target)
        fcntl.fcntl(read_end, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(read_end, fcntl.F_SETFL, os.O_ASYNC)


def describe_exit_code(exit_code: int) -> str:
    if exit_code >= 0:
        return f"exited with status {exit_code}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-exit_code, f'signal {-exit_code}')}"


def _run_and_exit(function: Callable[[], None]) -> NoReturn:
    exit_code = 1
    try:
        function()
        exit_code = 0
    except TerminationRequest as request:
        signal.signal(request.signal_number, signal.SIG_DFL)
        signal.raise_signal(request.signal_number)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(exit_code)


def _close_descriptors_except(*descriptors: int) -> None:
    for low, high in pairwise(sorted({2, *descriptors, max(1024, *descriptors)})):
        os.closerange(low + 1, high)


def _close_parent_pipe_ends() -> None:
    """A forked process that held these open would keep its siblings alive."""
    while _parent_pipe_ends:
        os.close(_parent_pipe_ends.pop())


if sys.platform != "win32":  # built-in controllers run there, without a child process
    os.register_at_fork(after_in_child=_close_parent_pipe_ends)
