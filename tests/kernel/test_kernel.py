"""Deployment and the drivers on Debian's ARMv7 kernel, in the order of a bring-up."""

import inspect
import json
import re
import subprocess

import pytest

from firmware.pru import SONAR_ELF, STIMULUS_ELF
from hal.errors import FirmwareError
from hil import modem_manager
from hil.link import Link
from hil.pru import CYCLES_PER_US, Pruss
from hil.pru.control import ENABLE
from hil.pru.devices import epwm
from hil.pru.image import read_image
from hil.virtual.beaglebone.pwm import KernelPwmDriver, PwmState
from tests.kernel.guest import wait_until
from tests.kernel.pru_bridge import CONTROL_ADDRESSES, INSTRUCTION_RAM_ADDRESSES, PWM_OFFSETS, PWMSS_ADDRESS

AGENT_UNIT, GETTY_UNIT = "sonarbench-agent", "serial-getty@ttyGS0"
EXPECTED_PAD_VALUES = {
    **dict.fromkeys([0x190, 0x194, 0x198, 0xE0, 0xE4, 0xE8, 0xEC, 0xB4], 0x05),
    **dict.fromkeys([0x30, 0x34, 0x48, 0x4C, 0x74], 0x06),
    0x70: 0x36,
    **dict.fromkeys([0x19C, 0x1A4, 0x38, 0x3C, 0x184, 0xB8, 0xBC, 0xA0, 0xA4, 0x180], 0x26),
}
REPLUG_SCRIPT = """
cd /sys/kernel/config/usb_gadget/board
echo >UDC
ls /sys/class/udc >UDC
until [ -e /dev/ttyACM0 ]; do sleep 1; done
udevadm settle
"""


def test_doctor_reports_getty_before_deployment(guest, run_hil):
    assert "No module named" in guest.run_script("python3 -c 'import numpy' 2>&1 || true")
    with guest.open_usb_port() as port:
        status, output = run_hil("doctor", "--port", port, "--no-jumpers", timeouts={"RESPONSE_TIMEOUT": 10})
    assert (status, "FAIL  getty" in output) == (3, True), output


def test_deploy_installs_numpy_overlay_and_agent(bench, booted_overlay):
    assert "Downloading python3-numpy for Debian bookworm" in bench.deploy_output
    assert bench.run_python("import numpy; print(numpy.linalg.solve([[2.0]], [3.0]))") == "[1.5]"
    assert bench.run_script("dpkg-query -W -f '${Status}' python3-numpy") == "install ok installed"
    bench.run_script("cmp - /lib/firmware/SONARBENCH-00A0.dtbo", booted_overlay)
    assert "disable_uboot_overlay_video=1" in bench.run_script("cat /boot/uEnv.txt").split()
    assert bench.run_script(f"systemctl is-enabled {AGENT_UNIT}") == "enabled"
    assert bench.get_unit_state(GETTY_UNIT) == ["masked", "inactive"]


def test_pinctrl_writes_pad_values(guest):
    values = {4 * index: value for index, value in enumerate(guest.map_memory(0x44E1_0800, 0x238)) if value}
    assert values == EXPECTED_PAD_VALUES


