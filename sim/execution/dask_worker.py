"""The Dask worker's side of the executor.

Each of the worker's threads passes its tasks to a subprocess. Threads would share one core, and a process
with many threads can't safely fork to isolate a controller.
"""

import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from sim.execution.process_executor import build_worker_lost_error, execute_task
from sonarbench_common.processes import kill_on_pipe_close

_CANCELLATION_POLL_INTERVAL = 0.2
_thread_state = threading.local()


def dispatch_to_subprocess(executor_id: str, runner: bytes, task: bytes) -> bytes:
    """Return `execute_task(runner, task)`, computed in this thread's subprocess. `runner` is pickled."""
    from distributed import get_worker

    worker, process = get_worker(), getattr(_thread_state, "process", None)
    if process is None or process.popen.poll() is not None:
        process = _thread_state.process = _TaskProcess(worker.local_directory)
    task_state = worker.state.tasks[worker.get_current_task()]
    with suppress(EOFError, OSError):
        process.connection.send((None if executor_id == process.executor_id else runner, task))
        process.executor_id = executor_id
        while not process.connection.poll(_CANCELLATION_POLL_INTERVAL):
            if task_state.state == "cancelled":  # the client disconnected, and Dask can't interrupt a thread
                process.popen.kill()
        return process.connection.recv_bytes()
    return pickle.dumps((None, build_worker_lost_error(process.popen.wait())))


class _TaskProcess:
    """A subprocess that is killed with this process. Dask removes `temporary_directory`."""

    def __init__(self, temporary_directory: str) -> None:
        self.executor_id: str | None = None  # the executor whose runner the subprocess has loaded
        self.connection, child_connection = Pipe()
        read_end, self._write_end = Pipe(duplex=False)
        with child_connection, read_end:
            program = f"from {__name__} import serve_tasks; serve_tasks({child_connection.fileno()})"
            self.popen = subprocess.Popen(
                [sys.executable, "-c", program],
                pass_fds=[child_connection.fileno(), read_end.fileno()],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": temporary_directory},
            )
            kill_on_pipe_close(read_end.fileno(), self.popen.pid)


def serve_tasks(descriptor: int) -> None:
    """Execute the tasks received on the connection `descriptor`. This is the subprocess's entry point."""
    with Connection(descriptor) as connection, suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            pickled_runner, task = connection.recv()
            if pickled_runner:
                runner = pickle.loads(pickled_runner)
            connection.send_bytes(execute_task(runner, task))
