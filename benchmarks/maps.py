"""Floor plans: the time to load one, and a tick in it beside a tick among 20 obstacles. See docs/maps.md.

python -m benchmarks.maps MAP.yaml ... [--controller thesis] [--starts 6]
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from random import Random

import shapely

import sim
from sim.world.maps import read_map

_RUN_DURATION = 40


def sample_start_poses(obstacle_geometry: shapely.Geometry, count: int) -> Iterator[dict[str, object]]:
    """Yield random poses 0.3 to 1.5 m from a wall; ticks in open space would be unrealistically cheap."""
    random, (west, south, east, north) = Random(0), obstacle_geometry.envelope.buffer(-1).bounds
    while count:
        at = [round(random.uniform(west, east), 2), round(random.uniform(south, north), 2)]
        if 0.3 < obstacle_geometry.distance(shapely.Point(at)) < 1.5:
            count -= 1
            yield {"at": at, "heading": random.randrange(360)}


def measure_episode(scenario_data: dict[str, object]) -> tuple[float, float, int]:
    """Return the CPU seconds to build the world and to run it, and the tick count."""
    scenario, start_time = sim.Scenario.from_dict(scenario_data), time.process_time()
    with sim.Episode(scenario) as episode:
        build_end_time = time.process_time()
        ticks = sum(1 for _ in episode)
        return build_end_time - start_time, time.process_time() - build_end_time, ticks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("maps", nargs="+", type=Path)
    parser.add_argument("--controller", default="thesis")
    parser.add_argument("--starts", type=int, default=6)
    options = parser.parse_args()
    base_data = {"duration": _RUN_DURATION, "controller": options.controller}
    measure_episode({**base_data, "duration": 1, "world": {"clutter": 2}})
    for path in options.maps:
        start_time = time.process_time()
        solid = read_map(path)
        load_seconds = time.process_time() - start_time
        map_measurements, clutter_measurements = [], []
        for seed, car in enumerate(sample_start_poses(solid, options.starts)):
            map_measurements.append(measure_episode({**base_data, "world": {"map": str(path)}, "car": car}))
            clutter_measurements.append(
                measure_episode(
                    {**base_data, "seed": seed, "world": {"clutter": 20}, "goal": {"distance": 7}}
                )
            )
        (build, run, ticks), (reference_build, reference_run, reference_ticks) = (
            map(sum, zip(*measurements, strict=True))
            for measurements in (map_measurements, clutter_measurements)
        )
        tick, reference_tick = run / ticks, reference_run / reference_ticks
        total_ratio = (build + run) / ticks / ((reference_build + reference_run) / reference_ticks)
        print(
            f"{path.stem}: {shapely.get_num_coordinates(solid):,} corners,"
            f" loads in {load_seconds + map_measurements[0][0]:.2f} s; a tick takes {1e6 * tick:.0f} µs,"
            f" {tick / reference_tick:.2f} times one among 20 obstacles"
            f" ({total_ratio:.2f} with building the world for each {_RUN_DURATION} s run)",
            flush=True,
        )


if __name__ == "__main__":
    main()
