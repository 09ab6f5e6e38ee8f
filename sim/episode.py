"""One run of a scenario, stepped tick by tick."""

import math
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from itertools import count
from typing import TYPE_CHECKING, Any, Self

import simpy

from hal import DEADLINE_US, ControllerError, Ping, SensorError, Signals, Wheels, trig
from hal.errors import FirmwareError
from hal.glitches import add_glitches, get_glitches
from hal.signals import NO_RESPONSE_PING
from sim.board import Board, LocalBoard
from sim.evaluation.checks import build_firmware_failure_check, validate_expected_states
from sim.evaluation.result import Check, Record, Result
from sim.evaluation.run_evaluator import RunEvaluator
from sim.faults.injector import FaultInjector
from sim.scenario import Scenario
from sim.sensors.beam import compute_max_echo_angle
from sim.sensors.camera import PerceptionModel
from sim.sensors.compass import SAMPLE_RATE_HZ, Compass
from sim.sensors.model import SensorModel
from sim.sensors.registry import SENSOR_MODELS
from sim.sensors.sonar import Sonar
from sim.world.layout import build_layout
from sim.world.physics import PhysicsWorld

if TYPE_CHECKING:
    from sim.camera.frame import CameraFrame

SimulationProcess = Generator[simpy.Event, None, None]
AuxiliarySignals = tuple[bytes | None, ...]
_SIMULTANEITY_US = 0.25  # events this close to a tick's start count as at its start


