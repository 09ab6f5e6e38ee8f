"""Loading valid and invalid scenario and car files."""

import json
import math

import jsonschema
import pytest

import sim
from hal.errors import BadInput
from sim.scenario import EXAMPLES_DIRECTORY, find_scenarios
from sonarbench_common.yaml import read_yaml

CANONICAL_YAML = """\
duration: 2
controller: thesis
world:
  boxes:
    - {at: [0, 1], heading: 45}
  posts:
    - {at: [0.5, 0.5], radius: 0.1, material: rough}
faults:
  - {sensor: front, kind: stuck_high, start: 1}
  - {sensor: compass, kind: off, start: 1.5}
"""

ALIAS_EXPANSION_YAML = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + CANONICAL_YAML.encode(),
        CANONICAL_YAML.encode("utf-16"),
        CANONICAL_YAML.replace("\n", "\r\n"),
        CANONICAL_YAML.replace("\n", "  \n\n"),
        "# Café\n---\n" + CANONICAL_YAML + "...\n",
        CANONICAL_YAML + "---\n",
        CANONICAL_YAML.replace("45", "045").replace("0.1,", "1e-1,").replace("0.5]", ".5]"),
        CANONICAL_YAML.replace("front", "Front")
        .replace("stuck_high", "Stuck-High")
        .replace("thesis", "Thesis"),
        CANONICAL_YAML.upper(),
        CANONICAL_YAML.replace(" ", "\u00a0"),
        CANONICAL_YAML.replace("off", "'off'").replace("sensor: front", "sensor: [front]"),
        CANONICAL_YAML + "expect:\ngoal:\nvary: {seed: [1, 2]}\nformat: 2\nvariation:\n",
        CANONICAL_YAML.replace("{sensor: front", "&a {sensor: front").replace(
            "{sensor: compass", "{<<: *a, sensor: compass"
        ),
    ],
    ids=range(13),
)
def test_yaml_variants_give_same_digest(write_file, content):
    assert (
        sim.run(write_file("mes scènes/été.yaml", content)).digest
        == sim.run(write_file("clean.yaml", CANONICAL_YAML)).digest
    )


