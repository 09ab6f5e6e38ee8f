import re
from pathlib import Path

import numpy as np
import pytest

from hal.errors import BadInput
from models.fusion.readers import read_data


@pytest.fixture(params=[200, 500_000], autouse=True)
def _set_block_size(request, monkeypatch):
    """With small blocks, Arrow parses most lines; with the default, a small file is one block."""
    monkeypatch.setattr("models.fusion.readers.table_blocks.MAX_LINE_LENGTH", request.param)


def read_examples(text, description="sensors: [x, Range M], target: {class: y}"):
    Path("t.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    Path("t.yaml").write_text(f"{{{description}, test_share: 0}}")
    return read_data("t.yaml", like={}).train


def get_readings(examples):
    return np.concatenate([readings[:, :, -1] for readings in examples.sensors.values()], 1)


def parse_columns(text):
    return get_readings(read_examples(text))


def build_log(row_count=100):
    rows = (f"{index / 8:.3f},{-index},{('near', 'far')[index % 2]}\n" for index in range(row_count))
    return "x,range m,y\n" + "".join(rows)


@pytest.mark.parametrize(
    "text",
    [
        "x,range m\n1.5,-2\n3,\n",
        "\ufeffX;Range M\r\n1,5;-2\r\n3;\r\n",
        "x;range m;gain\n1,500;-2,000;0,5\n3,000;;1\n",
        "x;range m;gain\n1.500;-2.000;0.5\n3.000;;1\n",
        "x\trange_m\n1.5\t−2\n3\tNaN",
        'x,range m\n"1,5",-2\n3,n/a\n',
        "Run 3 of 2024\n\n x , range m ,\n\n 1.5 , -2 ,\n,,\n3,,\n",
        "Title,\nx,range m\ns,m\n1.5,-2\n3,\n",
        "# logger 2\nx  range_m\n 15e-1   -2\n 3  nan\n",
        'x,range m,note\n1.5,-2,\n3,,"two\nlines, here"\n',
    ],
)
def test_read_data_accepts_common_dialects(text):
    np.testing.assert_array_equal(parse_columns(text), [[1.5, -2], [3, np.nan]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,range m\n1,2\n\n3,far\n", "t.csv:4: column 'range_m' has 'far'"),
        ("x,range m\n1,2\n3,inf\n", "t.csv:3: column 'range_m' has 'inf'"),
        ("x,range m\n1,2\n3\n5,6\n", "t.csv:3: this row has 1 cells"),
        ("x;range m\n1,250;2\n", "t.csv:2: column 'x' has '1,250', whose comma could mark"),
        ("x;range m\n1,250;2.5\n", "t.csv:2: column 'x' has '1,250', whose comma could mark"),
        ("x;range m\n1.250;2,5\n", "t.csv:2: column 'x' has '1.250', whose point could mark"),
        ("x;range m\n2,5;1\n1.250,5;2\n", "t.csv:3: column 'x' has '1.250,5' where a number"),
        ("x,x,range m\n1,2,3\n", "in t.csv, two columns are named 'x'"),
        ("x,range m\n", "no rows of numbers"),
    ],
)
def test_read_data_error_reports_line_number(text, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        parse_columns(text)


@pytest.mark.parametrize("header", ["", "x,y,gait\n", "Title,,\nx,y,gait\nm,m,\n"])
@pytest.mark.parametrize("failed_row", ["nan,nan,walk", "NaN,-nan,", "nan,,walk", "n/a,NULL,walk"])
@pytest.mark.parametrize("failed_count", [1, 3])
def test_read_data_keeps_leading_failed_rows(header, failed_row, failed_count):
    text = header + f"{failed_row}\n" * failed_count + "1,2,run\n3,4,run\n"
    examples = read_examples(text, f"sensors: {'[x, y]' if header else '[1, 2]'}, target: {{class: 3}}")
    np.testing.assert_array_equal(
        get_readings(examples), [[np.nan, np.nan]] * failed_count + [[1, 2], [3, 4]]
    )


def test_read_data_keeps_empty_cells_below_header():
    examples = read_examples("y,x\nann,\nann,1\n", "sensors: x, target: {class: y}")
    assert examples.line_numbers.tolist() == [2, 3]


def test_read_data_finds_separator_with_long_nan_prefix():
    examples = read_examples("nan;nan\n" * 300 + "1;2\n", "sensors: [1, 2], target: {class: y}")
    assert (len(examples), get_readings(examples)[-1].tolist()) == (301, [1, 2])


def test_read_data_reports_infinite_first_row():
    with pytest.raises(BadInput, match=re.escape("t.csv:2: column 'x' has 'inf'")):
        parse_columns("x,range m\ninf,inf\n1,2\n")


@pytest.mark.parametrize(
    "convert",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.replace("\n", ",\n"),
        lambda text: text.replace("far\n", "far\n,,\n# a, b, c\n"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", " , "),
        lambda text: text.replace("range m", "range_m").replace(",", " "),
        lambda text: text.replace(",near", ', "near"'),
        lambda text: text.replace("far", '"far\n"').replace("range m", '"range\nm"'),
        lambda text: text.rstrip(),
        lambda text: text + "\0" * 1000,
    ],
)
def test_read_data_gives_same_examples_in_every_block(convert):
    assert read_examples(convert(build_log())).compute_digest() == read_examples(build_log()).compute_digest()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"1.5,far,far", "column 'range_m' has 'far'"),
        (b"1.5,1e999,far", "column 'range_m' has '1e999', which is too large"),
        (b'"1,250",1,far', "column 'x' has '1,250', whose comma could mark"),
        (b"1.5,1", "this row has 2 cells"),
        (b"1.5,1,far,1", "this row has 4 cells"),
        (b"1.5,1,f\xe4r", "this isn't UTF-8"),
    ],
)
def test_read_data_reports_line_in_later_block(line, message):
    lines = build_log().encode().split(b"\n")
    with pytest.raises(BadInput, match=re.escape(f"t.csv:61: {message}")):
        read_examples(b"\n".join([*lines[:60], line, *lines[60:]]))


