from functools import partial
from pathlib import Path

import pytest

import sim
from hil.adapter.board import AdapterBoard
from hil.pru.image import read_image
from sim.episode import Episode

WALL = sim.load(Path(__file__).parents[3] / "scenarios/wall.yaml")
MAIN_LOOP = "    for (uint32_t start_ns = IEP_COUNT;; start_ns += PERIOD_NS) {\n"
STORE = "        range_mm = measure_range(start_ns);\n"
NO_TIMEOUT = ("> TIMEOUT_NS)", "> TIMEOUT_NS && false)")
GPIO_PINS = (
    *("#define TRIGGER (1u << 14)", "#define TRIGGER (1u << 12)"),
    *("#define ECHO (1u << 14)", "#define ECHO (1u << 13)"),
    *("__R30", "GPIO_DATAOUT(1)", "__R31", "GPIO_DATAIN(1)"),
    *("int main(void)\n{", "int main(void)\n{ enable_ocp_port();"),
)


def create_scenario(faults=()):
    """The wheels are stopped, so that the front sonar always faces the wall."""
    wheel_faults = [{"sensor": name, "kind": "stuck", "value": 0} for name in ("left_wheel", "right_wheel")]
    return WALL.changed(
        {"duration": 1.5, "expect": {"reach_goal": False}, "faults": [*wheel_faults, *faults]}
    )


def run_checks(adapter, firmware, scenario=None):
    result = sim.run(scenario or create_scenario(), board=partial(AdapterBoard, adapter, firmware))
    return {check.name: check for check in result.checks}


def get_front_readings(adapter, firmware, scenario):
    with Episode(scenario, AdapterBoard(adapter, firmware)) as episode:
        records = [record for record in episode if record.tick.frame.fresh == 2]
        return [(record.tick.frame.sonars.front, record.echo) for record in records], episode.result()


def test_example_drives_wall_scenario(build_example, write_adapter):
    result = sim.run(WALL, board=partial(AdapterBoard, write_adapter(), build_example()))
    assert result.passed, result.failures
    assert [check.name for check in result.checks][-2:] == ["triggers", "matches_world"]
    assert result.details["sonars"]["front"]["max_error"] < 0.002


@pytest.mark.parametrize(("scale", "error"), [("0.0011", "+10.0%"), ("0.0009", "-10.0%")])
def test_matches_world_fails_for_scale_error(build_example, write_adapter, scale, error):
    check = run_checks(write_adapter("0.001", scale), build_example())["matches_world"]
    assert not check.passed
    assert error in check.message


def test_controller_receives_firmware_result(build_example, write_adapter):
    readings, _ = get_front_readings(write_adapter("0.001", "0.0005"), build_example(), create_scenario())
    for reading, true_range in readings:
        assert reading.range == pytest.approx(true_range / 2, abs=0.02)


def test_gpio_pins_with_ddr_result(build_example, write_adapter):
    firmware = build_example(*GPIO_PINS, "        range_mm =", "        REGISTER(0x9f000000) =")
    checks = run_checks(write_adapter("P8_16", "P8_11", "range_mm", "0x9f000000"), firmware)
    assert checks["matches_world"].passed, checks


def test_raw_image_runs(build_example, write_adapter, tmp_path):
    firmware = build_example("        range_mm =", "        REGISTER(0x100) =")
    (tmp_path / "raw.bin").write_bytes(read_image(firmware.read_bytes()).code[0][1])
    assert run_checks(write_adapter("range_mm", "0x100"), tmp_path / "raw.bin")["matches_world"].passed


def test_stale_result_is_not_a_reading(build_example, write_adapter):
    scenario = create_scenario(faults=[{"sensor": "front", "kind": "off", "start": 0.5, "end": 0.9}])
    readings, result = get_front_readings(write_adapter(), build_example(*NO_TIMEOUT), scenario)
    assert {reading.status for reading, _ in readings if reading.time < 0.5} == {"ok"}
    assert {reading.status for reading, _ in readings if reading.time > 0.7} == {"no_response"}
    assert [check.name for check in result.failures] == ["matches_world"]
    assert "stopped triggering front" in result.failures[0].message
    assert "example.c:" in result.failures[0].message


@pytest.mark.parametrize("kind", ["off", "blind", "stuck_high"])
def test_fault_reaches_echo_pin(build_example, write_adapter, kind):
    scenario = create_scenario(faults=[{"sensor": "front", "kind": kind, "start": 0.3, "end": 0.9}])
    readings, result = get_front_readings(write_adapter(), build_example(), scenario)
    assert {reading.status for reading, _ in readings if 0.45 < reading.time < 0.9} == {"no_echo"}
    assert readings[-1][0].status == "ok"
    assert result.passed, result.failures


