"""Mutation tests: for each bug seeded in the firmware, the suite's first failure must identify it."""

import re
import xml.etree.ElementTree as ElementTree
from functools import partial
from types import SimpleNamespace

import pytest

from firmware.pru import SONAR_ELF
from firmware.pru.build import assemble_program
from hal.errors import BenchError
from hil.mutation.runner import SuiteRunner
from hil.regression import test_0_initial_state as initial_state
from hil.regression import test_glitches as glitches
from hil.regression import test_shared_ram_protocol as protocol
from hil.regression import test_soak as soak
from hil.regression import test_wheels_failsafe as failsafe

LOAD_MASKS = "lbbo &trigger_mask, channel, CHANNEL_TRIGGER_MASK, 8"
RESET_PING_NUMBER = "ldi number, 0"
COMPUTE_WIDTH = "sub width, now, rose"
CHECK_TIMEOUT = "sub t, now, triggered; qbgt {0}, t, span"
INCREMENT_SEQUENCE = "increment channel, CHANNEL_SEQUENCE"

# Each value is (original code, replacement, message pattern). A semicolon represents a newline.
MUTATIONS = {
    "short trigger": ("TRIGGER_NS 12000", "TRIGGER_NS 8000", r"trigger of left is too short: 8\.\d µs"),
    "long trigger": ("ldi span, TRIGGER_NS", "ldi32 span, 200000", r"trigger of left lasts 200\.\d µs"),
    "swapped channels": (
        LOAD_MASKS,
        "qblt 9f, which, 1; xor t, which, 1; lsl t, t, 5; add t, t, SONAR_CHANNELS; add t, t, block; "
        f"lbbo &trigger_mask, t, 0, 8; jmp 8f; 9: {LOAD_MASKS}; 8:",
        "swapped: pinging left triggers left45",
    ),
    "wrong echo pin": (
        LOAD_MASKS,
        f"{LOAD_MASKS}; lsl echo_mask, echo_mask, 2",
        "left detects the echo of left45",
    ),
    "all echo pins": (
        LOAD_MASKS,
        f"{LOAD_MASKS}; ldi32 echo_mask, 0x1ffff",
        "left also detects the echo of left45",
    ),
    "all trigger pins": ("mov r30, trigger_mask", "ldi r30, 0xc007", r"pinging \w+ also triggers left"),
    "1% timing error": (
        COMPUTE_WIDTH,
        f"{COMPUTE_WIDTH}; lsr t, width, 7; lsr u, t, 2; add t, t, u; sub width, width, t",
        r"timing error of -0\.9[78]%",
    ),
    "rounding down": ("ldi t, 500", "ldi t, 0", "a rounding error|read a delay of 450 µs as 449"),
    "no rise timeout": (CHECK_TIMEOUT.format("await_rise"), "jmp await_rise", "rise needs a time-out"),
    "no fall timeout": (CHECK_TIMEOUT.format("await_fall"), "jmp await_fall", "fall needs a time-out"),
    "timeout exceeds slot": (
        "mov span, timeout_ns",
        "ldi32 span, 31000000",
        "must end within the slot",
    ),
    "no busy check": ("mov status, u", "ldi status, 0", "read before the trigger"),
    "no range limit": ("qblt publish, width, t", "", "the range limit is wrong"),
    "record torn by early sequence": (
        f"{INCREMENT_SEQUENCE}; sbbo &number, channel, CHANNEL_NUMBER, 20; {INCREMENT_SEQUENCE}",
        f"{INCREMENT_SEQUENCE}; {INCREMENT_SEQUENCE}; sbbo &width, channel, CHANNEL_WIDTH_US, 8; "
        "sbbo &number, channel, CHANNEL_NUMBER, 12",
        "records were torn",
    ),
    "record torn by late sequence": (
        f"{INCREMENT_SEQUENCE}; sbbo &number, channel, CHANNEL_NUMBER, 20; {INCREMENT_SEQUENCE}",
        f"sbbo &number, channel, CHANNEL_NUMBER, 20; {INCREMENT_SEQUENCE}; {INCREMENT_SEQUENCE}",
        "records were torn",
    ),
    "missed wrap in echo": (
        CHECK_TIMEOUT.format("await_fall"),
        "add t, triggered, span; qbgt await_fall, now, t",
        "when the timer wraps during the echo, left read .* the timer was about to wrap",
    ),
    "missed wrap in slot": (
        r"sub t, now, \start; qbgt 1b, t, span",
        r"add t, \start, span; qbgt 1b, now, t",
        "the timer was about to wrap",
    ),
    "short slot": (
        "ldi span, 0",
        "ldi span, 0; ldi32 tick_ns, 25000000",
        r"triggered 25\.000 ms after left, not 30",
    ),
    "wrong order": (
        "add slot, slot, 1; qbne start_slot, slot, slot_count; ldi slot, 0",
        "sub slot, slot, 1; qbge start_slot, slot, 4; ldi slot, 4",
        "aren't pinged in order|when each sonar in turn should be pinged",
    ),
    "wrong event": ("add r31.b0, which,", "ldi r31.b0,", "left45 raised its interrupt 0 times"),
    "timer disabled": (
        RESET_PING_NUMBER,
        f"{RESET_PING_NUMBER}; sbco &number, IEP, 0, 4",
        "the PRUs' timer isn't running",
    ),
    "timer too slow": (
        RESET_PING_NUMBER,
        f"{RESET_PING_NUMBER}; ldi t, 0x441; sbco &t, IEP, 0, 4",
        r"timer runs at 80\.0%",
    ),
    "state not cleared": (RESET_PING_NUMBER, "", "uses r10 uninitialized"),
    "no heartbeat": ("idle:; increment block, HEADER_HEARTBEAT", "idle:", "missed heartbeats on PRU0"),
    "wild pointer": ("add channel, channel, block", "ldi32 channel, 0x50000", "crashed.*address 0x50000"),
}


