"""Tests the built-in controllers with cars other than the default."""

import pytest

import sim
from hal import Car
from hal.errors import BadInput
from sim.scenario import EXAMPLES_DIRECTORY

BOX_WORLD = {"boxes": [{"at": [0.05, 0.8], "size": [0.4, 0.2]}]}
NO_DEFAULT_SONARS = dict.fromkeys(["left", "left45", "front", "right45", "right"], "absent")
REAR_SONAR = {"rear": {"bearing": 180}}
ENCODERS = {"encoders": {"counts_per_revolution": 40}}


def run_scenario(model, heading=0, **scenario):
    data = {"goal": {"heading": 0, "distance": 1.5}, "duration": 60, **scenario}
    with sim.Episode(sim.Scenario.from_dict(data | {"car": {"model": model, "heading": heading}})) as episode:
        records = list(episode)
        return episode.result(), records


def build_bay_walls(open_end_y):
    """Return a bay, 0.25 m wide inside, that is closed at y = -0.3."""
    walls = [{"from": [x, open_end_y], "to": [x, -0.3]} for x in (-0.13, 0.13)]
    return [*walls, {"from": [-0.13, -0.3], "to": [0.13, -0.3]}]


def test_thesis_car_file_describes_default_car():
    assert sim.load(EXAMPLES_DIRECTORY / "car_thesis.yaml").car.model == Car()


@pytest.mark.parametrize(
    "model",
    [
        {"sonars": NO_DEFAULT_SONARS | {"nose": {"bearing": 0}}},
        {
            "sonars": NO_DEFAULT_SONARS | {"b": {"bearing": 30}, "a": {"bearing": -30}, "c": {"bearing": 0}},
            "ping_order": ["c", "a", "c", "b"],
            "tick": 0.1,
        },
        {"size": [0.12, 0.35], "tick": 0.025},
        {"size": [0.3, 0.15], "compass": "absent", "gyro": True},
    ],
    ids=["one_sonar", "names_order_tick", "long", "wide"],
)
def test_fsm_passes_box(model):
    assert run_scenario(model, world=BOX_WORLD)[0].failures == []


@pytest.mark.parametrize(
    ("sensors", "expected_reached"), [({}, False), (ENCODERS, True), ({"gyro": True}, True)], ids=str
)
def test_fsm_keeps_heading_without_compass_with_weak_wheel(sensors, expected_reached):
    result, _ = run_scenario(
        {"compass": "absent", **sensors},
        goal={"at": [0, 1.5], "within": 0.15},
        duration=22,
        controller={"params": {"reckoning": 1}},
        faults=[{"sensor": "left_wheel", "kind": "weak", "gain": 0.7, "start": 1}],
    )
    assert result.reached_goal == expected_reached


@pytest.mark.parametrize(
    ("sensor", "kind"),
    [("gyro", "off"), ("gyro", "stuck"), ("gyro", "bias"), ("left_encoder", "stuck"), ("bumper", "uniform")],
)
def test_fsm_excludes_faulty_auxiliary_sensor(sensor, kind):
    model = {"compass": "absent", "gyro": True, "bumper": True, **ENCODERS}
    faults = [{"sensor": sensor, "kind": kind, "start": 1}]
    result, records = run_scenario(model, world=BOX_WORLD, faults=faults, goal={"at": [0, 2]})
    assert result.failures == []
    trust_index = Car.from_dict(model).sensor_names.index(sensor)
    assert records[-1].tick.trust[trust_index] == 0


def test_fsm_stops_reversing_at_rear_echo():
    walls = [*build_bay_walls(0.6), {"from": [-0.13, 0.6], "to": [0.13, 0.6]}]
    model = {"size": [0.15, 0.22], "sonars": REAR_SONAR}
    result, records = run_scenario(model, heading=180, world={"walls": walls}, duration=10)
    assert "reversing" in result.states
    assert result.collisions == 0
    assert max(record.pose.y for record in records) > 0.2


@pytest.mark.parametrize("has_rear_sonar", [False, True])
def test_fsm_does_not_reverse_into_unobserved_space(has_rear_sonar):
    result, records = run_scenario(
        {"size": [0.15, 0.22], "sonars": REAR_SONAR if has_rear_sonar else {}},
        heading=180,
        world={"walls": build_bay_walls(0.6), "posts": [{"at": [0, 0.2]}]},
        faults=[{"sensor": "rear", "kind": "off"}] if has_rear_sonar else [],
        duration=10,
    )
    assert result.collisions == 0
    assert max(record.pose.y for record in records) < 0.02


def test_fsm_reverses_after_bumper_contact():
    faults = [{"sensor": "sonars", "kind": "blind"}]
    result, _ = run_scenario({"bumper": True}, world={"posts": [{"at": [0.02, 0.5]}]}, faults=faults)
    assert result.collisions > 0
    assert "reversing" in result.states
    assert result.reached_goal


@pytest.mark.parametrize(
    ("controller", "model", "message"),
    [
        ("fsm", {"sonars": NO_DEFAULT_SONARS | REAR_SONAR}, "covers the car's front.*rear at 180°"),
        ("fsm", {"size": [0.15, 0.22], "sonars": {"front": "absent"}}, "within 30°"),
        ("thesis", {"compass": "absent"}, "lacks: compass"),
        ("argate", {"sonars": NO_DEFAULT_SONARS | REAR_SONAR}, "covers the car's front"),
    ],
)
def test_controller_rejects_car_without_required_sensor(controller, model, message):
    with pytest.raises(BadInput, match=f"controller: .*{message}"):
        run_scenario(model, controller=controller)
