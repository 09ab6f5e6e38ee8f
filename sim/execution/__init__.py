"""Executors that run tasks in this process, in worker processes or on a Dask cluster."""

import os

from sim.execution.executor import Executor, TaskRunner, WorkerLostError, call_directly

__all__ = ["Executor", "TaskRunner", "WorkerLostError", "create_executor"]


def create_executor(
    jobs: int | None = None, scheduler: str | None = None, runner: TaskRunner = call_directly
) -> Executor:
    """Return an executor, for use in a `with` block.

    Args:
        jobs: The number of local workers; by default, one for each core. 1 runs tasks in this process.
        scheduler: A Dask scheduler's address. Its workers replace the local ones.
        runner: Called as `runner(function, item)` for each task. It is sent to each worker only once.

    Raises:
        BadInput: `scheduler` is not an address, or Dask is not installed.
        BenchError: The scheduler doesn't respond.
    """
    if scheduler:
        from sim.execution.dask_executor import DaskExecutor

        return DaskExecutor(scheduler, runner)
    jobs = jobs or (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
    if jobs == 1:
        return Executor(runner)
    from sim.execution.process_executor import ProcessExecutor

    return ProcessExecutor(jobs, runner)
