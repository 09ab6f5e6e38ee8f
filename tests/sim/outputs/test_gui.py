import json
import os
import subprocess
import sys
from contextlib import suppress
from multiprocessing import active_children
from pathlib import Path

import numpy as np
import pytest
from PIL import ImageGrab

import sim
from sim.outputs.gui import open_gui

SCENARIO = """
duration: 1.5
world:
  boxes: [{at: [0, 1], material: soft}]
  posts: [{at: [-1, 0], velocity: [0, 0.2]}]
"""


@pytest.fixture
def display(require_program):
    command = [require_program("Xvfb"), "-displayfd", "1", "-screen", "0", "800x600x24", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


def test_gui_displays_run_without_changing_digest(write_file, display):
    command = [sys.executable, "-m", "sim", "run", write_file("a.yaml", SCENARIO), "--gui", "--json"]
    environment = {**os.environ, "DISPLAY": display, "PYTHONPATH": str(Path(sim.__file__).parents[1])}
    box_pixel_count = beam_pixel_count = 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        while process.poll() is None and min(box_pixel_count, beam_pixel_count) < 200:
            red, green, blue = np.asarray(ImageGrab.grab(xdisplay=display), dtype=int).T[:3]
            box_pixel_count = ((red > green + 10) & (blue > red + 5)).sum()
            beam_pixel_count = ((green > red + 25) & (blue > green + 10) & (red > 100)).sum()
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.4)
        result = json.loads(process.stdout.read())
    assert min(box_pixel_count, beam_pixel_count) >= 200
    assert (process.returncode, result["digest"]) == (0, sim.run("a.yaml").digest)


def test_gui_run_finishes_after_window_closes(write_file, display, monkeypatch):
    monkeypatch.setenv("DISPLAY", display)
    with sim.Episode(sim.load(write_file("a.yaml", "{duration: 60, controller: parked}"))) as episode:
        existing_children = set(active_children())
        with open_gui(episode) as observer:
            (window_process,) = set(active_children()) - existing_children
            window_process.kill()  # X ends the process whose window is closed
            for record in episode:
                observer.record_tick(record)
            observer.finish_run(episode.result())
        assert episode.result().passed


def test_gui_exits_2_without_display(run_sim, write_file, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    completed = run_sim("run", write_file("a.yaml", SCENARIO), "--gui")
    assert completed.status == 2 and "needs a display" in completed.stderr


def test_gui_exits_2_without_display_after_torch_starts_threads(write_file, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    script = (
        "import torch; from sim.__main__ import main; torch.set_num_threads(2);"
        "torch.ones(300, 300, requires_grad=True).square().sum().backward();"
        "torch.nn.functional.conv2d(torch.ones(8, 8, 64, 64), torch.ones(8, 8, 3, 3)); main()"
    )
    command = [sys.executable, "-c", script, "run", write_file("a.yaml", SCENARIO), "--gui"]
    assert subprocess.run(command, timeout=60).returncode == 2
