"""Installs a bundle from `hil deploy`. It modifies nothing until the board has passed its checks.

It runs as a script with only the standard library, and must reach its checks on an older Python:

    install.py inspect ROOT [PACKAGE...]    needs no privileges; prints what the host must download, as JSON
    install.py install ROOT BUNDLE
"""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
from base64 import b64encode
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

SERVICE_UNIT = "sonarbench-agent.service"
_OVERLAY_SLOTS = [f"uboot_overlay_addr{number}" for number in range(4, 8)]  # the first four are for capes
_CAR_PATH, _ORIGINAL_CAR_PATH = "deployed/car.yaml", "deployed/.car-as-sent.yaml"
_UNIT_DIRECTORY = "etc/systemd/system"
_ENABLE_LINK_PATH = f"{_UNIT_DIRECTORY}/multi-user.target.wants/{SERVICE_UNIT}"
_BACKUP_SUFFIX = ".before-sonarbench"
_VIDEO_SETTING = "disable_uboot_overlay_video"
_STATE_PATH = ".boot-settings.json"  # in the install directory


def inspect_board(root: Path, package_names: list[str]) -> dict[str, Any]:
    """Exit unless the board is supported. Return its missing packages, and what APT needs to select them."""
    _check_board(root / "proc/device-tree", root / "boot/uEnv.txt")
    missing_names = package_names + ([] if find_spec("numpy") else ["python3-numpy"])
    if not missing_names:
        return {"missing": []}
    codename = re.search(r'(?m)^VERSION_CODENAME="?(\w+)', (root / "etc/os-release").read_text())
    status = (root / "var/lib/dpkg/status").read_text(encoding="utf-8", errors="replace")
    architecture = re.search(r"(?m)^Package: dpkg\n(?:.+\n)*?Architecture: (\w+)", status)
    if not codename or not architecture:
        sys.exit(
            f"error: the board isn't a Debian release, so install {', '.join(missing_names)} there yourself"
        )
    command = ["apt-get", f"-oDir={root}", "indextargets", "--no-release-info"]
    targets = subprocess.run(
        [*command, "--format", "$(REPO_URI) $(RELEASE)"], stdout=subprocess.PIPE, check=False
    )
    return {
        "missing": missing_names,
        "codename": codename[1],
        "architecture": architecture[1],
        "status": status,
        "keyring": b64encode((root / "usr/share/keyrings/debian-archive-keyring.gpg").read_bytes()).decode(),
        "sources": [line.split(" ", 1) for line in sorted(set(targets.stdout.decode().splitlines()))],
    }


def install_bundle(bundle: Path, root: Path) -> None:
    options = json.loads((bundle / "order.json").read_text())
    install_directory, boot_config, device_tree = (
        root / options["home"].lstrip("/"),
        root / "boot/uEnv.txt",
        root / "proc/device-tree",
    )
    overlay_path = f"lib/firmware/{options['overlay']}.dtbo"
    pinctrl_cells = _check_board(device_tree, boot_config)
    old_settings = boot_config.read_text(encoding="latin-1")
    new_settings = update_boot_settings(old_settings, f"/{overlay_path}", options["uses_video_pins"])
    backup_path = boot_config.with_name(boot_config.name + _BACKUP_SUFFIX)
    has_disabled_video = _has_disabled_video(root, install_directory, backup_path)
    if restores_video := has_disabled_video and not options["uses_video_pins"]:
        new_settings = re.sub(rf"(?m)^{_VIDEO_SETTING}=.*\n", "", new_settings)
    has_disabled_video |= not _is_video_disabled(old_settings)
    was_bench = (root / _ENABLE_LINK_PATH).is_symlink()
    car_content = _select_car_file(install_directory, bundle / "home")

    _install_packages(sorted(bundle.glob("packages/*.deb")), root)
    _replace_code(bundle / "home", install_directory, car_content)
    _write_atomically(root / overlay_path, (bundle / f"overlay-{pinctrl_cells}.dtbo").read_bytes())
    if new_settings != old_settings:
        if not backup_path.exists():
            _write_atomically(backup_path, boot_config.read_bytes())
        _write_atomically(boot_config, new_settings.encode("latin-1"))
        print(f"Changed {boot_config}; the original is {backup_path.name}.")
    state = {"has_disabled_video": has_disabled_video and options["uses_video_pins"]}
    _write_atomically(install_directory / _STATE_PATH, json.dumps(state).encode())
    _install_agent_service(bundle, root, options)
    print(f"Installed in {install_directory}, for a {'bench' if options['bench'] else 'car'}.")
    if was_bench and not options["bench"]:
        reason = ": HDMI will drive their pins again" * restores_video
        print(f"Switch the board off and remove the bench's jumpers before its next boot{reason}.")
    stamp_path = device_tree / "chosen/overlays" / options["overlay"]
    if (
        new_settings != old_settings
        or not stamp_path.exists()
        or stamp_path.read_text().rstrip("\0") != options["stamp"]
    ):
        _write_atomically(root / options["reboot_marker"], b"")
        doctor_command = (
            "`python -m hil doctor --port PORT --no-jumpers`"
            if options["bench"]
            else f"`sudo python3 -m firmware doctor` in {options['home']}"
        )
        print(f"Reboot the board to load the overlay. Connect nothing new until {doctor_command} passes.")


