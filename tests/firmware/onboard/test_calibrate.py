import math
import random
from pathlib import Path

import pytest

from hal import trig
from hal.decode import decode_compass
from hal.signals import COMPASS_REGISTERS
from sonarbench_common.car_file import load_car


def distort_field(x, y):
    """Apply off-axis soft iron, and hard iron stronger than the Earth's field. Values are in gauss."""
    return 1.15 * x + 0.1 * y + 0.05, 0.1 * x + 0.9 * y - 0.4


def compute_counts(heading):
    field = distort_field(0.2 * math.cos(math.radians(heading)), 0.2 * math.sin(math.radians(heading)))
    return [round(1090 * gauss) for gauss in field]


def compute_max_heading_error(car):
    samples = {heading: compute_counts(heading) for heading in range(0, 360, 5)}
    return max(
        abs(trig.wrap(decode_compass(COMPASS_REGISTERS.pack(x, 0, y), car.compass)[0] - heading))
        for heading, (x, y) in samples.items()
    )


def generate_rotation_readings(degrees=360):
    rng = random.Random(2)
    return [
        [count + rng.randint(-2, 2) for count in compute_counts(heading)] for heading in range(0, degrees, 2)
    ]


def write_log(header, format_line, readings):
    lines = [format_line(index, x, y) for index, (x, y) in enumerate(readings)]
    Path("log.txt").write_bytes("\n".join([header, *lines]).encode())


LOG_FORMATS = {
    "alternating": ("", lambda i, x, y: f"{x}.000000\n{y}.000000"),
    "microtesla, CRLF": ("", lambda i, x, y: f"{x / 10.9:.2f},{y / 10.9:.2f},40.1\r"),
    "gauss": ("sec,compass_x,compass_y,compass_z", lambda i, x, y: f"{i / 9},{x / 1090},{y / 1090},0.4"),
    "time first": ("", lambda i, x, y: f"{i} {x} {y}"),
    "time of day": ("", lambda i, x, y: f"12:00:{i % 60:02}\t{x}\t{y}\t400"),
    "register order": ("Turn 1\n\nX;Z;Y", lambda i, x, y: f"{x};400;{y}"),
    "with IMU columns": ("ax,ay,gx,gy,mx,my", lambda i, x, y: f"1,2,3,4,{x},{y}"),
    "unit in header": ("X (mG);Y (mG)", lambda i, x, y: f"{x / 1.09:.1f};{y / 1.09:.1f}".replace(".", ",")),
    "IDE time stamps": ("10:15:00.100 -> Ready", lambda i, x, y: f"10:15:{i % 60:02}.250 -> {x},{y},-450"),
    "terminal time stamps": ("", lambda i, x, y: f"[2026-03-01 10:15:{i % 60:02}.250] {x} {y}"),
    "plotter labels": ("", lambda i, x, y: f"X:{x},Z:-450,Y:{y}"),
    "labels and unit": (
        "",
        lambda i, x, y: f"X: {x / 10.9:.2f}  Y: {y / 10.9:.2f}  uT\nHeading (degrees): {i}",
    ),
    "labels, decimal commas": ("", lambda i, x, y: f"x={x / 10.9:.1f} y={y / 10.9:.1f}".replace(".", ",")),
    "a line per sensor": ("", lambda i, x, y: f"Accel X: 1 Y: {i} Z: 9\nMag X: {x} Y: {y} Z: 4"),
    "a label per vector": ("", lambda i, x, y: f"acc: 1,{i},9 mag: {x},{y},4"),
    "a line per axis": ("", lambda i, x, y: f">x:{x}\n>y:{y}\n>z:4"),
    "tuples": ("MicroPython v1.22", lambda i, x, y: f"({x}, {y}, 4)"),
    "JSON": ("", lambda i, x, y: f'{{"t": {i}, "x": {x}, "y": {y}}}'),
    "banner of two words": ("Compass ready", lambda i, x, y: f"{x} {y}"),
    "reset": ("x,y", lambda i, x, y: f"{x},{y}" if i != 50 else "rst:0x1 (POWERON),boot:0x13\nx,y"),
}


@pytest.mark.parametrize("format_name", LOG_FORMATS)
def test_calibrate_fits_supported_log_formats(run_firmware, format_name):
    write_log(*LOG_FORMATS[format_name], generate_rotation_readings())
    assert run_firmware("calibrate", "log.txt")[0] == 0
    assert compute_max_heading_error(load_car(Path("car.yaml"))) < 0.5


@pytest.mark.parametrize(
    ("prefix", "suffix", "expected"),
    [
        (b"", b"", "skipped 0 lines"),
        (
            b"\xff\x00\x9c~\nHMC5883L at 0x1E, 15 Hz, gain 1\n",
            b"Finished\n",
            "skipped 3 lines without a complete reading: 1, 2, 183",
        ),
        (b"00,-450\n", b"317,-3", "skipped 2 lines"),
        (b",-300,-450\n", b"317,-338,-", "skipped 1 line "),
    ],
)
def test_calibrate_counts_skipped_lines(run_firmware, prefix, suffix, expected):
    readings = "".join(f"{x},{y},-450\n" for x, y in generate_rotation_readings())
    Path("log.txt").write_bytes(prefix + readings.encode() + suffix)
    status, output = run_firmware("calibrate", "log.txt")
    assert (status, expected in output) == (0, True), output
    assert load_car(Path("car.yaml")).compass.offset == pytest.approx((54.5, -436), abs=0.5)


