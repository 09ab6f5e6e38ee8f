"""`--plot`: a top view of the world, above a timeline of states, fault windows and trust."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Patch, PathPatch, Polygon
from matplotlib.path import Path as MatplotlibPath

from hal import Car
from sim.episode import Episode
from sim.evaluation.goal import get_waypoints
from sim.evaluation.result import Record, Result
from sim.outputs import palette
from sim.outputs.scene import Scene, build_scene
from sim.outputs.time_series import RunTimeSeries
from sim.world.chassis import Pose
from sim.world.footprint import build_outline
from sim.world.layout import WorldLayout
from sim.world.shapes import compute_unit_vector
from sonarbench_common.atomic_write import write_atomically
from sonarbench_common.text import escape_control_characters

_LANE_COLUMNS = 90  # a lower bound on the characters that fit across a lane
_Columns = dict[str, np.ndarray]
_MAX_OBSTACLE_DISTANCE = 2.0
_TITLE_COLUMNS = 85
_FIGURE_WIDTH_INCHES, _MAP_HEIGHT_INCHES, _LANE_HEIGHT_INCHES = 8.0, 5.0, 0.3
_PANEL_HEIGHT_INCHES = 0.6
_MAX_READING_PANELS = 16
_MAP_ASPECT_RATIO = 1.3  # width / height


@contextmanager
def open_plot(path: Path, episode: Episode) -> Iterator["_PlotObserver"]:
    yield _PlotObserver(path, episode)


class _PlotObserver:
    def __init__(self, path: Path, episode: Episode) -> None:
        self._path, self._scene, self._car = path, build_scene(episode), episode.scenario.car.model
        self._layout = episode.layout
        self._time_series, self._last_pose = RunTimeSeries(self._car), episode.world.pose

    def record_tick(self, record: Record) -> None:
        self._time_series.add_tick(record.tick, record.truth)
        self._last_pose = Pose(*record.pose)

    def finish_run(self, result: Result) -> None:
        scene, columns = self._scene, self._time_series.get_columns()
        trajectory = (
            np.column_stack([columns["x"], columns["y"]])
            if self._time_series.tick_count
            else np.array([self._last_pose[:2]])
        )
        trust_sensors = [
            name for name in self._car.sensor_names if np.isfinite(columns[f"trust_{name}"]).any()
        ]
        lane_names = list(
            dict.fromkeys([*trust_sensors, *(name for fault in scene["faults"] for name in fault["sensors"])])
        )
        heights = [_MAP_HEIGHT_INCHES, _LANE_HEIGHT_INCHES * (len(lane_names) + 1)]
        readings = islice(self._time_series.get_reading_columns().items(), _MAX_READING_PANELS)
        telemetry = self._time_series.get_telemetry_columns()
        panels = dict(readings) | {f"telemetry.{name}": values for name, values in telemetry.items()}
        heights += [_PANEL_HEIGHT_INCHES] * len(panels)
        # Without text.parse_math, a $ in a name is literal.
        with rc_context({"text.parse_math": False, "font.size": 9, "axes.edgecolor": "#94a3b8"}):
            figure_height = sum(heights) + 1.9 + 0.3 * len(panels)
            figure = Figure(figsize=(_FIGURE_WIDTH_INCHES, figure_height), layout="constrained")
            map_axes, timeline_axes, *panel_axes = figure.subplots(len(heights), height_ratios=heights)
            _draw_states(
                map_axes,
                timeline_axes,
                list(self._time_series.state_indices),
                columns["state"],
                trajectory,
                self._car.tick,
            )
            _draw_world(map_axes, scene, self._layout, self._time_series.tick_count * self._car.tick)
            _draw_goal(map_axes, scene)
            _draw_zones(map_axes, scene)
            _draw_car(map_axes, self._car, columns, trajectory)
            _draw_footprint(map_axes, self._car, self._last_pose)
            _set_map_limits(map_axes, scene, trajectory, max(0.8, 3 * self._car.radius))
            _draw_lanes(timeline_axes, lane_names, scene, columns, self._car.tick)
            _draw_panels(timeline_axes, panel_axes, panels, self._car.tick)
            status = "passed" if result.passed else "FAILED" if result.checks else "not judged"
            if crash := next((check for check in result.failures if check.is_crash), None):
                status += f", {crash.name} failure at {result.sim_seconds:.2f} s"
            subtitle = f"{result.controller}, seed {result.seed}, {palette.format_board_name(result.board)}"
            title = escape_control_characters(f"{Path(result.scenario).name}: {status} ({subtitle})", keep="")
            # Matplotlib's wrapping parses math regardless of text.parse_math.
            map_axes.set_title(textwrap.fill(title, _TITLE_COLUMNS))
            figure.legend(loc="outside lower center", ncols=4, frameon=False)
            with write_atomically(self._path) as temporary_path:
                figure.savefig(temporary_path, dpi=110, format=self._path.suffix[1:].lower())


def _draw_states(
    map_axes: Axes,
    timeline_axes: Axes,
    state_names: list[str],
    state_indices: np.ndarray,
    trajectory: np.ndarray,
    tick: float,
) -> None:
    last_index = len(palette.STATES) - 1
    state_names = (
        state_names if len(state_names) <= last_index + 1 else [*state_names[:last_index], "other states"]
    )
    for index, (name, colour) in enumerate(zip(state_names, palette.STATES, strict=False)):
        is_active = np.minimum(state_indices, last_index) == index
        intervals = np.flatnonzero(np.diff(is_active, prepend=False, append=False)).reshape(-1, 2)
        paths = [trajectory[start : stop + 1] for start, stop in intervals]
        # The leading space stops the legend from hiding a label that starts with _.
        label = f" {escape_control_characters(name, keep='') or 'path':.30}"
        map_axes.add_collection(LineCollection(paths, colors=colour, lw=2.2, label=label))
        bars = [(start * tick, (stop - start) * tick) for start, stop in intervals]
        timeline_axes.broken_barh(bars, (-0.35, 0.7), color=colour, lw=0)


def _draw_zones(axes: Axes, scene: Scene) -> None:
    for name, corners in scene["zones"].items():
        axes.add_patch(Polygon(corners, fc=palette.ZONE_FILL, ec=palette.ZONE, ls="--", lw=0.8, zorder=0.5))
        x, y = shapely.Polygon(corners).representative_point().coords[0]
        axes.text(x, y, name, color=palette.ZONE, ha="center", va="center", clip_on=True, zorder=0.7)


def _draw_world(axes: Axes, scene: Scene, layout: WorldLayout, duration: float) -> None:
    def build_patch(index: int, time: float) -> Patch:
        obstacle, displacement = scene["obstacles"][index], np.array(layout.get_displacement(index, time))
        return (
            Circle(obstacle["at"] + displacement, obstacle["radius"])
            if "at" in obstacle
            else Polygon(obstacle["corners"] + displacement)
        )

    if scene["map"]:
        outlines = MatplotlibPath.make_compound_path(
            *(MatplotlibPath([*ring, ring[0]], closed=True) for ring in scene["map"])
        )
        axes.add_artist(PathPatch(outlines, fc=palette.MAP, ec=palette.MATERIALS["hard"], lw=0.6, zorder=0.6))
    colours = list(map(palette.get_obstacle_colour, scene["obstacles"]))
    patches = [build_patch(index, duration) for index in range(len(colours))]
    axes.add_collection(PatchCollection(patches, facecolors=colours, edgecolors=colours, lw=0.6))
    if palette.MATERIALS["low"] in colours:
        axes.fill([], [], color=palette.MATERIALS["low"], label="obstacle below the beams")
    label: str | None = "moving obstacle's start"
    for index, motion in layout.motions.items():
        route = np.add(
            layout.obstacles[index].centre, motion.loop or [(0, 0), motion.get_displacement(duration)]
        )
        # A loop of two points would draw its dots twice.
        axes.plot(*route[: 2 if len(route) == 3 else None].T, ":", color=colours[index], lw=1)
        axes.add_artist(build_patch(index, 0)).set(fill=False, ec=colours[index], ls=":", label=label)
        label = None


def _draw_goal(axes: Axes, scene: Scene) -> None:
    if (goal := scene["goal"]) and "within" in goal:
        axes.add_patch(Circle(goal["at"], goal["within"], fill=False, ls="--", ec=palette.GOAL, label="goal"))
        for index, (x, y) in enumerate(goal.get("via", ())):
            axes.add_patch(Circle((x, y), goal["within"], fill=False, ls=":", ec=palette.GOAL))
            axes.text(x, y, f"via.{index}", color=palette.GOAL, ha="center", va="center", clip_on=True)
    elif goal:
        (x, y), (east, north) = goal["at"], compute_unit_vector(goal["heading"])
        axes.axline((x, y), (x + north, y - east), ls="--", lw=1, color=palette.GOAL, label="goal")


def _draw_car(axes: Axes, car: Car, columns: _Columns, trajectory: np.ndarray) -> None:
    echoes = [np.empty(0, complex)]  # east + north * 1j, so that a rotation is a multiplication
    for slot, name in enumerate(car.ping_order):
        if not (mount := car.sonars.get(name)):
            continue
        x, y, heading, distance = (
            columns[key][slot :: len(car.ping_order)] for key in ("x", "y", "heading", "range")
        )
        offset = complex(*mount.at) + distance * complex(*compute_unit_vector(mount.bearing))
        echoes.append(x + 1j * y + offset * np.exp(-1j * np.radians(heading)))
    echo_positions = np.concatenate(echoes)
    marker_style: dict[str, Any] = {"ms": 2.5, "mew": 0, "alpha": 0.5, "zorder": 0.9, "rasterized": True}
    axes.plot(
        echo_positions.real,
        echo_positions.imag,
        ".",
        color=palette.ECHO,
        label="echo, on the sonar's axis",
        **marker_style,
    )
    if np.isfinite(columns["contact_x"]).any():
        axes.plot(
            columns["contact_x"], columns["contact_y"], "x", mew=2, color=palette.CONTACT, label="contact"
        )
    axes.plot(*trajectory[0], "o", color=palette.CAR, ms=5, label="start")


def _draw_footprint(axes: Axes, car: Car, pose: Pose) -> None:
    """Draw the body's outline at `pose`, with a short line along each sonar's axis."""

    def transform_to_world(points: Any) -> np.ndarray:
        east, north = compute_unit_vector(pose.heading)
        return np.array(points) @ [[north, -east], [east, north]] + pose[:2]

    outline = transform_to_world(build_outline(car).exterior.coords)
    axes.add_patch(Polygon(outline, fill=False, ec=palette.CAR, zorder=3))
    axis_lines = [
        transform_to_world(
            [mount.at, np.multiply(compute_unit_vector(mount.bearing), car.radius / 2) + mount.at]
        )
        for mount in car.sonars.values()
    ]
    axes.add_collection(LineCollection(axis_lines, colors=palette.CAR, lw=1, zorder=3))


def _set_map_limits(axes: Axes, scene: Scene, trajectory: np.ndarray, margin: float) -> None:
    """Fit the axes to `trajectory`, the goal and the obstacles within `_MAX_OBSTACLE_DISTANCE`."""
    points = np.vstack([trajectory, get_waypoints(scene["goal"])]) if scene["goal"] else trajectory
    outlines = [
        *(obstacle.get("corners") or [obstacle["at"]] for obstacle in scene["obstacles"]),
        *scene["map"],
        *scene["zones"].values(),
    ]
    corners = np.reshape([corner for outline in outlines for corner in outline], (-1, 2))
    bounds = points.min(axis=0) - _MAX_OBSTACLE_DISTANCE, points.max(axis=0) + _MAX_OBSTACLE_DISTANCE
    points = np.vstack([points, np.clip(corners, *bounds)])
    low, high = points.min(axis=0), points.max(axis=0)
    (x, y), (width, height) = (low + high) / 2, high - low + margin
    half_height = max(height, width / _MAP_ASPECT_RATIO) / 2
    axes.set(
        xlim=(x - _MAP_ASPECT_RATIO * half_height, x + _MAP_ASPECT_RATIO * half_height),
        ylim=(y - half_height, y + half_height),
    )
    axes.set(aspect="equal", xlabel="x, east (m)", ylabel="y, north (m)")


def _draw_lanes(axes: Axes, lane_names: list[str], scene: Scene, columns: _Columns, tick: float) -> None:
    """Draw fault windows and trust. Lane `index` is centred on y = -1 - index, below the states at y = 0."""
    times = np.arange(len(columns["state"])) * tick
    duration, stride = max(len(times), 1) * tick, len(times) // 2000 + 1
    for lane_index, name in enumerate(lane_names):
        faults = [
            fault for fault in scene["faults"] if name in fault["sensors"] and fault["start"] < duration
        ]
        _draw_fault_windows(axes, -1 - lane_index, faults, duration)
    trust = {name: columns[f"trust_{name}"] for name in lane_names if f"trust_{name}" in columns}
    values = np.concatenate([[0, 1], *trust.values()])
    low, high = np.nanmin(values), np.nanmax(values)
    label: str | None = f"trust, {low:.3g} to {high:.3g}"
    for name in (name for name in trust if np.isfinite(trust[name]).any()):
        baseline = -1.4 - lane_names.index(name)
        trust_curve = baseline + 0.75 * (trust[name] - low) / (high - low)
        axes.plot(times, trust_curve, c=palette.TRUST, lw=1, label=label)
        axes.fill_between(
            times[::stride], baseline, trust_curve[::stride], color=palette.TRUST, alpha=0.13, lw=0
        )
        label = None
    axes.set_yticks(-np.arange(len(lane_names) + 1), ["state", *lane_names])
    axes.set(xlim=(0, duration), ylim=(-len(lane_names) - 0.5, 0.5), xlabel="time (s)")


def _draw_panels(timeline_axes: Axes, panel_axes: list[Axes], panels: _Columns, tick: float) -> None:
    """Draw one panel for each name, below the timeline and on its time axis."""
    previous_axes = timeline_axes
    for axes, (name, values) in zip(panel_axes, panels.items(), strict=True):
        times, values = np.arange(len(values)) * tick, values.clip(-1e300, 1e300)  # Matplotlib would overflow
        is_present = np.pad(np.isfinite(values), 1)
        is_isolated = is_present[1:-1] & ~is_present[:-2] & ~is_present[2:]
        axes.plot(times, values, c=palette.TELEMETRY, lw=1, marker=".", markevery=is_isolated)
        axes.set_title(name, loc="left", size=9, pad=3)
        axes.set(xlim=previous_axes.get_xlim(), xlabel=previous_axes.get_xlabel())
        axes.yaxis.set_major_formatter("{x:g}")  # an offset or exponent label would cover the title
        previous_axes.set_xlabel("")
        previous_axes.tick_params(labelbottom=False)
        previous_axes = axes


def _draw_fault_windows(axes: Axes, lane_centre: int, faults: list[dict[str, Any]], duration: float) -> None:
    """Shade one lane's `faults`, and name them. Labels that would overlap are joined."""
    labels: list[tuple[float, str]] = []
    for fault in sorted(faults, key=lambda fault: fault["start"]):
        start, end, text = fault["start"], min(fault["end"] or duration, duration), f" {fault['kind']}"
        axes.fill_between((start, end), lane_centre - 0.46, lane_centre + 0.46, color=palette.FAULT, lw=0)
        if labels and start < labels[-1][0] + duration * len(labels[-1][1]) / _LANE_COLUMNS:
            start, previous_text = labels.pop()
            text = f"{previous_text},{text}"
        labels.append((start, text))
    for start, text in labels:
        axes.text(start, lane_centre, text, color="#991b1b", va="center", size=8, clip_on=True)
