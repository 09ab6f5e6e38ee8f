"""`python -m firmware`, also installed as `sonarbench-firmware`."""

import argparse
import signal
from collections.abc import Sequence
from typing import NoReturn

from firmware.commands import agent, build, calibrate, check, doctor, drive, overlay, wiring
from firmware.drivers.platform_io import Machine
from sonarbench_common.exit_status import run_command
from sonarbench_common.verbosity import VERBOSE_FLAGS, VERBOSE_HELP, configure_logging

# Each module defines `add_arguments(parser)` and `execute_command(args)`, which returns the exit status.
# Its docstring is the help text.
COMMANDS = {
    "doctor": doctor,
    "check": check,
    "calibrate": calibrate,
    "drive": drive,
    "agent": agent,
    "build": build,
    "overlay": overlay,
    "wiring": wiring,
}


def parse_arguments(argv: Sequence[str] | None, machine: Machine | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="sonarbench-firmware", description="Build the firmware, and run it on the BeagleBone."
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        description = module.__doc__ or ""
        subparser = subparsers.add_parser(name, help=description.partition("\n")[0], description=description)
        subparser.set_defaults(execute_command=module.execute_command, machine=machine or Machine())
        module.add_arguments(subparser)
        subparser.add_argument(*VERBOSE_FLAGS, action="count", default=0, help=VERBOSE_HELP)
    return parser.parse_args(argv)


def execute_arguments(args: argparse.Namespace) -> NoReturn:
    configure_logging(args.verbose)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # stop on SSH disconnection, even under `nohup`
    run_command(lambda: args.execute_command(args))


def main(argv: Sequence[str] | None = None, machine: Machine | None = None) -> NoReturn:
    execute_arguments(parse_arguments(argv, machine))


if __name__ == "__main__":
    main()