@pytest.mark.parametrize(
    ("header", "unit", "format_line"),
    [
        ("x,y", "qmc-8g", lambda i, x, y: f"{x * 3000 // 1090},{y * 3000 // 1090}"),
        ("x,y", "qmc5883p-8g", lambda i, x, y: f"{-y * 3750 // 1090},{-x * 3750 // 1090}"),
        ("x (uT),y (uT)", "counts", lambda i, x, y: f"{x},{y}"),
    ],
)
def test_calibrate_requires_unit_for_implausible_field(run_firmware, header, unit, format_line):
    write_log(header, format_line, generate_rotation_readings())
    status, output = run_firmware("calibrate", "log.txt")
    assert (status, Path("car.yaml").exists()) == (2, False)
    assert unit in output.partition("pass --unit")[2]
    assert run_firmware("calibrate", "log.txt", "--unit", unit)[0] == 0
    assert compute_max_heading_error(load_car(Path("car.yaml"))) < 0.5


def test_calibrate_ignores_outliers_and_stationary_readings(run_firmware):
    outliers = [[-4096, 12], [2000, 2000], [54, -436], [0, 0], [-900, 30]]
    write_log(
        "", lambda i, x, y: f"{x},{y}", outliers + [compute_counts(0)] * 3000 + generate_rotation_readings()
    )
    assert run_firmware("calibrate", "log.txt")[0] == 0
    assert compute_max_heading_error(load_car(Path("car.yaml"))) < 0.5


@pytest.mark.parametrize(
    ("format_line", "readings", "message"),
    [
        (lambda i, x, y: f"{x},{y}", generate_rotation_readings(200), "of the circle has no reading"),
        (lambda i, x, y: f"{x},{y}", generate_rotation_readings(10), "too few"),
        (lambda i, x, y: f"{x},{x * 2}", generate_rotation_readings(), "do not fit a circle"),
        (lambda i, x, y: f"{i % 13},{i % 17}", generate_rotation_readings(), "do not fit a circle"),
        (lambda i, x, y: f"{x / 1.09:.1f},{y / 1.09:.1f}", generate_rotation_readings(), "pass --unit"),
        (lambda i, x, y: f"1,2,3,{x},{y},6", generate_rotation_readings(), "log.txt:2: cannot detect which"),
        (lambda i, x, y: f"{x}\n{y}" if i else f"{y}", generate_rotation_readings(), "has no y value"),
    ],
)
def test_calibrate_rejects_invalid_log(run_firmware, format_line, readings, message):
    write_log("", format_line, readings)
    status, output = run_firmware("calibrate", "log.txt")
    assert (status, Path("car.yaml").exists()) == (2, False)
    assert message in output


def test_calibrate_accepts_explicit_columns_and_unit(run_firmware):
    write_log("", lambda i, x, y: f"1,2,3,{x / 1.09:.1f},{y / 1.09:.1f},6", generate_rotation_readings())
    assert run_firmware("calibrate", "log.txt", "--columns", "4", "5", "--unit", "milligauss")[0] == 0
    assert compute_max_heading_error(load_car(Path("car.yaml"))) < 0.5


def test_calibrate_preserves_other_car_keys(run_firmware):
    write_log(*LOG_FORMATS["gauss"], generate_rotation_readings())
    Path("custom.yaml").write_text(original_text := "# my car\nRadius: 0.12\nCompass: {declination: 3}\n")
    run_firmware("calibrate", "log.txt", "--car", "custom.yaml")
    car = load_car(Path("custom.yaml"))
    assert (car.radius, car.compass.declination) == (0.12, 3)
    assert car.compass.offset == pytest.approx((54.5, -436), abs=0.5)
    assert Path("custom.yaml.1").read_text() == original_text
    assert Path("custom.yaml").read_text().startswith("format: 1\n# my car\nRadius: 0.12\n")


def test_calibrate_on_vehicle_measures_parameters_used_by_drive(car, run_firmware):
    car.distort_field, car.heading = distort_field, 40
    car.neutrals_us, car.speeds = (1532, 1481), (0.17, 0.19)
    status, output = run_firmware("calibrate")
    assert status == 0, output
    calibrated_car = load_car(Path("car.yaml"))
    assert compute_max_heading_error(calibrated_car) < 1
    assert (calibrated_car.left_servo.neutral_us, calibrated_car.right_servo.neutral_us) == pytest.approx(
        (1532, 1481), abs=3
    )
    speeds = 0.17 * calibrated_car.left_servo.span_us / 200, 0.19 * calibrated_car.right_servo.span_us / 200
    assert speeds == pytest.approx((calibrated_car.speed, calibrated_car.speed), rel=0.03)
    assert calibrated_car.speed > 0.15
    assert trig.wrap(car.heading - 40) == pytest.approx(0, abs=8)
    run_firmware("drive", "--bearing", "100", "--seconds", "4", "--controller", "thesis")
    assert trig.wrap(car.heading - 100) == pytest.approx(0, abs=3)


def test_calibrate_detects_upside_down_compass(car, run_firmware):
    car.distort_field = lambda x, y: (x, -y)
    status, output = run_firmware("calibrate", "--only", "compass")
    assert (status, car.is_stopped) == (3, True)
    assert "compass.upside_down" in output


def test_calibrate_speed_rejects_near_wall(car, run_firmware):
    car.wall_distance = 0.3
    status, output = run_firmware("calibrate", "--only", "speed")
    assert (status, car.distance_travelled) == (3, 0)
    assert "facing a wall" in output


@pytest.mark.parametrize("line_format", ["{x},{y}", "{x}\n{y}", "{index} {x} {y}"])
def test_calibrate_skips_nan_readings(run_firmware, line_format):
    readings = [["nan", "nan"], *generate_rotation_readings(), ["nan", 12]]
    write_log("", lambda index, x, y: line_format.format(index=index, x=x, y=y), readings)
    assert run_firmware("calibrate", "log.txt")[0] == 0
    assert compute_max_heading_error(load_car(Path("car.yaml"))) < 0.5
