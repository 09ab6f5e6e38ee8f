"""Confirm that a car's overlay is live, before anything is connected to the board's headers."""

from argparse import ArgumentParser, Namespace

from firmware.commands import options
from hal.errors import BenchError
from sonarbench_common.exit_status import ExitStatus


def add_arguments(parser: ArgumentParser) -> None:
    options.add_car_option(parser)


def execute_command(args: Namespace) -> int:
    from firmware.probes import HARDWARE_DESCRIPTIONS, check_hardware

    errors = check_hardware(args.machine, options.load_selected_car(args.car), is_bench=False)
    for component, error in errors.items():
        if error:
            raise BenchError(error)
        print(f"ok    {component:<16} {HARDWARE_DESCRIPTIONS.get(component, 'found')}")
    print("\nThe overlay is live. Switch the board off, and connect the car.")
    return ExitStatus.PASSED