def mutate_source(original, replacement):
    lines = (" ".join(line.partition("//")[0].split()) for line in SONAR_ELF.with_suffix(".S").open())
    source, original = "".join(f"{line}\n" for line in lines if line), original.replace("; ", "\n")
    assert source.count(original) == 1
    return source.replace(original, replacement.replace("; ", "\n"))


@pytest.mark.parametrize("mutation_name", MUTATIONS)
def test_suite_identifies_firmware_mutation(assembler, tmp_path, mutation_name):
    *mutation, message_pattern = MUTATIONS[mutation_name]
    (source := tmp_path / "faulty.S").write_text(mutate_source(*mutation))
    result = SuiteRunner(assemble_program(source)).run_baseline()
    assert result.outcome == "killed", result
    assert re.search(message_pattern, result.message)


def test_regress_reports_firmware_mutation(assembler, board, run_module):
    *mutation, message_pattern = MUTATIONS["short trigger"]
    source = run_module.directory / "faulty.S"
    source.write_text(mutate_source(*mutation))
    source.with_suffix(".elf").write_bytes(assemble_program(source))
    options = "--no-scenarios", "-x", "--firmware", "faulty.elf", "--port", board.port
    status, output = run_module("hil", "regress", *options)
    assert status == 1, output
    [failure] = ElementTree.parse(next(run_module.directory.glob("evidence/*/junit.xml"))).iter("failure")
    assert re.search(message_pattern, failure.get("message"))


@pytest.mark.parametrize(
    ("content", "expected_status", "expected_message"),
    [
        (b"", 2, "ELF"),
        (SONAR_ELF.read_bytes()[:200], 2, "truncated"),
        (SONAR_ELF.with_name("stimulus.elf").read_bytes(), 1, "never reported its start-up"),
    ],
    ids=["empty", "truncated", "wrong program"],
)
def test_regress_fails_invalid_elf(board, run_module, content, expected_status, expected_message):
    (run_module.directory / "broken.elf").write_bytes(content)
    status, output = run_module(
        "hil", "regress", "--no-scenarios", "-k", "clock", "--firmware", "broken.elf", "--port", board.port
    )
    assert status == expected_status
    assert expected_message in output
    assert "passed" not in output


PUBLISH_COUNT = "sbbo &number, block, SONAR_PINGS, 4"
RAISE_EVENT = "add r31.b0, which, RAISE_EVENT + FIRST_EVENT - 16"
ACKNOWLEDGE_REQUEST = "sbbo &answered, block, HEADER_ANSWERED, 4"
APPEND_HISTORY = (
    "qbeq 9f, free, 0; lsl t, number, 4; lsl u, number, 2; add t, t, u; "
    "ldi32 u, {:#x}; sbbo &number, u, t, 20; 9:"
)

