"""The virtual bench against real time, through its pseudo-terminal, and what a tick costs on the wire.

    python -m benchmarks.bench [SCENARIO]

The run is timed from its start to its result, as in `wall_seconds`. The board's boot is reported separately.
"""

import argparse
import io
import os
import time
from functools import partial
from pathlib import Path

import sim
from firmware.wire import compute_transmission_time
from hal import TICK
from hil.link import Link
from hil.serial_board import SerialBoard
from hil.virtual import virtual_board
from sim.scenario import EXAMPLES_DIRECTORY

REPEAT_COUNT = 5


def read_process_tree_cpu_seconds(pid: int) -> float:
    """Return the CPU time of process `pid` and its descendants."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(
        read_process_tree_cpu_seconds(int(item)) for item in children
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenario", nargs="?", type=Path, default=EXAMPLES_DIRECTORY / "wall.yaml")
    scenario = sim.load(parser.parse_args().scenario)
    simulated = min((sim.run(scenario) for _ in range(REPEAT_COUNT)), key=lambda result: result.wall_seconds)
    seconds, start_time = simulated.sim_seconds, time.perf_counter()
    with virtual_board() as board:
        url = board.url
        print(f"The board boots in {time.perf_counter() - start_time:.1f} s")
        initial_cpu_seconds = read_process_tree_cpu_seconds(os.getpid())
        results = [sim.run(scenario, board=partial(SerialBoard, url)) for _ in range(REPEAT_COUNT)]
        cpu_seconds = (read_process_tree_cpu_seconds(os.getpid()) - initial_cpu_seconds) / REPEAT_COUNT
        with Link(url, capture := io.BytesIO()) as link:
            sim.run(scenario, board=partial(SerialBoard, link))
    assert {result.digest for result in results} == {simulated.digest}
    print(f"{seconds:.1f} s of {Path(scenario.name).name}, in multiples of real time")
    print(f"  simulation                    {seconds / simulated.wall_seconds:6.0f}")
    print(f"  virtual bench                 {seconds / min(item.wall_seconds for item in results):6.0f}")
    print(f"  by all processes' CPU time    {seconds / cpu_seconds:6.0f}")
    bytes_per_tick = sum(len(line.split()[2]) // 2 for line in capture.getvalue().splitlines()) / (
        seconds / TICK
    )
    wire_ms = compute_transmission_time(round(bytes_per_tick)) * 1000
    print(f"A tick is {bytes_per_tick:.0f} bytes, start-up included: {wire_ms:.1f} ms on the wire")


if __name__ == "__main__":
    main()
