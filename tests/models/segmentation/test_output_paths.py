import sys
from pathlib import Path

import pytest
from PIL import Image

from models.__main__ import main

CMODE = "data --model cmode --encoder none --size 32 --epochs 1 --gate-steps 1"
IMAGE, LABELS = "data/rgb/0.png", "data/labels/0.png"


def run_models(command_line):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as exit_info:
        patch.setattr(sys, "argv", ["models", *command_line.split()])
        main()
    return exit_info.value.code or 0


@pytest.fixture(scope="module")
def trained_directory(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("cmode"))
        for name, mode in (("rgb", "RGB"), ("depth", "L"), ("labels", "L")):
            Path("data", name).mkdir(parents=True)
            for index in range(12):
                value = index % 2 if name == "labels" else 20 * index
                Image.new(mode, (32, 32), value).save(f"data/{name}/{index}.png")
        Path("data/classes.yaml").write_text("[floor, wall]")
        assert run_models(f"train {CMODE} --out w") == 0
        yield Path.cwd()


@pytest.mark.parametrize(
    ("command_line", "output_name", "input_name"),
    [
        (f"train {CMODE} --out a", "a", LABELS),
        (f"train {CMODE} --out a", "a.checkpoint/rgb.safetensors", IMAGE),
        (f"train {CMODE} --out a --encoder w", "a", "w"),
        (f"reproduce {CMODE} --out out", "out/gate.png", IMAGE),
        (f"reproduce {CMODE} --out out", "out/table.md", "data/classes.yaml"),
        (f"reproduce {CMODE} --out out --encoder w", "out/experts/rgb.safetensors", "w"),
        ("segment w data --out out", "out/gate.csv", "w"),
        ("segment w data --out out", "out/predicted/1.png", IMAGE),
        (f"segment w {IMAGE} data/depth/0.png --out out", "out/pictures/0.png", IMAGE),
        (f"segment w {IMAGE} data/depth/0.png --out a.png", "a.png", IMAGE),
    ],
)
def test_output_linked_to_input_is_rejected(trained_directory, capsys, command_line, output_name, input_name):
    content, link = (trained_directory / input_name).read_bytes(), trained_directory / output_name
    link.parent.mkdir(parents=True, exist_ok=True)
    link.hardlink_to(input_name)
    status = run_models(command_line)
    link.unlink()
    assert (status, "is an input" in capsys.readouterr().err) == (2, True)
    assert (trained_directory / input_name).read_bytes() == content
