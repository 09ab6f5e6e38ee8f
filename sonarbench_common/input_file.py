"""Reading a user's file whole, up to a size limit."""

from pathlib import Path

from hal.errors import BadInput


def read_input_file(path: Path, max_bytes: int) -> bytes:
    """Return the content of `path`. Raises BadInput if it can't be read, or is longer than `max_bytes`."""
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise BadInput(f"can't be read: {error.strerror}", path) from None
    if len(content) > max_bytes:
        raise BadInput(f"the file is larger than the limit of {max_bytes // 1_000_000} MB", path)
    return content
