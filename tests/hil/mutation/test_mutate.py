"""`hil mutate`: its operators, and how it classifies the suite's results."""

import json
from collections import Counter
from functools import cache

import pytest
from typer.testing import CliRunner

from firmware.pru import SONAR_ELF
from firmware.pru.build import assemble_program
from hal.errors import BadInput, BenchError
from hil.__main__ import app
from hil.bench import Bench
from hil.mutation import runner
from hil.mutation.equivalents import SONAR_EQUIVALENTS_PATH, read_equivalents
from hil.mutation.operators import mutate_instruction, sample_mutants
from hil.pru import disassemble
from hil.pru.image import read_image

IMAGE = SONAR_ELF.read_bytes()


@cache
def list_all_mutants():
    return sample_mutants(IMAGE, 10**6, 0)


def find_mutant(name_suffix):
    return next(mutant for mutant in list_all_mutants() if mutant.name.endswith(name_suffix))


@pytest.mark.parametrize(
    ("word", "operator", "expected_instructions"),
    [
        (0x0905E2E1, "opcode", {"lsr r1, r2, 5"}),
        (0x0905E2E1, "register", {"lsl r7, r2, 5", "lsl r1, r7, 5"}),
        (0x0905E2E1, "immediate", {f"lsl r1, r2, {value}" for value in (0, 4, 6, 10)}),
        (0x0905E2E1, "deletion", {"or r0, r0, r0"}),
        (0xF1002281, "opcode", {"sbbo &r1, r2, 0, 4"}),
        (
            0xF1002281,
            "immediate",
            {"lbbo &r1, r2, 1, 4", *(f"lbbo &r1, r2, 0, {length}" for length in (3, 5, 8))},
        ),
        (0x6F00E1FF, "condition", {f"qb{name} 0x24, r1, 0" for name in ("lt", "le", "eq", "ge", "gt")}),
        (0x6F00E1FF, "target", {f"qbne {target:#x}, r1, 0" for target in (0x1C, 0x20, 0x28, 0x2C)}),
        (0xD103E102, "condition", {"qbbc 0x30, r1, 3"}),
        (0x21000100, "target", {"jmp 0x0", "jmp 0x8", "jmp 0xc"}),
    ],
)
def test_operator_changes_one_field(word, operator, expected_instructions):
    assert {
        disassemble(word, 10) for word in mutate_instruction(word, [7])[operator]
    } == expected_instructions


def test_sample_is_seeded_distinct_and_balanced():
    mutants = sample_mutants(IMAGE, 200, 1)
    assert mutants == sample_mutants(IMAGE, 200, 1) != sample_mutants(IMAGE, 200, 2)
    assert len(set(mutants)) == 200
    operator_counts = Counter(mutant.operator for mutant in mutants)
    assert len(operator_counts) == 6
    assert operator_counts["register"] < 70


@pytest.mark.parametrize("image", [IMAGE, read_image(IMAGE).code[0][1]], ids=["elf", "raw"])
def test_patch_replaces_one_instruction(image):
    for mutant in sample_mutants(image, 10, 0):
        expected_code = bytearray(read_image(image).code[0][1])
        expected_code[4 * mutant.pc : 4 * mutant.pc + 4] = mutant.mutated_word.to_bytes(4, "little")
        assert read_image(mutant.patch_image(image)).code[0][1] == expected_code


def test_sample_is_limited_to_existing_mutants():
    halt_instruction = (0x2A000000).to_bytes(4, "little")
    assert [mutant.operator for mutant in sample_mutants(halt_instruction, 50, 0)] == ["deletion"]


@pytest.fixture
def run_mutate(monkeypatch):
    """Run the command on one quick test. Return its exit status and output."""
    build_arguments = runner.build_suite_arguments
    monkeypatch.setattr(
        runner, "build_suite_arguments", lambda options: [*build_arguments(options), "-k=interrupt_follows"]
    )

    def run(*arguments):
        result = CliRunner().invoke(app, ["mutate", *map(str, arguments)], catch_exceptions=False)
        return result.exit_code, result.output

    return run


