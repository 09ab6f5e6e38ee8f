"""An episode whose car is moved by a `firmware` command."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from statistics import fmean
from typing import Any

from firmware import pins
from firmware.drivers.servos import convert_pulse_to_command
from hal import STOP, ControllerError, Decoder, Ping, Signals, Tick, Wheels
from hal.car import Servo
from hal.errors import BadInput, BenchError, FirmwareError
from hal.log import Header
from hal.signals import NO_RESPONSE_PING
from hal.step import round_command
from hil.adapter.echo_generator import Pulse, convert_ping_to_pulse
from hil.dry_run.calibration import CalibrationEvaluator
from hil.dry_run.machine import SlotInput, SlotOutput
from hil.dry_run.process import Command, CommandExit, CommandProcess
from sim.episode import Episode
from sim.evaluation.result import Check, Result
from sim.scenario import Scenario
from sonarbench_common.exit_status import ExitStatus

_MIN_PULSE_NS = 400_000  # a servo ignores shorter ones


class CommandBoard:
    """The episode's `Board`. Its ticks are `drive`'s own; for the other commands it decodes the signals.

    Attributes:
        header: The header of `drive`'s log, which has the car file and the controller that it used.
        signals: Those of the last slot's tick.
        wheels: The mean command on the PWM pins during the last slot, for the car's true servos.
    """

    kind = "virtual"
    states: tuple[str, ...] | None = None

    def __init__(self, command: Command, details: dict[str, Any]) -> None:
        self.command, self.controller_name, self._details = command, command.name, details
        self.header: Header | None = None
        self.process: CommandProcess | None = None
        self.wheels = STOP
        self.stop_reason = "the scenario's duration had elapsed"
        self._ticks: deque[Tick | Exception] = deque()
        self._last_pings: dict[str, Ping] = {}

    def start(self, scenario: Scenario) -> None:
        self._car, self._no_echo_width_us = scenario.car.model, scenario.sensors.sonar.no_echo_pulse * 1e6
        self._decoder, self._pads = Decoder(self._car), pins.get_car_pads(self._car)

    def start_command(self, initial_input: SlotInput) -> None:
        """Run the command up to its first ping. Raise the error of its exit status if it exits before."""
        self.process = CommandProcess(self.command, self._car, initial_input)
        self.header = self.process.receive_output(lambda *_: Pulse(0)).header
        if command_exit := self.process.exit:
            error_types = {ExitStatus.FAILED: ControllerError, ExitStatus.BAD_INPUT: BadInput}
            raise error_types.get(ExitStatus(command_exit.status), BenchError)(
                self._describe_exit(command_exit)
            )
        if self.header:
            self.states, self.controller_name = self.header.states, self.header.controller

    def measure_ping(self, sonar: str, time: float, simulate_ping: Callable[[str, float], Ping]) -> Ping:
        """Return a placeholder: the pings are simulated during `send`, at the firmware's triggers."""
        self._slot_sonar, self._simulate_ping = sonar, simulate_ping
        return NO_RESPONSE_PING

    def send(self, signals: Signals) -> None:
        """Run the command through one slot, in which the world has `signals`, and queue that slot's tick."""
        assert self.process
        output = self.process.run_slot(SlotInput(signals.compass, signals.auxiliary), self._simulate_pulse)
        servos = self._car.left_servo, self._car.right_servo
        self.wheels = Wheels(*(self._compute_mean_command(servo, output) for servo in servos))
        self.signals = signals._replace(ping=self._last_pings.get(self._slot_sonar, NO_RESPONSE_PING))
        if self.header:
            tick, self.signals = output.ticks[0] if len(output.ticks) == 1 else (None, self.signals)
            self._ticks.append(tick or self._wait_for_failure(len(output.ticks)))
        else:
            number, frame = self._decoder.tick_count, self._decoder.decode_signals(self.signals)
            self._ticks.append(Tick(number, frame, round_command(self.wheels)))

    def receive(self) -> Tick:
        if isinstance(tick := self._ticks.popleft(), Exception):
            raise tick
        return tick

    def finish(self) -> tuple[list[Check], dict[str, Any]]:
        assert self.process
        command_exit = self.process.stop_command(self.stop_reason, interrupt=not self.header)
        status, message = command_exit.status, self._describe_exit(command_exit)
        return [Check("command", not status, 0, status, message)], {}

    def get_details(self) -> dict[str, Any]:
        command_exit = self.process and self.process.exit
        exit_details = command_exit and {
            "exit_status": command_exit.status,
            "output": command_exit.output_lines,
        }
        return self._details | (exit_details or {})

    def close(self) -> None:
        if self.process:
            self.process.close()

    def _simulate_pulse(self, sonar: str, time: float) -> Pulse:
        ping = self._last_pings[sonar] = self._simulate_ping(sonar, time)
        return convert_ping_to_pulse(ping, self._no_echo_width_us)

    def _compute_mean_command(self, servo: Servo, output: SlotOutput) -> float:
        channel = self._pads[servo.pin].bit
        commands = [
            min(max(convert_pulse_to_command(servo, widths[channel]), -1), 1)
            * (widths[channel] >= _MIN_PULSE_NS)
            for widths in output.pulse_widths_ns
        ]
        return fmean(commands or [0.0])

    def _wait_for_failure(self, tick_count: int) -> Exception:
        """Return the cause of a slot without exactly one tick. The command's own error is the best one."""
        assert self.process
        command_exit = self.process.stop_command("the firmware missed its slot", interrupt=False)
        if not command_exit.status:
            return FirmwareError(f"the command completed {tick_count} ticks in one slot, and not 1")
        error_type = ControllerError if command_exit.status == ExitStatus.FAILED else FirmwareError
        return error_type(self._describe_exit(command_exit))

    def _describe_exit(self, command_exit: CommandExit) -> str:
        message, lines = (
            f"`firmware {self.command.name}` exited with {command_exit.status}",
            command_exit.output_lines,
        )
        errors = [line.removeprefix("error: ") for line in lines if line.startswith("error: ")]
        return f"{message}: {(errors or lines)[-1]}" if command_exit.status and lines else message


