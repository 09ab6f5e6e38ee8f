"""Time every command and public call, on a small input and on one ten times larger.

    python -m benchmarks.entry_points [AREA ...] [--repeats N] [--json]

An area is any module in this package with a generator `generate_entry_points(directory, scale)`. It is run
with a scale of 1 and then of 10, each time in a new process and an empty working directory. It creates its
inputs, untimed, and yields a name and a workload for each entry point: a function without arguments, or a
`PythonCommand`.

    def generate_entry_points(directory: Path, scale: int) -> EntryPoints:
        (directory / "parked.yaml").write_text(f"{{controller: parked, duration: {60 * scale}}}")
        yield "sim.run", lambda: sim.run("parked.yaml")
        yield "sim run", build_command("sim", "run", "parked.yaml")

An entry point is timed before the generator resumes, so it may read what an earlier one wrote. It may be
run more than once. One with no input, such as --help, is yielded only at scale 1.
"""

from collections.abc import Callable, Iterator

from benchmarks.measure import PythonCommand, build_command

EntryPoints = Iterator[tuple[str, Callable[[], object] | PythonCommand]]

__all__ = ["EntryPoints", "build_command"]
