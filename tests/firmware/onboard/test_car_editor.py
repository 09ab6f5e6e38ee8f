import pytest

from firmware.calibration.car_editor import CarEditor
from hal.errors import BadInput
from sonarbench_common.car_file import load_car

ORIGINAL_TEXT = """\
# Rover, built in März
---
format: 1
size: [0.15, 0.22]   # measured
Speed: 0.2           # from the data sheet

# The mast is 045° off.
compass:
    bearing: 045
    offset:
      - 1            # x
      - 2            # y
gyro: true           # MPU-6050
sensors:
    tof: {use: tof.py:TimeOfFlight, params: {label: 'off'}}
# The end
"""


def save_changes(path, content, changes):
    path.write_bytes(content)
    CarEditor(path).save_changes(changes)
    return path.read_bytes().decode()


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_editor_changes_only_the_values(tmp_path, encoding, newline):
    changes = {"speed": 0.3, "compass": {"offset": [5, 7]}, "gyro": {"bias": 1.5}}
    text = save_changes(tmp_path / "car.yaml", ORIGINAL_TEXT.replace("\n", newline).encode(encoding), changes)
    expected_text = ORIGINAL_TEXT.replace("0.2  ", "0.3  ").replace("- 1", "- 5").replace("- 2", "- 7")
    assert text == expected_text.replace("true       ", "{bias: 1.5}").replace("\n", newline)


@pytest.mark.parametrize("reference", ["*servo", "{<<: *servo, span_us: 150}"])
@pytest.mark.parametrize("name", ["left_servo", "right_servo"])
def test_editor_leaves_aliases_unchanged(tmp_path, reference, name):
    path = tmp_path / "car.yaml"
    content = f"left_servo: &servo {{neutral_us: 1510}}  # shared\nright_servo: {reference}\n".encode()
    assert "# shared" in save_changes(path, content, {name: {"neutral_us": 1490}})
    widths = {key: getattr(load_car(path), key).neutral_us for key in ("left_servo", "right_servo")}
    assert widths == {"left_servo": 1510, "right_servo": 1510, name: 1490}


@pytest.mark.parametrize(
    "content", [b"{radius: 0.12}  # note", b"  radius: 0.12  # note\n", b"--- {radius: 0.12}  # note"]
)
def test_editor_accepts_flow_and_indented_documents(tmp_path, content):
    assert "# note" in save_changes(tmp_path / "car.yaml", content, {"speed": 0.3})
    car = load_car(tmp_path / "car.yaml")
    assert (car.radius, car.speed) == (0.12, 0.3)


def test_editor_rejects_invalid_result_without_writing(tmp_path):
    with pytest.raises(BadInput, match="speed"):
        save_changes(tmp_path / "car.yaml", b"radius: 0.12", {"speed": 9})
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"radius: 0.12"]