def test_mutate_reports_killed_equivalent_and_surviving_mutants(run_mutate, monkeypatch, tmp_path):
    mutants = [
        find_mutant(name)
        for name in ("ldi r17, 12000 -> ldi r17, 0", "12000 -> ldi r17, 11999", "12000 -> ldi r17, 12001")
    ]
    monkeypatch.setattr("hil.mutation.operators.sample_mutants", lambda *_: mutants)
    (path := tmp_path / "equivalents.yaml").write_text(
        f"equivalents:\n- reason: within tolerance\n  mutants:\n  - {mutants[1].name}"
    )
    status, output = run_mutate("--jobs", 2, "--min-score", 0.6, "--equivalents", path, "--json")
    report = json.loads(output.splitlines()[-1])
    assert status == 1
    assert [report[key] for key in ("mutant_count", "killed_count", "equivalent_count")] == [3, 1, 1]
    assert report["score"] == 0.5
    assert "the trigger lasts 0." in report["killed"][0]["message"]
    assert [entry["equivalence_reason"] for entry in report["survivors"]] == ["within tolerance", None]


def test_equivalent_mutant_requires_reason(tmp_path):
    (path := tmp_path / "equivalents.yaml").write_text("equivalents:\n- mutants: [a]\n  reason: ' '")
    with pytest.raises(BadInput, match=r"equivalents.yaml:3: .*reason"):
        read_equivalents(path)


def test_packaged_equivalents_match_firmware():
    names = {mutant.name for mutant in list_all_mutants()}
    assert read_equivalents(SONAR_EQUIVALENTS_PATH).keys() - names == set()


@pytest.mark.parametrize("error", [BenchError("the board is lost"), KeyError("a bug in a test")])
def test_bench_error_is_not_a_kill(run_mutate, monkeypatch, tmp_path, error):
    def get_error_counts(bench):
        if bench.firmware_path.read_bytes() != IMAGE:
            raise error
        return {}

    monkeypatch.setattr(Bench, "get_error_counts", get_error_counts)
    harmless_mutant = find_mutant("12000 -> ldi r17, 12001")
    monkeypatch.setattr("hil.mutation.operators.sample_mutants", lambda *_: [harmless_mutant])
    (path := tmp_path / "equivalents.yaml").write_text("equivalents: []")
    status, output = run_mutate("--jobs", 1, "--equivalents", path)
    assert status == 3
    assert "0 of 1 mutants killed" in output
    assert error.args[0] in output


def test_mutate_rejects_firmware_that_fails_unmutated(run_mutate):
    status, output = run_mutate("--firmware", SONAR_ELF.with_name("stimulus.elf"))
    assert status == 1
    assert "fails the suite unmutated" in output
    assert "killed" not in output


# Writes the echo's width in nanoseconds to address 0, or 0 for no echo, every 70 ms.
ADAPTER_FIRMWARE = """
        .text
        .global _start
.macro read_elapsed_time
        lbco    &r2, 26, 12, 4
        sub     r3, r2, r1
.endm
_start: ldi     r1, 0x551
        sbco    &r1, 26, 0, 4
        ldi     r4, 12000
        ldi32   r5, 40000000
        ldi32   r6, 70000000
ping:   lbco    &r1, 26, 12, 4
        ldi     r30, 1 << 14
1:      read_elapsed_time
        qbgt    1b, r3, r4
        ldi     r30, 0
        ldi     r8, 0
        qbbs    store, r31, 15
1:      read_elapsed_time
        qble    store, r3, r5
        qbbc    1b, r31, 15
        mov     r7, r2
1:      read_elapsed_time
        qble    store, r3, r5
        qbbs    1b, r31, 15
        sub     r8, r2, r7
store:  sbco    &r8, 24, 0, 4
1:      read_elapsed_time
        qbgt    1b, r3, r6
        jmp     ping
"""
ADAPTER = """
sonars:
  front:
    {trigger: P8_12, echo: P8_15, address: 0, type: u32, scale: 1.7175e-7, no_echo: [0, {min: 24000000}]}
"""


def test_mutate_with_adapter(assembler, run_mutate, tmp_path):
    (source := tmp_path / "single.S").write_text(ADAPTER_FIRMWARE)
    (firmware := source.with_suffix(".elf")).write_bytes(assemble_program(source))
    (adapter := tmp_path / "adapter.yaml").write_text(ADAPTER)
    status, output = run_mutate(
        "--firmware", firmware, "--adapter", adapter, "--count", 6, "--jobs", 1, "--json"
    )
    assert status == 0, output
    report = json.loads(output.splitlines()[-1])
    assert report["killed_count"] > 0
    assert report["killed_count"] + len(report["survivors"]) == 6
    source_lines = ["", *ADAPTER_FIRMWARE.splitlines()]
    for entry in report["killed"] + report["survivors"]:
        assert entry["location"] == f"single.S:{entry['line']}"
        mnemonic = entry["name"].split()[1].replace("or", "mov")
        assert mnemonic in source_lines[entry["line"]] or "read_elapsed_time" in source_lines[entry["line"]]
