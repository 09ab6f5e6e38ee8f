"""A run's world as builtin types. It is stored in the log, so rendering needs no map or scenario file."""

from typing import TYPE_CHECKING, Any

from sim.evaluation.goal import serialize_goal
from sim.scenario.world import Post
from sim.world.layout import WorldLayout
from sim.world.shapes import get_bounding_rectangle
from sim.world.surfaces import iterate_rings

if TYPE_CHECKING:
    from sim.episode import Episode

Scene = dict[str, Any]
OBSTACLE_HEIGHT = 0.25  # in 3D views


def build_scene(episode: "Episode") -> Scene:
    scenario, layout = episode.scenario, episode.layout
    return {
        "obstacles": [_serialize_obstacle(layout, index) for index in range(len(layout.obstacles))],
        "map": [
            _round_points(ring)
            for ring in iterate_rings([] if layout.map_geometry is None else [layout.map_geometry])
        ],
        "goal": serialize_goal(scenario),
        "zones": scenario.world.zones,
        "faults": [
            {
                "kind": fault.kind,
                "sensors": fault.get_targets(scenario.car.model),
                "start": fault.start,
                "end": fault.end,
            }
            for fault in scenario.faults
        ],
    }


def _serialize_obstacle(layout: WorldLayout, index: int) -> dict[str, Any]:
    obstacle, motion = layout.obstacles[index], layout.motions.get(index)
    common_fields: dict[str, Any] = {"material": obstacle.material, "velocity": obstacle.velocity}
    if obstacle.height:
        common_fields |= {"height": obstacle.height, "is_low": obstacle.is_lower_than(layout.beam_height)}
    if motion and motion.loop:
        common_fields |= {"loop": motion.loop, "speed": motion.speed}
    if isinstance(obstacle, Post):
        return {**common_fields, "at": obstacle.at, "radius": obstacle.radius}
    return {**common_fields, "corners": _round_points(get_bounding_rectangle(obstacle).get_corners())}


def _round_points(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    return [(round(x, 4), round(y, 4)) for x, y in points]
