"""The PRU emulator against GNU's simulator, and against the chip's own clock.

    python -m benchmarks.emulator [--pru-run PATH] [--cold]

docs/emulator.md says how to build pru-run. Times are CPU times, the minimum of three.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks.measure import PythonCommand, measure_usage
from firmware.drivers.sonars import SonarDriver
from firmware.drivers.stimulus import StimulusDriver
from firmware.pru import SONAR_ELF, STIMULUS_ELF
from firmware.pru.build import assemble_program
from hal import SONARS, Car, Ping
from hil.pru import CYCLES_PER_US, Pruss
from hil.virtual.beaglebone.emulated import EmulatedMachine

CYCLES_PER_SECOND = 1_000_000 * CYCLES_PER_US
REPEAT_COUNT = 3

# Each program leaves its result in r14. With a 1 in r1, GNU's `halt` is `exit(r14)`.
_LOOP_TEMPLATE = (
    ".global _start\n_start: ldi r14, 1\nldi32 r2, {iteration_count}\n"
    "next: {body}\nsub r2, r2, 1\nqbne next, r2, 0\n"
)
_EXIT_SEQUENCE = "xor r14, r14, r14.w2\nxor r14.b0, r14.b0, r14.b1\nldi r1, 1\nhalt\n"
PROGRAMS = {
    "countdown": (10_000_000, "add r14, r14, 3"),
    "CRC-32": (
        800_000,
        """ldi32 r3, 0xedb88320
        xor r14.b0, r14.b0, r2.b0
        ldi r4, 8
        1: and r5, r14, 1
        lsr r14, r14, 1
        qbeq 2f, r5, 0
        xor r14, r14, r3
        2: sub r4, r4, 1
        qbne 1b, r4, 0""",
    ),
    "loads and stores": (
        4_000_000,
        """and r3, r2, 0xfc
        lbbo &r4, r3, 0, 8
        add r14, r14, r4
        xor r5, r5, r14
        add r4, r5, r2
        sbbo &r4, r3, 4, 4""",
    ),
}


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    return measure_usage(function, REPEAT_COUNT).cpu_seconds


def emulate_program(elf: bytes, skip_waits: bool = False) -> Pruss:
    pruss = Pruss(skip_waits)
    pruss.cores[0].load(elf)
    pruss.run(cycles=10 * CYCLES_PER_SECOND)
    assert pruss.cores[0].halted
    return pruss


def compare_with_gnu_simulator(directory: Path, pru_run_path: str | None) -> None:
    print("Without skipping, on one core")
    for name, (iteration_count, body) in PROGRAMS.items():
        source, elf = directory / "program.S", directory / "program.elf"
        source.write_text(_LOOP_TEMPLATE.format(iteration_count=iteration_count, body=body) + _EXIT_SEQUENCE)
        elf.write_bytes(assemble_program(source))
        core = emulate_program(elf.read_bytes()).cores[0]
        cpu_seconds = measure_cpu_seconds(partial(emulate_program, elf.read_bytes()))
        rate = core.cycles / cpu_seconds
        line = f"  {name:18}{rate / 1e6:5.0f} M cycles/s, {rate / CYCLES_PER_SECOND:.2f} × the chip"
        if pru_run_path:
            run_gnu_simulator = partial(subprocess.run, [pru_run_path, elf], check=False)
            assert run_gnu_simulator().returncode == core.registers[14] & 0xFF, (
                "the emulator's result differs from pru-run's"
            )
            line += f", {measure_cpu_seconds(run_gnu_simulator) / cpu_seconds:.1f} × pru-run"
        print(line)


def measure_gpio_polling(directory: Path, skip_waits: bool) -> float:
    """Return the speed relative to the chip of a loop that counts while it polls a GPIO input."""
    source = directory / "program.S"
    body = "ldi32 r3, 0x4804c138\nlbbo &r4, r3, 0, 4\nqbbs 1f, r4, 13\nadd r14, r14, 1\n1:"
    loop = _LOOP_TEMPLATE.format(iteration_count=1_000_000, body=body)
    source.write_text(loop.replace("_start: ", "_start: ldi r1, 0x0a\nsbco &r1, 4, 4, 4\n") + _EXIT_SEQUENCE)
    emulate = partial(emulate_program, assemble_program(source), skip_waits)
    return emulate().cycles / CYCLES_PER_SECOND / measure_cpu_seconds(emulate)


def measure_firmware_emulation(directory: Path, skip_waits: bool, seconds: float) -> float:
    """Return CPU seconds per simulated second, while PRU0 free-runs and PRU1 responds."""
    machine = EmulatedMachine(directory)
    machine.pruss.state.skip_waits = skip_waits
    with (
        StimulusDriver(machine, STIMULUS_ELF.read_bytes()) as stimulus,
        SonarDriver(machine, SONAR_ELF.read_bytes(), Car()) as sonars,
    ):
        for sonar in range(len(SONARS)):
            stimulus.set_response(sonar, Ping(False, 450, 500 + 5000 * sonar))
        sonars.start_free_running()
        cpu_seconds_per_second = measure_cpu_seconds(partial(machine.sleep, seconds)) / seconds
        assert sonars.read_next_echo().ping.width_us == 500
    return cpu_seconds_per_second


def benchmark_startup(directory: Path, include_cold_start: bool) -> None:
    start = PythonCommand(("-c", "from hil.pru import Pruss; Pruss().idle(1)"))
    if include_cold_start:
        with patch.dict(os.environ, NUMBA_CACHE_DIR=str(directory / "cache")):
            print(f"First start, which compiles: {measure_usage(start).cpu_seconds:.1f} s")
    print(f"A later start: {measure_usage(start, REPEAT_COUNT).cpu_seconds:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pru-run", default=shutil.which("pru-run"), help="GNU's simulator")
    parser.add_argument("--cold", action="store_true", help="also time the first start, with an empty cache")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        compare_with_gnu_simulator(directory, args.pru_run)
        if not args.pru_run:
            print("  (no pru-run was found to compare with)")
        print("A loop that polls GPIO")
        for label, skip_waits in (("with skipping", True), ("without", False)):
            print(f"  {label:18}{measure_gpio_polling(directory, skip_waits):8.1f} × the chip")
        print("A simulated second of both firmwares")
        print(f"  with skipping     {measure_firmware_emulation(directory / 'a', True, 20) * 1000:8.2f} ms")
        print(
            f"  without           {measure_firmware_emulation(directory / 'b', False, 0.15) * 1000:8.0f} ms"
        )
        benchmark_startup(directory, args.cold)


if __name__ == "__main__":
    main()
