"""Options that several commands share."""

import logging
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from firmware import install_paths, pins
from firmware.drivers.registry import allocate_connections
from firmware.pru import SONAR_ELF
from hal import Car
from hal.errors import InvalidValueError
from sonarbench_common.car_file import load_car_with_document

logger = logging.getLogger(__name__)


def make_number_parser(minimum: float, maximum: float) -> Callable[[str], float]:
    def parse_number(text: str) -> float:
        try:
            if minimum <= float(text) <= maximum:
                return float(text)
        except ValueError:
            pass
        raise ArgumentTypeError(f"expected a number from {minimum:g} to {maximum:g}, not {text}")

    return parse_number


def add_car_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--car", type=Path, metavar="FILE", help="the car file (default: the deployed one, else ./car.yaml)"
    )


def add_firmware_option(parser: ArgumentParser) -> None:
    deployed_path = install_paths.DEPLOYED_DIRECTORY / install_paths.FIRMWARE_FILE_NAME
    default_path = deployed_path if deployed_path.exists() else SONAR_ELF
    parser.add_argument(
        "--firmware",
        type=Path,
        default=default_path,
        metavar="ELF",
        help="the PRU0 program (default: the deployed one)",
    )


def resolve_car_path(path: Path | None) -> Path:
    return (
        path
        or (install_paths.DEPLOYED_DIRECTORY if install_paths.DEPLOYED_DIRECTORY.is_dir() else Path())
        / install_paths.CAR_FILE_NAME
    )


@contextmanager
def locate_sensor_errors(path: Path | None) -> Iterator[None]:
    """Convert an `InvalidValueError` about a user's sensor to a `BadInput` at its line in the car file."""
    try:
        yield
    except InvalidValueError as error:
        if error.key[:1] != ("sensors",):
            raise
        raise load_car_with_document(resolve_car_path(path))[1].locate_error(error) from None


def get_pin_check(is_bench: bool) -> Callable[[Car], object]:
    """Return the function that raises `InvalidValueError` if a real bench, or a real car, lacks pins."""
    return pins.require_real_bench_pins if is_bench else allocate_connections


def load_selected_car(path: Path | None, check_pins: Callable[[Car], object] = allocate_connections) -> Car:
    """Load the car file, or the default car if `path` is None and no default file exists.

    `check_pins` raises `InvalidValueError` if the car can't be wired. The default is for a real car.
    """
    if path is None and not resolve_car_path(None).exists():
        logger.info("using the default car, since there is no %s", resolve_car_path(None))
        return Car()
    logger.info("reading the car from %s", resolve_car_path(path))
    car, document = load_car_with_document(resolve_car_path(path))
    try:
        check_pins(car)
    except InvalidValueError as error:
        raise document.locate_error(error) from None
    return car