def update_boot_settings(text: str, overlay_path: str, uses_video_pins: bool) -> str:
    """Return the uEnv.txt `text` with the overlay enabled, and HDMI disabled on the pins that it uses."""
    text = re.sub(r"(?m)^uboot_overlay_pru=.*UIO", r"#\g<0>", text)  # UIO conflicts with remoteproc
    settings = dict(re.findall(r"(?m)^(\w+)=(.*?)\s*$", text))
    slots = [slot for slot in _OVERLAY_SLOTS if settings.get(slot) == overlay_path] + [
        slot for slot in _OVERLAY_SLOTS if slot not in settings
    ]
    if not slots:
        sys.exit("error: uboot_overlay_addr4 to 7 are all in use in /boot/uEnv.txt; free one")
    required_settings = {
        "enable_uboot_overlays": "1",
        slots[0]: overlay_path,
        "disable_uboot_overlay_audio": "1",
    }
    if uses_video_pins:
        required_settings[_VIDEO_SETTING] = "1"
    if "uio_pdrv_genirq.of_id" not in settings.get("cmdline", ""):
        required_settings["cmdline"] = f"{settings.get('cmdline', '')} uio_pdrv_genirq.of_id=uio".strip()
    lines = text.splitlines()
    for name, value in required_settings.items():
        if name not in settings:
            lines.append(f"{name}={value}")
        lines = [f"{name}={value}" if line.startswith(f"{name}=") else line for line in lines]
    return "\n".join(lines) + "\n"


def _is_video_disabled(settings: str) -> bool:
    return bool(re.search(rf"(?m)^{_VIDEO_SETTING}=\S", settings))  # U-Boot tests only that it isn't empty


def _has_disabled_video(root: Path, install_directory: Path, backup_path: Path) -> bool:
    """Return whether it was a deployment, and not the user, that disabled HDMI in uEnv.txt."""
    if (state_path := install_directory / _STATE_PATH).exists():
        return json.loads(state_path.read_text())["has_disabled_video"]
    return (  # release 0.1.0 wrote no state
        (root / _ENABLE_LINK_PATH).is_symlink()
        and backup_path.exists()
        and not _is_video_disabled(backup_path.read_text(encoding="latin-1"))
    )


def _install_packages(package_paths: list[Path], root: Path) -> None:
    if package_paths:
        print(f"Installing {', '.join(path.name.partition('_')[0] for path in package_paths)}", flush=True)
        _run_command(["dpkg", f"--root={root}", "--force-confold", "--install", *map(str, package_paths)])


def _check_board(device_tree: Path, boot_config: Path) -> int:
    """Exit unless the board is supported. Return its device tree's `#pinctrl-cells`."""
    compatible_path, symbol_path = device_tree / "compatible", device_tree / "__symbols__/am33xx_pinmux"
    if not compatible_path.exists() or b"ti,am335x-bone" not in compatible_path.read_bytes():
        sys.exit("error: this machine isn't a BeagleBone, so nothing was installed")
    if not boot_config.exists() or not symbol_path.exists():
        sys.exit("error: this image can't load overlays from /boot/uEnv.txt; use one of BeagleBoard.org's")
    if tuple(sys.version_info) < (3, 11):
        sys.exit(f"error: the board has Python {sys.version.split()[0]}; use an image of Debian 12 or later")
    return int.from_bytes(
        (device_tree / symbol_path.read_text().strip("/\0") / "#pinctrl-cells").read_bytes(), "big"
    )


def _select_car_file(install_directory: Path, source_directory: Path) -> bytes:
    """Return the car file content to install, never discarding changes made on the board by `calibrate`."""
    bundled_content = (source_directory / _CAR_PATH).read_bytes()
    installed_path, original_path = install_directory / _CAR_PATH, install_directory / _ORIGINAL_CAR_PATH
    if not installed_path.exists() or not original_path.exists():
        return bundled_content
    installed_content, original_content = installed_path.read_bytes(), original_path.read_bytes()
    if installed_content == original_content or _is_same_car(source_directory, installed_path):
        return bundled_content
    if bundled_content == original_content:
        print(f"Kept {installed_path}, which has been calibrated or edited on the board.")
        return installed_content
    sys.exit(
        f"error: {installed_path} has been calibrated or edited on the board, and the bundle's car differs. "
        "Copy that file to your scenario's `car.model` and deploy it unchanged first, or delete it there"
    )


