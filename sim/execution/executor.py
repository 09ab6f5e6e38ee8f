"""The serial executor. Its subclasses return the same results in the same order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from itertools import islice
from typing import Any, Self, TypeVar

from hal.errors import BenchError

Item = TypeVar("Item")
Value = TypeVar("Value")
TaskRunner = Callable[[Callable[[Any], Any], Any], Any]

QUEUED_TASKS_PER_WORKER = 32  # so that one slow task doesn't leave the other workers idle


class WorkerLostError(BenchError):
    """The process that ran a task died."""


def call_directly(function: Callable[[Item], Value], item: Item) -> Value:
    return function(item)


class Executor:
    """Runs each task in this process."""

    worker_count = 1
    _queued_tasks_per_worker = 1

    def __init__(self, runner: TaskRunner = call_directly) -> None:
        self._runner = runner

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the workers and their unfinished tasks."""

    def map(
        self,
        function: Callable[[Item], Value],
        items: Iterable[Item],
        eager: bool = True,
        on_worker_lost: Callable[[Item, WorkerLostError], Value] | None = None,
    ) -> Iterator[Value]:
        """Yield `function(item)` for each of `items`, in order, or raise its exception.

        Args:
            function: Must be picklable, like the items and the results.
            items: May be infinite.
            eager: If false, an item is taken only when a worker is free, so it may depend on earlier results.
            on_worker_lost: Returns the value for an item whose worker died. If None, the error is raised.
        """
        pending: deque[tuple[Item, Future[Any]]] = deque()
        items = iter(items)
        while True:
            capacity = self.worker_count * (self._queued_tasks_per_worker if eager else 1)
            for item in islice(items, max(capacity - len(pending), 0)):
                pending.append((item, self._submit(function, item)))
            if not pending:
                return
            item, future = pending.popleft()
            try:
                value = self._wait_for_result(future)
            except WorkerLostError as error:
                if not on_worker_lost:
                    raise
                value = on_worker_lost(item, error)
            yield value

    def _submit(self, function: Callable[[Any], Any], item: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(self._runner(function, item))
        return future

    def _wait_for_result(self, future: Future[Any]) -> Any:
        return future.result()
