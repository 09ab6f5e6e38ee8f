"""Detects that ModemManager probes the board's USB port, whose gadget advertises the AT protocol."""

import subprocess
from contextlib import suppress
from pathlib import Path

_PROC_DIRECTORY = Path("/proc")


def get_modem_manager_hint(port_path: Path) -> str | None:
    """Return how to make ModemManager ignore `port_path`, or None if it does or isn't running."""
    if not _is_modem_manager_running():
        return None
    command = ["udevadm", "info", "--query=property", f"--name={port_path}"]
    output = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    properties = dict(line.partition("=")[::2] for line in output.splitlines())
    is_ignored = "1" in (properties.get("ID_MM_DEVICE_IGNORE"), properties.get("ID_MM_PORT_IGNORE"))
    if is_ignored or properties.get("ID_USB_DRIVER") != "cdc_acm" or "ID_MM_CANDIDATE" not in properties:
        return None
    rule = (
        f'ATTRS{{idVendor}}=="{properties["ID_VENDOR_ID"]}", '
        f'ATTRS{{idProduct}}=="{properties["ID_MODEL_ID"]}", ENV{{ID_MM_DEVICE_IGNORE}}="1"'
    )
    return (
        "ModemManager may open this port after each boot of the board; run "
        f"`echo '{rule}' | sudo tee /etc/udev/rules.d/77-sonarbench.rules`, and plug the board in again"
    )


def _is_modem_manager_running() -> bool:
    for name_path in _PROC_DIRECTORY.glob("[0-9]*/comm"):
        with suppress(OSError):  # the process has exited
            if name_path.read_bytes() == b"ModemManager\n":
                return True
    return False
