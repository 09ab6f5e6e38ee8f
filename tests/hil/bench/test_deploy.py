"""`hil deploy` against a test sshd on loopback, with a temporary directory as the board's root."""

import getpass
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from typer.testing import CliRunner

from firmware import bootloader, overlay
from firmware.agent import code_hashes
from firmware.install import update_boot_settings
from hal import Car
from hal.errors import BenchError
from hil.__main__ import app
from sonarbench_common.car_file import load_car

UENV = """\
uname_r=6.1.83-ti-r40
#enable_uboot_overlays=1
uboot_overlay_addr4=/lib/firmware/MY-CAPE.dtbo
uboot_overlay_pru=AM335X-PRU-UIO-00A0.dtbo
disable_uboot_overlay_audio=0
cmdline=coherent_pool=1M quiet
"""


@pytest.fixture(scope="module")
def sshd(tmp_path_factory, require_program):
    """Yield the `systemctl` log's path and the ssh options. `python3` there is `sys.executable`."""
    for name in ("/usr/sbin/sshd", "ssh", "dtc"):
        require_program(name)
    sshd_directory = tmp_path_factory.mktemp("sshd")
    for key in ("host", "user"):
        subprocess.run(
            ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", sshd_directory / key], check=True
        )
    for name, body in {
        "systemctl": f'echo "$@" >> {sshd_directory}/systemctl.log',
        "dpkg": 'for last; do :; done; cp "$(dirname "$last")"/* "${1#--root=}"',
        "python3": f'exec {sys.executable} $(cat {sshd_directory}/python-options 2>/dev/null) "$@"',
    }.items():
        (sshd_directory / name).write_text(f"#!/bin/sh\n{body}\n")
        (sshd_directory / name).chmod(0o755)
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        port = probe_socket.getsockname()[1]
    (sshd_directory / "known").write_text(f"[127.0.0.1]:{port} {(sshd_directory / 'host.pub').read_text()}")
    (sshd_directory / "config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {sshd_directory}/host\n"
        f"AuthorizedKeysFile {sshd_directory}/user.pub\n"
        "PidFile none\nStrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
        f'ForceCommand PATH={sshd_directory}:/usr/bin:/bin; eval "$SSH_ORIGINAL_COMMAND"\n'
    )
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # sshd requires it as root; normally systemd creates it
    with subprocess.Popen(
        ["/usr/sbin/sshd", "-D", "-f", sshd_directory / "config", "-E", sshd_directory / "log"]
    ) as server:
        try:
            while not (
                (sshd_directory / "log").exists() and "listening" in (sshd_directory / "log").read_text()
            ):
                assert server.poll() is None, (sshd_directory / "log").read_text()
                time.sleep(0.02)
            settings = [
                f"Port={port}",
                f"IdentityFile={sshd_directory}/user",
                f"UserKnownHostsFile={sshd_directory}/known",
            ]
            settings += ["IdentitiesOnly=yes", "IdentityAgent=none", "BatchMode=yes", "ProxyCommand=none"]
            yield sshd_directory / "systemctl.log", [f"--ssh-option={setting}" for setting in settings]
        finally:
            server.terminate()


@pytest.fixture
def target_root(tmp_path):
    target_root = tmp_path / "the board's root"
    files = {
        "boot/uEnv.txt": UENV.encode(),
        "proc/device-tree/compatible": b"ti,am335x-bone-black\0ti,am335x-bone\0ti,am33xx\0",
        "proc/device-tree/__symbols__/am33xx_pinmux": b"/ocp/pinmux@800\0",
        "proc/device-tree/ocp/pinmux@800/#pinctrl-cells": b"\0\0\0\2",
        "run/systemd/system/.keep": b"",
    }
    for name, content in files.items():
        (target_root / name).parent.mkdir(parents=True, exist_ok=True)
        (target_root / name).write_bytes(content)
    return target_root


@pytest.fixture
def run_deploy(sshd, target_root, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, user=None):
        target = f"{user or getpass.getuser()}@127.0.0.1"
        command = ["deploy", target, *arguments, "--root", str(target_root), *sshd[1]]
        error = CliRunner().invoke(app, command).exception
        assert error is None or isinstance(error, BenchError)
        return error is None, "".join(capfd.readouterr()) + str(error or "")

    return run