def _is_same_car(source_directory: Path, installed_car_path: Path) -> bool:
    sys.path.insert(0, str(source_directory))
    from hal.errors import BadInput
    from sonarbench_common.car_file import load_car

    try:
        return load_car(installed_car_path) == load_car(source_directory / _CAR_PATH)
    except BadInput:
        return False


def _replace_code(source_directory: Path, install_directory: Path, car_content: bytes) -> None:
    """Replace only the entries that the bundle contains: `install_directory` also holds drive logs."""
    staging_directory = install_directory / ".new"
    shutil.rmtree(staging_directory, ignore_errors=True)
    shutil.copytree(source_directory, staging_directory)
    (staging_directory / _CAR_PATH).replace(staging_directory / _ORIGINAL_CAR_PATH)
    _write_atomically(staging_directory / _CAR_PATH, car_content)
    for backup_path in install_directory.glob(f"{_CAR_PATH}.*"):
        shutil.copy2(backup_path, (staging_directory / _CAR_PATH).parent)
    for path in staging_directory.rglob("*"):
        _sync_path(path)
    for entry in sorted(staging_directory.iterdir()):
        if (install_directory / entry.name).exists():
            (install_directory / entry.name).rename(staging_directory / f"{entry.name}.old")
        entry.rename(install_directory / entry.name)
    _sync_path(install_directory)
    shutil.rmtree(staging_directory)


def _install_agent_service(bundle: Path, root: Path, options: dict[str, Any]) -> None:
    """Remove the previous deployment's agent and getty mask, and on a bench install the new ones."""
    unit_directory, enable_link = root / _UNIT_DIRECTORY, root / _ENABLE_LINK_PATH
    unit_path = unit_directory / SERVICE_UNIT

    def run_systemctl(*arguments: str) -> None:
        if (root / "run/systemd/system").is_dir():  # systemd is running
            _run_command(["systemctl", *arguments])

    old_getty = re.search(r"serial-getty@\w+\.service", unit_path.read_text()) if unit_path.exists() else None
    new_getty = f"serial-getty@{options['tty']}.service" if options["bench"] else None
    if old_getty:
        run_systemctl("stop", SERVICE_UNIT)
        if enable_link.is_symlink():
            _unmask_unit(unit_directory / old_getty[0])
    enable_link.unlink(missing_ok=True)
    if new_getty:
        _write_atomically(unit_path, (bundle / SERVICE_UNIT).read_bytes())
        enable_link.parent.mkdir(exist_ok=True)
        enable_link.symlink_to(f"../{SERVICE_UNIT}")
        _mask_unit(unit_directory / new_getty)
    else:
        unit_path.unlink(missing_ok=True)
    run_systemctl("daemon-reload")
    if old_getty and old_getty[0] != new_getty:
        is_enabled = (unit_directory / "getty.target.wants" / old_getty[0]).is_symlink()
        if is_enabled and not _is_masked(unit_directory / old_getty[0]):
            run_systemctl("start", "--no-block", old_getty[0])
    if new_getty:
        run_systemctl("stop", new_getty)
        run_systemctl("restart", SERVICE_UNIT)


def _is_masked(unit_path: Path) -> bool:
    return unit_path.is_symlink() and unit_path.readlink() == Path(os.devnull)


def _mask_unit(unit_path: Path) -> None:
    """Mask a unit. The user's own file or mask at `unit_path` is kept for `_unmask_unit`."""
    if os.path.lexists(unit_path):
        unit_path.replace(f"{unit_path}{_BACKUP_SUFFIX}")
    unit_path.symlink_to(os.devnull)


def _unmask_unit(unit_path: Path) -> None:
    if _is_masked(unit_path):
        unit_path.unlink()
        with suppress(FileNotFoundError):
            Path(f"{unit_path}{_BACKUP_SUFFIX}").rename(unit_path)


def _run_command(command: list[str]) -> None:
    if subprocess.run(command, check=False).returncode:
        sys.exit(f"error: `{' '.join(command)}` failed")


def _write_atomically(path: Path, content: bytes) -> None:
    """Write and rename a temporary file: a partly written uEnv.txt would leave the board unbootable."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.new")
    try:
        temporary_path.write_bytes(content)
        _sync_path(temporary_path)
    except OSError as error:
        temporary_path.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None
    if path.exists():
        with suppress(PermissionError):  # /boot may be FAT
            shutil.copymode(path, temporary_path)
    temporary_path.replace(path)
    _sync_path(path.parent)


def _sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


if __name__ == "__main__":
    try:
        if sys.argv[1] == "inspect":
            print("\n" + json.dumps(inspect_board(Path(sys.argv[2]), sys.argv[3:])))
        else:
            install_bundle(Path(sys.argv[3]), Path(sys.argv[2]))
    except OSError as error:
        sys.exit(f"error: {error}")
