"""The paths of outputs, which are validated before the first run."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from hal.errors import BadInput
from hal.files import replace_file
from sonarbench_common.atomic_write import check_outputs

_SUFFIXES = {
    "trace": ".csv",
    "plot": ".png",
    "log": ".mcap",
    "report": ".html",
    "junit": ".xml",
    "vcd": ".vcd",
    "coverage": ".lcov",
}
_PLOT_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_INPUT_SUFFIXES = (".yaml", ".yml", ".py", ".mcap", ".pgm")


def check_output_paths(outputs: Sequence[tuple[str, Path]], input_paths: Iterable[Path]) -> None:
    """Raise BadInput unless each `(kind, path)` has a valid suffix and passes `check_outputs`."""
    for kind, path in outputs:
        suffix, default_suffix = path.suffix.lower(), _SUFFIXES[kind]
        if kind == "plot" and suffix not in _PLOT_SUFFIXES:
            raise BadInput(f"the --plot path must end in one of {', '.join(_PLOT_SUFFIXES)}", path)
        if suffix in _INPUT_SUFFIXES and suffix != default_suffix:
            message = f"--{kind} expects a {default_suffix} file, but a {suffix} file looks like an input"
            raise BadInput(message, path)
    check_outputs([path for _, path in outputs], input_paths)


def resolve_output_paths(
    options: Mapping[str, Path], arguments: Sequence[Path], scenario_files: Sequence[Path]
) -> list[dict[str, Path]]:
    """Return each scenario's output files by kind. `arguments` are the paths that the files were found in."""
    use_directories = len(arguments) > 1 or any(path.is_dir() for path in arguments)
    return [
        {
            kind: path / f"{name}{_SUFFIXES[kind]}" if use_directories or os.path.isdir(path) else path  # noqa: PTH112
            for kind, path in options.items()
        }
        for name in _make_distinct_names(scenario_files)
    ]


class PreviousOutputs:
    """The files that one run's outputs will replace, as they were before it started."""

    def __init__(self, output_paths: Mapping[str, Path]) -> None:
        paths = {kind: path.resolve() for kind, path in output_paths.items() if path.is_file()}
        self._file_versions = {path: _get_file_version(path) for path in paths.values()}
        self._partial_logs = {}
        if log_path := paths.get("log"):
            from hal.log.writer import find_partial_path

            self._partial_logs[log_path] = find_partial_path(log_path)

    def remove_stale_files(self) -> None:
        """Remove the files that the run didn't replace. A dead process's partial log replaces the old log."""
        for path, version in self._file_versions.items():
            partial_path = self._partial_logs.get(path)
            if path.is_file() and _get_file_version(path) == version:
                if partial_path and partial_path.exists():
                    replace_file(partial_path, path)
                else:
                    path.unlink()
            elif partial_path:
                partial_path.unlink(missing_ok=True)


def _get_file_version(path: Path) -> tuple[int, int]:
    file_stat = path.stat()
    return file_stat.st_ino, file_stat.st_mtime_ns


def _make_distinct_names(files: Sequence[Path]) -> list[str]:
    """Return each file's stem, with a numeric suffix if it is not unique."""
    stem_counts = Counter(file.stem.lower() for file in files)
    used_names, names = set(stem_counts), []
    for file in files:
        name, number = file.stem, 0
        while stem_counts[file.stem.lower()] > 1 and name.lower() in used_names:
            number += 1
            name = f"{file.stem}-{number}"
        used_names.add(name.lower())
        names.append(name)
    return names
