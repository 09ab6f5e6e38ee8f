"""How often a controller reaches its goal among low and soft obstacles, with and without the camera.

python -m benchmarks.perception.table [--row camera] [--worlds 200] [--final]
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.controllers import FIRST_UNTUNED_SEED, print_summary, run_until_contact
from benchmarks.worlds import build_scenario_data
from models.control.perception.features import MAX_VALUE
from models.control.perception.weights import read_perception_weights
from sim import Scenario
from sim.execution import create_executor
from sim.scenario.scenario_data import ScenarioData, replace_values
from sonarbench_common.exit_status import run_command

_FIRST_SEED = 50_000  # every row has the same worlds, which the controllers' table doesn't use
_CLUTTER = {"count": 12, "material": ["hard", "soft"], "height": {"box": 0.03}}
_KINDS = ("glare", "low_light", "motion_blur", "dead")
# A row's worlds take these faults in turn.
_ONE_MODALITY_FAULTS = [
    *([{"kind": kind, "modality": "rgb"}] for kind in _KINDS),
    *([{"kind": kind, "modality": "depth"}] for kind in _KINDS[2:]),
]
_WHOLE_CAMERA_FAULTS = [
    *([{"kind": kind}, {"kind": "dead", "modality": "depth"}] for kind in _KINDS[:2]),
    *([{"kind": kind}] for kind in _KINDS[2:]),
]
_FAULTS_BY_ROW = {
    "one_modality": _ONE_MODALITY_FAULTS,
    "one_modality_average": _ONE_MODALITY_FAULTS,
    "whole_camera": _WHOLE_CAMERA_FAULTS,
}
ROWS = ("sonars", "camera", "colour", *_FAULTS_BY_ROW, "ordinary_sonars", "ordinary_camera")


def build_row_data(row: str, seed: int, controller: str, averaging_weights_path: Path) -> ScenarioData:
    values: ScenarioData = {} if row.startswith("ordinary") else {"world.clutter": _CLUTTER}
    if not row.endswith("sonars"):
        values["car.camera"] = {"perception": True, "depth": row != "colour"}
    if row.endswith("average"):
        values["car.camera"]["weights"] = str(averaging_weights_path)
    if fault_sets := _FAULTS_BY_ROW.get(row):
        values["faults"] = [{"sensor": "camera", **fault} for fault in fault_sets[seed % len(fault_sets)]]
    return replace_values(build_scenario_data("clutter", seed, controller), values)


def write_averaging_weights(path: Path) -> None:
    """Write the default weights with a constant gate, which trusts the experts fully and equally."""
    weights = read_perception_weights()
    for arrays in weights.arrays.values():
        arrays["gate_output_kernel"][:], arrays["gate_output_bias"][:] = 0, MAX_VALUE
    with path.open("wb") as file:
        weights.write(file)


def run_case(row: str, controller: str, averaging_weights_path: Path, seed: int) -> tuple[str, float]:
    data = build_row_data(row, seed, controller, averaging_weights_path)
    return run_until_contact(Scenario.from_dict(data, f"{row}-{seed}"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--controller", default="fsm")
    parser.add_argument("--row", action="append", choices=ROWS, help="repeat for several (default: all)")
    parser.add_argument("--worlds", type=int, default=200, help="in each row (default: 200)")
    parser.add_argument("--final", action="store_true", help="use the held-out seeds")
    parser.add_argument("--jobs", type=int, help="default: every core")
    options = parser.parse_args()
    first_seed = _FIRST_SEED + FIRST_UNTUNED_SEED * options.final
    seeds, outcomes_by_row = range(first_seed, first_seed + options.worlds), {}
    with tempfile.TemporaryDirectory() as directory, create_executor(options.jobs) as executor:
        write_averaging_weights(weights_path := Path(directory, "average.npz"))
        for row in options.row or ROWS:
            outcomes = list(executor.map(partial(run_case, row, options.controller, weights_path), seeds))
            outcomes_by_row[row] = outcomes
            title = f"{options.controller}, {row}, seeds {seeds[0]} to {seeds[-1]}"
            print_summary(title, dict(zip(seeds, outcomes, strict=True)))
    pairs = zip(*(outcomes_by_row.get(row, ()) for row in ROWS[-2:]), strict=False)
    if times := [(sonars[1], camera[1]) for sonars, camera in pairs if sonars[0] == camera[0] == "passed"]:
        total_ratio = sum(camera for _, camera in times) / sum(sonars for sonars, _ in times)
        print(
            f"In ordinary clutter the camera multiplies the total time by {total_ratio:.3f}, "
            f"and a world's by a median {median(camera / sonars for sonars, camera in times):.3f}"
        )
    return 0


if __name__ == "__main__":
    run_command(main)