def test_pwm_driver_writes_registers_of_emulated_driver(guest):
    registers, device = guest.map_memory(PWMSS_ADDRESS, 0x280, "H"), (pruss := Pruss()).pwm
    (emulated_driver := KernelPwmDriver(device)).set_power_control("on")
    for offset in PWM_OFFSETS:
        registers[offset // 2] = device.read_halfword(offset)  # the values at reset
    states = [PwmState(), PwmState()]
    writes = [(channel, "period", 20_000_000) for channel in (0, 1)]
    writes += [(0, "duty_cycle", 1_500_000), (0, "enable", 1), (1, "duty_cycle", 1_100_319), (1, "enable", 1)]
    writes += [(0, "duty_cycle", 1_899_840), (1, "enable", 0), (1, "duty_cycle", 2_000_000), (1, "enable", 1)]
    writes += [(0, "duty_cycle", 0), (0, "enable", 0), (1, "enable", 0)]
    command = guest.build_command("cd /sys/class/pwm/pwmchip0; while read line; do eval $line; echo; done")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as shell:

        def write_attribute(path, value):
            print(f"echo {value} >{path}", file=shell.stdin, flush=True)
            assert shell.stdout.readline() == "\n"

        for channel in (0, 1):
            write_attribute("export", channel)
        for channel, attribute, value in writes:
            write_attribute(f"pwm{channel}/{attribute}", value)
            states[channel] = states[channel]._replace(**{attribute: value})
            emulated_driver.apply_state(channel, states[channel])
            pruss.idle(40_000 * CYCLES_PER_US)  # two periods, in which the shadow registers load
            actual = {offset: registers[offset // 2] for offset in PWM_OFFSETS}
            assert actual == {offset: device.read_halfword(offset) for offset in PWM_OFFSETS}, states
        for channel in (0, 1):  # so that the servos' driver has to export them
            write_attribute("unexport", channel)


def test_doctor_passes_over_usb(port, run_hil):
    for options, expected in ((["--no-jumpers"], "The overlay is live"), ([], "The bench is ready")):
        status, output = run_hil("doctor", "--port", port, *options)
        assert (status, expected in output, "a real board" in output) == (0, True, True), output
    assert "readings are received by polling" in output  # the guest gets no interrupt from the emulator


def test_uio_devices_route_events_to_host_interrupt(bench):
    source = "from firmware.drivers.platform_io import Machine; print(Machine().has_interrupts)"
    assert bench.run_python(source) == "True"
    channel_map, host_map = (bench.map_memory(0x4A32_0000 + offset, 64, "B") for offset in (0x400, 0x800))
    assert (list(channel_map[20:25]), host_map[4]) == ([4] * 5, 4)


def test_remoteproc_loads_reloads_and_rejects_firmware(bench, port):
    def get_enabled_cores():
        return [bool(bench.map_memory(address, 4)[0] & ENABLE) for address in CONTROL_ADDRESSES]

    with Link(port) as link:
        for _ in range(2):
            for address in INSTRUCTION_RAM_ADDRESSES:
                bench.map_memory(address, 4)[0] = 0
            link.load_firmware(SONAR_ELF.read_bytes())
            assert get_enabled_cores() == [True, True]
            for elf, address in zip((SONAR_ELF, STIMULUS_ELF), INSTRUCTION_RAM_ADDRESSES, strict=True):
                ((offset, code),) = read_image(elf.read_bytes()).code
                assert bytes(bench.map_memory(address + offset, len(code))) == code
        with pytest.raises(FirmwareError, match="PRU0 refused the firmware"):
            link.load_firmware(SONAR_ELF.read_bytes()[:100])
        link.load_firmware(SONAR_ELF.read_bytes())
    wait_until(lambda: get_enabled_cores() == [False, False], "the cores to stop")


@pytest.mark.parametrize("controller", ["fsm", "argate"])
def test_scenario_has_digest_of_simulation(port, run_hil, tmp_path, controller):
    (path := tmp_path / "wall.yaml").write_text(
        f"duration: 3\ncontroller: {controller}\nworld: {{posts: [{{at: [0.1, 0.6], radius: 0.1}}]}}"
    )
    status, output = run_hil("run", path, "--port", port, "--json")
    assert status == 0, output
    checks = {check["name"]: check["passed"] for check in json.loads(output)["checks"]}
    assert checks["same_as_simulation"] and checks["triggers"]


def test_watchdog_and_failsafe_stop_pulses(bench, pru_bridge):
    source = """
import os, time
from firmware.drivers.platform_io import Machine
from firmware.drivers.servos import ServoDriver
from firmware.drivers.sonars import SonarDriver
from firmware.pru import SONAR_ELF
from hal import Car
machine = Machine()
sonars, servos = SonarDriver(machine, SONAR_ELF.read_bytes(), Car()), ServoDriver(machine, Car())
print(os.getpid(), servos.watchdog_process.pid, flush=True)
while True:
    servos.set_pulses_ns(1_700_000, 1_300_000)
    time.sleep(0.03)
"""
    registers = bench.map_memory(PWMSS_ADDRESS, 0x280, "H")

    def is_disabled_by_kernel():
        return registers[epwm.AQCSFRC // 2] == 0b0101

    def wait_for_pulses():  # the requested widths, rounded down to the counter's 320 ns
        wait_until(lambda: pru_bridge.pulse_widths_ns == (1_699_840, 1_299_840), "the pulses", interval=0.01)

    def assert_pulses_stop():
        end_time = pru_bridge.machine.get_time() + 2
        wait_until(lambda: pru_bridge.machine.get_time() > end_time, "2 s of emulated time")
        assert pru_bridge.pulse_widths_ns == (0, 0)

    with pru_bridge.run_in_background(), bench.start_python(source) as process:
        driver_id, watchdog_id = process.stdout.readline().split()
        try:
            wait_for_pulses()
            assert bench.run_script("cat /sys/class/pwm/pwmchip0/device/power/control") == "on"
            bench.run_script(f"kill -STOP {driver_id}")
            wait_until(is_disabled_by_kernel, "the watchdog")
            assert_pulses_stop()
            bench.run_script(f"kill -CONT {driver_id}")
            wait_for_pulses()
            # The watchdog is frozen first, so only the failsafe remains.
            bench.run_script(f"kill -STOP {watchdog_id} {driver_id}")
            assert_pulses_stop()
            assert not is_disabled_by_kernel()
            bench.run_script(f"kill -CONT {watchdog_id} {driver_id}")
            wait_for_pulses()
        finally:
            bench.run_script(f"kill -CONT {watchdog_id}; kill -KILL {driver_id}")
        wait_until(is_disabled_by_kernel, "the watchdog")


def test_encoder_and_bumper_drivers_read_registers(bench):
    source = """
from firmware.drivers.platform_io import Machine
from firmware.drivers.registry import SENSOR_DRIVERS, allocate_connections
from hal import Car
machine, car = Machine(), Car.from_dict({"encoders": True, "bumper": True})
connections = allocate_connections(car)
encoder, bumper = (
    SENSOR_DRIVERS[kind](machine, car, name, config, connections[name])
    for name, kind, config in car.auxiliary_sensors
    if name != "right_encoder"
)
print(flush=True)
for _ in open(0):
    print(int.from_bytes(encoder.read_signal(), "little"), bumper.read_signal()[0], flush=True)
"""
    counter, gpio_input = bench.map_memory(0x4830_2180, 0x30), bench.map_memory(0x4804_C138, 4)
    with bench.start_python(source) as process:
        assert process.stdout.readline() == "\n"
        assert (counter[2], counter[10] >> 16 & 8) == (0xFFFF_FFFF, 8)  # QPOSMAX, and QEPCTL's PHEN
        for counter[0], gpio_input[0], expected in ((1234, 1 << 29, "1234 0\n"), (77, 0, "77 1\n")):
            print("read", file=process.stdin, flush=True)
            assert process.stdout.readline() == expected


def test_agent_recovers_after_usb_reconnection(bench):
    old_process_id = bench.run_script(script := f"systemctl show --value -p MainPID {AGENT_UNIT}")
    bench.run_script(REPLUG_SCRIPT)
    wait_until(lambda: bench.run_script(script) != old_process_id, "the agent to exit", interval=10)
    bench.wait_for_open_file("python3", "/dev/ttyGS0")
    with bench.open_usb_port() as port, Link(port) as link:
        link.verify_code_hashes()


def test_modem_manager_rule_marks_port_as_ignored(bench):
    source = inspect.getsource(modem_manager) + "print(get_modem_manager_hint(Path('/dev/ttyACM0')))"
    assert bench.run_python(source) == "None"
    # Its own unit requires polkit, which isn't configured here.
    bus_setting = "DBUS_SYSTEM_BUS_ADDRESS=unix:path=/run/dbus/system_bus_socket"
    bench.run_script(f"systemd-run --unit=modem-manager --setenv={bus_setting} ModemManager")
    try:
        bench.run_script(re.search("`(.*)`", bench.run_python(source))[1] + REPLUG_SCRIPT)
        assert bench.run_python(source) == "None"
    finally:
        bench.run_script("systemctl stop modem-manager")


def test_on_car_undoes_bench_deployment(bench, deploy):
    output = deploy("--on-car")
    assert "Downloading" not in output
    assert bench.get_unit_state(AGENT_UNIT) == ["not-found", "inactive"]
    wait_until(lambda: bench.get_unit_state(GETTY_UNIT) == ["loaded", "active"], "the getty", interval=10)
    assert "disable_uboot_overlay_video=1" not in bench.run_script("cat /boot/uEnv.txt").split()
    assert "The overlay is live" in bench.run_script("cd /opt/sonarbench; python3 -m firmware doctor")