class DryRunEpisode(Episode):
    """The board runs each slot before the world does, so the wheels follow that slot's own PWM pulses."""

    board: CommandBoard

    def _start_board(self) -> None:
        self.board.start(self.scenario)
        command = self.board.command
        self._calibration_evaluator = (
            CalibrationEvaluator(self.scenario, self.world, command.arguments)
            if command.name == "calibrate"
            else None
        )
        if command.name == "check":
            self.world.chassis.raise_wheels()
        if command.name == "drive":
            self._tick_count = min(
                self._tick_count, max(round(command.arguments.seconds / self._car.tick), 1)
            )
        if not self.is_finished:
            self.start_tick()  # takes the first compass sample, and opens the faults that start at 0
            registers = self._compass.registers if self._compass else None
            compass = self._fault_injector.apply_faults("compass", registers, 0.0)
            self.board.start_command(SlotInput(compass, self._sample_auxiliary_sensors(0.0)))

    def _send_signals(self, tick_index: int) -> tuple[Signals, float | None]:
        echo = super()._send_signals(tick_index)[1]
        if tick_index == 0:  # the loop sets the commands of each later tick
            self._apply_wheel_commands(STOP, 0.0)
        return self.board.signals, echo

    def _apply_wheel_commands(self, wheels: Wheels, now: float) -> None:
        super()._apply_wheel_commands(self.board.wheels, now)

    def _is_last_tick(self, tick_number: int) -> bool:
        assert self.board.process
        has_ended = super()._is_last_tick(tick_number) if self.board.header else bool(self.world.failure)
        if has_ended and tick_number < self._tick_count:
            self.board.stop_reason = f"the car {self.world.failure or 'reached the goal'}"
        return has_ended or bool(self.board.process.exit)

    def _finish_run(self) -> Result:
        result = super()._finish_run()
        checks, details = result.checks, self.board.get_details()
        if not self.board.header:  # a fault's window is meant for a drive, and may open after this command
            checks = [check for check in checks if check.tested]
            if untested_names := [check.name for check in result.checks if not check.tested]:
                details["faults not reached"] = ", ".join(untested_names)
        elif any(check.name == "reach_goal" for check in result.failures) and (
            hints := self._find_goal_hints()
        ):
            details["hint"] = "; ".join(hints)
        if self._calibration_evaluator and details.get("exit_status") == 0:
            calibration_checks, calibration_details = self._calibration_evaluator.evaluate_car_file()
            checks, details = checks + calibration_checks, details | calibration_details
        return replace(result, checks=checks, details=details)

    def _find_goal_hints(self) -> list[str]:
        """Return the options with which `drive` would have had the scenario's mission."""
        arguments, setup = self.board.command.arguments, self.scenario.setup
        hints = []
        if arguments.seconds < self.scenario.duration:
            hints.append(
                f"`drive` ran for {arguments.seconds:g} s, so pass --seconds {self.scenario.duration:g}"
            )
        if not arguments.waypoint and self._car.compass and (setup.waypoints or arguments.bearing is None):
            options = " ".join(f"--waypoint {east:g} {north:g}" for east, north in setup.waypoints)
            hints.append(f"the scenario's goal is {options or f'--bearing {setup.goal_heading:g}'}")
        return hints
