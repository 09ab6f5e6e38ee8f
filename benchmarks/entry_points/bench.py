"""The virtual bench and the emulator."""

from functools import partial
from pathlib import Path

import sim
from benchmarks.entry_points import EntryPoints, build_command
from hil.link import Link
from hil.pru import Pruss
from hil.serial_board import SerialBoard
from hil.virtual import virtual_board

BLINK_PROGRAM = bytes.fromhex("fefe0115 e1e70324 e1e10105 ffe1006f fc00007e")  # toggles a pin every 10 µs
CUSTOM_CONTROLLER_SOURCE = (
    "class Circling:\n def __init__(self, setup): pass\n def step(self, frame): return 1, 0.5\n"
)


def run_blink_program(cycles: int, skip_waits: bool) -> Pruss:
    pruss = Pruss(skip_waits)
    pruss.cores[0].load(BLINK_PROGRAM)
    pruss.run(cycles)
    return pruss


def generate_entry_points(directory: Path, scale: int) -> EntryPoints:
    (directory / "clutter.yaml").write_text(
        f"{{seed: 71, duration: {20 * scale}, world: {{clutter: {{count: 9}}}}}}"
    )
    (directory / "circling.py").write_text(CUSTOM_CONTROLLER_SOURCE)
    pruss = run_blink_program(20_000_000 * scale, skip_waits=True)
    if scale == 1:
        yield "hil --help", build_command("hil", "--help")
    yield "Pruss.run", partial(run_blink_program, 20_000_000 * scale, skip_waits=True)
    yield "Pruss.run, no skipping", partial(run_blink_program, 20_000_000 * scale, skip_waits=False)
    yield "Pruss.write_vcd", partial(pruss.write_vcd, "pins.vcd")
    yield "hil run", build_command("hil", "run", "clutter.yaml")
    yield (
        "hil run, custom controller",
        build_command("hil", "run", "clutter.yaml", "--controller", "circling.py:Circling"),
    )
    with virtual_board() as board, Link(board.url) as link:
        yield "SerialBoard, host side", partial(sim.run, "clutter.yaml", board=partial(SerialBoard, link))
