"""`--log`: the HAL's log, with ground truth and a 3D view of the world."""

import math
from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hal.log import Header, LogWriter, foxglove
from hal.log.records import OBSTACLE_WAIT_TOPIC
from hal.log.writer import VIEWER_INTERVAL_TICKS
from models.control.replay_spec import compute_controller_hash
from sim.episode import Episode
from sim.evaluation.goal import get_waypoints
from sim.evaluation.result import Record, Result
from sim.outputs import palette
from sim.outputs.scene import OBSTACLE_HEIGHT, Scene, build_scene
from sim.scenario.overrides import replace_value
from sim.world.shapes import make_segment_rectangle


@contextmanager
def open_log(path: Path, episode: Episode) -> Iterator["_LogObserver"]:
    scenario, scene, spec = episode.scenario, build_scene(episode), episode.scenario.controller_spec
    # Set if the board's controller class overrides the scenario's controller.
    class_name = getattr(episode.board, "controller_name", None)
    controller_fields = class_name or spec.use, {} if class_name else spec.params, str(spec.folder)
    scenario_data = replace_value(scenario.source.data, ["format"], scenario.format) | {"seed": scenario.seed}
    states = getattr(episode.board, "states", None)
    header = Header(
        scenario.name, episode.board.kind, scenario.setup, *controller_fields, scenario_data, scene, states
    )
    header = header._replace(controller_hash=compute_controller_hash(header.controller))
    if board_header := getattr(episode.board, "header", None):  # it has its own car file, goal and controller
        header = board_header._replace(name=scenario.name, scenario=scenario_data, scene=scene)
    with LogWriter(path, header) as writer:
        writer.write_message(
            "/world", foxglove.SCENE_SCHEMA, _build_scene_message(scene, episode.layout.motions)
        )
        yield _LogObserver(writer, episode)


class _LogObserver:
    def __init__(self, writer: LogWriter, episode: Episode) -> None:
        self._writer, self._episode = writer, episode
        self._motions = episode.layout.motions
        self._logged_wait_counts = {index: 0 for index, motion in self._motions.items() if motion.yields}

    def record_tick(self, record: Record) -> None:
        tick = record.tick
        self._writer.write_tick(tick, record.signals, record.truth)
        if record.camera_frame:
            for camera, image in record.camera_frame.encode_images().items():
                self._writer.write_image(image, "png", camera)
        if self._logged_wait_counts:
            self._write_wait_events()
        if self._motions and tick.number % VIEWER_INTERVAL_TICKS == 0:
            for index, motion in self._motions.items():
                transform = foxglove.encode_transform(
                    tick.number * self._writer.tick_ns,
                    _get_frame_id(index).encode(),
                    *motion.get_displacement(tick.frame.time),
                )
                self._writer.write_message("/tf", foxglove.TRANSFORM_SCHEMA, transform)

    def _write_wait_events(self) -> None:
        for index, logged_count in self._logged_wait_counts.items():
            for event in self._motions[index].wait_events[logged_count:]:
                message = {"obstacle": index, **event._asdict()}
                self._writer.write_message(OBSTACLE_WAIT_TOPIC, "sonarbench.ObstacleWait", message)
                self._logged_wait_counts[index] += 1

    def finish_run(self, result: Result) -> None:
        self._writer.always_replace = True
        if not result.checks:
            return  # A log without a result is read as truncated.
        if self._episode.unanswered_signals:
            self._writer.write_unanswered_signals(self._episode.unanswered_signals)
        self._writer.write_result(result.to_dict())


def _get_frame_id(obstacle_index: int) -> str:
    return f"obstacle{obstacle_index}"


def _build_scene_message(scene: Scene, moving_indices: Container[int]) -> foxglove.Message:
    shapes_by_frame: dict[str, dict[str, list[foxglove.Message]]] = defaultdict(lambda: defaultdict(list))
    for index, obstacle in enumerate(scene["obstacles"]):
        shapes = shapes_by_frame[_get_frame_id(index) if index in moving_indices else "world"]
        height = obstacle.get("height", OBSTACLE_HEIGHT)
        colour = palette.parse_hex_colour(palette.get_obstacle_colour(obstacle))
        if "radius" in obstacle:
            shapes["cylinders"].append(
                foxglove.build_cylinder(obstacle["at"], obstacle["radius"], height, colour)
            )
        else:
            first, second, third, _ = obstacle["corners"]
            width = math.dist(first, second)
            shapes["cubes"].append(_build_segment_cuboid(second, third, width, width / 2, colour, height))
    static_shapes = shapes_by_frame["world"]
    for ring in scene["map"]:
        edges = zip(ring, ring[1:] + ring[:1], strict=True)
        static_shapes["cubes"] += (
            _build_segment_cuboid(start, end, 0.02, 0.01, palette.parse_hex_colour(palette.MAP))
            for start, end in edges
            if start != end
        )
    for corners in scene["zones"].values():
        static_shapes["cubes"] += (
            _build_segment_cuboid(start, end, 0.02, 0.01, palette.parse_hex_colour(palette.ZONE), 0.005)
            for start, end in zip(corners, corners[1:] + corners[:1], strict=True)
            if start != end
        )
    if goal := scene["goal"]:
        goal_colour = palette.parse_hex_colour(palette.GOAL)
        if "within" in goal:
            static_shapes["cylinders"] += (
                foxglove.build_cylinder(point, goal["within"], 0.005, goal_colour)
                for point in get_waypoints(goal)
            )
        else:
            static_shapes["cubes"].append(
                foxglove.build_cube(goal["at"], (0.03, 6, 0.005), goal_colour, goal["heading"])
            )
    return foxglove.build_scene(
        [foxglove.build_entity(frame_id, frame_id, **shapes) for frame_id, shapes in shapes_by_frame.items()]
    )


def _build_segment_cuboid(
    start: Any,
    end: Any,
    thickness: float,
    offset: float,
    colour: foxglove.Colour,
    height: float = OBSTACLE_HEIGHT,
) -> foxglove.Message:
    x, y, _, half_length, heading = make_segment_rectangle(start, end, thickness, offset)
    return foxglove.build_cube((x, y), (2 * half_length, thickness, height), colour, heading)
