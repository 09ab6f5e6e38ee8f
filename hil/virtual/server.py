"""Boots a virtual board in this process, and serves requests until it is terminated."""

import logging
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from firmware.agent.request_handler import BoardConfig
from firmware.agent.server import Agent
from firmware.drivers.compass import CompassDriver
from hal import Car
from hil.virtual.clock import WallClockMachine
from hil.virtual.transports import PtyTcpTransport, ThrottledTransport
from sonarbench_common.exit_status import run_command
from sonarbench_common.verbosity import configure_logging


def serve_virtual_board(
    transport: PtyTcpTransport, car: Car | None, accepts_code: bool, on_ready: Callable[[], None]
) -> NoReturn:
    """The jumpers are fixed for `car`, as on a real bench. If it is None, they follow each run's car."""
    with tempfile.TemporaryDirectory(prefix="sonarbench-") as root:
        machine = WallClockMachine(Path(root), car or Car())
        compass_driver = CompassDriver(machine)  # its wait compiles the emulator before a host can time out

        def measure_compass(signal: bytes | None) -> bytes | None:
            machine.compass.load_signal(signal)
            return compass_driver.read_sample()

        agent = Agent(
            BoardConfig(
                machine,
                car or Car(),
                accepts_code,
                machine.set_realtime,
                machine.randomize_state,
                None if car else machine.connect_jumpers,
                machine.serialize_snapshot,
                measure_compass,
            ),
            ThrottledTransport(transport, machine),
        )
        on_ready()
        agent.serve_forever()


def _serve_parent_process() -> NoReturn:
    def terminate_on_stdin_eof() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    def print_url() -> None:
        print(transport.urls[0], flush=True)
        os.dup2(2, 1)

    verbosity, log_descriptor = map(int, sys.argv[1:])
    if verbosity:
        configure_logging(verbosity, logging.StreamHandler(os.fdopen(log_descriptor, "w")))
    threading.Thread(target=terminate_on_stdin_eof, daemon=True).start()
    transport = PtyTcpTransport()
    serve_virtual_board(transport, None, accepts_code=True, on_ready=print_url)


if __name__ == "__main__":
    run_command(_serve_parent_process)
