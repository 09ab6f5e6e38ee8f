import shutil
import zipfile

import pytest
import torch

from hal.errors import BadInput
from models.fusion.readers import read_data


def test_har_reader_accepts_directory_parent_zip_and_nested_zip(har_directory, tmp_path):
    data = read_data(har_directory)
    assert data.train.sensors["body_gyro_y"][3, 0, 0].item() == pytest.approx(4.03)
    assert [data.test.classes[index] for index in data.test.target[4:7]] == ["STANDING", "LAYING", "WALKING"]
    assert len(data.train.split_by_groups(["2"])[1]) == 6
    inner_archive = shutil.make_archive(har_directory.name, "zip", tmp_path, har_directory.name)
    with zipfile.ZipFile("download.zip", "w") as outer_archive:
        outer_archive.write(inner_archive, f"{har_directory.name}.zip")
    assert {read_data(path).test.compute_digest() for path in (tmp_path, inner_archive, "download.zip")} == {
        data.test.compute_digest()
    }


@pytest.mark.parametrize(
    ("file", "edit", "message"),
    [
        ("Inertial Signals/body_acc_y_test.txt", lambda line: line[:-16], "this row has 127 numbers"),
        (
            "Inertial Signals/body_acc_y_test.txt",
            lambda line: "oops" + line[15:],
            "'oops' is not a finite number",
        ),
        (
            "Inertial Signals/body_acc_y_test.txt",
            lambda line: "nan" + line[15:],
            "'nan' is not a finite number",
        ),
        ("y_test.txt", lambda line: "7", "an activity must be an integer from 1 to 6"),
    ],
)
def test_har_reader_error_reports_line_number(har_directory, edit_line, file, edit, message):
    edit_line(har_directory / "test" / file, 5, edit)
    with pytest.raises(BadInput, match=f"{file}:5: {message}"):
        read_data(har_directory)


def test_har_reader_reports_missing_file(har_directory):
    (har_directory / "train" / "subject_train.txt").unlink()
    with pytest.raises(BadInput, match=r"subject_train\.txt: this file is missing"):
        read_data(har_directory)


def test_cad60_reader_builds_five_body_part_sensors(cad60_directory):
    data = read_data(cad60_directory)
    assert list(data.train.shapes.values()) == [(18, 1)] * 5
    assert (set(data.train.groups), set(data.test.groups)) == ({"data1", "data2"}, {"data3"})
    # In frame 11: the head is in columns 11 to 13 and the torso in 39 to 41.
    assert data.test.sensors["trunk"][0, :6, 0].tolist() == [-28 * 11] * 3 + [110, 120, 130]
    assert data.test.classes[data.test.target[0]] == "drinking water"


def test_cad60_reader_reports_ragged_row(cad60_directory, edit_line):
    edit_line(cad60_directory / "data2" / "0513000002.txt", 7, lambda line: line + "1,")
    with pytest.raises(BadInput, match=r"0513000002\.txt:7: this row has 172 numbers"):
        read_data(cad60_directory)


def test_cad60_reader_parses_feature_file(cad60_directory, edit_line):
    numbers = "".join(f"{index}," for index in range(1, 908))
    file = cad60_directory / "features.csv"
    file.write_text("".join(f"L051200000{person},{numbers}\n" for person in (1, 2, 3)))
    column_ranges = [
        (readings[0, 0, 0], readings[0, -1, 0]) for readings in read_data(file).test.sensors.values()
    ]
    assert column_ranges == [(1, 459), (460, 651), (652, 683), (684, 875), (876, 907)]
    edit_line(file, 2, lambda line: line.replace(",5,", ",five,"))
    with pytest.raises(BadInput, match=r"features\.csv:2: 'five'"):
        read_data(file)


@pytest.mark.parametrize("sonar_count", [24, 4])
def test_wall_following_test_split_is_last_quarter(tmp_path, sonar_count):
    file = tmp_path / f"sensor_readings_{sonar_count}.data"
    file.write_text("".join(f"{row}.5," * sonar_count + "Move-Forward\r\n" for row in range(40)))
    data = read_data(file)
    assert (len(data.train.sensors), data.train.classes) == (sonar_count, ("move-forward",))
    train, test = (torch.cat(list(part.sensors.values())) for part in (data.train, data.test))
    assert (train.max(), test.min()) == (29.5, 30.5)
