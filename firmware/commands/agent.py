"""Serve a host's `hil run` and tests over a serial port, on a bench board."""

import sys
from argparse import ArgumentParser, Namespace
from importlib import import_module

from firmware.commands import options
from models.control import BUILT_IN
from sonarbench_common.exit_status import ExitStatus


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--port", default="/dev/ttyGS0", help="%(default)s is USB, and /dev/ttyS4 is UART4")
    options.add_car_option(parser)


def execute_command(args: Namespace) -> int:
    from firmware.agent.request_handler import BoardConfig
    from firmware.agent.serial_transport import SerialTransport
    from firmware.agent.server import Agent

    config = BoardConfig(args.machine, options.load_selected_car(args.car))
    # Import at start-up: on the board, importing NumPy takes longer than the host's timeout.
    for import_path in ("numpy.random", *BUILT_IN.values()):
        import_module(import_path.partition(":")[0])
    agent = Agent(config, SerialTransport(args.port))
    try:
        print(f"The agent is listening on {args.port}", file=sys.stderr, flush=True)
        agent.serve_forever()
    except KeyboardInterrupt:
        return ExitStatus.PASSED
