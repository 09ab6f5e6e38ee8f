"""Stops a run whose custom controller reads a file that one of the run's outputs would replace.

`sim.scenario.inputs` finds the names in the controller's source before the run. This detects computed names.
"""

import mmap
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any, Self

from hal.errors import BadInput
from sim.board import Board
from sonarbench_common.atomic_write import get_file_identity


class InputGuard:
    """Create it before the fork, and make it the first output, so that it raises before another writes."""

    def __init__(self, output_paths: Iterable[Path]) -> None:
        self.existing_paths = [path for path in output_paths if path.is_file()]
        self._identities = [get_file_identity(path) for path in self.existing_paths]
        # 1 + the index of the path that was read, or 0. Shared, since the parent repeats a crashed run.
        self._conflict = mmap.mmap(-1, 1)

    def create_board(self, board_factory: Callable[[], Board]) -> Board:
        """Call this only in the controller's process: an audit hook can't be removed."""
        sys.addaudithook(self._record_read)
        return board_factory()

    def open(self, episode: object) -> AbstractContextManager[Self]:
        self._raise_on_conflict()
        return nullcontext(self)

    def record_tick(self, record: object) -> None:
        self._raise_on_conflict()

    def finish_run(self, result: object) -> None:
        self._raise_on_conflict()

    def _raise_on_conflict(self) -> None:
        if self._conflict[0]:
            message = "this is an input of the controller, and writing here would destroy it"
            raise BadInput(
                f"{message}; specify another output path", self.existing_paths[self._conflict[0] - 1]
            )

    def _record_read(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_TRUNC):
            with suppress(TypeError, ValueError):  # a descriptor, or a file that isn't an output
                self._conflict[0] = 1 + self._identities.index(
                    get_file_identity(Path(os.fsdecode(arguments[0])))
                )
