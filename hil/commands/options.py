"""Options that several bench commands share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from typer import Option

from firmware.pru import SONAR_ELF
from hal.errors import BadInput


def validate_port(port: str | None) -> str | None:
    """Reject an empty --port: an unset shell variable would otherwise select the virtual board."""
    if port is not None and not port.strip():
        raise BadInput("--port is empty; specify the board's port, or omit the option")
    return port


PortOption = Annotated[
    str | None,
    Option(
        metavar="URL",
        callback=validate_port,
        help="The board's serial port, or any pyserial URL",
        show_default="a virtual board",
    ),
]
CarOption = Annotated[
    Path | None,
    Option(metavar="FILE", help="Test the sonars of this car file", show_default="the board's car"),
]
FirmwareOption = Annotated[
    Path, Option(help="The ELF file to test; with --adapter, also a raw image", show_default="built-in")
]
AdapterOption = Annotated[
    str | None,
    Option(
        metavar="FILE.yaml|file.py:Class", help="The pins and results of any sonar firmware, to emulate it"
    ),
]


def validate_elf(firmware: Path) -> None:
    """Raise `BadInput` if `firmware` isn't an ELF file for a PRU, or `BenchError` if it is stale."""
    from firmware.pru.build import read_firmware

    read_firmware(firmware)
    if firmware != SONAR_ELF:  # the check imports the emulator, which is slow
        from hil.adapter.loader import read_firmware_image

        read_firmware_image(firmware)


def reject_with_adapter(options: Mapping[str, object]) -> None:
    """Raise `BadInput` if any of `options`, by name, is set. They need the agent and the packaged layout."""
    for name, value in options.items():
        if value:
            raise BadInput(f"{name} doesn't apply with --adapter, which runs the firmware on the emulator")