def test_empty_faults_key_loads_no_faults(write_file):
    assert sim.load(write_file("a.yaml", "faults:\nseed: 3\n")).faults == ()


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("", 1, "the file is empty"),
        ("# only a comment\n", 1, "the file is empty"),
        ("- 1\n", 1, "expected keys with values"),
        ("seed: 1\ndurration: 3", 2, "unknown key 'durration'; did you mean 'duration'?"),
        ("world:\n  posts:\n    - at: [1, 1]\n      radios: 1", 4, "did you mean 'radius'?"),
        ("seed: 1\nduration: 3\nseed: 2", 3, "the key 'seed' is repeated"),
        ("seed: 1\nSeed: 2", 2, "the key 'seed' is repeated"),
        ("\nduration: true", 2, "expected a number, not true"),
        ("duration: '5'", 1, "expected a number, not '5'; in quotes it is text"),
        ("duration: 2,5", 1, "takes a point, not a comma"),
        ("world: {posts: [{at: [1, 1], radius: 0,075}]}", 1, "takes a point, not a comma"),
        ("car: {at: [0,5, 1,5]}", 1, "takes a point, not a comma"),
        ("car: {at: [1]}", 1, "car.at.1: this is needed"),
        ("seed: 1.5", 1, "expected an integer"),
        ("seed: 1e999", 1, "expected an integer"),
        ("car:\n  heading: .nan", 2, "finite"),
        ("duration: 0", 1, "greater than 0"),
        ("duration: 86401", 1, "86400"),
        ("format: 3", 1, "format"),
        ("world:\n  boxes:\n    - at: [1, 1]\n      size: [1, -1]", 4, "size.1"),
        ("world:\n  walls:\n    - {from: [1, 1]}", 3, "to: this is needed"),
        ("world:\n  walls:\n    - {from: [1, 1], to: [1, 1]}", 3, "must differ by at least 0.001 m"),
        ("world: {posts: [{at: [1, 1], material: hart}]}", 1, "did you mean 'hard'?"),
        ("world: {posts: {at: [1, 1]}}", 1, "expected a list"),
        ("world: {clutter: 20001}", 1, "20000"),
        ("world: {clutter: {count: 30, size: [1, 1]}}", 1, "of 30 obstacles fit"),
        ("faults:\n  - {sensor: compass, kind: blind}", 2, "compass can't be 'blind'"),
        ("faults:\n  - {sensor: frnt, kind: off}", 2, "did you mean 'front'?"),
        ("faults:\n  - {sensor: front, kind: off, sigma: 1}", 2, "'off' has no sigma"),
        ("faults:\n  - {sensor: front, kind: stuck, value: 35}", 2, "from 0 to 4"),
        ("faults:\n  - {sensor: front, kind: intermittent, probability: 30}", 2, "probability"),
        ("faults:\n  - {sensor: [], kind: off}", 2, "at least 1"),
        ("faults:\n  - sensor: front\n    kind: off\n    start: 5\n    end: 4", 5, "isn't after its start"),
        ("car: {model: {sonars: {left: absent}}}\nfaults: [{sensor: left, kind: off}]", 2, "no left sonar"),
        ("world: {boxes: [{at: [0, 0], size: [9, 9]}]}\ncar:\n  at: [1, 1]", 3, "starts inside an obstacle"),
        ("world: {posts: [{at: [0.14, 0]}]}", 1, "inside an obstacle: the post at [0.14, 0.0]"),
        ("goal: {at: [0, 0.1]}", 1, "starts at its goal"),
        ("goal: {at: [0, 1], distance: 1}", 1, "not both"),
        ("expect: {reach_goal: true}", 1, "there is no goal"),
        ("expect: {collisions: true}", 1, "expected a number"),
        ("expect: {collisions: {min: 2, max: 1}}", 1, "above max"),
        ("expect: {during: {start: 1}}", 1, "expects nothing"),
        ("expect: {reactions: {state: stop, within: 1}}", 1, "there is no fault 0"),
        ("controller: thesis\nexpect:\n  never: [wall_folow]", 3, "did you mean 'wall_follow'?"),
        ("seed: 1\ncontroller: thesys", 2, "did you mean 'thesis'?"),
        ("controller: missing.py:Custom", 1, "there is no file missing.py"),
        ("controller:\n  use: thesis\n  params:\n    kpp: 1", 4, "did you mean 'kp'?"),
        ("controller: {use: thesis, params: {kp: fast}}", 1, "expected a number"),
        ("car:\n  model: missing.yaml", 2, "there is no file missing.yaml"),
        ("```yaml\nseed: 1\n```", 1, "Markdown fence"),
        ("world:\n\tposts: []", 2, "has a tab"),
        ("car: {at: [0, 0}\n", 1, "expected ',' or ']'"),
        ("seed: 1\n---\nseed: 2", 3, "a second YAML document"),
        ("seed: 1\n# caf\xe9".encode("latin-1"), 2, "save it as UTF-8"),
        ("vary: &a {b: *a}", 1, "no finished anchor"),
        ("seed: !!python/object/apply:os.getpid []", 1, "expected an integer"),
        pytest.param("vary: " + "[" * 40 + "]" * 40, 1, "nested deeper than the limit", id="deep_nesting"),
        pytest.param("vary: " + "[" * 100_000, 1, "nest", id="unclosed_nesting"),
        pytest.param(ALIAS_EXPANSION_YAML, 6, "counting what aliases stand for", id="aliases"),
        pytest.param(
            "world:\n  posts: [&p {at: [1, 1]}" + ", *p" * 20_000 + "]", 2, "20,000", id="too_many_obstacles"
        ),
        pytest.param(
            "world:\n  posts: [&p {at: [1, 1], velocity: [1, 0]}" + ", *p" * 500 + "]",
            1,
            "500 moving",
            id="too_many_moving_obstacles",
        ),
    ],
)
def test_invalid_scenario_reports_file_line_and_cause(write_file, text, line, message):
    with pytest.raises(BadInput) as raised:
        sim.run(write_file("bad.yaml", text))
    assert str(raised.value).startswith(f"bad.yaml:{line}: ")
    assert message in str(raised.value)


