"""Sessions, gaps, sensors at different rates, and files that are joined by time."""

import re
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pytest

from hal.errors import BadInput
from models.fusion.readers import read_data

NAN = np.nan


def write_table(name, header, rows):
    Path(name).write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")


def read_examples(description):
    Path("log.yaml").write_text(f"{{{description}, target: {{class: y}}}}")
    return read_data("log.yaml").get_split("all")


def get_rows(examples, sensor):
    return examples.sensors[sensor][:, 0, -1].numpy()


def get_labels(examples):
    return "".join(examples.classes[index] if index >= 0 else "-" for index in examples.target)


def test_windows_do_not_join_two_sessions_of_one_group():
    write_table("log.csv", "who,a,y", [("pqpr"[index // 3], index, 0) for index in range(12)])
    windows = read_examples("sensors: a, group: who, window: 3").sensors["a"][:, 0]
    assert windows.tolist() == [[0, 1, 2], [6, 7, 8], [3, 4, 5], [9, 10, 11]]


START = datetime(2025, 1, 31, 9, 59, 59, tzinfo=UTC)


@pytest.mark.parametrize(
    ("unit", "format_time"),
    [
        ("s", lambda seconds: seconds),
        ("ms", lambda seconds: round(seconds * 1e3)),
        ("ns", lambda seconds: round((START.timestamp() + seconds) * 1e9)),
        ("s", lambda seconds: (START + timedelta(seconds=seconds)).isoformat()),
        ("s", lambda seconds: f"{START + timedelta(seconds=seconds):%Y/%m/%d %H:%M:%S.%f}"),
        ("s", lambda seconds: f"{START + timedelta(seconds=seconds):%-m/%d/%Y %-H:%M:%S.%f}"),
        ("s", lambda seconds: f"{START + timedelta(seconds=seconds):%d.%m.%Y %H:%M:%S.%f}"),
        ("s", lambda seconds: f"{START + timedelta(seconds=seconds):%d %b %Y %H:%M:%S.%f}"),
        ("s", lambda seconds: f'"{START + timedelta(seconds=seconds):%-H:%M:%S,%f}"'),
    ],
)
@pytest.mark.parametrize(
    ("max_gap", "expected_starts"), [("null", [0, 1, 4, 5, 8, 11]), (0.3, [0, 1, 2, 3, 4, 5, 8, 11])]
)
def test_windows_do_not_span_gap_or_clock_reset(unit, format_time, max_gap, expected_starts):
    times = [0, 0.11, 0.19, 0.3, 0.5, 0.6, 0.71, 0.8, 9, 9.1, 9.2, 0.1, 0.2, 0.3]
    write_table("log.csv", "t,a,y", [(format_time(time), index, 0) for index, time in enumerate(times)])
    examples = read_examples(f"sensors: a, time: {{t: {unit}}}, max_gap: {max_gap}, window: 3, test_share: 0")
    assert examples.sensors["a"][:, 0, 0].tolist() == expected_starts


def test_slow_sensor_is_held_until_its_reading_is_overdue():
    slow_readings = {1: 10, 4: 11, 7: -1, 10: 13, 13: 14, 22: 15}
    rows = [(index, "" if index == 5 else index, slow_readings.get(index, ""), "p") for index in range(26)]
    write_table("log.csv", "t,fast,slow,y", rows)
    examples = read_examples("sensors: [slow, fast], time: t, missing: -1")
    np.testing.assert_array_equal(get_rows(examples, "fast"), [*range(5), NAN, *range(6, 26)])
    expected = [NAN, *np.repeat([10, 11, NAN, 13, 14, NAN, NAN, 15], 3), NAN]
    np.testing.assert_array_equal(get_rows(examples, "slow"), expected)
    assert get_rows(read_examples("sensors: [slow, fast], time: t, clock: slow"), "fast")[1:4].tolist() == [
        1,
        4,
        7,
    ]


def test_rows_with_one_sensor_each_follow_fastest_sensor():
    rows = [(index, index, "", "p") for index in range(9)] + [
        (index + 0.5, "", index, "") for index in (0, 3, 6)
    ]
    write_table("log.csv", "t,fast,slow,y", sorted(rows))
    examples = read_examples("sensors: [slow, fast], time: t")
    np.testing.assert_array_equal(get_rows(examples, "slow"), [NAN, 0, 0, 0, 3, 3, 3, 6, 6])
    assert get_labels(examples) == "p" * 9


def write_run(suffix="", offset=0):
    write_table(f"imu{suffix}.csv", "millis,value", [(100 * index, offset + index) for index in range(12)])
    write_table(f"sonar{suffix}.csv", "t,value", [(0.05 + 0.4 * index, offset - index) for index in range(3)])
    write_table(f"labels{suffix}.csv", "t,y", [(0.15, "p"), (0.25, "q"), (0.85, ""), (0.95, "p")])


JOINED_SENSORS = "sensors: {sonar: 'sonar*.csv:value', imu: 'imu*.csv:2'}, time: {millis: ms, t: s}"


def test_files_are_joined_by_time():
    write_run("1")
    write_run("2", 100)
    names = "sonar1.csv, imu1.csv, labels1.csv, imu2.csv, labels2.csv, sonar2.csv"
    examples = read_examples(f"data: [{names}], {JOINED_SENSORS}")
    expected_sonar = np.array([NAN, 0, 0, 0, 0, -1, -1, -1, -1, -2, -2, -2])
    np.testing.assert_array_equal(get_rows(examples, "sonar"), [*expected_sonar, *expected_sonar + 100])
    assert get_rows(examples, "imu").tolist() == [*range(12), *range(100, 112)]
    assert get_labels(examples) == "--pqqqqqq-pp" * 2
    assert read_data("log.yaml").test.groups.tolist() == ["imu2"] * 12


def test_joined_files_are_matched_by_group_and_time_zone():
    def format_time(seconds, hours):
        return (START + timedelta(seconds=seconds)).astimezone(timezone(timedelta(hours=hours))).isoformat()

    write_table("a.csv", "who,t,a,y", [(who, format_time(t, 0), t, 0) for who in "pq" for t in range(4)])
    write_table("b.csv", "who,t,b", [(who, format_time(t, 2), t + ord(who)) for t in (0, 2) for who in "qp"])
    examples = read_examples("data: [a.csv, b.csv], sensors: [a, b], time: t, group: who")
    assert get_rows(examples, "b").tolist() == [112, 112, 114, 114, 113, 113, 115, 115]


def test_npz_is_joined_to_table():
    np.savez("a.npz", t=np.arange(4).astype("datetime64[s]"), a=np.arange(4), y=np.zeros(4))
    write_table("b.csv", "t,b", [(0, 5), (2, 6)])
    assert get_rows(read_examples("data: [a.npz, b.csv], sensors: [a, b], time: t"), "b").tolist() == [
        5,
        5,
        6,
        6,
    ]


@pytest.mark.parametrize(
    ("sonar_rows", "description", "message"),
    [
        (None, JOINED_SENSORS.partition(", time")[0], "log.yaml:1: data: these files have different columns"),
        (
            None,
            JOINED_SENSORS.replace(", t: s", ""),
            "log.yaml:1: time: in sonar.csv, unknown column 'millis'",
        ),
        (None, JOINED_SENSORS.replace(": ms", ": min"), "unknown time unit 'min'"),
        (None, JOINED_SENSORS + ", clock: gps", "log.yaml:1: clock: unknown sensor 'gps'"),
        (None, "sensors: value, max_gap: 1", "log.yaml:1: max_gap: this needs `time`"),
        (None, "sensors: [value, 'imu.csv:1'], time: [t, millis]", "imu.csv and sonar.csv both have 'value'"),
        ([(3600, 1), (3601, 2)], JOINED_SENSORS, "sonar.csv: its times run from 3600 to 3601 s"),
        ([(t * 100, 1) for t in range(11)], JOINED_SENSORS, "sonar.csv: its times run from 0 to 1000 s"),
        ([(0.1, 1), (0.5, 1), (0.2, 2)], JOINED_SENSORS, "sonar.csv:4: the time goes backwards"),
        ([(0.1, 1), ("", 2)], JOINED_SENSORS, "sonar.csv:3: this row has no time"),
        ([("01/02/2025 10:00", 1)], JOINED_SENSORS, "sonar.csv:2: the time '01/02/2025 10:00' could"),
        ([("noon", 1)], JOINED_SENSORS, "sonar.csv:2: the time 'noon' is neither"),
    ],
)
def test_join_error_names_file_and_cause(sonar_rows, description, message):
    write_run()
    if sonar_rows:
        write_table("sonar.csv", "t,value", sonar_rows)
    with pytest.raises(BadInput, match=re.escape(message)):
        read_examples(f"data: [imu.csv, sonar.csv, labels.csv], {description}")


def test_weights_read_new_file_with_their_time_and_missing_keys(run_models):
    def write_log(name, offset):
        rows = [
            (index + 50 * (index > 19), offset + index, -1 if index % 2 else 1, index % 2)
            for index in range(40)
        ]
        write_table(name, "t,a,b,y", rows)

    write_log("log.csv", 0)
    write_log("new.csv", 0.5)
    read_examples("sensors: [a, b], time: {1: ms}, missing: {b: [-1, none]}, window: 4")
    run_models("train log.yaml --model baseline --epochs 1 --out w")
    assert run_models("evaluate w new.csv --json").json["examples"] == 2 * 17
