"""The sonar model beside published HC-SR04 measurements. docs/sensors.md says where they are from.

python -m benchmarks.sonar DIRECTORY [--plot FILE.png]
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

import sim

BIN_RADIUS = 0.175
# The sonar turns about its own face, as on the benches, and the car is small enough for a near target.
_CAR_MODEL = {"radius": 0.03, "speed": 0.05, "sonars": {"front": {"at": [0, 0]}}}
_MODEL_STYLE, _MEASUREMENT_STYLE = (
    {"color": "C0", "label": "model"},
    {"color": "C1", "ls": "", "marker": "o", "ms": 4},
)


def simulate_ranges_cm(world: dict[str, Any], heading: float = 0, ping_count: int = 40) -> list[float | None]:
    """Return the front sonar's readings, in centimetres."""
    data = {"world": world, "car": {"heading": heading, "model": _CAR_MODEL}, "duration": 0.15 * ping_count}
    with sim.Episode(
        sim.Scenario.from_dict({**data, "controller": "parked", "variation": "none", "seed": int(heading)})
    ) as episode:
        ranges = [item.tick.frame.sonars.front.range for item in episode if item.tick.frame.fresh == 2]
    return [item and 100 * item for item in ranges]


def build_wall_world(distance_cm: float) -> dict[str, Any]:
    y = distance_cm / 100 + 0.005
    return {"walls": [{"from": [-1, y], "to": [1, y], "thickness": 0.01}]}


def read_csv_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def plot_incidence(data_directory: Path, dropout_axes: Axes, range_error_axes: Axes) -> None:
    angles = range(2, 51, 2)
    for orientation, colour in (("horizontal", "C1"), ("vertical", "C2")):
        range_errors_cm = defaultdict(list)  # by angle; None where the echo was lost
        for row in read_csv_rows(data_directory / "incidence_sweep.csv"):
            reading, head_on, angle = (float(row[key]) for key in ("reading_cm", "head_on_cm", "angle_deg"))
            if row["orientation"] == orientation and angle >= 2:
                detected = 0 < reading <= 30 and reading >= head_on - 2
                range_errors_cm[angle // 2 * 2].append(reading - head_on if detected else None)
        style = {**_MEASUREMENT_STYLE, "color": colour, "label": f"card, {orientation}"}
        _plot_incidence_series(dict(sorted(range_errors_cm.items())), dropout_axes, range_error_axes, style)
    modelled = {
        angle: [item and item - 8 for item in simulate_ranges_cm(build_wall_world(8), angle)]
        for angle in angles
    }
    _plot_incidence_series(modelled, dropout_axes, range_error_axes, _MODEL_STYLE)
    dropout_axes.set(title="Echoes lost off a smooth surface", xlabel="slant (°)", ylabel="lost (%)")
    range_error_axes.set(title="Echoes that return read long", xlabel="slant (°)", ylabel="over head-on (cm)")


def _plot_incidence_series(
    range_errors_cm: dict[Any, list[float | None]],
    dropout_axes: Axes,
    range_error_axes: Axes,
    style: dict[str, Any],
) -> None:
    dropout_axes.plot(
        list(range_errors_cm),
        [100 * item.count(None) / len(item) for item in range_errors_cm.values()],
        **style,
    )
    detected = {
        angle: [item for item in values if item is not None] for angle, values in range_errors_cm.items()
    }
    mean_errors_cm = {angle: fmean(values) for angle, values in detected.items() if len(values) >= 3}
    range_error_axes.plot(list(mean_errors_cm), list(mean_errors_cm.values()), **style)


def plot_noise(data_directory: Path, axes: Axes) -> None:
    readings = defaultdict(list)
    for row in read_csv_rows(data_directory / "distance_2_to_150cm.csv"):
        true, reading = float(row["true_cm"]), float(row["reading_cm"])
        if abs(reading - true) < 10:  # two readings were of something else
            readings[true].append(reading)
    axes.plot(
        list(readings),
        [10 * pstdev(item) for item in readings.values()],
        **_MEASUREMENT_STYLE,
        label="Arduino",
    )
    scope = read_csv_rows(data_directory / "pulse_width.csv")
    spreads = [float(row["std_pulse_us"]) / 5.8 for row in scope]
    style = {**_MEASUREMENT_STYLE, "color": "C2", "label": "oscilloscope"}
    axes.plot([float(row["true_cm"]) for row in scope], spreads, **style)
    distances = (5, 30, 60, 90, 120, 150, 180)
    axes.plot(
        distances,
        [10 * pstdev(simulate_ranges_cm(build_wall_world(cm), ping_count=200)) for cm in distances],
        **_MODEL_STYLE,
    )
    axes.set(title="Noise", xlabel="range (cm)", ylabel="standard deviation (mm)")


def plot_detection_range(data_directory: Path, axes: Axes) -> None:
    def find_max_detection_cm(bearing: float) -> float:
        near, far = 3.0, 400.0
        while far - near > 4:
            cm = (near + far) / 2
            detected = simulate_ranges_cm(
                {"posts": [{"at": [0, cm / 100 + BIN_RADIUS], "radius": BIN_RADIUS}]}, bearing, 1
            )
            near, far = (near, cm) if detected == [None] else (cm, far)
        return near

    measured = {
        float(row["bearing_deg"]): float(row["max_detection_cm"])
        for row in read_csv_rows(data_directory / "beam_reach.csv")
    }
    axes.plot(list(measured), list(measured.values()), **_MEASUREMENT_STYLE, label="bin")
    axes.plot(list(measured), [find_max_detection_cm(bearing) for bearing in measured], **_MODEL_STYLE)
    axes.set(title="How far a 35 cm bin is detected", xlabel="off the axis (°)", ylabel="range (cm)")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sonar", description=__doc__)
    parser.add_argument("directory", type=Path, help="holds the measurements' CSV files")
    parser.add_argument("--plot", type=Path, default=Path("sonar.png"))
    options = parser.parse_args()
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    dropout_axes, range_error_axes, noise_axes, detection_axes = figure.subplots(2, 2).flat
    plot_incidence(options.directory, dropout_axes, range_error_axes)
    plot_noise(options.directory, noise_axes)
    plot_detection_range(options.directory, detection_axes)
    for axes in figure.axes:
        axes.legend(frameon=False)
        axes.grid(alpha=0.3)
    figure.savefig(options.plot, dpi=100)


if __name__ == "__main__":
    main()
