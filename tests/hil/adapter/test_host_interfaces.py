"""Each request, result source and echo input of a YAML adapter, with a minimal firmware."""

import json
from pathlib import Path

import pytest

import sim
from firmware.pru.build import compile_program
from hil.adapter.board import AdapterBoard
from sim.episode import Episode

STOPPED_WHEELS = [{"sensor": name, "kind": "stuck", "value": 0} for name in ("left_wheel", "right_wheel")]
SCENARIO = sim.load(Path(__file__).parents[3] / "scenarios/wall.yaml").changed(
    {"duration": 1, "expect": {"reach_goal": False}, "faults": STOPPED_WHEELS}
)
PINS = ({"trigger": "P9_31", "echo": "P9_29"}, {"trigger": "P8_45", "echo": "P8_46"})  # bits 0 and 1, by core

COMMON_SOURCE = r"""
#include <pru.h>
volatile uint32_t result, parameters[2];
static void send_trigger(void) { __R30 = 1; delay_us(12); __R30 = 0; }
static uint32_t measure_echo_us(uint32_t idle_level) {
    start_iep_timer();
    send_trigger();
    while ((__R31 & 2) == idle_level);
    uint32_t start_ns = IEP_COUNT;
    while ((__R31 & 2) != idle_level);
    return (IEP_COUNT - start_ns) / 1000;
}
// Returns 14 bytes, with a number before the result that the adapter's pattern must skip.
static const char *format_line(uint32_t value) {
    static char line[] = "s1 us=000000\r\n";
    for (int index = 11; index >= 6; index--, value /= 10) line[index] = '0' + value % 10;
    return line;
}
static void start_uart(void) {
    REGISTER(0x28020) = 104; REGISTER(0x2800c) = 3; REGISTER(0x28008) = 7; REGISTER(0x28030) = 0x6001;
}
static char receive_uart(void) { while (!(REGISTER(0x28014) & 1)); return REGISTER(0x28000); }
static void send_uart(const void *data, int length) {
    for (int index = 0; index < length; index++) REGISTER(0x28000) = ((const uint8_t *)data)[index];
}
// The rising edge resets the counter, and the falling edge ends the one-shot sequence.
static uint32_t capture_echo_us(void) {
    *(volatile uint16_t *)0x30030 = 0xff;
    REGISTER(0x30028) = 0x001b0106;
    send_trigger();
    while (!(REGISTER(0x3002c) & 4 << 16));
    return REGISTER(0x3000c) / CYCLES_PER_US;
}
"""

RPMSG_SOURCE = r"""
struct vring {
    struct { uint32_t *data, reserved[3]; } descriptors[4];
    uint16_t available_flags, available_index, available[6], used_flags, used_index;
    struct { uint32_t descriptor, length; } used[4];
};
volatile struct {
    uint32_t header[5], device[6], status;
    struct { volatile struct vring *vring; uint32_t alignment, buffer_count, reserved[2]; } vrings[2];
} table RESOURCE_TABLE = {{1, 1, 0, 0, 20}, {3, 7, 0, 1}, 0x200, {{(void *)-1, 16, 4}, {(void *)-1, 16, 4}}};

static uint32_t *take_buffer(int index) {
    volatile struct vring *vring = table.vrings[index].vring;
    while (vring->available_index == vring->used_index);
    return vring->descriptors[vring->available[vring->used_index % 4]].data;
}
static void return_buffer(int index, uint32_t length) {
    volatile struct vring *vring = table.vrings[index].vring;
    asm volatile("" ::: "memory");
    vring->used[vring->used_index % 4].descriptor = vring->available[vring->used_index % 4];
    vring->used[vring->used_index % 4].length = length;
    vring->used_index++;
    raise_event(16 + 2 * PRU_CORE);
}
static void send_rpmsg(uint32_t port, const void *data, uint32_t length) {
    uint32_t *buffer = take_buffer(0);
    buffer[0] = 31; buffer[1] = port; buffer[2] = 0; buffer[3] = length;
    memcpy(buffer + 4, data, length);
    return_buffer(0, 16 + length);
}
static bool receive_rpmsg(const char *expected, uint32_t length) {
    uint32_t *buffer = take_buffer(1);
    bool is_match = buffer[1] == 31 && buffer[3] == length && !memcmp(buffer + 4, expected, length);
    return_buffer(1, 0);
    return is_match;
}
static void start_rpmsg(void) {
    static const struct { char name[32]; uint32_t port, flags; } announcement = {"rpmsg-raw", 31, 0};
    enable_ocp_port();
    while (!(table.status & 4));
    send_rpmsg(53, &announcement, sizeof announcement);
}
"""

STORE = "result = measure_echo_us(0);"
DELAY = "delay_us(60000);"
EVENT_LOOP = f"for (;;) {{ while (!(__R31 & R31_HOST_INTERRUPT(PRU_CORE))); clear_event(21); {STORE} }}"
TEXT = {"address": None, "pattern": r"us=(\d+)"}

