"""Tasks on a Dask cluster, which shares no disk with the client."""

import logging
import pickle
import sys
import time
import uuid
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from typing import Any

from hal.errors import BadInput, BenchError
from sim.execution.dask_worker import dispatch_to_subprocess
from sim.execution.executor import QUEUED_TASKS_PER_WORKER, Executor, TaskRunner, WorkerLostError

try:
    import distributed
except ImportError:
    raise BadInput("--scheduler needs Dask: pip install 'sonarbench[cluster]'") from None

logger = logging.getLogger(__name__)

CONNECT_TIMEOUT = 10.0
NO_WORKER_TIMEOUT = 120.0
_POLL_INTERVAL = 2.0


class DaskExecutor(Executor):
    _queued_tasks_per_worker = QUEUED_TASKS_PER_WORKER

    def __init__(self, address: str, runner: TaskRunner) -> None:
        super().__init__(runner)
        self._address = address
        try:
            self._client = distributed.Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
        except (ValueError, TypeError) as error:
            raise BadInput(
                f"--scheduler takes an address like tcp://host:8786, not '{address}' ({error})"
            ) from None
        except OSError:
            raise BenchError(
                f"no Dask scheduler responded at {address} within {CONNECT_TIMEOUT:g} s"
            ) from None
        logger.info("connected to the Dask scheduler at %s", address)
        # Submitted instead of scattered, so that Dask recomputes it if the worker that holds it dies.
        self._pickled_runner = self._client.submit(bytes, pickle.dumps(runner), pure=False)
        self._id = uuid.uuid4().hex
        self._executor = self._client.get_executor(pure=False)
        self._last_poll_time = self._last_worker_time = time.monotonic()
        if not self._update_worker_count():
            print(f"Waiting for a worker to join {address}", file=sys.stderr)

    def close(self) -> None:
        self._executor.shutdown(wait=False)
        self._client.close()

    def _submit(self, function: Callable[[Any], Any], item: Any) -> Future[Any]:
        task = pickle.dumps((function, item))  # Otherwise Dask searches `item` for the keys of other tasks
        return self._executor.submit(dispatch_to_subprocess, self._id, self._pickled_runner, task)

    def _wait_for_result(self, future: Future[Any]) -> Any:
        while True:
            if time.monotonic() - self._last_poll_time > _POLL_INTERVAL:
                self._update_worker_count()
            if wait([future], _POLL_INTERVAL).done:
                break
        try:
            value, error = pickle.loads(future.result())
        except ModuleNotFoundError as import_error:
            raise BenchError(
                f"this version of sonarbench must be installed on every worker: {import_error}"
            ) from None
        except (CancelledError, distributed.KilledWorker, RuntimeError) as dask_error:
            raise WorkerLostError(f"the cluster at {self._address} lost a run: {dask_error}") from None
        if error:
            raise error
        return value

    def _update_worker_count(self) -> int:
        """Return the cluster's thread count. Raises BenchError if it stays 0, or the connection is lost."""
        if self._client.status != "running":
            raise BenchError(f"the connection to the scheduler at {self._address} was lost")
        thread_count, self._last_poll_time = sum(self._client.nthreads().values()), time.monotonic()
        logger.debug("the cluster has %d worker threads", thread_count)
        self.worker_count = max(thread_count, 1)
        if thread_count:
            self._last_worker_time = self._last_poll_time
        elif self._last_poll_time - self._last_worker_time > NO_WORKER_TIMEOUT:
            raise BenchError(
                f"the scheduler at {self._address} has had no worker for {NO_WORKER_TIMEOUT:g} s"
            )
        return thread_count
