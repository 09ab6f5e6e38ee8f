import re
from functools import partial

import matplotlib
import numpy as np
from PIL import Image

import sim
from sim.outputs import palette
from sim.outputs.plot import open_plot


def test_plot_labels_board_states_faults_and_trust(run_sim, write_custom_scenario, tmp_path):
    extra_yaml = (
        "faults: [{sensor: left, kind: blind, start: 1}]\nworld: {posts: [{at: [1, 1], velocity: [0, 1]}]}"
    )
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        assert (
            run_sim(
                "run", write_custom_scenario("state: '_a $x^$'", extra_yaml=extra_yaml), "--plot", "a.svg"
            ).status
            == 0
        )
    labels = {label.strip() for label in re.findall(r">([^<]+)</text>", (tmp_path / "a.svg").read_text())}
    assert "run.yaml: passed (custom.py:Custom, seed 0, simulation)" in labels
    assert labels >= {"_a $x^$", "left", "blind", "front", "trust, 0 to 1", "moving obstacle's start"}


def test_plot_joins_overlapping_fault_labels(run_sim, write_custom_scenario, tmp_path):
    faults = [("noise", 0.5), ("bias", 0.55), ("off", 2)]
    extra_yaml = f"faults: {[{'sensor': 'left', 'kind': kind, 'start': start} for kind, start in faults]}"
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        run_sim("run", write_custom_scenario(extra_yaml=extra_yaml), "--plot", "a.svg")
    labels = {label.strip() for label in re.findall(r">([^<]+)</text>", (tmp_path / "a.svg").read_text())}
    assert labels >= {"noise, bias", "off"}


def test_plot_draws_map_and_contact(write_file, tmp_path):
    Image.fromarray(np.full((20, 20), 254, np.uint8)).save("plan.png")
    write_file("plan.yaml", "{image: plan.png, resolution: 0.05, origin: [-0.5, -0.5, 0]}")
    scenario = sim.Scenario.from_dict({"duration": 3, "world": {"map": "plan.yaml"}})
    board = partial(sim.LocalBoard, lambda setup: type("DriveForward", (), {"step": lambda *_: (1, 1)})())
    assert sim.run(scenario, [partial(open_plot, tmp_path / "a.png")], board).collisions == 1
    pixels = np.asarray(Image.open(tmp_path / "a.png").convert("RGB"))[:500]  # above the legend
    for colour, min_pixel_count in ((palette.MAP, 2000), (palette.CONTACT, 5), (palette.STATES[0], 50)):
        assert (pixels == list(bytes.fromhex(colour[1:]))).all(axis=2).sum() > min_pixel_count, colour


def test_plot_is_written_for_run_without_ticks(run_sim, write_custom_scenario, tmp_path):
    assert (
        run_sim("run", write_custom_scenario("failure: raise, failure_tick: 0"), "--plot", "a.png").status
        == 1
    )
    assert Image.open(tmp_path / "a.png").width > 500