def test_glitch_fault_fails_firmware_without_filter(build_example, write_adapter):
    scenario = create_scenario(faults=[{"sensor": "front", "kind": "glitch"}])
    _, result = get_front_readings(write_adapter(), build_example(), scenario)
    assert [check.name for check in result.failures] == ["matches_world"]
    assert "with glitches" in result.failures[0].message


def test_late_rise_fault_delays_echo_pin(build_example, write_adapter):
    scenario = create_scenario(faults=[{"sensor": "front", "kind": "late_rise", "delay": 0.012}])
    board = AdapterBoard(write_adapter(), build_example())
    assert sim.run(scenario, board=lambda: board).passed
    assert "that rose after 12000 µs" in board.rig.channels["front"].generator.last_ping.description


@pytest.mark.parametrize(
    ("replacements", "check_name", "diagnosis"),
    [
        (("P8_12", "P8_11"), "firmware", "never triggered front on P8_11 (gpio1.13, pru0.r30.15) in 3 s"),
        (("P8_12", "P8_11"), "firmware", "it drove P8_12"),
        (("range_mm", "0x100"), "firmware", "never wrote a result of front at 0x100"),
        (("P8_16", "P8_15"), "matches_world", "front reported no echo for an echo of"),
    ],
)
def test_wrong_adapter_is_diagnosed(build_example, write_adapter, replacements, check_name, diagnosis):
    check = run_checks(write_adapter(*replacements), build_example())[check_name]
    assert not check.passed
    assert diagnosis in check.message


def test_host_writes_precede_start_and_request_pings(build_example, write_adapter):
    firmware = build_example(
        *("volatile uint32_t range_mm;", "volatile uint32_t range_mm, is_enabled, is_requested;"),
        *(MAIN_LOOP, "    while (is_enabled == 7) {\n"),
        *(STORE, "while (!is_requested); is_requested = 0; uint32_t start_ns = IEP_COUNT;\n" + STORE),
    )
    extra = "    request: {address: is_requested, value: 1}\nwrites: [{address: is_enabled, value: 7}]\n"
    readings, result = get_front_readings(write_adapter(extra=extra), firmware, create_scenario())
    assert result.passed, result.failures
    assert {reading.status for reading, _ in readings} == {"ok"}
    assert "halted" in run_checks(write_adapter(), firmware)["firmware"].message


def test_restart_request_runs_one_shot_firmware(build_example, write_adapter):
    adapter = write_adapter(extra="    request: {restart: true}\n")
    readings, result = get_front_readings(
        adapter, build_example(STORE, STORE + "__halt();"), create_scenario()
    )
    assert result.passed, result.failures
    assert {reading.status for reading, _ in readings} == {"ok"}


def test_uart_text_result(build_example, write_adapter):
    firmware = build_example(
        MAIN_LOOP,
        "REGISTER(0x28020) = 104; REGISTER(0x28024) = 0; REGISTER(0x28008) = 1; REGISTER(0x2800c) = 3;"
        "REGISTER(0x28030) = 0x6001;" + MAIN_LOOP,
        STORE,
        STORE
        + "for (uint32_t unit = 10000; unit; unit /= 10) REGISTER(0x28000) = '0' + range_mm / unit % 10;"
        "REGISTER(0x28000) = '\\n';",
    )
    adapter = write_adapter("address: range_mm", "source: uart", "u32", "text")
    readings, result = get_front_readings(adapter, firmware, create_scenario())
    assert result.passed, result.failures
    assert {reading.status for reading, _ in readings} == {"ok"}


def test_python_adapter_discards_unwritten_memory(build_example, tmp_path):
    (tmp_path / "custom.py").write_text(
        "from hil.adapter import Adapter\n"
        "class Custom(Adapter):\n"
        "    sonars = {'front': {'trigger': 'P8_12', 'echo': 'P8_16'}}\n"
        "    address = 'range_mm'\n"
        "    def read_range(self, host, sonar):\n"
        "        return host.read_value(self.address) / 1000\n"
        "class Unwritten(Custom):\n"
        "    address = 0x100\n"
    )
    assert run_checks(f"{tmp_path}/custom.py:Custom", build_example())["matches_world"].passed
    assert "never wrote" in run_checks(f"{tmp_path}/custom.py:Unwritten", build_example())["firmware"].message
