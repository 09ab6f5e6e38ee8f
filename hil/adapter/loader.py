"""Reads what `--adapter` and `--firmware` name."""

import re
from pathlib import Path

from firmware.pru.build import check_up_to_date
from hal.errors import BadInput
from hil.adapter.python_adapter import load_python_adapter
from hil.adapter.settings import LoadedAdapter
from hil.adapter.yaml_adapter import load_yaml_adapter
from hil.pru.image import read_image
from sonarbench_common.class_loader import split_class_reference
from sonarbench_common.input_file import read_input_file

_MAX_FIRMWARE_BYTES = 16_000_000


def load_adapter(reference: str | Path) -> LoadedAdapter:
    """Load and validate an adapter.

    Args:
        reference: The path of a YAML file, or `file.py:Class`.

    Returns:
        The adapter.

    Raises:
        BadInput: The adapter is missing or invalid.
    """
    file_name, class_name = split_class_reference(str(reference))
    if file_name.endswith(".py"):
        return load_python_adapter(Path(file_name), class_name)
    if not str(reference).strip() or str(reference).endswith(".py"):
        raise BadInput(f"--adapter takes FILE.yaml or file.py:Class, not '{reference}'")
    return load_yaml_adapter(Path(reference))


def read_firmware_image(path: Path) -> bytes:
    """Return the content of the ELF file or raw image at `path`. Raises BadInput unless a PRU can load it."""
    content = read_input_file(path, _MAX_FIRMWARE_BYTES)
    if content and not re.search(rb"[\x00-\x08]", content):
        raise BadInput("this is text, not an ELF file or a raw image; assemble or compile it first", path)
    try:
        read_image(content)
    except BadInput as error:
        raise BadInput(error.message, path) from None
    if content.startswith(b"\x7fELF"):
        check_up_to_date(path)
    return content