def test_deploy_installs_code_overlay_unit_car_and_controller(run_deploy, target_root, sshd):
    Path("mycar.yaml").write_text("sonars: {front: {echo: P9_25}}")
    Path("gains.py").write_text("GAIN = 0.5")
    Path("custom.py").write_text(
        "from gains import GAIN\nclass Custom:\n"
        "    def __init__(self, setup, top, weights): self.top = top * GAIN * int(weights.read_text())"
    )
    Path("w.txt").write_text("3")
    Path("s.yaml").write_text(
        "car: {model: mycar.yaml}\ncontroller: {use: 'custom.py:Custom', params: {top: 4, weights: w.txt}}"
    )
    succeeded, output = run_deploy("s.yaml")
    assert succeeded, output
    assert "Reboot" in output
    install_directory, car = target_root / "opt/sonarbench", load_car(Path("mycar.yaml"))
    assert load_car(install_directory / "deployed/car.yaml") == car
    dtbo = overlay.compile_overlay(overlay.generate_overlay_source(car, True, 2))
    assert (target_root / "lib/firmware/SONARBENCH-00A0.dtbo").read_bytes() == dtbo
    assert (target_root / "boot/uEnv.txt.before-sonarbench").read_text() == UENV
    unit_directory = target_root / "etc/systemd/system"
    assert (
        "agent --port /dev/ttyGS0"
        in (unit_directory / "multi-user.target.wants/sonarbench-agent.service").read_text()
    )
    assert (unit_directory / "serial-getty@ttyGS0.service").readlink() == Path("/dev/null")
    assert sshd[0].read_text().splitlines()[-3:] == [
        "daemon-reload",
        "stop serial-getty@ttyGS0.service",
        "restart sonarbench-agent.service",
    ]
    assert (target_root / bootloader.REBOOT_MARKER_PATH).exists()
    # -S disables site-packages, so every import comes from the installed files.
    script = (
        "import firmware.__main__, firmware.agent.server, firmware.agent.serial_transport\n"
        "import firmware.control_loop\n"
        "import periphery, hal\n"
        "from firmware import install_paths; from firmware.agent import code_hashes\n"
        "from models.control import load_controller\n"
        "controller = load_controller(install_paths.load_controller_spec(), hal.Setup(0))\n"
        "print(code_hashes.get_code_hashes(), controller.top)"
    )
    process = subprocess.run(
        [sys.executable, "-S", "-E", "-c", script], cwd=install_directory, stdout=subprocess.PIPE, text=True
    )
    assert process.stdout == f"{code_hashes.get_code_hashes()} 6.0\n"


def test_deploy_installs_commented_car_with_user_sensors_and_editor(run_deploy, target_root):
    for directory in ("cars", "shared"):
        Path(directory).mkdir()
        Path(directory, "probe.py").write_text(f"# {directory}")
    text = "format: 1\nencoders: true  # 40 counts\n"
    text += "sensors:\n  near: probe.py:A\n  far: ../shared/probe.py:B  # borrowed\n"
    Path("cars/rover.yaml").write_text(text)
    Path("s.yaml").write_text("car: {model: cars/rover.yaml}")
    succeeded, output = run_deploy("s.yaml", "--on-car")
    assert succeeded, output
    assert "\ndisable_uboot_overlay_video=1" in (target_root / "boot/uEnv.txt").read_text()
    script = (
        "import pathlib, firmware.calibration.car_editor as editor\n"
        "editor.CarEditor(pathlib.Path('deployed/car.yaml')).save_changes({'speed': 0.3})"
    )
    subprocess.run([sys.executable, "-S", "-E", "-c", script], cwd=target_root / "opt/sonarbench", check=True)
    car = load_car(car_path := target_root / "opt/sonarbench/deployed/car.yaml")
    sources = [sensor.get_source_path(car.directory).read_text() for sensor in car.sensors.values()]
    assert (car.speed, sources) == (0.3, ["# cars", "# shared"])
    assert "# 40 counts" in car_path.read_text() and "# borrowed" in car_path.read_text()


def test_redeploy_removes_old_code_and_keeps_logs_without_reboot(run_deploy, target_root):
    run_deploy()
    install_directory, settings = target_root / "opt/sonarbench", (target_root / "boot/uEnv.txt").read_text()
    (target_root / overlay.STAMP_PATH).parent.mkdir(parents=True)
    (target_root / overlay.STAMP_PATH).write_text(overlay.compute_stamp(Car(), is_bench=True) + "\0")
    for name in ("hal/obsolete.py", "drive-1.mcap"):
        (install_directory / name).touch()
    succeeded, output = run_deploy("--uart")
    assert succeeded
    assert "Reboot" not in output
    assert (target_root / "boot/uEnv.txt").read_text() == settings
    assert (
        (install_directory / "hal/obsolete.py").exists(),
        (install_directory / "drive-1.mcap").exists(),
    ) == (False, True)
    assert "--port /dev/ttyS4" in (target_root / "etc/systemd/system/sonarbench-agent.service").read_text()
    assert [path.name for path in target_root.glob("etc/systemd/system/serial-getty*")] == [
        "serial-getty@ttyS4.service"
    ]