def test_read_data_rejects_long_line():
    with pytest.raises(BadInput, match=r"t\.csv:102: this line is longer than the limit"):
        read_examples(build_log() + "1" * 1_100_000)


@pytest.mark.parametrize("last_line", ["0.3\n", "0.3", "0.3,", "0.375,-1", "0.375,-1,ne", "0.3\0\0\0"])
def test_read_data_skips_and_reports_truncated_last_line(last_line, capsys):
    examples = read_examples(build_log() + last_line)
    assert (len(examples), examples.classes) == (100, ("far", "near"))
    assert capsys.readouterr().err == "t.csv:102: skipped this line, which is truncated\n"


@pytest.mark.parametrize(
    ("number_format", "last_cell", "expected_count"),
    [(".3f", "1.2", 98), (".3f", "-", 98), (".3f", "1.200", 99), ("g", "1.2", 99)],
)
def test_read_data_detects_truncated_number(number_format, last_cell, expected_count):
    text = "y,x\n" + "".join(f"a,{index / 8:{number_format}}\n" for index in range(98)) + f"a,{last_cell}"
    assert len(read_examples(text, "sensors: x, target: {class: y}")) == expected_count


@pytest.mark.parametrize("cut_line", ["", "0.3", "0.3\n", "0.375,-1,n"])
def test_windows_do_not_span_logger_restart(cut_line, capsys):
    examples = read_examples(
        build_log(50) + cut_line + build_log(50), "sensors: x, target: {class: y}, window: 10"
    )
    assert len(examples) == 2 * 41
    assert ("t.csv:52: skipped" in capsys.readouterr().err) == bool(cut_line)


@pytest.mark.parametrize(
    ("missing", "expected_x", "expected_range"),
    [
        ("[-1, Timeout, .inf]", [np.nan, 2, np.nan], [np.nan, np.nan, 0]),
        ("{x: [-1, timeout], range m: [inf, 0]}", [np.nan, 2, np.nan], [-1, np.nan, np.nan]),
    ],
)
def test_missing_marks_failed_readings_but_not_targets(missing, expected_x, expected_range):
    text = "x,range m,y\n" + "-1.00,-1,-1\n2,inf,1\nTIMEOUT,0,1\n" * 40
    examples = read_examples(text, f"sensors: [x, range m], target: {{number: y}}, missing: {missing}")
    np.testing.assert_array_equal(get_readings(examples).T, [expected_x * 40, expected_range * 40])
    assert examples.target.tolist() == [-1, 1, 1] * 40


def test_large_table_keeps_precision_of_offset_column(monkeypatch):
    monkeypatch.setattr("models.fusion.readers.columns._LARGE_TABLE_VALUES", 10)
    examples = read_examples("x,range m\n" + "".join(f"52.000000{index},{index}\n" for index in range(9)))
    assert examples.sensors["x"].flatten().tolist() == [float(f"52.000000{index}") for index in range(9)]
    assert examples.sensors["range m"].element_size() == 4
