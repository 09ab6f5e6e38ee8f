import pytest

import sim
from hal.errors import BadInput
from sim.campaign.parameter_space import build_case_data
from sim.campaign.plan import CampaignPlan
from sim.campaign.statistics import compute_wilson_interval


@pytest.fixture
def build_plan(write_file):
    def build_plan(vary_lines, case_count=None, **options):
        text = "world: {clutter: 3}\nfaults: [{sensor: front, kind: noise, sigma: 0.2, end: 9}]\nvary:\n"
        return CampaignPlan(
            sim.load(write_file("s.yaml", text + "".join(f"  {line}\n" for line in vary_lines))),
            case_count,
            **options,
        )

    return build_plan


def get_sampled_values(plan, key):
    return [run.values[key] for run in plan]


def test_range_is_continuous_unless_integer_key_or_step(build_plan):
    plan = build_plan(
        [
            "Car.Heading: {Min: -30, Max: 30}",
            "world.clutter: {min: 2, max: 4}",
            "faults.0.start: {min: 0, max: 0.3, step: 0.1}",
            "faults.0.sigma: {min: 0.001, max: 10, log: true}",
        ]
    )
    headings = get_sampled_values(plan, "car.heading")
    assert len(set(headings)) > 95
    assert -30 <= min(headings) < -25
    assert 25 < max(headings) <= 30
    assert set(get_sampled_values(plan, "world.clutter")) == {2, 3, 4}
    assert set(get_sampled_values(plan, "faults.0.start")) == {0, 0.1, 0.2, 0.3}
    assert 35 < sum(sigma < 0.1 for sigma in get_sampled_values(plan, "faults.0.sigma")) < 65


def test_vary_accepts_single_coordinate_or_point_range(build_plan):
    (run,) = build_plan(["car.at.1: [0.5]", "goal.at: {min: [1, 2], max: [1.5, 2]}"], 1)
    assert run.data["car"]["at"] == [0, 0.5]
    assert 1 < run.data["goal"]["at"][0] < 1.5
    assert run.data["goal"]["at"][1] == 2


def test_case_seeds_are_distinct_unless_varied(build_plan):
    assert len(set(get_sampled_values(build_plan([]), "seed"))) == 100
    assert get_sampled_values(build_plan(["seed: {min: 5, max: 7}"], 4), "seed") == [5, 6, 7, 5]
    assert get_sampled_values(build_plan(["seed: [9]"], 2), "seed") == [9, 9]


def test_case_is_independent_of_case_count_and_other_keys(build_plan):
    heading = "car.heading: {min: 0, max: 9}"
    longer_plan = build_plan(["faults.0.sensor: [left, front]", heading], 9)
    assert (
        get_sampled_values(build_plan([heading], 5), "car.heading")
        == get_sampled_values(longer_plan, "car.heading")[:5]
    )


def test_grid_contains_each_combination_once(build_plan):
    grid = build_plan(["car.heading: {min: 0, max: 10}", "seed: [1, 2]"], use_grid=True, level_count=3)
    assert [(run.values["car.heading"], run.values["seed"]) for run in grid] == [
        (heading, seed) for heading in (0, 5, 10) for seed in (1, 2)
    ]
    with pytest.raises(BadInput, match="the grid has 2 points"):
        build_plan(["seed: [1, 2]"], 3, use_grid=True)


def test_varied_fault_kind_drops_unsupported_keys(build_plan):
    noise_fault, off_fault = (
        run.data["faults"][0] for run in build_plan(["faults.0.kind: [noise, off]"], use_grid=True)
    )
    assert noise_fault["sigma"] == 0.2
    assert off_fault == {"sensor": "front", "kind": "off", "end": 9}


def test_vary_accepts_interdependent_keys(build_plan):
    (run,) = build_plan(["faults.1.sensor: [left]", "faults.1.kind: [blind]"], 1)
    assert run.data["faults"][1] == {"sensor": "left", "kind": "blind"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("car.headng: {min: 0, max: 1}", "did you mean 'heading'"),
        ("faults.0.sensor: [left, frnt]", "did you mean 'front'"),
        ("faults.3.start: [1]", "no item '3'"),
        ("faults.0.start: {min: 10, max: 20}", "isn't after its start"),
        ("car.heading: {min: 3, max: 1}", "above max"),
        ("car.heading: {min: 3}", "max.*missing"),
        ("car.heading: {min: 0,5, max: 3}", "takes a point"),
        ("car.heading: {min: 0, max: 1, log: true}", "above 0"),
        ("car.heading: -30..30", "a list of choices or"),
        ("car.heading: []", "from 1 to"),
        ("car.at: [0, 1]", "expected a list"),
        ("world.clutter: {min: 0.2, max: 0.8}", "expected an integer"),
    ],
)
def test_vary_error_reports_line_number(build_plan, line, message):
    with pytest.raises(BadInput, match=rf"s.yaml:5: vary.*{message}"):
        build_plan(["world.temperature: [10, 20]", line, "duration: [3]"])


def test_grid_rejects_excessive_size_without_enumeration(build_plan):
    with pytest.raises(BadInput, match="exceed the limit"):
        build_plan(["seed: {min: 0, max: 1e14}", "car.heading: {min: 0, max: 1}"], use_grid=True)


def test_wilson_interval_matches_reference_values():
    assert compute_wilson_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert compute_wilson_interval(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


@pytest.mark.parametrize(("base_kind", "expected"), [("intermittent", [0.2, None]), ("blind", [0.2, 0.2])])
def test_varied_kind_keeps_probability_unless_it_is_an_intermittent_rate(base_kind, expected):
    fault = {"sensor": "front", "kind": base_kind, "probability": 0.2}
    cases = (build_case_data({"faults": [fault]}, {"faults.0.kind": kind}) for kind in ("crosstalk", "zero"))
    assert [case["faults"][0].get("probability") for case in cases] == expected