def read_system_settings(target_root):
    paths = [target_root / "boot/uEnv.txt", *(target_root / "etc").rglob("*.service*")]
    return {path.name: path.readlink() if path.is_symlink() else path.read_text() for path in paths}


@pytest.mark.parametrize("original_state", ["default", "customized", "deployed by 0.1.0"])
def test_on_car_undoes_bench_deployment(run_deploy, target_root, original_state):
    if original_state == "customized":
        (target_root / "boot/uEnv.txt").write_text(UENV + "disable_uboot_overlay_video=1\n")
        (target_root / "etc/systemd/system").mkdir(parents=True)
        (target_root / "etc/systemd/system/serial-getty@ttyGS0.service").write_text("# custom")
    expected_settings = read_system_settings(target_root)
    expected_settings["uEnv.txt"] = update_boot_settings(
        expected_settings["uEnv.txt"], "/lib/firmware/SONARBENCH-00A0.dtbo", uses_video_pins=False
    )
    run_deploy()
    assert read_system_settings(target_root)["serial-getty@ttyGS0.service"] == Path("/dev/null")
    if original_state == "deployed by 0.1.0":
        (target_root / "opt/sonarbench/.boot-settings.json").unlink()
    elif original_state == "default":
        run_deploy()
    succeeded, output = run_deploy("--on-car")
    assert succeeded, output
    assert read_system_settings(target_root) == expected_settings
    assert "remove the bench's jumpers" in output
    assert ("HDMI will drive" in output) == (original_state != "customized")


def test_deploy_brings_numpy_to_board_without_it(run_deploy, target_root, sshd, debian_mirror, request):
    (options_path := sshd[0].with_name("python-options")).write_text("-S")  # hides site-packages
    request.addfinalizer(options_path.unlink)
    for name, content in {
        "etc/os-release": b'NAME="Debian GNU/Linux"\nVERSION_CODENAME=trixie\n',
        "usr/share/keyrings/debian-archive-keyring.gpg": debian_mirror.keyring,
        "var/lib/dpkg/status": b"Package: dpkg\nStatus: install ok installed\n"
        b"Architecture: armhf\nVersion: 1\n",
    }.items():
        (target_root / name).parent.mkdir(parents=True, exist_ok=True)
        (target_root / name).write_bytes(content)
    succeeded, output = run_deploy("--package", "ffmpeg")
    assert succeeded, output
    assert {path.name: path.read_text() for path in target_root.glob("*.deb")} == {
        f"{name}_2_armhf.deb": f"{name} of trixie" for name in ("python3-numpy", "libblas3", "ffmpeg")
    }


def test_deploy_preserves_board_calibration(run_deploy, target_root):
    run_deploy("--on-car")
    assert not list(target_root.rglob("*.service"))
    (board_car_path := target_root / "opt/sonarbench/deployed/car.yaml").write_text("speed: 0.17")
    assert run_deploy("--on-car")[0]
    Path("s.yaml").write_text("car: {model: mycar.yaml}")
    Path("mycar.yaml").write_text("radius: 0.2")
    succeeded, output = run_deploy("s.yaml", "--on-car")
    assert (succeeded, board_car_path.read_text()) == (False, "speed: 0.17")
    assert "calibrated or edited on the board" in output
    Path("mycar.yaml").write_text("speed: 0.17")
    assert run_deploy("s.yaml", "--on-car")[0]
    assert load_car(board_car_path).speed == 0.17


def test_deploy_rejects_non_beaglebone_without_changes(run_deploy, target_root):
    (target_root / "proc/device-tree/compatible").write_bytes(b"raspberrypi,4-model-b\0")
    original_files = sorted(target_root.rglob("*"))
    succeeded, output = run_deploy()
    assert (succeeded, sorted(target_root.rglob("*"))) == (False, original_files)
    assert "isn't a BeagleBone" in output


def test_deploy_reports_login_failure(run_deploy):
    succeeded, output = run_deploy(user="no-such-user")
    assert not succeeded
    assert "couldn't log in" in output


def test_update_boot_settings_preserves_user_settings():
    assert update_boot_settings(UENV, "/sonarbench.dtbo", uses_video_pins=True).splitlines() == [
        "uname_r=6.1.83-ti-r40",
        "#enable_uboot_overlays=1",
        "uboot_overlay_addr4=/lib/firmware/MY-CAPE.dtbo",
        "#uboot_overlay_pru=AM335X-PRU-UIO-00A0.dtbo",
        "disable_uboot_overlay_audio=1",
        "cmdline=coherent_pool=1M quiet uio_pdrv_genirq.of_id=uio",
        "enable_uboot_overlays=1",
        "uboot_overlay_addr5=/sonarbench.dtbo",
        "disable_uboot_overlay_video=1",
    ]
