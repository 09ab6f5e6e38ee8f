import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import sim
from benchmarks import controllers
from benchmarks.worlds import FACTORY_BY_ROW, build_scenario_data
from benchmarks.worlds.faults import ALL_KINDS
from sim.scenario.faults import FAULT_KINDS
from sim.world.layout import build_layout


@pytest.mark.parametrize("row", FACTORY_BY_ROW)
def test_row_gives_distinct_valid_worlds(row):
    scenarios = [sim.Scenario.from_dict(build_scenario_data(row, seed)) for seed in range(3)]
    assert len({build_layout(scenario).obstacles for scenario in scenarios}) == 3


def test_one_sonar_row_covers_each_kind():
    scenarios = [
        sim.Scenario.from_dict(build_scenario_data("one_sonar", seed)) for seed in range(len(ALL_KINDS))
    ]
    assert len({tuple(fault.kind for fault in scenario.faults) for scenario in scenarios}) == len(ALL_KINDS)
    sonar_kinds = {name for name, kind in FAULT_KINDS.items() if "sonar" in kind.families}
    assert {fault.kind for scenario in scenarios for fault in scenario.faults} == sonar_kinds
    assert all(len({fault.sensor for fault in scenario.faults}) == 1 for scenario in scenarios)


def test_room_endpoints_are_in_different_connected_rooms(write_file):
    """Six rooms of 3 m are in a row, with doors near one side. The last room is sealed."""
    pixels = np.full((30, 180), 255, np.uint8)
    pixels[:, 30::30] = 0
    pixels[2:10, 30:150:30] = 255
    path = Path(write_file("map.yaml", "image: map.png\nresolution: 0.1\norigin: [0, 0, 0]"))
    Image.fromarray(pixels).save("map.png")
    for seed in range(8):
        data = build_scenario_data("rooms", seed, map_paths=[path])
        room_indices = {data[key]["at"][0] // 3 for key in ("car", "goal")}
        assert len(room_indices) == 2
        assert 5 not in room_indices


def test_command_lists_failing_seed_and_exports_its_world(tmp_path, monkeypatch, capsys):
    command = ["controllers", "--controller", "thesis", "--row", "traps"]
    for options in (
        ["--first", "0", "--worlds", "1", "--jobs", "1"],
        ["--export", "0", f"{tmp_path}/a.yaml"],
    ):
        monkeypatch.setattr(sys, "argv", command + options)
        controllers.main()
    contact_line = capsys.readouterr().out.splitlines()[1]
    assert contact_line.startswith("  contact: ")
    assert contact_line.endswith("; seeds 0")
    assert controllers.run_until_contact(sim.load(tmp_path / "a.yaml"))[0] == "contact"
