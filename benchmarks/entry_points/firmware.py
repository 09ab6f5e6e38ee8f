"""The car's commands on an emulated board, and the bench's tools."""

import math
import random
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.entry_points import EntryPoints, build_command
from firmware.__main__ import main
from firmware.pru import SONAR_ELF
from hil.deploy import DeployOptions, build_bundle
from hil.virtual.beaglebone.emulated import EmulatedMachine
from sim.scenario import Scenario


def run_on_emulated_board(*arguments: str) -> None:
    with redirect_stdout(StringIO()):
        try:
            main(arguments, EmulatedMachine(Path("board")))
        except SystemExit as system_exit:
            assert not system_exit.code


def generate_entry_points(directory: Path, scale: int) -> EntryPoints:
    noise = random.Random(71)
    with (directory / "compass.csv").open("w") as log:
        print("time,mag_x,mag_y", file=log)
        for row in range(20_000 * scale):
            x, y = 0.23 * math.cos(row / 90) + 0.04, 0.2 * math.sin(row / 90) - 0.3
            print(f"{row / 75:.3f},{noise.gauss(x, 0.002):.5f},{noise.gauss(y, 0.002):.5f}", file=log)
    (directory / "clutter.yaml").write_text(f"{{seed: 71, duration: {20 * scale}, world: {{clutter: 9}}}}")
    yield (
        "firmware calibrate LOG",
        build_command("firmware", "calibrate", "compass.csv", "--car", "fitted.yaml"),
    )
    yield "firmware drive", partial(run_on_emulated_board, "drive", "--seconds", str(30 * scale))
    yield "hil regress, one scenario", build_command("hil", "regress", "clutter.yaml", "-k", "clutter")
    if scale == 1:
        yield "firmware --help", build_command("firmware", "--help")
        yield "firmware build", build_command("firmware", "build", "--check")
        yield "firmware overlay", build_command("firmware", "overlay", "car.dtbo", "--pinctrl-cells", "2")
        yield "hil regress --no-scenarios", build_command("hil", "regress", "--no-scenarios")
        yield "hil doctor", build_command("hil", "doctor")

        def build_temporary_bundle() -> None:
            with TemporaryDirectory() as output_directory:
                build_bundle(
                    Path(output_directory), DeployOptions(Scenario(), SONAR_ELF, is_bench=True, tty="ttyGS0")
                )

        yield "hil deploy, packing", build_temporary_bundle
