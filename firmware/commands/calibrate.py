"""Calibrate the gyro's bias, the compass, the servos' neutral points and the car's speed.

Without a log, the car moves autonomously for about 90 seconds: start it on a clear floor, facing a wall
1 to 3 m away. The results are saved in the car file, which `drive` and the simulator read.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from firmware.calibration.car_editor import CarEditor
from firmware.calibration.rotation import RotationMeter, get_rotation_sensor
from firmware.calibration.units import COUNTS_PER_UNIT
from firmware.commands import options
from firmware.vehicle import open_vehicle
from hal import Car
from hal.errors import BadInput
from sonarbench_common.atomic_write import check_outputs
from sonarbench_common.car_file import load_car
from sonarbench_common.exit_status import ExitStatus

_STEPS = ("gyro", "compass", "servos", "speed")


def add_arguments(parser: ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "log", nargs="?", type=Path, help="a text file of compass readings, to fit without moving the car"
    )
    group.add_argument("--only", choices=_STEPS, help="run only this step")
    parser.add_argument("--unit", choices=COUNTS_PER_UNIT, help="the log's unit (default: detected)")
    parser.add_argument(
        "--columns", nargs=2, metavar=("X", "Y"), help="the log's columns, by name or by number from 1"
    )
    options.add_car_option(parser)
    options.add_firmware_option(parser)


def execute_command(args: Namespace) -> int:
    if (args.unit or args.columns) and not args.log:
        raise BadInput("--unit and --columns require the log argument")
    car_path = options.resolve_car_path(args.car)
    check_outputs([car_path], [args.log, args.firmware])
    editor = CarEditor(car_path)
    try:
        _calibrate_from_log(args, editor) if args.log else _calibrate_on_vehicle(args, editor)
    finally:
        if editor.is_saved:
            print(
                f"Saved in {editor.path}"
                + (f"; the previous version is in {editor.backup_path}" if editor.backup_path else "")
            )
    return ExitStatus.PASSED


def _calibrate_from_log(args: Namespace, editor: CarEditor) -> None:
    from firmware.calibration.compass_log import convert_to_gauss, describe_skipped_lines, fit_compass_log

    if editor.path.exists() and not load_car(editor.path).compass:
        raise BadInput("this car has no compass to calibrate", editor.path)
    ellipse, unit, reading_count, skipped_line_numbers = fit_compass_log(args.log, args.columns, args.unit)
    print(f"Read {reading_count} readings, and {describe_skipped_lines(skipped_line_numbers)}")
    print(f"Compass, in {unit}: {ellipse}")
    print(f"In that unit, the horizontal field is {convert_to_gauss(ellipse.radius, unit):.2f} gauss")
    if ellipse.rms_error > 0.05:
        print(
            f"That scatter is about {57.3 * ellipse.rms_error:.0f}° of heading. Was the compass kept level?"
        )
    editor.save_changes({"compass": ellipse.to_calibration(COUNTS_PER_UNIT[unit])})


def _calibrate_on_vehicle(args: Namespace, editor: CarEditor) -> None:
    from firmware.calibration import procedures

    meter, initial_compass_sample = None, None
    for step in _select_steps(args.only, editor.path):
        # Reload the car and reopen the drivers, so that each step uses the earlier steps' results.
        car = _load_calibration_car(editor.path)
        with open_vehicle(args.machine, car, args.firmware) as vehicle:
            if vehicle.compass:
                initial_compass_sample = initial_compass_sample or vehicle.compass.wait_for_sample()
            print(f"Measuring the {step}", flush=True)
            if step == "gyro":
                changes = procedures.calibrate_gyro(vehicle, car)
                print(f"  a bias of {changes['gyro']['bias']}°/s")
            elif step == "compass":
                changes, ellipse = procedures.calibrate_compass(vehicle, car)
                print(f"  in counts: {ellipse}")
            elif step == "servos":
                meter = RotationMeter(car, initial_compass_sample)
                changes = procedures.calibrate_servos(vehicle, car, meter)
                for name, servo in changes.items():
                    print(f"  {name}: neutral at {servo['neutral_us']} µs, full speed ±{servo['span_us']} µs")
            else:
                meter = RotationMeter(car, initial_compass_sample, meter.rotation if meter else 0)
                changes = procedures.calibrate_speed(vehicle, car, meter)
                print(f"  {changes['speed']} m/s")
        editor.save_changes(changes)


def _load_calibration_car(path: Path) -> Car:
    """Return the car with the default tick and ping order, and without the user's sensors."""
    description = (options.load_selected_car(path) if path.exists() else Car()).to_dict()
    return Car.from_dict(description | dict.fromkeys(("tick", "ping_order", "sensors")))


def find_steps(only_step: str | None, car: Car) -> dict[str, str | None]:
    """Return each requested step, with the reason why `car` can't run it, or None."""
    from firmware.calibration.procedures import find_forward_sonar

    requirements = {
        "gyro": (car.gyro, "a gyro"),
        "compass": (car.compass, "a compass"),
        "servos": (get_rotation_sensor(car), "a compass, a gyro or encoders"),
        "speed": (find_forward_sonar(car), "a sonar that faces straight ahead"),
    }
    return {
        step: None if requirements[step][0] else f"the {step} step needs {requirements[step][1]}"
        for step in ([only_step] if only_step else _STEPS)
    }


def _select_steps(only_step: str | None, car_path: Path) -> list[str]:
    """Return the steps that the car has the sensors for. Raise `BadInput` if there is none."""
    requested_steps = find_steps(only_step, _load_calibration_car(car_path))
    reasons = {step: reason for step, reason in requested_steps.items() if reason}
    if len(reasons) == len(requested_steps):
        raise BadInput(f"this car can't be calibrated: {'; '.join(reasons.values())}", car_path)
    for step in ("servos", "speed"):
        if step in reasons:
            print(f"Skipped: {reasons[step]}. Set its keys in the car file manually.")
    return [step for step in requested_steps if step not in reasons]
