"""Detects an old U-Boot on the eMMC, which runs unless S2 is held at power-on, and ignores overlays."""

import re
from pathlib import Path

from hal.errors import BenchError

REBOOT_MARKER_PATH = "run/sonarbench-reboot-required"  # created by the installer; /run is cleared at boot

_SPL_OFFSET = _SPL_SIZE = 128 * 1024  # the first-stage loader's position on a card or the eMMC
_FIRST_VERSION_WITH_OVERLAYS = "2017.01"
_RUNNING_VERSION_PATH = "proc/device-tree/chosen/u-boot,version"  # only recent releases set it


def check_bootloader(root: Path, is_overlay_loaded: bool) -> None:
    """Raise `BenchError` unless a boot without S2 can be expected to load the overlay.

    An eMMC's U-Boot that is older than the card's is accepted if it loaded the overlay in this boot.
    """
    emmc_path, card_path = _find_boot_devices(root)
    emmc_version, card_version = _read_spl_version(emmc_path), _read_spl_version(card_path)
    if not emmc_path or not emmc_version or emmc_version >= (card_version or _FIRST_VERSION_WITH_OVERLAYS):
        return
    running_path = root / _RUNNING_VERSION_PATH
    if emmc_version < _FIRST_VERSION_WITH_OVERLAYS:
        symptom = "ignores overlays"
    elif card_version and running_path.exists() and card_version in running_path.read_text():
        symptom = "may ignore the overlay; this boot used the card's, so it doesn't show that"
    elif not is_overlay_loaded and _is_overlay_expected(root):
        symptom = "didn't load the overlay"
    else:
        return
    fix_hint = (
        f"erase it on the board with `sudo dd if=/dev/zero of=/dev/{emmc_path.name} bs=128k seek=1 count=1`, "
        "after which the board boots only with a card, and reboot"
        if card_version
        else "boot from a microSD card with a current image"
    )
    raise BenchError(
        f"the eMMC has an old bootloader, U-Boot {emmc_version}, which runs unless S2 is held at power-on "
        f"and {symptom}. Connect nothing to the headers yet: {fix_hint}"
    )


def describe_missing_overlay(root: Path, deploy_hint: str) -> str:
    """Return the cause and the fix of an overlay that isn't loaded."""
    if (root / REBOOT_MARKER_PATH).exists():
        return "the board hasn't been rebooted since `hil deploy`; reboot it"
    if _is_overlay_expected(root):
        return (
            "/boot/uEnv.txt names it, but the bootloader ignored it. Unless S2 is held at power-on, the "
            "eMMC's bootloader runs, which may be too old; `sudo beagle-version` on the board lists both"
        )
    return deploy_hint


def _is_overlay_expected(root: Path) -> bool:
    """Return whether uEnv.txt named the overlay when the board booted."""
    settings_path = root / "boot/uEnv.txt"
    return (
        settings_path.exists()
        and bool(re.search(rb"(?m)^uboot_overlay_addr\d=.*SONARBENCH", settings_path.read_bytes()))
        and not (root / REBOOT_MARKER_PATH).exists()
    )


def _find_boot_devices(root: Path) -> tuple[Path | None, Path | None]:
    """Return the eMMC's device and the card's. Only an eMMC has hardware boot partitions."""
    devices = {path.with_name(f"{path.name}boot0").exists(): path for path in root.glob("dev/mmcblk[0-9]")}
    return devices.get(True), devices.get(False)


def _read_spl_version(device_path: Path | None) -> str | None:
    if not device_path:
        return None
    try:
        with device_path.open("rb") as device:
            device.seek(_SPL_OFFSET)
            match = re.search(rb"U-Boot SPL (\d{4}\.\d\d)", device.read(_SPL_SIZE))
    except OSError as error:
        raise BenchError(f"can't read the bootloader on {device_path}: {error.strerror}") from None
    return match[1].decode() if match else None