class Episode:
    """A context manager that steps one run. Iteration yields a `Record` per tick; `result` evaluates it.

    Pings, compass samples and fault windows are SimPy processes on one microsecond clock.

    Args:
        scenario: The scenario to run.
        board: The board that runs the controller. Defaults to a `LocalBoard` with the scenario's controller.

    Attributes:
        layout: The obstacles and the map, with the clutter expanded.
        world: The physics simulation.
        goal_tracker: The car's progress towards its goal.
        is_finished: Whether the run has ended.
        unanswered_signals: The signals on which the controller failed, or None.
        auxiliary_callback: If set, it is called with each tick's `Signals.auxiliary` before they are sent.

    Raises:
        BadInput: The map, start, goal, controller, weights, a sensor's class or an expected state is invalid.
        BenchError: The board failed to start.
    """

    def __init__(self, scenario: Scenario, board: Board | None = None) -> None:
        self._wall_start_time = time.perf_counter()
        self.scenario, self.board = scenario, board or LocalBoard()
        self.is_finished = False
        self._is_aborted = False
        self.unanswered_signals: Signals | None = None
        self.auxiliary_callback: Callable[[AuxiliarySignals], None] | None = None
        self._car = car = scenario.car.model
        self._failure: ControllerError | FirmwareError | None = None
        self._record: Record | None = None
        self._result: Result | None = None
        with ExitStack() as self._exit_stack:
            self._exit_stack.callback(self.board.close)
            self.layout = build_layout(scenario)
            variation = scenario.draw_variation()
            max_echo_limit = scenario.sensors.sonar.echo_limit + max(
                (variation[f"echo_limit.{name}"] for name in car.sonars), default=0.0
            )
            self.world = PhysicsWorld(
                scenario, self.layout, variation, compute_max_echo_angle(max_echo_limit)
            )
            self._exit_stack.callback(self.world.close)
            self._camera, self._segmentation_evaluator = None, None
            if scenario.car.camera and scenario.car.camera.has_segmentation:
                from sim.evaluation.segmentation import SegmentationEvaluator

                self._segmentation_evaluator = SegmentationEvaluator(scenario)
            if scenario.car.camera:
                from sim.camera.camera import Camera

                self._camera = Camera(scenario, self.layout, self.world.bodies.height)
            self._sonars = sonars = {name: Sonar(name, scenario, self.world) for name in car.sonars}
            self._slots = [(name, sonars.get(name)) for name in car.ping_order]
            # Defined by a board whose firmware pings on its own clock: it simulates a ping at each trigger.
            self._measure_ping: Callable[..., Ping] | None = getattr(self.board, "measure_ping", None)
            self._compass = Compass(scenario, self.world) if car.compass else None
            # A board that repeats a crashed run has these, so that no sensor's code runs again.
            self._recorded_signals: Iterator[AuxiliarySignals] | None = getattr(
                self.board, "recorded_signals", None
            )
            self._models = self._create_sensor_models()
            self._clock = simpy.Environment()
            self._fault_injector = FaultInjector(scenario, self._compass, self._models, self._clock)
            self._evaluator = RunEvaluator(scenario, self.world, self._fault_injector)
            self.goal_tracker = self._evaluator.goal_tracker
            if self._compass:
                self._clock.process(self._run_compass_sampling(self._compass))
            self._tick_count = max(math.ceil(scenario.duration * 1e6 / car.tick_us - 1e-6), 1)
            try:
                self._start_board()
                declared_states = getattr(self.board, "states", None)
                validate_expected_states(scenario, declared_states)
                if self._recorded_signals is None:  # a repeated run ends in its crash, and isn't evaluated
                    self._evaluator.start_monitors(declared_states)
            except (ControllerError, FirmwareError) as failure:
                self._failure, self.is_finished = failure, True
            self._clock.process(self._run_ping_loop())
            self._exit_stack = self._exit_stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_aborted |= not self.is_finished
        self.is_finished = True
        self._exit_stack.close()

    def __iter__(self) -> Iterator[Record]:
        return iter(self.step, None)

    def step(self) -> Record | None:
        """Advance the run by one tick.

        Returns:
            The tick's record, or None if the run has ended.

        Raises:
            BenchError: The board failed.
        """
        self._record, clock = None, self._clock
        try:
            # The events at the tick's start see the world before it advances to the tick's end.
            self.start_tick()
            if not self.is_finished:
                self.world.advance_tick()
            while not (self._record or self.is_finished):
                clock.step()
        except BaseException:
            self._is_aborted = self.is_finished = True
            raise
        return self._record

    def start_tick(self) -> None:
        """Process the events at the next tick's start, after which the board has that tick's signals."""
        clock = self._clock
        start_us = clock.now + _SIMULTANEITY_US
        while clock.peek() < start_us and not self.is_finished:
            clock.step()

    def result(self) -> Result:
        """Run the remaining ticks, and evaluate the run.

        Returns:
            The result, which is the same object on every call.

        Raises:
            RuntimeError: The episode raised an exception or was closed before its last tick.
            BenchError: The board failed.
        """
        while self.step():
            pass
        if self._is_aborted:
            raise RuntimeError(
                "the episode was aborted or closed before its last tick, so it can't be evaluated"
            )
        self._result = self._result or self._finish_run()
        return self._result

    def _start_board(self) -> None:
        self.board.start(self.scenario)

    def _create_sensor_models(self) -> dict[str, SensorModel]:
        sensors = () if self._recorded_signals else self._car.auxiliary_sensors
        try:
            return {
                sensor.name: SENSOR_MODELS[sensor.kind](sensor, self.scenario, self.world)
                for sensor in sensors
            }
        except SensorError as failure:
            self._failure, self.is_finished = failure, True
            return {}

    def _run_compass_sampling(self, compass: Compass) -> SimulationProcess:
        world, tick_us = self.world, self._car.tick_us
        while True:
            ticks_ahead = (world.time * 1e6 - self._clock.now) / tick_us
            heading_change = trig.wrap(world.pose.heading - world.previous_pose.heading)
            compass.sample_field(world.pose.heading - ticks_ahead * heading_change)
            yield self._clock.timeout(1e6 / SAMPLE_RATE_HZ)

    def _run_ping_loop(self) -> SimulationProcess:
        """Send each tick's signals before receiving the previous tick, so a serial board is never idle."""
        world, faults, board, timeout = self.world, self._fault_injector, self.board, self._clock.timeout
        evaluator, tick_us = self._evaluator, self._car.tick_us
        try:
            signals, echo = self._send_signals(0)
            for tick_number in count(1):
                truth = signals, world.pose, echo, world.clearance
                active_faults = faults.active_indices
                speed = math.dist(world.pose[:2], world.previous_pose[:2]) / world.tick_duration
                motion = speed, world.turn_rate, world.chassis.is_stopped
                camera_frame = (
                    self._capture_frame((tick_number - 1) * tick_us / 1e6) if self._camera else None
                )
                yield timeout(tick_us)
                is_last_tick = self._is_last_tick(tick_number)
                if not is_last_tick:
                    try:
                        signals, echo = self._send_signals(tick_number)
                    except SensorError as failure:  # the tick that the board already has is still recorded
                        self._failure, is_last_tick = failure, True
                self.unanswered_signals = truth[0]
                tick, self.unanswered_signals = board.receive(), None
                self._record = Record(tick, *truth, world.contact, active_faults, camera_frame, *motion)
                evaluator.add_record(self._record)
                if is_last_tick:
                    break
                self._apply_wheel_commands(tick.wheels, tick_number * tick_us / 1e6)
        except (FirmwareError, SensorError) as failure:
            self._failure, self.unanswered_signals = failure, None
        except ControllerError as failure:
            self._failure = self._failure or failure  # a sensor's timeout also fails the pending step
        self.is_finished = True

    def _is_last_tick(self, tick_number: int) -> bool:
        world = self.world
        return (
            self.goal_tracker.update_arrival(world) or tick_number == self._tick_count or bool(world.failure)
        )

    def _apply_wheel_commands(self, wheels: Wheels, now: float) -> None:
        apply_faults, (left, right) = self._fault_injector.apply_faults, wheels
        self.world.chassis.set_wheel_commands(
            Wheels(apply_faults("left_wheel", left, now), apply_faults("right_wheel", right, now))
        )

    def _send_signals(self, tick_index: int) -> tuple[Signals, float | None]:
        car, faults, compass = self._car, self._fault_injector, self._compass
        now, (name, sonar) = tick_index * car.tick_us / 1e6, self._slots[tick_index % len(self._slots)]
        measure_ping = self._measure_ping
        ping = (
            measure_ping(name, now, self._simulate_ping) if measure_ping else self._simulate_ping(name, now)
        )
        if car.deadline_us < DEADLINE_US and ping.delay_us + ping.width_us > car.deadline_us:
            width_us = car.deadline_us - ping.delay_us
            truncated_ping = Ping(False, ping.delay_us, width_us) if width_us > 0 else NO_RESPONSE_PING
            ping = add_glitches(truncated_ping, get_glitches(ping))
        signals = Signals(
            ping,
            faults.apply_faults("compass", compass.registers, now) if compass else None,
            self._sample_auxiliary_sensors(now) if car.auxiliary_sensors else (),
        )
        self.board.send(signals)
        return signals, sonar.true_range if sonar else None

    def _simulate_ping(self, name: str, now: float) -> Ping:
        sonar, faults = self._sonars.get(name), self._fault_injector
        true_ping = sonar.simulate_ping(now) if sonar else NO_RESPONSE_PING
        ping = faults.apply_faults(name, true_ping, now)
        channel = faults.sonar_channel
        if channel.has_ghost_echo and sonar:
            sonar.end_pulse()
        channel.previous_ping, channel.has_ghost_echo = true_ping, False
        return ping

    def _sample_auxiliary_sensors(self, now: float) -> AuxiliarySignals:
        if self._recorded_signals:
            return next(self._recorded_signals, (None,) * len(self._car.auxiliary_sensors))
        apply_faults = self._fault_injector.apply_faults
        signals = tuple(
            [apply_faults(name, model.simulate_signal(), now) for name, model in self._models.items()]
        )
        if self.auxiliary_callback:
            self.auxiliary_callback(signals)
        return signals

    def _capture_frame(self, now: float) -> "CameraFrame | None":
        """Return the camera's frame if one is due at `now`, segmented if it has weights or perception."""
        assert self._camera
        frame = self._camera.capture_frame(self.world.pose, now, self._fault_injector.apply_faults)
        if frame and self._segmentation_evaluator:
            predicted_labels = self._segmentation_evaluator.segment_frame(frame.images, frame.labels, now)
            return frame._replace(predicted_labels=predicted_labels)
        if frame and isinstance(perception := self._models.get("camera"), PerceptionModel):
            return frame._replace(floor_mask=perception.perceive_frame(frame.images, now))
        return frame

    def _finish_run(self) -> Result:
        """Collect the checks of the segmentation and the board, unless the run failed, and evaluate it."""
        duration = self._evaluator.duration
        extra_checks: list[Check] = []
        board_details: dict[str, Any] = {}
        if not self._failure:
            try:
                board_checks, board_details = self.board.finish()
            except FirmwareError as failure:
                board_checks = [build_firmware_failure_check(failure, duration)]
            except ControllerError as failure:
                self._failure, board_checks = failure, []
            if self._segmentation_evaluator:
                extra_checks += self._segmentation_evaluator.evaluate_checks(duration)
            extra_checks += board_checks
        return self._evaluator.build_result(
            failure=self._failure,
            extra_checks=extra_checks,
            controller_name=getattr(self.board, "controller_name", None) or self.scenario.controller_spec.use,
            board_kind=self.board.kind,
            board_details=board_details,
            wall_seconds=time.perf_counter() - self._wall_start_time,
        )
