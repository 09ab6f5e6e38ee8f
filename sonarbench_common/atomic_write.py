"""Output files: validated before a command runs, and replaced atomically."""

import os
import tempfile
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hal.errors import BadInput
from hal.files import replace_file, set_error_filename
from sonarbench_common.text import escape_control_characters


def check_writable(path: Path) -> None:
    """Create the parent directory of `path`, and raise BadInput if `path` can't be written."""
    try:
        if path.is_dir():
            raise BadInput("expected a file name, but this is a directory", path)
        with suppress(FileNotFoundError):
            path.stat()  # `exists` hides a loop of symbolic links
        if path.exists() and not os.access(path, os.W_OK):
            raise BadInput("can't be written: it is read-only", path)
        if not _is_device(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise BadInput(f"can't be written: {error.strerror} ({path.parent})", path) from None


def check_outputs(output_paths: Iterable[Path], input_paths: Iterable[Path | None] = ()) -> None:
    """Raise BadInput if an output is an input or another output, by any name, or can't be written.

    `input_paths` is consumed only if an output already exists, so it may be a costly generator.
    Outputs may share a device such as /dev/null.
    """
    output_paths = list(output_paths)
    outputs: dict[Hashable, Path] = {}
    for path in output_paths:
        identity = get_file_identity(path)
        if identity in outputs and not _is_device(path):
            raise BadInput(f"this output and {outputs[identity]} would write the same file", path)
        outputs[identity] = path
    if any(os.path.isfile(os.path.realpath(path)) for path in output_paths):  # noqa: PTH113
        for input_path in input_paths:
            if input_path and (output_path := outputs.get(get_file_identity(input_path))):
                name = "this" if input_path == output_path else input_path
                message = (
                    f"{name} is an input, and writing here would destroy it; specify another output path"
                )
                raise BadInput(message, output_path)
    directories = {parent for path in output_paths for parent in Path(os.path.realpath(path)).parents}
    for path in output_paths:
        if Path(os.path.realpath(path)) in directories:
            raise BadInput("this output and the directory of another would be the same file", path)
    for path in output_paths:
        check_writable(path)


def get_file_identity(path: Path) -> Hashable:
    """Return a value that is equal for all names of one file, including links. The file need not exist."""
    real_path = os.path.realpath(path)
    try:
        status = Path(real_path).stat()
    except OSError:
        return real_path
    return status.st_dev, status.st_ino


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and sync it and rename it to `path` if the block raises no exception.

    An OSError in writing it, such as a full disk, names `path`.
    """
    with set_error_filename(path):
        if _is_device(path):
            yield path
            return
        target = path.resolve()
        temporary_path = target.with_name(f".{target.stem[:50]}.{os.getpid()}{target.suffix[:10]}")
        try:
            yield temporary_path
            replace_file(temporary_path, target)
        except OSError as error:
            if str(temporary_path) in (str(error.filename), str(error.filename2)):
                raise OSError(error.errno, error.strerror, str(path)) from None
            raise
        finally:
            temporary_path.unlink(missing_ok=True)


def write_file(path: Path, content: bytes | str) -> None:
    """Replace `path` atomically. Text is written as UTF-8, with escapes for lone surrogates."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(
            content.encode(errors="backslashreplace") if isinstance(content, str) else content
        )


def escape_csv_formula(text: str) -> str:
    """Return `text` in a form that CSV readers accept and that a spreadsheet won't run as a formula."""
    text = escape_control_characters(text, keep="\t\n\r")
    return f"'{text}" if text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) else text


def _is_device(path: Path) -> bool:
    """Whether `path` is a device or a pipe, which is written in place."""
    return path.exists() and not path.is_file()
