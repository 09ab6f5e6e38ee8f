"""Tasks in forked worker processes.

In `concurrent.futures.ProcessPoolExecutor` one dead worker fails every pending task, and a running task can't
be interrupted. Here a dead worker fails only its own task, and is replaced.
"""

import logging
import pickle
import signal
import sys
import traceback
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from typing import Any

from sim.execution.executor import (
    QUEUED_TASKS_PER_WORKER,
    Executor,
    TaskRunner,
    WorkerLostError,
    call_directly,
)
from sonarbench_common.isolation import STOP_TIMEOUT
from sonarbench_common.processes import ChildProcess, describe_exit_code, stop_processes

logger = logging.getLogger(__name__)


class ProcessExecutor(Executor):
    """Starts up to `worker_count` workers, as tasks need them. Each has one task at a time."""

    _queued_tasks_per_worker = QUEUED_TASKS_PER_WORKER

    def __init__(self, worker_count: int, runner: TaskRunner = call_directly) -> None:
        super().__init__(runner)
        self.worker_count = worker_count
        self._workers: dict[Connection, ChildProcess] = {}
        self._running_tasks: dict[Connection, Future[Any]] = {}
        self._queued_tasks: deque[tuple[bytes, Future[Any]]] = deque()
        logger.info("running tasks in up to %d worker processes", worker_count)

    def close(self) -> None:
        # A worker may need STOP_TIMEOUT for its controller's process.
        stop_processes(list(self._workers.values()), 2 * STOP_TIMEOUT)
        self._workers.clear()

    def _submit(self, function: Callable[[Any], Any], item: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._queued_tasks.append((pickle.dumps((function, item)), future))
        self._dispatch_tasks()
        return future

    def _wait_for_result(self, future: Future[Any]) -> Any:
        while True:
            for connection in wait(self._running_tasks, 0 if future.done() else None):
                assert isinstance(connection, Connection)
                self._receive_result(connection)
            self._dispatch_tasks()
            if future.done():
                return future.result()

    def _dispatch_tasks(self) -> None:
        while self._queued_tasks and len(self._running_tasks) < self.worker_count:
            idle_connections = self._workers.keys() - self._running_tasks.keys()
            connection = idle_connections.pop() if idle_connections else self._start_worker()
            task, self._running_tasks[connection] = self._queued_tasks.popleft()
            with suppress(ConnectionError):  # `_receive_result` reports how the worker ended
                connection.send_bytes(task)

    def _start_worker(self) -> Connection:
        worker = ChildProcess(partial(_serve_tasks, self._runner))
        self._workers[worker.connection] = worker
        return worker.connection

    def _receive_result(self, connection: Connection) -> None:
        future = self._running_tasks.pop(connection)
        try:
            value, error = connection.recv()
        except (EOFError, OSError):
            worker = self._workers.pop(connection)
            value, error = None, build_worker_lost_error(worker.kill())
            logger.info("process %d: %s", worker.pid, error)
        if error:
            future.set_exception(error)
        else:
            future.set_result(value)


def build_worker_lost_error(exit_code: int) -> WorkerLostError:
    hint = ", perhaps for lack of memory; try fewer --jobs" if exit_code == -signal.SIGKILL else ""
    return WorkerLostError(f"a worker process {describe_exit_code(exit_code)}{hint}")


def execute_task(runner: TaskRunner, task: bytes) -> bytes:
    """Run a pickled `(function, item)`, and return `(value, None)` or `(None, error)`, pickled."""
    try:
        return pickle.dumps((runner(*pickle.loads(task)), None))
    except Exception as error:
        error.add_note(f"In the worker process:\n{traceback.format_exc()}")
        return pickle.dumps((None, error))


def _serve_tasks(runner: TaskRunner, connection: Connection) -> None:
    with suppress(EOFError, ConnectionError):
        while True:
            response = execute_task(runner, connection.recv_bytes())
            sys.stdout.flush()
            connection.send_bytes(response)