# Bugs that only the emulator's tests can detect, each with the test to call.
EMULATOR_MUTATIONS = {
    "unbounded history in shared RAM": (
        (PUBLISH_COUNT, f"{PUBLISH_COUNT}; {APPEND_HISTORY.format(0x12C00)}"),
        protocol.test_unrelated_pins_and_memory_are_untouched,
        "overwrote unrelated memory: 20 bytes of shared RAM",
    ),
    "unbounded history in data RAM": (
        (PUBLISH_COUNT, f"{PUBLISH_COUNT}; {APPEND_HISTORY.format(0)}"),
        soak.test_soak_free_running,
        r"after [\d.]+ s of free running",
    ),
    "uninitialized register": (
        ("ldi microseconds, 0", "mov microseconds, r29"),
        initial_state.test_behaviour_is_independent_of_initial_state,
        "uses r29 uninitialized",
    ),
    "uninitialized RAM": (
        (RESET_PING_NUMBER, "lbco &number, 24, 0x40, 4"),
        initial_state.test_behaviour_is_independent_of_initial_state,
        "uses data RAM uninitialized",
    ),
    "unrelated outputs": (
        ("ldi r30, 0", "ldi r30, 0xD0"),
        protocol.test_unrelated_pins_and_memory_are_untouched,
        "unrelated output pins: bits 4, 6, 7 of R30",
    ),
    "interrupt before record": (
        ("publish:", f"publish:; {RAISE_EVENT}"),
        protocol.test_interrupt_follows_complete_record,
        "the interrupt precedes its data",
    ),
    "busy status outside sequence lock": (
        ("ldi status, STATUS_BUSY", "ldi status, STATUS_BUSY; sbbo &status, channel, CHANNEL_STATUS, 4"),
        partial(protocol.test_record_changes_only_while_sequence_is_odd, is_free_running=True),
        "a record is torn",
    ),
    "missed wrap in trigger": (
        ("sub t, now, since; qbgt hold_trigger, t, span", "add t, since, span; qbgt hold_trigger, now, t"),
        partial(protocol.test_timer_overflow_in_each_phase_of_ping, boundary_ns=2**32),
        "when the timer passes 0x100000000 .* the trigger lasts",
    ),
    "ordered comparison of requests": (
        ("qbne handle_request, t, answered", "qblt handle_request, t, answered"),
        protocol.test_any_change_of_request_word_is_served_once,
        "request 0x0 was never acknowledged",
    ),
    "request read after acknowledgement": (
        (ACKNOWLEDGE_REQUEST, f"{ACKNOWLEDGE_REQUEST}; lbbo &which, block, SONAR_WHICH, 4"),
        protocol.test_out_of_range_request_stops_pinging,
        "after a request with WHICH = 6",
    ),
    "accumulating slot error": (
        ("add slot_start, slot_start, span", "mov slot_start, now"),
        soak.test_soak_free_running,
        "the slots have drifted",
    ),
    "short glitch filter": (
        ("FILTER_NS 5000", "FILTER_NS 4000"),
        glitches.test_isolated_glitches_are_ignored_for_each_status,
        "glitches of 4.99 µs",
    ),
    "failsafe that truncates pulse": (
        ("ldi t, CLEAR_AT_CMPB; ldi u, EPWM_AQCTLB", "ldi t, 4; ldi u, 0x230"),
        failsafe.test_failsafe_stops_pulses_in_each_phase_without_truncation,
        "a truncated pulse is a command for full speed",
    ),
    "failsafe without clock check": (
        ("and t, t, 3", "ldi t, 0"),
        failsafe.test_failsafe_does_not_access_unclocked_pwm,
        "PWMSS1, whose clock is disabled",
    ),
    "8-bit ping counter": (
        ("add number, number, 1", "add number.b0, number.b0, 1"),
        soak.test_soak_free_running,
        "at ping 256",
    ),
}


@pytest.mark.parametrize("mutation_name", EMULATOR_MUTATIONS)
def test_emulator_test_identifies_firmware_mutation(assembler, tmp_path, mutation_name):
    mutation, regression_test, message_pattern = EMULATOR_MUTATIONS[mutation_name]
    (source := tmp_path / "faulty.S").write_text(mutate_source(*mutation))
    source.with_suffix(".elf").write_bytes(assemble_program(source))
    bench = SimpleNamespace(kind="virtual", firmware_path=source.with_suffix(".elf"), seed=0)
    with pytest.raises(pytest.fail.Exception, match=message_pattern) as failure:
        regression_test(bench)
    assert not isinstance(failure.value.__context__, BenchError)  # `hil regress` would exit 3


def test_emulator_tests_are_not_applicable_on_real_board():
    for _, regression_test, _ in EMULATOR_MUTATIONS.values():
        with pytest.raises(pytest.skip.Exception, match="not applicable on a real board"):
            regression_test(SimpleNamespace(kind="real"))
