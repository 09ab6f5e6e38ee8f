import os
import shutil
import threading
import tty

import pytest
from typer.testing import CliRunner

from firmware import bootloader, overlay
from firmware.drivers.stimulus import StimulusDriver
from firmware.probes import Probes
from hal import Car
from hil import diagnostics, modem_manager
from hil.__main__ import app
from hil.link import Link


def run_doctor(port, *options):
    """Return the exit status, the output from "FAIL" on with whitespace normalized, and the full output."""
    result = CliRunner().invoke(app, ["doctor", "--port", str(port), *options], catch_exceptions=False)
    return result.exit_code, " ".join(result.output[result.output.find("FAIL") :].split()), result.output


def test_doctor_passes_healthy_bench(board):
    status, _, output = run_doctor(board.port)
    assert status == 0
    assert output.count("→") == 10
    assert output.endswith("The bench is ready.\n")


def swap_triggers(machine):
    machine.pruss.wire((0, 1), (1, 0))
    machine.pruss.wire((0, 2), (1, 7))


def swap_echoes(machine):
    machine.pruss.wire((1, 11), (0, 16))
    machine.pruss.wire((1, 5), (0, 15))


def short_to_supply(machine):
    machine.pruss.unwire((0, 3))
    machine.pruss.cores[0].set_input(3, True)


def make_stamp_writer(text):
    return lambda machine: (machine.root / overlay.STAMP_PATH).write_text(text)


def write_board_file(machine, name, content):
    (machine.root / name).parent.mkdir(parents=True, exist_ok=True)
    (machine.root / name).write_bytes(content)


def give_pad_to_hdmi(machine):
    path = machine.root / overlay.PAD_VALUES_PATH
    path.write_text(path.read_text().replace("44e108b8 00000026", "44e108b8 00000008"))


BENCH_FAULTS = {
    "HDMI on a pad": (give_pad_to_hdmi, "FAIL pins", "P8_39 is 0x08, not 0x26"),
    "no overlay": (
        lambda machine: (machine.root / overlay.STAMP_PATH).unlink(),
        "FAIL overlay",
        "hil deploy",
    ),
    "car overlay": (
        make_stamp_writer(overlay.compute_stamp(Car(), is_bench=False)),
        "FAIL overlay",
        "leaves PRU1 no pins",
    ),
    "no PRU1": (
        lambda machine: shutil.rmtree(machine.root / "sys/class/remoteproc/remoteproc2"),
        "FAIL PRU1",
        "modprobe pru_rproc",
    ),
    "no PWM": (lambda machine: (machine.root / "sys/class/pwm/pwmchip3").unlink(), "FAIL PWM", "overlay"),
    "trigger disconnected": (
        lambda machine: machine.pruss.unwire((1, 16)),
        "FAIL right trigger",
        "P8_11 → P9_26",
    ),
    "echo disconnected": (lambda machine: machine.pruss.unwire((0, 14)), "FAIL front echo", "P8_28 → P8_16"),
    "triggers swapped": (swap_triggers, "FAIL left45 trigger", "triggers front (P8_45), and not P8_40"),
    "echoes swapped": (swap_echoes, "FAIL right45 echo", "detects the echo of right (P8_42)"),
    "echo on 3.3 V": (short_to_supply, "FAIL left echo", "P9_28 reads high"),
}


@pytest.mark.parametrize("fault_name", BENCH_FAULTS)
def test_doctor_reports_first_failure_with_fix_hint(board, fault_name):
    inject_fault, step_name, fix_hint = BENCH_FAULTS[fault_name]
    inject_fault(board.machine)
    status, failure, _ = run_doctor(board.port)
    assert status == 3
    assert failure.startswith(step_name)
    assert fix_hint in failure


def test_doctor_confirms_overlay_without_jumpers(board):
    board.machine.pruss.unwire((1, 6))
    status, _, output = run_doctor(board.port, "--no-jumpers")
    assert (status, "→" in output) == (0, False)
    assert "The overlay is live" in output
    give_pad_to_hdmi(board.machine)
    assert run_doctor(board.port, "--no-jumpers")[0] == 3


