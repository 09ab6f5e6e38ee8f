import re
from pathlib import Path

import numpy as np
import pytest

from hal.errors import BadInput
from models.fusion.dataset import Scaling
from models.fusion.readers import read_data

COUNTER_TABLE = "who,a,b,y\n" + "".join(
    f"{'xyz'[index // 10]},{index},{-index},{index % 2}\n" for index in range(30)
)


def write_and_read_data(description, table=COUNTER_TABLE):
    Path("log.csv").write_text(table)
    Path("log.yaml").write_text(description)
    return read_data("log.yaml")


def get_windows(examples):
    return examples.sensors["a"][:, 0].tolist()


def test_windows_do_not_span_groups():
    data = write_and_read_data(
        "{sensors: [a], target: {class: y}, window: 4, stride: 5, group: who, test: Y}"
    )
    assert [window[0] for window in get_windows(data.train)] == [0, 5, 20, 25]
    assert get_windows(data.test) == [[10, 11, 12, 13], [15, 16, 17, 18]]
    assert (data.test.target.tolist(), data.test.line_numbers.tolist()) == ([1, 0], [15, 20])


def test_read_data_splits_before_windowing_and_scaling():
    data = write_and_read_data("{sensors: {a: [a, b]}, target: {number: y}, window: 3}")
    assert (get_windows(data.train)[-1], get_windows(data.test)[0]) == ([21, 22, 23], [24, 25, 26])
    scaling = Scaling.from_examples(data.train)
    assert (scaling.low, scaling.high) == ({"a": [0, -23]}, {"a": [23, 0]})
    assert scaling.scale_examples(data.test).sensors[0].max().item() == pytest.approx(29 / 11.5 - 1)


def test_read_data_separates_interleaved_groups():
    table = "who,a,y\n" + "".join(f"{'xy'[index % 2]},{index},0\n" for index in range(6))
    data = write_and_read_data("{sensors: a, target: {class: y}, window: 3, group: who}", table)
    assert (get_windows(data.train), get_windows(data.test)) == ([[0, 2, 4]], [[1, 3, 5]])


def test_read_data_groups_by_file():
    Path("other.csv").write_text("y,a\n1,100\n2,101\n")
    data = write_and_read_data("{data: [log.csv, other.csv], sensors: a, target: {class: y}, window: 2}")
    assert (len(data.train), get_windows(data.test), data.test.groups.tolist()) == (
        29,
        [[100, 101]],
        ["other"],
    )


def test_scaling_marks_empty_cell_as_failed_sensor():
    data = write_and_read_data(
        "{sensors: [a, b], target: {class: y}, test_share: 0}", "a,b,y\n1,,0\n2,5,1\nNaN,7,\n4,9,1\n"
    )
    batch = Scaling.from_examples(data.train).scale_examples(data.train)
    assert batch.failure_mask.tolist() == [[False, True], [False, False], [True, False], [False, False]]
    assert batch.sensors[1].flatten().tolist() == [0, -1, 0, 1]
    assert data.train.select_labelled().line_numbers.tolist() == [2, 3, 5]


def test_scaling_preserves_precision_with_large_offset():
    table = "a,y\n" + "".join(f"52.000000{index},0\n" for index in range(5))
    train = write_and_read_data("{sensors: a, target: {class: y}, test_share: 0}", table).train
    scaled = Scaling.from_examples(train).scale_examples(train).sensors[0].flatten()
    assert scaled.tolist() == pytest.approx([-1, -0.5, 0, 0.5, 1], abs=1e-4)


def test_read_data_normalizes_class_names():
    data = write_and_read_data("{sensors: a, target: {class: y}}", "a,y\n1,Walk\n2, walk\n3,10\n4,2.0\n5,2\n")
    assert data.train.classes == ("2", "10", "walk")


def test_read_data_accepts_spreadsheet_export(walks_csv):
    expected_digest = read_data("walks.yaml").train.compute_digest()
    exported = walks_csv.read_text().upper().replace(",", "; ").replace(".", ",").replace("\n", "\r\n\r\n")
    walks_csv.write_text("\ufeffWalks, May 2024\r\n" + exported, newline="")
    assert read_data(walks_csv).train.compute_digest() == expected_digest


def test_read_data_accepts_windowed_npz_arrays():
    np.savez("a.npz", X=np.arange(60.0).reshape(5, 3, 4), v=np.ones((5, 2)), y=np.array(list("abcde")))
    Path("a.yaml").write_text("sensors:\n  a: X[1]\n  all: X\n  v: v\ntarget: {class: y}")
    data = read_data("a.npz")
    assert data.train.shapes == {"a": (1, 4), "all": (3, 4), "v": (2, 1)}
    assert (get_windows(data.test), data.test.target.tolist()) == ([[52, 53, 54, 55]], [4])


def test_read_data_rejects_pickled_npz():
    np.savez("a.npz", a=np.array([{}, {}]), y=np.ones(2))
    Path("a.yaml").write_text("{sensors: a, target: {class: y}}")
    with pytest.raises(BadInput, match=r"a\.npz: can't be read as arrays"):
        read_data("a.yaml")


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ("sensors: [a, whoo]\ntarget: {class: y}", "log.yaml:1: sensors.whoo: in log.csv, unknown column"),
        ("sensors: [a, 9]\ntarget: {class: y}", "has columns 1 to 4, and no 9"),
        ("sensors: a\ntarget: y", "log.yaml:2: target: specify the target's type: {class: y} or {number: y}"),
        ("sensors: [a, 4]\ntarget: {class: y}", "log.yaml:2: target: 'y' is also a sensor"),
        ("sensors: a\ntarget: {class: y}\nwindow: 25", "log.yaml:3: window: a window is 25 rows"),
        ("sensors: a\ntarget: {class: y}\nwindw: 2", "log.yaml:3: windw: unknown key"),
        ("sensors: a\ntarget: {class: y}\ngroup: who\ntest: [q]", "log.yaml:4: test: unknown group 'q'"),
        ("sensors: who\ntarget: {class: y}", "log.csv:2: column 'who' has 'x' where a number is needed"),
        ("data: missing.csv\nsensors: a\ntarget: {class: y}", "missing.csv: can't be read"),
        ("version: 2\nsensors: a\ntarget: {class: y}", "log.yaml:1: version"),
    ],
)
def test_read_data_error_reports_file_and_line(description, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        write_and_read_data(description)
