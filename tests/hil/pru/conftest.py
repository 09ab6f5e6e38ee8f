import pytest

from firmware.pru.build import assemble_program
from hil.pru import Pruss


@pytest.fixture
def assemble_elf(tmp_path, assembler):
    """Assemble with GNU's assembler, so that test encodings are independent of the emulator's decoder."""

    def assemble_elf(source):
        lines = "\n".join(line.strip() for line in source.split(";"))
        (tmp_path / "program.S").write_text(f".text\n.global _start\n_start:\n{lines}\n")
        return assemble_program(tmp_path / "program.S")

    return assemble_elf


@pytest.fixture(params=[True, False], ids=["fast_forward", "interpreted"])
def pruss(request):
    return Pruss(skip_waits=request.param)


@pytest.fixture
def run_programs(assemble_elf, pruss):
    """Run a program on PRU0, and optionally another on PRU1, until both halt. The function returns PRU0."""

    def run_programs(*sources):
        for core, source in zip(pruss.cores, sources, strict=False):
            core.load(assemble_elf(f"{source}; halt"))
        pruss.run(cycles=1_000_000)
        assert all(core.halted for core in pruss.cores)
        return pruss.cores[0]

    return run_programs