@pytest.mark.parametrize(
    ("emmc_version", "card_version", "running_version", "overlay_state", "expected_failure"),
    [
        ("2016.03", "2022.04", None, "ignored", "bootloader the eMMC has an old bootloader, U-Boot 2016.03"),
        ("2016.03", "2022.04", "2022.04", "loaded", "of=/dev/mmcblk1 bs=128k seek=1 count=1"),
        ("2016.03", None, None, "ignored", "boot from a microSD card"),
        ("2019.04", "2022.04", None, "ignored", "didn't load the overlay"),
        ("2019.04", "2022.04", "2022.04", "loaded", "this boot used the card's"),
        ("2019.04", "2022.04", None, "awaiting reboot", "hasn't been rebooted"),
        (None, "2022.04", "2022.04", "ignored", "the bootloader ignored it"),
        ("2019.04", "2022.04", None, "loaded", None),
        ("2022.04", "2022.04", "2022.04", "loaded", None),
        ("2022.04", None, "2022.04", "loaded", None),
        (None, "2022.04", "2022.04", "loaded", None),
    ],
)
def test_doctor_diagnoses_bootloader(
    board, emmc_version, card_version, running_version, overlay_state, expected_failure
):
    machine = board.machine
    write_board_file(machine, "boot/uEnv.txt", b"uboot_overlay_addr4=/lib/firmware/SONARBENCH-00A0.dtbo\n")
    for name, version in (("mmcblk0", card_version), ("mmcblk1", emmc_version), ("mmcblk1boot0", None)):
        banner = f"\0U-Boot SPL {version}-00001-gd12d09f (Mar 17 2016)\0" if version else ""
        write_board_file(machine, f"dev/{name}", bytes(170_000) + banner.encode())
    if running_version:
        write_board_file(
            machine, "proc/device-tree/chosen/u-boot,version", f"{running_version}-g5\0".encode()
        )
    if overlay_state != "loaded":
        (machine.root / overlay.STAMP_PATH).unlink()
    if overlay_state == "awaiting reboot":
        write_board_file(machine, bootloader.REBOOT_MARKER_PATH, b"")
    status, failure, _ = run_doctor(board.port, "--no-jumpers")
    assert status == (3 if expected_failure else 0)
    assert (expected_failure or "") in failure


def test_doctor_warns_of_modem_manager_and_prints_stable_name(board, tmp_path, monkeypatch):
    (tmp_path / "by-path").mkdir()
    (tmp_path / "by-path/usb-0:1:1.2").symlink_to(board.port)
    monkeypatch.setattr(diagnostics, "_STABLE_NAME_DIRECTORY", tmp_path / "by-path")
    (tmp_path / "proc/7").mkdir(parents=True)
    monkeypatch.setattr(modem_manager, "_PROC_DIRECTORY", tmp_path / "proc")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    properties = "ID_USB_DRIVER=cdc_acm ID_VENDOR_ID=1d6b ID_MODEL_ID=0104 ID_MM_CANDIDATE=1"
    for process_name, extra_property, expects_warning in [
        ("bash", "", False),
        ("ModemManager", "ID_MM_DEVICE_IGNORE=1", False),
        ("ModemManager", "", True),
    ]:
        (tmp_path / "proc/7/comm").write_text(f"{process_name}\n")
        (tmp_path / "udevadm").write_text(f"#!/bin/sh\nprintf '%s\\n' {properties} {extra_property}")
        (tmp_path / "udevadm").chmod(0o755)
        status, _, output = run_doctor(board.port, "--no-jumpers")
        assert (status, 'ATTRS{idProduct}=="0104"' in output) == (0, expects_warning)
    assert f"its stable name is {tmp_path}/by-path/usb-0:1:1.2" in output
    with Link(board.port):
        assert "ModemManager may open this port" in run_doctor(board.port)[1]


def test_doctor_reports_code_mismatch(board):
    board.agent._hashes = board.agent._hashes | {"code": {}}
    assert run_doctor(board.port)[1].startswith("FAIL versions")


def test_doctor_reports_missing_busy_or_inaccessible_port(board, tmp_path, monkeypatch):
    assert run_doctor(tmp_path / "ttyACM0")[1].startswith(f"FAIL port {tmp_path}/ttyACM0 doesn't exist")
    with Link(board.port):
        assert "another run or program" in run_doctor(board.port)[1]
    monkeypatch.setattr(os, "access", lambda *_: False)  # chmod has no effect on root
    assert "usermod -aG" in run_doctor(board.port)[1]


@pytest.mark.parametrize(
    ("response", "step_name"),
    [(b"\r\nbeaglebone login: ", "getty"), (b"^@^G^B^Af# s^@", "getty"), (b"", "agent")],
)
def test_doctor_reports_missing_agent(response, step_name):
    master_descriptor, slave_descriptor = os.openpty()
    tty.setraw(slave_descriptor)
    threading.Thread(
        target=lambda: os.read(master_descriptor, 1) and os.write(master_descriptor, response), daemon=True
    ).start()
    status, failure, _ = run_doctor(os.ttyname(slave_descriptor))
    assert status == 3
    assert failure.startswith(f"FAIL {step_name}")
    assert "hil deploy" in failure


def test_doctor_reports_wrong_pulse_width(board, monkeypatch):
    original_play = Probes.play
    monkeypatch.setattr(Probes, "play", lambda *arguments: original_play(*arguments[:-1], arguments[-1] // 2))
    status, failure, _ = run_doctor(board.port)
    assert status == 3
    assert failure.startswith("FAIL left timing a pulse of 5000 µs was read as 2500 µs")


def test_doctor_reports_health_counter(board, monkeypatch):
    monkeypatch.setattr(StimulusDriver, "torn_record_count", 2)
    status, failure, _ = run_doctor(board.port)
    assert status == 3
    assert failure.startswith("FAIL health torn records: 2")