def test_oversized_file_rejected(write_file):
    with pytest.raises(BadInput, match="limit of 16 MB"):
        sim.load(write_file("huge.yaml", "#" * 16_000_001))


def test_car_file_resolved_relative_to_scenario_and_passed_to_setup(write_file):
    write_file("room/big.yaml", "Radius: 0.2\nsonars:\n  left: absent\n  front: {at: [0, 0.2]}\n")
    scenario = sim.load(
        write_file("room/a.yaml", "car: {model: big.yaml}\nworld: {posts: [{at: [0, 1.05]}]}")
    )
    assert (scenario.setup.car.track, "left" in scenario.setup.car.sonars) == (0.32, False)
    with sim.Episode(scenario.driven_by("parked")) as episode:
        frame = [episode.step() for _ in range(3)][-1].tick.frame
    assert frame.sonars.front.range == pytest.approx(0.8, abs=0.007)


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("speed: 0.2\nradios: 0.1", 2, "did you mean 'radius'?"),
        ("radius: -1", 1, "from 0.03 to 1"),
        ("speed: true", 1, "expected a number"),
        ("speed: .nan", 1, "expected a number"),
        ("speed: 0,2", 1, "takes a point, not a comma"),
        ("radius: 0.1\ntrack: 0.5", 2, "the wheels must fit"),
        ("sonars:\n  front:\n    at: [0, 0.5]", 3, "outside the car"),
        ("sonars:\n  frnt: {at: [0, 0.1]}", 2, "did you mean 'front'?"),
        ("compass:\n  matrix: [[1, 2], [2, 4]]", 2, "the matrix is singular"),
    ],
)
def test_invalid_car_file_reports_line_number(write_file, text, line, message):
    write_file("car.yaml", text)
    with pytest.raises(BadInput) as raised:
        sim.load(write_file("a.yaml", "car: {model: car.yaml}"))
    assert str(raised.value).startswith(f"car.yaml:{line}: ")
    assert message in str(raised.value)


def test_find_scenarios_skips_car_and_map_files(write_file, tmp_path):
    write_file("car.yaml", "format: 1\nradius: 0.2")
    write_file("map.yaml", "image: map.pgm\nresolution: 0.05")
    write_file(".git/config.yaml", "a: 1")
    for name in ("b.yml", "deep/a.YAML"):
        write_file(name, "format: 1")
    write_file("broken.yaml", "{")
    assert [path.name for path in find_scenarios(tmp_path)] == ["b.yml", "broken.yaml", "a.YAML"]


def test_changed_preserves_original_and_yaml_aliases(write_file):
    scenario = sim.load(write_file("a.yaml", "World: {posts: [&p {at: [1, 1]}, *p]}\ncontroller: thesis"))
    changed = scenario.changed({"world.posts.1.radius": 0.2, "controller.params.kp": 1})
    assert [post.radius for post in scenario.world.posts + changed.world.posts] == [0.05, 0.05, 0.05, 0.2]
    assert changed.controller_spec[:2] == ("thesis", {"kp": 1})
    with pytest.raises(BadInput, match=r"car\.heading, as changed for this run: expected a finite number"):
        scenario.changed({"car.heading": math.inf})


def test_schema_accepts_examples_and_rejects_invalid_scenarios(run_sim):
    validator = jsonschema.Draft202012Validator(json.loads(run_sim("schema").stdout))
    validator.check_schema(validator.schema)
    for example in find_scenarios(EXAMPLES_DIRECTORY):
        validator.validate(read_yaml(example).data)
    validator.validate({"controller": "thesis", "expect": {"collisions": "any", "reach_goal": "any"}})
    invalid_scenarios = [
        {"durration": 1},
        {"duration": -1},
        {"world": {"posts": [{"at": [1, 1], "radius": -1}]}},
    ]
    invalid_scenarios += [
        {"faults": [{"sensor": "2nd", "kind": "off"}]},
        {"world": {"clutter": {"count": -1}}},
    ]
    assert [data for data in invalid_scenarios if validator.is_valid(data)] == []
