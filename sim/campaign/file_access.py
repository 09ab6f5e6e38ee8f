"""Recording the files that a custom controller opens, through an audit hook in its forked process.

A library that opens a file in native code raises no audit event. A resumed sweep repeats a run to cover that.
"""

import json
import os
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Container
from contextlib import suppress
from functools import partial
from importlib.util import source_from_cache
from pathlib import Path
from stat import S_ISREG
from typing import IO, Any, NamedTuple, TypeVar

Value = TypeVar("Value")

_SYSTEM_DIRECTORIES = ("/dev/", "/etc/", "/proc/", "/sys/")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_WRITE_FLAGS = os.O_WRONLY | os.O_TRUNC | os.O_EXCL

_access_log: IO[bytes] | None = None  # set while `record_file_access` runs, and inherited by a fork


class FileStatus(NamedTuple):
    size: int
    mtime_ns: int


class FileAccess(NamedTuple):
    """The files that one run opened, by absolute path."""

    read_statuses: dict[str, FileStatus | None]  # when first opened; None if the file didn't exist
    written_paths: set[str]
    mirrored_paths: frozenset[str] = frozenset()  # the keys of `read_statuses` in a Dask worker's mirror


def get_file_status(path: Path | str) -> FileStatus | None:
    """Return None unless `path` is a regular file."""
    try:
        status = os.stat(path)  # noqa: PTH116 (a run that imports torch calls this 1,000 times)
    except (OSError, ValueError):
        return None
    return FileStatus(status.st_size, status.st_mtime_ns) if S_ISREG(status.st_mode) else None


def normalize_path(path: Path | str) -> str:
    """Return an absolute path without `..`. Later links stay unresolved, since their targets may change."""
    parts = Path(path).absolute().parts
    prefix_length = max((index + 1 for index, part in enumerate(parts) if part == ".."), default=0)
    return str(
        Path(*parts[:prefix_length]).resolve().joinpath(*parts[prefix_length:])
        if prefix_length
        else Path(*parts)
    )


def is_installed_package_file(path: str) -> bool:
    return "/site-packages/" in path or "/dist-packages/" in path


def record_file_access(
    function: Callable[[], Value], ignored_paths: Container[str]
) -> tuple[Value, FileAccess]:
    """Return the result of `function`, and the files opened by the processes that it forked."""
    global _access_log
    with tempfile.TemporaryFile("a+b", buffering=0) as access_log:  # unbuffered, so that it survives a crash
        _access_log = access_log
        try:
            value = function()
        finally:
            _access_log = None
        access_log.seek(0)
        events = [json.loads(line) for line in access_log.read().split(b"\n")[:-1]]
    read_statuses: dict[str, FileStatus | None] = {}
    written_paths = set()
    for path, flags, status_fields in events:
        if path in ignored_paths:
            continue
        status = FileStatus(*status_fields) if status_fields else None
        if flags & _WRITE_FLAGS or (flags & os.O_RDWR and get_file_status(path) != status):
            written_paths.add(path)
        else:
            read_statuses.setdefault(path, status)
    read_statuses = {path: status for path, status in read_statuses.items() if path not in written_paths}
    return value, FileAccess(read_statuses, set(filter(get_file_status, written_paths)))


def _install_audit_hook() -> None:
    global _access_log
    if _access_log is not None:
        sys.addaudithook(partial(_log_event, _access_log, set()))
        _access_log = None  # a further fork inherits the hook


def _log_event(
    access_log: IO[bytes], logged_accesses: set[tuple[str, int]], event: str, arguments: tuple[Any, ...]
) -> None:
    match event:
        case "open":
            file_name, flags = arguments[0], arguments[2]
        case "sqlite3.connect":
            file_name, flags = arguments[0], os.O_RDWR
        case "ctypes.dlopen":
            file_name, flags = arguments[0], os.O_RDONLY
        case "import":  # only an extension module's event has a file name
            file_name, flags = arguments[1], os.O_RDONLY
        case "os.rename":
            file_name, flags = arguments[1], os.O_WRONLY
        case _:
            return
    with suppress(TypeError, ValueError):  # a descriptor, no name, or a temporary file of the bytecode cache
        path = normalize_path(os.fsdecode(file_name))
        if "/__pycache__/" in path:
            if flags & _WRITE_FLAGS:
                return
            path = source_from_cache(path)
        if (path, flags) not in logged_accesses and not _is_system_file(path):
            logged_accesses.add((path, flags))
            access_log.write(f"{json.dumps([path, flags, get_file_status(path)])}\n".encode())


def _is_system_file(path: str) -> bool:
    is_standard_library = path.startswith(_STANDARD_LIBRARY) and not is_installed_package_file(path)
    return is_standard_library or (path.startswith(_SYSTEM_DIRECTORIES) and not path.startswith("/dev/shm/"))


os.register_at_fork(after_in_child=_install_audit_hook)
