"""The outputs of `hil run` that come from the emulator: VCD files, coverage, and a failure's backtrace.

`hil.pru` imports Numba, which is slow, so it is imported only when one of these is written.
"""

from __future__ import annotations

import dataclasses
import json
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hal.errors import BadInput, BenchError
from hil import MAX_VCD_EDGES, RECENT_EDGE_COUNT
from sonarbench_common.atomic_write import write_file

if TYPE_CHECKING:
    from hil.pru.snapshot import Snapshot
    from sim.episode import Episode
    from sim.evaluation.result import Record, Result


def find_source_directories(firmware: Path) -> list[Path]:
    """Return where the sources of `firmware` may be. TI's makefiles put the ELF file in a subdirectory."""
    return [firmware.parent, *firmware.resolve().parents[:2], Path()]


def format_failure_report(snapshot: Snapshot, firmware: Path, vcd_path: Path | None) -> str:
    """Return the backtrace with its source line. Write the VCD file to `vcd_path`, unless that is None."""
    from hil.pru.debug_info import add_source_text, read_debug_info

    debug_info = read_debug_info(firmware.read_bytes())
    report = add_source_text(snapshot.backtrace, debug_info, find_source_directories(firmware))
    if vcd_path is None:
        return report
    write_file(vcd_path, snapshot.vcd)
    return f"{report}\nThe pins' last edges are in {vcd_path}"


class _SnapshotObserver:
    """When a run on an emulated board ends, passes its result and a snapshot to `handle_snapshot`."""

    def __init__(
        self,
        episode: Episode,
        edge_limit: int,
        handle_snapshot: Callable[[Result, Snapshot], Result | None],
        only_on_failure: bool = False,
    ) -> None:
        self._board, self._edge_limit = episode.board, edge_limit
        self._handle_snapshot, self._only_on_failure = handle_snapshot, only_on_failure

    def record_tick(self, record: Record) -> None:
        pass

    def finish_run(self, result: Result) -> Result | None:
        take_snapshot = getattr(self._board, "take_snapshot", None)
        is_needed = not self._only_on_failure or any(check.name == "firmware" for check in result.failures)
        if not (take_snapshot and is_needed and self._board.kind == "virtual"):
            return None
        # A run without checks ended with a `BenchError`. Neither that nor a failure may be masked by another.
        with suppress(BenchError) if self._only_on_failure or not result.checks else nullcontext():
            return self._handle_snapshot(result, take_snapshot(self._edge_limit))
        return None


def open_vcd(path: Path, episode: Episode) -> AbstractContextManager[_SnapshotObserver]:
    return nullcontext(
        _SnapshotObserver(episode, MAX_VCD_EDGES, lambda _, snapshot: write_file(path, snapshot.vcd))
    )


def open_failure_report(firmware: Path, episode: Episode) -> AbstractContextManager[_SnapshotObserver]:
    """If the firmware crashes or hangs, add its backtrace to the result, and write a temporary VCD file."""

    def add_report(result: Result, snapshot: Snapshot) -> Result:
        with tempfile.NamedTemporaryFile(prefix="sonarbench-pins-", suffix=".vcd", delete=False) as file:
            report = format_failure_report(snapshot, firmware, Path(file.name))
        return dataclasses.replace(result, traceback=f"{result.traceback}{report}\n")

    return nullcontext(_SnapshotObserver(episode, RECENT_EDGE_COUNT, add_report, only_on_failure=True))


class CoverageCollector:
    """Merges the coverage of runs, which may be in other processes, through files in `directory`."""

    def __init__(self, firmware: Path, directory: Path) -> None:
        """Raise `BadInput` if `firmware` has no source lines."""
        self._firmware, self._directory = firmware, directory
        self._image = firmware.read_bytes()
        try:
            self.format_lcov()
        except BadInput as error:
            raise BadInput(error.message, firmware) from None

    def open_run(self, episode: Episode) -> AbstractContextManager[_SnapshotObserver]:
        return nullcontext(_SnapshotObserver(episode, 0, self._save_run))

    def format_lcov(self) -> str:
        from hil.pru.coverage import format_lcov
        from hil.pru.debug_info import read_debug_info

        executed_pcs = {pc for path in self._directory.glob("*.json") for pc in json.loads(path.read_text())}
        return format_lcov(
            read_debug_info(self._image), executed_pcs, find_source_directories(self._firmware)
        )

    def _save_run(self, _result: Result, snapshot: Snapshot) -> None:
        with tempfile.NamedTemporaryFile(dir=self._directory) as file:
            write_file(Path(f"{file.name}.json"), json.dumps(snapshot.executed_pcs))
