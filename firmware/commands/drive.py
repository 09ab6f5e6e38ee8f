"""Drive the car for a limited time, on a bearing, to waypoints or straight ahead, and log the run.

Ctrl-C stops it. Exit status 1 if the controller or a user's sensor fails, and 3 if the hardware does or the
run is interrupted.
"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

from firmware import install_paths
from firmware.commands import options
from firmware.drivers.camera import CameraDriver
from firmware.drivers.perception import PerceptionDriver
from firmware.vehicle import Vehicle, open_vehicle
from hal import TICK, Car, ControllerError, Pilot, SensorError, Setup
from hal.controller import compute_bearing
from hal.decode import decode_compass
from hal.errors import BadInput, BenchError, InvalidValueError
from models.control import ControllerSpec, load_controller
from models.control.loader import seed_generators
from sonarbench_common.atomic_write import check_outputs
from sonarbench_common.exit_status import ExitStatus, classify_error
from sonarbench_common.local_imports import find_class_sources
from sonarbench_common.yaml import parse_yaml

_MAX_WAYPOINT_OFFSET = 10_000
_DEFAULT_CAMERA = Path("/dev/video0")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--seconds", type=options.make_number_parser(TICK, 3600), default=10, help="duration (default: 10)"
    )
    goal_options = parser.add_mutually_exclusive_group()
    goal_options.add_argument(
        "--waypoint",
        action="append",
        default=[],
        nargs=2,
        type=options.make_number_parser(-_MAX_WAYPOINT_OFFSET, _MAX_WAYPOINT_OFFSET),
        metavar=("EAST", "NORTH"),
        help="metres from the start (without a compass, north is ahead); repeat for a route",
    )
    goal_options.add_argument(
        "--bearing",
        type=options.make_number_parser(-360, 360),
        help="0 is north, 90 east; it needs a compass (default: straight ahead)",
    )
    parser.add_argument("--controller", help="a built-in name, or file.py:Class (default: the deployed one)")
    parser.add_argument(
        "--param", action="append", default=[], metavar="NAME=VALUE", help="set a controller parameter"
    )
    parser.add_argument("--log", type=Path, metavar="FILE.mcap", help="default: the next unused drive-N.mcap")
    parser.add_argument("--camera", type=Path, metavar="DEVICE", help="such as /dev/video0, or a video file")
    parser.add_argument(
        "--camera-weights", type=Path, metavar="FILE.npz", help="for the perception of the car's `camera`"
    )
    options.add_car_option(parser)
    options.add_firmware_option(parser)
    parser.set_defaults(deployed_controller=None, observer=None)  # `hil dry-run` sets both


def execute_command(args: Namespace) -> int:
    car, spec = options.load_selected_car(args.car), _build_controller_spec(args)
    if args.bearing is not None and not car.compass:
        raise BadInput("--bearing needs a compass; omit it, and point the car in the direction to drive")
    if args.camera_weights and not car.camera:
        raise BadInput("--camera-weights needs a `camera` in the car's file")
    log_path = args.log or next(
        candidate for number in count(1) if not (candidate := Path(f"drive-{number}.mcap")).exists()
    )
    if log_path.suffix.lower() != ".mcap":
        raise BadInput("--log must end in .mcap", log_path)
    check_outputs([log_path], _find_inputs(args, car, spec))
    try:
        spec.validate()
        with options.locate_sensor_errors(args.car):
            _drive_vehicle(args, car, spec, log_path)
    except InvalidValueError as error:
        raise BadInput(f"the controller: {error.message}") from None
    except ControllerError as error:
        print(f"{error.details}error: {_describe_failure(error)}", file=sys.stderr)
        return ExitStatus.FAILED
    return ExitStatus.PASSED


def _find_inputs(args: Namespace, car: Car, spec: ControllerSpec) -> Iterator[Path | None]:
    from firmware.pru.build import find_firmware_files

    yield from (
        options.resolve_car_path(args.car),
        args.camera,
        args.camera_weights,
        spec.weights_path,
        install_paths.DEPLOYED_DIRECTORY / install_paths.CONTROLLER_FILE_NAME,
    )
    yield from find_class_sources(spec.use, spec.folder)
    for sensor in car.sensors.values():
        yield from find_class_sources(sensor.use, car.directory)
    yield from find_firmware_files(args.firmware)


def _build_controller_spec(args: Namespace) -> ControllerSpec:
    spec = ControllerSpec(args.controller) if args.controller else args.deployed_controller
    spec = spec or install_paths.load_controller_spec()
    params = dict(spec.params)
    for setting in args.param:
        name, separator, value = setting.partition("=")
        if not separator:
            raise BadInput(f"--param takes NAME=VALUE, not {setting}")
        params[name.strip()] = parse_yaml(value, f"--param {name}").data
    return spec._replace(params=params)


def _describe_failure(error: ControllerError) -> str:
    return f"{'a sensor' if isinstance(error, SensorError) else 'the controller'} failed: {error}"


def _measure_heading(vehicle: Vehicle) -> float:
    if not (vehicle.compass and vehicle.car.compass):
        return 0.0
    heading = decode_compass(vehicle.compass.wait_for_sample(), vehicle.car.compass)[0]
    if heading is None:
        raise BenchError("the compass overflows, so the initial heading is unknown; check for magnets")
    return heading


def _build_setup(args: Namespace, vehicle: Vehicle) -> Setup:
    if waypoints := tuple((east, north) for east, north in args.waypoint):
        return Setup(compute_bearing(*waypoints[0]), vehicle.car, waypoints, stop_at_goal=True)
    bearing = _measure_heading(vehicle) if args.bearing is None else args.bearing
    return Setup(float(bearing % 360), vehicle.car)


def _open_camera(args: Namespace, vehicle: Vehicle, stack: ExitStack) -> CameraDriver | None:
    for driver in vehicle.auxiliary_drivers:
        if isinstance(driver, PerceptionDriver):
            return driver.start_camera(args.camera or _DEFAULT_CAMERA, args.camera_weights)
    return stack.enter_context(CameraDriver(args.camera)) if args.camera else None


def _drive_vehicle(args: Namespace, car: Car, spec: ControllerSpec, log_path: Path) -> None:
    from firmware.control_loop import ControlLoop
    from firmware.recorder import Recorder
    from hal.log import Header, LogWriter
    from models.control.replay_spec import compute_controller_hash
    from sonarbench_common.isolation import IsolatedPilot

    with ExitStack() as stack:
        vehicle = stack.enter_context(open_vehicle(args.machine, car, args.firmware))
        setup = _build_setup(args, vehicle)
        header = Header("drive", args.machine.kind, setup, spec.use, spec.params, str(spec.folder))
        header = header._replace(controller_hash=compute_controller_hash(spec.use))

        def create_pilot() -> Pilot:
            if spec.source_path:
                seed_generators(header.seed)  # makes the log replayable
            return Pilot(car, load_controller(spec, setup))

        pilot = (
            stack.enter_context(closing(IsolatedPilot(create_pilot))) if spec.source_path else create_pilot()
        )
        header = header._replace(states=pilot.states)
        camera = _open_camera(args, vehicle, stack)
        log = stack.enter_context(LogWriter(log_path, header))
        if car.compass and car.compass.offset == (0, 0):
            print("The compass isn't calibrated, so the heading may be inaccurate: see `calibrate`.")
        print(f"Driving on {setup.goal_heading:.1f}° with {spec.use} for {args.seconds:g} s", flush=True)
        if args.observer:
            args.observer.start_drive(header)
        control_loop = ControlLoop(vehicle, pilot, Recorder(log), camera, args.observer)
        try:
            end_reason = control_loop.run(args.seconds)
        except BaseException as error:
            end_reason = (
                _describe_failure(error) if isinstance(error, ControllerError) else classify_error(error)[1]
            )
            raise
        finally:
            statistics = control_loop.get_statistics()
            control_loop.recorder.finish_recording(
                {"ended": end_reason, "digest": str(control_loop.digest), "details": statistics}
            )
            log.close()
            print(", ".join(f"{name.replace('_', ' ')}: {value}" for name, value in statistics.items()))
            print(f"The log is {log.path}")
