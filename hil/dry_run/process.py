"""Runs a `firmware` command in a child process, one slot at a time."""

import os
import signal
import sys
from argparse import Namespace
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TextIO

from firmware.__main__ import execute_arguments
from firmware.drivers.registry import SENSOR_DRIVERS
from hal import Car
from hal.errors import BenchError
from hil.adapter.echo_generator import Pulse
from hil.dry_run.machine import PingRequest, SimulatedUserSensorDriver, SlotInput, SlotOutput, WorldMachine
from sonarbench_common.isolation import STOP_TIMEOUT
from sonarbench_common.processes import ChildProcess, describe_exit_code, stop_processes

_MAX_OUTPUT_LINES = 20


class Command(NamedTuple):
    """A `firmware` command and its board.

    Attributes:
        name: "drive", "check" or "calibrate".
        arguments: Its parsed arguments.
        compass_chip: A key of `COMPASS_CHIPS`.
        stdout_descriptor: The file descriptor that receives its standard output.
    """

    name: str
    arguments: Namespace
    compass_chip: str
    stdout_descriptor: int


class CommandExit(NamedTuple):
    status: int
    output_lines: list[str]  # the last ones, of both streams
    last_output: SlotOutput


class CommandProcess:
    """The caller must `close` it.

    Attributes:
        exit: Set once the command has exited.
    """

    def __init__(self, command: Command, car: Car, initial_input: SlotInput) -> None:
        self.exit: CommandExit | None = None
        self._root = TemporaryDirectory(prefix="sonarbench-")

        def run_command(connection: Connection) -> None:
            machine = WorldMachine(
                Path(self._root.name), car, command.compass_chip, connection, initial_input
            )
            connection.send(_execute_command(command, machine))

        self._process = ChildProcess(run_command, new_session=True)

    def run_slot(self, slot_input: SlotInput, get_pulse: Callable[[str, float], Pulse]) -> SlotOutput:
        self._process.connection.send(slot_input)
        return self.receive_output(get_pulse)

    def receive_output(self, get_pulse: Callable[[str, float], Pulse]) -> SlotOutput:
        """Respond to pings until the slot ends or the command exits. Raise `BenchError` if it is killed."""
        connection = self._process.connection
        try:
            while isinstance(message := connection.recv(), PingRequest):
                connection.send(get_pulse(*message))
        except (EOFError, ConnectionError):
            raise BenchError(f"the command's process {describe_exit_code(self._process.kill())}") from None
        if isinstance(message, CommandExit):
            self.exit = message
            return message.last_output
        return message

    def stop_command(self, reason: str, interrupt: bool) -> CommandExit:
        """Freeze the world, and wait for the exit. `drive` stops by itself; the others need `interrupt`."""
        self._request_stop(reason, interrupt)
        while not self.exit:
            self.receive_output(lambda *_: Pulse(0))
        return self.exit

    def close(self) -> None:
        with self._root:
            self._request_stop("interrupted", interrupt=True)
            stop_processes([self._process], 0 if self.exit else STOP_TIMEOUT)

    def _request_stop(self, reason: str, interrupt: bool) -> None:
        if self.exit:
            return
        if interrupt:  # first, or the command would report the frozen world's silent sonars
            self._process.send_signal(signal.SIGTERM)
        with suppress(OSError):
            self._process.connection.send(reason)


class _TeeStream:
    """Writes to `stream`, and appends each complete line to `lines`."""

    def __init__(self, stream: TextIO, lines: deque[str]) -> None:
        self._stream, self._lines, self._partial_line = stream, lines, ""

    def write(self, text: str) -> int:
        *lines, self._partial_line = (self._partial_line + text).split("\n")
        self._lines.extend(filter(None, lines))
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _execute_command(command: Command, machine: WorldMachine) -> CommandExit:
    lines: deque[str] = deque(maxlen=_MAX_OUTPUT_LINES)
    os.dup2(command.stdout_descriptor, 1)
    stdout = os.fdopen(1, "w", buffering=1, errors="replace", closefd=False)
    sys.stdout, sys.stderr = _TeeStream(stdout, lines), _TeeStream(sys.stderr, lines)
    SENSOR_DRIVERS["user"] = SENSOR_DRIVERS["camera"] = SimulatedUserSensorDriver
    command.arguments.machine = command.arguments.observer = machine
    try:
        execute_arguments(command.arguments)
    except SystemExit as exit_request:
        sys.stderr.flush()
        return CommandExit(int(exit_request.code or 0), list(lines), machine.pop_output())
