import json
import sys
from typing import NamedTuple

import numpy as np
import pytest
import torch

from models.__main__ import main
from models.fusion.readers.har import CHANNELS

DESCRIPTION = """\
sensors:
  imu: [ax, ay]
  sonar: range
  light: lux
target: {class: gait}
window: 8
stride: 2
group: person
"""


class CommandResult(NamedTuple):
    exit_status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


@pytest.fixture(autouse=True)
def _use_temporary_directory_and_single_thread(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.set_num_threads(1)


@pytest.fixture
def run_models(monkeypatch, capsys):
    """Return a function that runs `python -m models` in this process and asserts its exit status."""

    def run_command(command_line, *arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["models", *command_line.split(), *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        result = CommandResult(exit_info.value.code or 0, *capsys.readouterr())
        assert result.exit_status == status, result.stderr
        return result

    return run_command


@pytest.fixture
def walks_csv(tmp_path):
    """walks.csv and walks.yaml: five people of 120 rows. Each sensor alone determines the gait."""
    rng = np.random.default_rng(0)
    lines = ["person,ax,ay,range,lux,gait,speed"]
    for row in range(600):
        gait_index = row // 40 % 3
        readings = (gait_index**2 + rng.normal(0, 0.05, 4)) * [1, -1, 10, 100]
        cells = ",".join(f"{value:.4f}" for value in readings)
        lines.append(f"p{row // 120},{cells},{('stand', 'walk', 'run')[gait_index]},{100 + 10 * gait_index}")
    (tmp_path / "walks.csv").write_text("\n".join(lines) + "\n")
    (tmp_path / "walks.yaml").write_text(DESCRIPTION)
    return tmp_path / "walks.csv"


@pytest.fixture
def har_directory(tmp_path):
    """UCI HAR's layout, with 12 windows in each part. Channel c of window w starts at c + w / 100,
    plus 0.505 in the test part."""
    root = tmp_path / "UCI HAR Dataset"
    for split in ("train", "test"):
        (root / split / "Inertial Signals").mkdir(parents=True)
        np.savetxt(root / split / f"y_{split}.txt", np.arange(12) % 6 + 1, "%d")
        np.savetxt(root / split / f"subject_{split}.txt", np.arange(12) // 6 + 1, "%d")
        for channel_index, name in enumerate(CHANNELS):
            windows = (
                channel_index
                + 0.505 * (split == "test")
                + np.arange(12)[:, None] / 100
                + np.sin(np.arange(128))
            )
            np.savetxt(root / split / "Inertial Signals" / f"{name}_{split}.txt", windows, "%15.7e")
    return root


@pytest.fixture
def cad60_directory(tmp_path):
    """CAD-60's layout: three people, two recordings each. Column c of frame f holds c * f * (4 - person)."""
    root = tmp_path / "CAD-60"
    for person in (1, 2, 3):
        (directory := root / f"data{person}").mkdir(parents=True)
        labels = f"051200000{person},drinking water,\n051300000{person},cooking (chopping),\nEND\n"
        (directory / "activityLabel.txt").write_text(labels)
        frames = "".join(
            "".join(f"{column * frame * (4 - person)}," for column in range(171)) + "\n"
            for frame in range(1, 32)
        )
        for day in ("0512", "0513"):
            (directory / f"{day}00000{person}.txt").write_text(frames + "END")
    return root


@pytest.fixture
def edit_line():
    def edit_file_line(path, line_number, edit):
        lines = path.read_text().split("\n")
        lines[line_number - 1] = edit(lines[line_number - 1])
        path.write_text("\n".join(lines))

    return edit_file_line
