"""Converts executed instructions to line coverage, in lcov's tracefile format."""

from collections.abc import Collection, Sequence
from pathlib import Path

from hal.errors import BadInput
from hil.pru.debug_info import DebugInfo, find_source_file
from sonarbench_common.text import escape_control_characters


def format_lcov(debug_info: DebugInfo, executed_pcs: Collection[int], directories: Sequence[Path]) -> str:
    """Format line coverage. A line's count is 1 if any of its instructions was executed, and otherwise 0.

    Args:
        debug_info: The firmware's source lines.
        executed_pcs: The word addresses of the executed instructions.
        directories: Where the source files are. If some are found, the others, such as the compiler's
            run-time library, are omitted.

    Returns:
        The tracefile, with one record for each source file.

    Raises:
        BadInput: `debug_info` has no source lines.
    """
    if not debug_info.lines:
        raise BadInput("the firmware has no DWARF line information, which coverage needs; rebuild it with -g")
    recorded_paths = {source_line.path for source_line in debug_info.lines.values()}
    paths = {
        path: str(file.resolve()) for path in recorded_paths if (file := find_source_file(path, directories))
    }
    paths = paths or {path: path for path in recorded_paths}
    counts_by_path: dict[str, dict[int, int]] = {path: {} for path in sorted(paths.values())}
    for pc, (path, line) in debug_info.lines.items():
        if path in paths:
            counts = counts_by_path[paths[path]]
            counts[line] = counts.get(line, 0) | (pc in executed_pcs)
    lines = []
    for path, counts in counts_by_path.items():
        lines += ["TN:", f"SF:{escape_control_characters(path, keep='')}"]
        lines += (f"DA:{line},{count}" for line, count in sorted(counts.items()))
        lines += [f"LF:{len(counts)}", f"LH:{sum(counts.values())}", "end_of_record"]
    return "".join(f"{line}\n" for line in lines)
