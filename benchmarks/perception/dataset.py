"""Renders the data set of the default perception weights: random camera poses in dense clutter.

python -m benchmarks.perception.dataset DIRECTORY [--worlds 720]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from random import Random

import shapely

from models.segmentation.data.classes import CLASSES_FILE
from sim import Scenario
from sim.camera.camera import Camera
from sim.camera.frame import CLASSES, CameraFrame
from sim.datasets.dataset_collection import create_output_directory
from sim.world.layout import WorldLayout, build_layout
from sim.world.shapes import get_geometry_and_radius
from sonarbench_common.exit_status import run_command

FIRST_SEED = 500_000  # above the seeds of the closed-loop measurements
HELD_OUT_FLOOR_PATTERN = "planks"
_FRAMES_PER_WORLD, _TEST_INTERVAL = 8, 12
_CLUTTER_SIZE, _CLUTTER_START, _MIN_CLEARANCE = 3.0, 0.6, 0.13


def build_scenario(seed: int) -> Scenario:
    random = Random(f"{seed}/perception")
    camera = {
        "size": [64, 48],
        "rate": 1,
        "height": random.triangular(0.1, 0.35, 0.2),
        "tilt": random.triangular(-5, 45, 25),
        "field_of_view": random.triangular(50, 100, 70),
    }
    clutter = {
        "count": 10,
        "gap": 0.35,
        "size": [_CLUTTER_SIZE, _CLUTTER_SIZE],
        "shapes": ["box", "post", "box", "wall"],
        "height": {"box": random.choice([0.02, 0.03, 0.03, 0.04, 0.06, 0.3])},
    }
    return Scenario.from_dict({"seed": seed, "world": {"clutter": clutter}, "car": {"camera": camera}})


def render_frames(camera: Camera, layout: WorldLayout, random: Random) -> Iterator[CameraFrame]:
    shapes = [get_geometry_and_radius(obstacle) for obstacle in layout.obstacles]
    frame_count = 0
    while frame_count < _FRAMES_PER_WORLD:
        x, y = random.uniform(-0.4, 0.4) * _CLUTTER_SIZE, _CLUTTER_START + random.uniform(0, _CLUTTER_SIZE)
        point = shapely.Point(x, y)
        if all(shape.distance(point) > radius + _MIN_CLEARANCE for shape, radius in shapes):
            pose = x, y, random.uniform(0, 360)
            frame = camera.capture_frame(pose, frame_count, lambda _, images, __: images)
            assert frame
            frame_count += 1
            yield frame


def write_dataset(directory: Path, world_count: int) -> None:
    for seed in range(FIRST_SEED, FIRST_SEED + world_count):
        layout = build_layout(scenario := build_scenario(seed))
        camera = Camera(scenario, layout, 0.5)
        is_test = seed % _TEST_INTERVAL == 0
        if not is_test and camera.renderer.get_texture("floor").pattern_name == HELD_OUT_FLOOR_PATTERN:
            continue
        for index, frame in enumerate(render_frames(camera, layout, Random(f"{seed}/poses"))):
            for name, png in frame.encode_images().items():
                path = directory / ("test" if is_test else "train") / name / f"{seed}-{index}.png"
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(png)
    (directory / CLASSES_FILE).write_text("".join(f"- {class_name}\n" for class_name in CLASSES))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--worlds", type=int, default=720)
    options = parser.parse_args()
    with create_output_directory(options.output_directory) as directory:
        write_dataset(directory, options.worlds)
    return 0


if __name__ == "__main__":
    run_command(main)
