"""The CPU time, wall time and peak memory of a function or a command. Linux only."""

import os
import re
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

REPOSITORY_ROOT = Path(__file__).parents[1]

# A process inherits its parent's peak memory, so a command is started by a minimal launcher process.
_LAUNCHER_SOURCE = """
import os, sys, time
start_time = time.perf_counter()
child = os.posix_spawn(sys.executable, [sys.executable, *sys.argv[1:]], os.environ,
                       file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, status, used = os.wait4(child, 0)
print(used.ru_utime + used.ru_stime, time.perf_counter() - start_time, used.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class ResourceUsage(NamedTuple):
    cpu_seconds: float  # with its child processes
    wall_seconds: float
    peak_mb: float  # of the whole process


class PythonCommand(NamedTuple):
    arguments: tuple[str, ...]  # passed to the interpreter
    allowed_statuses: tuple[int, ...] = (0,)


def build_command(
    module: str, *arguments: object, allowed_statuses: tuple[int, ...] = (0, 1)
) -> PythonCommand:
    """Return `python -m module arguments`. Status 1, a failed expectation, is still a completed run."""
    return PythonCommand(("-m", module, *map(str, arguments)), allowed_statuses)


def build_child_environment() -> dict[str, str]:
    """Return an environment that imports this checkout from any directory, with bytecode caching."""
    return {**os.environ, "PYTHONPATH": str(REPOSITORY_ROOT), "PYTHONDONTWRITEBYTECODE": ""}


def measure_usage(workload: Callable[[], object] | PythonCommand, repeat_count: int = 1) -> ResourceUsage:
    """Return the minimum of `repeat_count` measurements, since machine load only increases them."""
    return min(
        _measure_command(workload) if isinstance(workload, PythonCommand) else _measure_call(workload)
        for _ in range(repeat_count)
    )


def _measure_command(python_command: PythonCommand) -> ResourceUsage:
    launcher_arguments = [sys.executable, "-S", "-c", _LAUNCHER_SOURCE, *python_command.arguments]
    completed = subprocess.run(
        launcher_arguments, capture_output=True, text=True, env=build_child_environment()
    )
    if completed.returncode not in python_command.allowed_statuses:
        raise RuntimeError(
            f"{' '.join(python_command.arguments)} exited with {completed.returncode}:\n{completed.stderr}"
        )
    return ResourceUsage(*map(float, completed.stdout.split()))


def _measure_call(function: Callable[[], object]) -> ResourceUsage:
    Path("/proc/self/clear_refs").write_text("5")  # reset the peak resident size
    cpu, wall = _get_cpu_seconds(), time.perf_counter()
    function()
    cpu, wall = _get_cpu_seconds() - cpu, time.perf_counter() - wall
    (peak_kb,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return ResourceUsage(cpu, wall, int(peak_kb) / 1024)


def _get_cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime
