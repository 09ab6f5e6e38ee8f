import math

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

import sim
from hal.errors import BadInput
from sim.world.layout import InvalidStartError
from sim.world.maps import read_map

RESOLUTION = 0.05
FREE, UNKNOWN, OCCUPIED = 254, 205, 0


def save_map(directory, image, /, name="plan.pgm", **settings):
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(directory / name)
    keys = {"image": name, "resolution": RESOLUTION, "origin": [0, 0, 0], **settings}
    (directory / "plan.yaml").write_text("".join(f"{key}: {value}\n" for key, value in keys.items()))
    return directory / "plan.yaml"


def make_room_cells():
    """3 m by 2 m, with an occupied block at the top left and an unknown one at the bottom right."""
    cells = np.full((40, 60), FREE, np.uint8)
    cells[4:10, 4:14], cells[30:36, 46:56] = OCCUPIED, UNKNOWN
    return cells


ROOM_FREE_SPACE = shapely.box(0, 0, 3, 2) - shapely.box(0.2, 1.5, 0.7, 1.8) - shapely.box(2.3, 0.2, 2.8, 0.5)


def read_free_space(path):
    solid = read_map(path)
    return solid.envelope - solid


def matches_room(path):
    return (read_free_space(path) ^ ROOM_FREE_SPACE).area < 1e-9


def make_scenario(directory, world, at, heading=0, **overrides):
    data = {"world": world, "car": {"at": at, "heading": heading}, "controller": "parked", **overrides}
    return sim.Scenario.from_dict({"duration": 0.09, **data}, directory / "scenario.yaml")


def measure_front_echo(scenario):
    with sim.Episode(scenario) as episode:
        return list(episode)[2].echo


def make_transparent_room_image():
    image = Image.fromarray(
        np.where(make_room_cells() == UNKNOWN, FREE, make_room_cells()).astype(np.uint8)
    ).convert("RGBA")
    image.putalpha(Image.fromarray(np.where(make_room_cells() == UNKNOWN, 0, 255).astype(np.uint8)))
    return image


@pytest.mark.parametrize(
    ("image", "name", "keys"),
    [
        (make_room_cells(), "plan.pgm", {}),
        (make_room_cells(), "plan é.png", {"negate": "false", "made_by": "another tool"}),
        (Image.fromarray(make_room_cells()).convert("RGB"), "plan.png", {}),
        (Image.fromarray(make_room_cells()).convert("RGBA"), "plan.png", {}),
        (Image.fromarray(make_room_cells()).convert("P"), "plan.png", {}),
        (Image.fromarray(make_room_cells() == FREE), "plan.png", {}),
        (make_room_cells().astype(np.uint16) * 257, "plan.png", {}),
        (make_room_cells().astype(np.uint16) * 257, "plan.pgm", {}),
        (255 - make_room_cells(), "plan.pgm", {"negate": 1}),
        (make_transparent_room_image(), "plan.png", {"mode": "scale"}),
        (
            np.select([make_room_cells() == FREE, make_room_cells() == UNKNOWN], [0, 255], 100).astype(
                np.uint8
            ),
            "plan.pgm",
            {"mode": "Raw"},
        ),
        (make_room_cells(), "plan.pgm", {"image": "/home/robot/maps/plan.pgm", "origin": "[0, 0, -nan]"}),
    ],
)
def test_read_map_accepts_image_formats_and_modes(tmp_path, image, name, keys):
    assert matches_room(save_map(tmp_path, image, name, **keys))


def test_read_map_accepts_ascii_pgm_with_comment_and_custom_maxval(tmp_path):
    path = save_map(tmp_path, make_room_cells())
    rows = "\n".join(" ".join(map(str, row)) for row in make_room_cells() // 17)
    (tmp_path / "plan.pgm").write_text(f"P2\n# CREATOR: map_saver\n60 40\n15\n{rows}\n")
    assert matches_room(path)


def test_map_origin_translates_and_rotates(tmp_path):
    free_space = read_free_space(save_map(tmp_path, make_room_cells(), origin=[10, -4, math.pi / 2]))
    assert free_space.bounds == pytest.approx((8, -4, 10, -1))
    assert not free_space.contains(shapely.Point(10 - 1.65, -4 + 0.45))  # the occupied block
    assert free_space.contains(shapely.Point(10 - 0.35, -4 + 0.45))


@pytest.mark.parametrize("wall_bearing", [3, 10, 20, 27, 38, 45, 61, 80])
@pytest.mark.parametrize("thickness", [1.5, 6])
def test_slanted_map_wall_echoes_as_single_face(tmp_path, wall_bearing, thickness):
    east, north = math.sin(math.radians(wall_bearing)), math.cos(math.radians(wall_bearing))
    y, x = (np.mgrid[200:0:-1, 1:201] - 0.5) * RESOLUTION - 5
    depth, along = x * east + y * north - 1, x * north - y * east
    wall = (depth > 0) & (depth < thickness * RESOLUTION) & (abs(along) < 2)
    save_map(tmp_path, np.where(wall, OCCUPIED, FREE).astype(np.uint8), origin=[-5, -5, 0])
    for offset in (-1, -0.3, 0.4, 1.2):
        for distance in (1, 0.3):
            at = [offset * north + (1 - distance) * east, -offset * east + (1 - distance) * north]
            normal_echo, oblique_echo = (
                measure_front_echo(
                    make_scenario(tmp_path, {"map": "plan.yaml"}, at, wall_bearing + incidence)
                )
                for incidence in (0, 45)
            )
            assert normal_echo == pytest.approx(distance - 0.08, abs=0.015)
            assert oblique_echo is None or oblique_echo > 3  # the edge of the map


@pytest.mark.parametrize("at", [[2.55, 0.35], [0.45, 1.65], [-0.5, 1], [500, 500]])
def test_start_in_solid_space_or_off_map_rejected(tmp_path, at):
    save_map(tmp_path, make_room_cells())
    with pytest.raises(InvalidStartError, match="starts inside"):
        sim.run(make_scenario(tmp_path, {"map": "plan.yaml"}, at))


@pytest.mark.parametrize(("heading", "expected_length"), [(180, 0.4), (0, 0.9)], ids=["unknown", "edge"])
def test_blind_car_collides_with_unknown_space_and_map_edge(tmp_path, heading, expected_length):
    save_map(tmp_path, make_room_cells())
    blind_scenario = {
        "controller": "thesis",
        "duration": 6,
        "faults": [{"sensor": "sonars", "kind": "blind"}],
    }
    result = sim.run(make_scenario(tmp_path, {"map": "plan.yaml"}, [2.55, 1], heading, **blind_scenario))
    assert result.collisions
    assert result.path_length == pytest.approx(expected_length, abs=0.03)


@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(3, 56), st.integers(3, 56)), min_size=2, max_size=8, unique=True))
def test_read_map_preserves_thin_walls_and_free_space(tmp_path_factory, corners):
    image = Image.new("L", (60, 60), FREE)
    ImageDraw.Draw(image).polygon(corners, outline=OCCUPIED)
    solid = read_map(save_map(tmp_path_factory.mktemp("map"), image, resolution=1))
    row, column = np.nonzero(np.asarray(image)[::-1] == OCCUPIED)
    centres = shapely.multipoints(np.column_stack([column, row]) + 0.5)
    assert solid.is_valid
    assert shapely.distance(solid, shapely.get_parts(centres)).max() <= 0.7
    assert centres.buffer(2.5).covers(solid & shapely.box(0.1, 0.1, 59.9, 59.9))


@pytest.mark.parametrize("resolution", [0.005, 0.05, 0.1, 0.25, 2])
@pytest.mark.parametrize("seed", range(6))
def test_read_map_covers_every_solid_cell_without_gaps(tmp_path, resolution, seed):
    random = np.random.default_rng(seed)
    image = Image.new("L", (60, 60), FREE)
    for width in (1, 1, 1, 2, 5):
        ImageDraw.Draw(image).line(random.integers(0, 60, 6).tolist(), fill=OCCUPIED, width=width)
    cells = np.where(random.random((60, 60)) < 0.01 * seed, OCCUPIED, image).astype(np.uint8)
    solid = read_map(save_map(tmp_path, cells, resolution=resolution))
    centres = (np.argwhere(cells[::-1] == OCCUPIED)[:, ::-1] + 0.5) * resolution
    points = shapely.points(centres)
    adjacent = shapely.STRtree(points).query(points, "dwithin", 1.5 * resolution)
    pairs = centres[adjacent.T[adjacent[0] < adjacent[1]]]
    # A diagonal pair needs a direct link only if neither cell beside both is occupied.
    columns, rows = (pairs // resolution).astype(int).T
    is_bridged = (cells[::-1][rows, columns[::-1]] == OCCUPIED).any(axis=0)
    links = shapely.linestrings(pairs[~is_bridged | (rows[0] == rows[1]) | (columns[0] == columns[1])])
    corners = centres[:, None] + np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)]) * resolution / 2
    covering = solid.buffer(1e-3 * resolution)
    shapely.prepare([solid, covering])
    assert solid.is_valid
    assert shapely.covers(covering, points).all()
    assert shapely.covers(covering, links).all()
    assert shapely.dwithin(solid, shapely.points(corners), 0.0301 if resolution <= 0.1 else 1e-9).all()


@pytest.mark.parametrize("resolution", [0.02, 0.05, 0.1, 0.25])
def test_car_collides_with_single_cell_on_wall(tmp_path, run_scenario, resolution):
    cells = np.full((40, 40), FREE, np.uint8)
    cells[:, 0] = cells[25, 1] = OCCUPIED
    world = {"map": str(save_map(tmp_path, cells, resolution=resolution))}
    start = [1.5 * resolution + 0.1, 14 * resolution - 0.15]
    assert run_scenario((1, 1), world=world, car={"at": start}, duration=1.5).result.collisions


def test_thin_map_wall_contact_occurs_at_its_face(tmp_path, run_scenario):
    cells = np.full((300, 300), FREE, np.uint8)
    cells[100, :] = OCCUPIED
    run = run_scenario(
        (1, 1), world={"map": str(save_map(tmp_path, cells, resolution=0.002))}, car={"at": [0.3, 0.2]}
    )
    assert run.result.collisions == 1
    assert run.records[-1].pose[1] == pytest.approx(0.298, abs=0.001)


@pytest.mark.parametrize("free_thresh", [0.196, 0.2, 0.25, 0.5, 0.6])
@pytest.mark.parametrize("unknown_level", [205, 128])
@pytest.mark.parametrize("keys", [{}, {"mode": "scale"}, {"negate": 1}])
def test_unknown_cells_solid_at_any_free_thresh(tmp_path, free_thresh, unknown_level, keys):
    cells = np.where(make_room_cells() == UNKNOWN, unknown_level, make_room_cells()).astype(np.uint8)
    cells = 255 - cells if "negate" in keys else cells
    for image in (cells, Image.fromarray(cells).convert("RGB"), cells.astype(np.uint16) * 257):
        assert matches_room(save_map(tmp_path, image, "plan.png", free_thresh=free_thresh, **keys))


def test_free_thresh_applies_to_other_gray_levels(tmp_path):
    cells = np.where(make_room_cells() == FREE, 195, make_room_cells()).astype(np.uint8)
    assert matches_room(save_map(tmp_path, cells, free_thresh=0.25))


def test_transparent_level_solid_in_16_bit_image(tmp_path):
    cells = np.where(make_room_cells() == UNKNOWN, 255, make_room_cells()).astype(np.uint16) * 257
    path = save_map(tmp_path, cells, "plan.png")
    Image.fromarray(cells).save(tmp_path / "plan.png", transparency=0xFFFF)
    assert matches_room(path)


@pytest.mark.parametrize("at", [[2.55, 0.35], [0.45, 1.65], [-0.1, 1], [500, 500]])
def test_goal_in_solid_space_or_off_map_rejected(tmp_path, at):
    save_map(tmp_path, make_room_cells(), free_thresh=0.25)
    with pytest.raises(InvalidStartError, match="the goal is inside"):
        sim.run(make_scenario(tmp_path, {"map": "plan.yaml"}, [1.5, 1], goal={"at": at}))


@pytest.mark.parametrize("resolution", [0.05, 0.25])
def test_goal_not_reached_through_diagonal_line_of_cells(tmp_path, run_scenario, resolution):
    cells = np.where(np.eye(40), OCCUPIED, FREE).astype(np.uint8)
    origin = [-20 * resolution, -20 * resolution, 0]
    world = {"map": str(save_map(tmp_path, cells, resolution=resolution, origin=origin))}
    car, goal = {"at": [-0.5, -0.5], "heading": 45}, {"at": [0.1, 0.1], "within": 0.7}
    run = run_scenario((1, 1), world=world, car=car, goal=goal, duration=1.5)
    assert "obstacle in between" in run.get_check("reach_goal").message


def test_read_map_reloads_edited_image(tmp_path):
    assert matches_room(save_map(tmp_path, make_room_cells()))
    assert not matches_room(save_map(tmp_path, make_room_cells()[::-1]))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"resolution": 0}, r"plan.yaml:2: resolution"),
        ({"resolution": "0,05"}, "takes a point"),
        ({"origin": [0, 0, 90]}, r"plan.yaml:3: .*radians"),
        ({"origin": [0, 0]}, r"plan.yaml:3: origin"),
        ({"image": "other.pgm"}, r"plan.yaml:1: image: there is no file"),
        ({"image": "plan.yaml"}, "isn't an image"),
        ({"mode": "binary"}, r"plan.yaml:4: .*trinary"),
        ({"negat": 1}, "did you mean 'negate'"),
        ({"negate": 2}, r"plan.yaml:4: negate"),
        ({"free_thresh": 0}, "no cell of this map is free"),
    ],
)
def test_invalid_map_file_reports_cause(tmp_path, keys, message):
    with pytest.raises(BadInput, match=message):
        read_map(save_map(tmp_path, make_room_cells(), **keys))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"P5\n60 40\n255\n\xfe\xfe", "truncated"),
        (b"P5\n13000 13000\n255\n", "limit"),
        (b"P5\n99999 99999\n255\n", "limit"),
    ],
)
def test_truncated_or_oversized_image_rejected(tmp_path, content, message):
    path = save_map(tmp_path, make_room_cells())
    (tmp_path / "plan.pgm").write_bytes(content)
    with pytest.raises(BadInput, match=rf"plan.pgm: .*{message}"):
        read_map(path)
