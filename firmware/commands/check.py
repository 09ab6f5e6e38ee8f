"""Print live sensor readings, then turn each wheel. Use it at first power-up, with the wheels raised.

Exit status 1 if any fitted sensor misses a reading, or an encoder doesn't follow its wheel.
"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, islice

from firmware import pins
from firmware.commands import options
from firmware.drivers.registry import allocate_connections
from firmware.vehicle import Vehicle, open_vehicle
from hal import STOP, Car, Decoder, Frame, SensorError, Signals, Wheels
from hal.frame import Reading, SensorValue
from hal.sensors.encoders import ENCODER_NAMES
from sonarbench_common.exit_status import ExitStatus

_WHEEL_TEST_COMMANDS = {
    "left wheel forwards": Wheels(0.5, 0),
    "left wheel backwards": Wheels(-0.5, 0),
    "right wheel forwards": Wheels(0, 0.5),
    "right wheel backwards": Wheels(0, -0.5),
    "both at rest": STOP,
}
_COMMAND_DURATION = 1.2
_LINE_INTERVAL = 0.3
_MAX_NO_ECHO_PULSE = 0.25  # clones hold the echo pin high for up to 0.2 s
_MAX_FROZEN_DURATION = 2.0  # a compass's noise is a count or two on each axis


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--seconds",
        type=options.make_number_parser(0.3, 3600),
        default=10,
        help="how long to print readings (default: 10)",
    )
    parser.add_argument("--no-wheels", action="store_true", help="skip the wheel test")
    options.add_car_option(parser)
    options.add_firmware_option(parser)


def execute_command(args: Namespace) -> int:
    car = options.load_selected_car(args.car)
    if car.camera:
        print("The camera isn't checked here: `drive` checks it before the car moves.")
        car = replace(car, devices={key: config for key, config in car.devices.items() if key != "camera"})
    try:
        with (
            options.locate_sensor_errors(args.car),
            open_vehicle(args.machine, car, args.firmware) as vehicle,
        ):
            if not args.no_wheels:
                print(f"The wheels will turn in {args.seconds:g} s: keep them off the floor.")
            tick_count = max(round(args.seconds / car.tick), len(car.ping_order))
            samples, frames = _print_sensor_readings(vehicle, car, tick_count)
            encoder_problems = [] if args.no_wheels else _run_wheel_test(vehicle, car)
            chip = vehicle.compass and vehicle.compass.chip
    except SensorError as error:
        print(f"{error.details}error: a sensor failed: {error}", file=sys.stderr)
        return ExitStatus.FAILED
    read_method = "their interrupts" if args.machine.has_interrupts else "polling"
    print(f"The sonars were read by {read_method}." + (f" The compass is the {chip.name}." if chip else ""))
    problems = [
        *_find_sonar_problems(frames, car),
        *(_find_compass_problems(samples, frames, car.tick) if car.compass else ()),
        *_find_silent_sensors(samples, car),
        *encoder_problems,
    ]
    print("\n".join(problems) or "Every sensor answers.")
    return ExitStatus.FAILED if problems else ExitStatus.PASSED


def _print_sensor_readings(vehicle: Vehicle, car: Car, tick_count: int) -> tuple[list[Signals], list[Frame]]:
    names = [name for name in car.sensor_names if car.has_sensor(name)]
    widths = [max(13, len(name) + 1) for name in names]
    print("".join(map(str.rjust, names, widths)))
    decoder, samples, frames = Decoder(car), [], []
    for signals in islice(vehicle.iter_signals(), tick_count):
        samples.append(signals)
        frames.append(frame := decoder.decode_signals(signals))
        if len(frames) % max(round(_LINE_INTERVAL / car.tick), 1) == 0:
            cells = {
                name: reading.status if reading.range is None else f"{reading.range:.3f} m"
                for name, reading in zip(car.sonar_names, frame.sonars, strict=True)
            }
            cells["compass"] = "none" if frame.heading is None else f"{frame.heading:.1f}°"
            cells |= {name: _format_reading(reading) for name, reading in frame.sensors.items()}
            print("".join(map(str.rjust, (f" {cells[name]}" for name in names), widths)), flush=True)
    return samples, frames


def _format_reading(reading: SensorValue) -> str:
    if isinstance(reading, tuple):
        return ",".join(map(_format_reading, reading))
    return f"{reading:.3f}" if isinstance(reading, float) else str(reading).lower()


def _run_wheel_test(vehicle: Vehicle, car: Car) -> list[str]:
    """Turn each wheel in both directions, and return the problems of the encoders."""
    decoder, signals, problems = Decoder(car), vehicle.iter_signals(), {}
    for description, wheels in _WHEEL_TEST_COMMANDS.items():
        print(f"Now: {description}", flush=True)
        counts = []
        for _ in range(round(_COMMAND_DURATION / car.tick)):
            vehicle.servos.set_wheels(wheels)
            counts.append(decoder.decode_signals(next(signals)).encoders)
        first_counts, last_counts = counts[len(counts) // 4], counts[-1]  # after the previous command's lag
        for side, name in enumerate(ENCODER_NAMES):
            if first_counts and last_counts and wheels[side]:
                change = last_counts[side] - first_counts[side]
                if change * wheels[side] <= 0:
                    problems[name] = _describe_encoder_problem(car, name, change, description)
    print("If the wrong wheel turned, swap the servos' `pin`s in the car file.")
    print("If one turned in reverse, change its `reversed`. If one moved at rest, run `calibrate`.")
    return list(problems.values())


def _describe_encoder_problem(car: Car, name: str, change: int, command_description: str) -> str:
    hint = (
        f"if the wheel turned that way, change `encoders.{name.removesuffix('_encoder')}_reversed`"
        if change
        else f"check its 3.3 V supply, {allocate_connections(car)[name].format_wires()}"
    )
    return f"{name}: {change} counts with the {command_description}; {hint}"


def _find_silent_sensors(samples: list[Signals], car: Car) -> Iterator[str]:
    for index, (name, connection) in enumerate(allocate_connections(car).items()):
        if silent_count := sum(signals.auxiliary[index] is None for signals in samples):
            hint = f"; check its supply, {connection.format_wires()}" if connection.wires else ""
            yield f"{name}: no answer to {silent_count} of {len(samples)} reads{hint}"


def _find_sonar_problems(frames: list[Frame], car: Car) -> Iterator[str]:
    for name, trigger, echo, _ in (channel for channel in pins.get_channels(car) if channel.is_wired):
        index = car.sonar_names.index(name)
        readings = [frame.sonars[index] for frame in frames if frame.fresh == index]
        statuses = [reading.status for reading in readings]
        if no_response_count := statuses.count("no_response"):
            yield (
                f"{name}: no answer to {no_response_count} of {len(statuses)} pings; "
                f"check its 5 V supply, its trigger on {trigger} and its echo on {echo}"
            )
        if _is_stuck_high(readings):
            yield f"{name}: its echo on {echo} stays high; switch the sensor off and on"


def _is_stuck_high(readings: list[Reading]) -> bool:
    """Whether a ping was `busy` other than during the long pulse that a clone gives for no echo."""
    last_reading = None
    for reading in readings:
        if reading.status != "busy":
            last_reading = reading
        elif (
            not last_reading
            or last_reading.status != "no_echo"
            or reading.time - last_reading.time > _MAX_NO_ECHO_PULSE
        ):
            return True
    return False


def _find_compass_problems(samples: list[Signals], frames: list[Frame], tick: float) -> Iterator[str]:
    no_response_count = sum(signals.compass is None for signals in samples)
    if no_response_count:
        yield (
            f"compass: no chip answers {no_response_count} of {len(samples)} reads; "
            "check its 3.3 V supply, SCL on P9_19 and SDA on P9_20"
        )
    if overflow_count := sum(frame.heading is None for frame in frames) - no_response_count:
        yield f"compass: {overflow_count} of {len(samples)} readings overflow; keep magnets and motors away"
    duration = tick * max(len(list(run)) for _, run in groupby(signals.compass for signals in samples))
    if not (no_response_count or overflow_count) and duration >= _MAX_FROZEN_DURATION:
        yield f"compass: one reading lasted {duration:.1f} s, so it isn't measuring; switch it off and on"