# The body of main, the sonar's keys, and the top-level keys.
CASES = {
    "request_event_pru0": (EVENT_LOOP, {"request": {"event": 21}}, {}),
    "request_event_pru1": (EVENT_LOOP, {"request": {"event": 21}}, {"core": 1}),
    "request_uart": (
        f"start_uart(); for (;;) if (receive_uart() == 'g' && receive_uart() == 'o') {STORE}",
        {"request": {"uart": "go"}},
        {},
    ),
    "request_rpmsg": (
        f'start_rpmsg(); for (;;) if (receive_rpmsg("go", 2)) {STORE}',
        {"request": {"rpmsg": "go"}},
        {},
    ),
    "request_restart": (STORE, {"request": {"restart": True}}, {}),
    "request_address": (
        f"for (;;) {{ while (parameters[1] != 0xfffe); parameters[1] = 0; {STORE} }}",
        {"request": {"address": "parameters+4", "type": "i16", "value": -2}},
        {},
    ),
    "request_restart_with_address": (
        f"if (parameters[0] == 7) {STORE}",
        {"request": {"restart": True, "address": "parameters", "value": 7}},
        {},
    ),
    "source_uart_text": (
        f"start_uart(); for (;;) {{ send_uart(format_line(measure_echo_us(0)), 14); {DELAY} }}",
        {"source": "uart", **TEXT},
        {},
    ),
    "source_uart_binary": (
        f"start_uart(); for (;;) {{ uint16_t width = measure_echo_us(0); send_uart(&width, 2); {DELAY} }}",
        {"source": "uart", "address": None, "type": "u16"},
        {},
    ),
    "source_rpmsg_text": (
        'start_rpmsg(); for (;;) if (receive_rpmsg("go", 2)) {'
        'send_rpmsg(1024, format_line(measure_echo_us(0)), 14); send_rpmsg(1024, "done 1", 6); }',
        {"source": "rpmsg", "request": {"rpmsg": "go"}, **TEXT},
        {"core": 1},
    ),
    "source_rpmsg_binary": (
        "start_rpmsg(); for (;;) {"
        f"uint32_t words[] = {{99, measure_echo_us(0)}}; send_rpmsg(1024, words, 8); {DELAY} }}",
        {"source": "rpmsg", "address": 4, "type": "u32"},
        {},
    ),
    "writes_file": (
        f"while (parameters[0] == 0x04030201 && parameters[1] == 5) {{ {STORE} {DELAY} }}",
        {},
        {"writes": [{"address": "parameters", "file": "parameters.bin"}]},
    ),
    "invert_echo": (f"for (;;) {{ result = measure_echo_us(2); {DELAY} }}", {"invert_echo": True}, {}),
    "ecap_p8_15": (f"for (;;) {{ result = capture_echo_us(); {DELAY} }}", {"echo": "P8_15"}, {}),
    "ecap_p9_42": (f"for (;;) {{ result = capture_echo_us(); {DELAY} }}", {"echo": "P9_42"}, {}),
    "ddr_result": (
        f"enable_ocp_port(); for (;;) {{ REGISTER(0x80001000) = measure_echo_us(0); {DELAY} }}",
        {"address": 0x80001000},
        {},
    ),
}


@pytest.mark.usefixtures("compiler")
@pytest.mark.parametrize(("main_body", "sonar_keys", "adapter_keys"), CASES.values(), ids=CASES)
def test_adapter_board_reports_true_range(tmp_path, main_body, sonar_keys, adapter_keys):
    core = adapter_keys.get("core", 0)
    library = COMMON_SOURCE + (RPMSG_SOURCE if "rpmsg" in main_body else "")
    source, firmware, adapter = (tmp_path / f"ranger.{suffix}" for suffix in ("c", "elf", "yaml"))
    source.write_text(f"#define PRU_CORE {core}\n{library}\nint main(void) {{ {main_body} }}\n")
    firmware.write_bytes(compile_program(source))
    (tmp_path / "parameters.bin").write_bytes(bytes([1, 2, 3, 4, 5]))
    sonar = PINS[core] | {"address": "result", "scale": 0.0001716} | sonar_keys
    sonar = {key: value for key, value in sonar.items() if value is not None}
    adapter.write_text(json.dumps({"sonars": {"front": sonar}, **adapter_keys}))

    with Episode(SCENARIO, AdapterBoard(adapter, firmware)) as episode:
        records = [record for record in episode if record.tick.frame.fresh == 2]
        result = episode.result()

    assert result.passed, result.failures
    assert len(records) >= 5
    for record in records:
        reading = record.tick.frame.sonars.front
        assert (reading.status, reading.range) == ("ok", pytest.approx(record.echo, abs=0.02))
    details = result.details["sonars"]["front"]
    assert details["max_error"] < 0.002
    if "request" in sonar:  # one ping in each slot, and up to one more at each end of the scenario
        assert len(records) <= details["trigger_count"] <= len(records) + 2
