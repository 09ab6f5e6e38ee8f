"""The `fsm` controller's states and transitions, and the order of work in one tick."""

from hal import STOP, TICK, Frame, Setup, Wheels, trig
from models.control.fsm.beam import BeamBuilder
from models.control.fsm.bumper_monitor import BumperMonitor
from models.control.fsm.camera_map import CameraObstacleMap
from models.control.fsm.coverage import CoverageTracker
from models.control.fsm.dimensions import (
    compute_planning_radius,
    convert_to_ticks,
    get_forward_sonars,
    validate_front_coverage,
)
from models.control.fsm.estimator import StateEstimator
from models.control.fsm.mission import Mission
from models.control.fsm.navigator import Navigator
from models.control.fsm.obstacle_map import ObstacleMap
from models.control.fsm.reversal import Reversal
from models.control.fsm.sonar_health import Reliability
from models.control.fsm.steering import Steering

STOP_STATES = ("no_sonar", "no_compass", "wheel_failed", "boxed_in", "arrived")
TRANSITIONS = {
    "go_to_goal": ("pre_wall_follow", "reversing", *STOP_STATES),
    "pre_wall_follow": ("wall_follow", "go_to_goal", "reversing", *STOP_STATES),
    "wall_follow": ("pre_wall_follow", "go_to_goal", "reversing", *STOP_STATES),
    "reversing": ("pre_wall_follow", "go_to_goal", *STOP_STATES),
    **{state: ("go_to_goal", *(other for other in STOP_STATES if other != state)) for state in STOP_STATES},
}

_PLANNING_PERIOD = 0.15  # seconds between two choices of the course
_MIN_STARTUP_TICKS = 10  # the car is stationary for these first ticks, and for two sweeps
_RETRY_PERIOD, _PROBE_DURATION = 3.0, 0.24
_ALIGNMENT_TOLERANCE, _SHARP_TURN_ANGLE = 25.0, 70.0
_SCAN_TOLERANCE = 8.0  # a scan within this angle of its heading may change direction
_MAX_DRIVING_ERROR = 1.5 * _ALIGNMENT_TOLERANCE  # further off course, the car turns in place
_MAX_ARC_TURN = 100.0  # up to this angle, a turn that would hit with a rear corner is driven as an arc
_BRAKING_MARGIN_RADII = 0.5
# Reading an enumeration's member is slow on Python 3.11.
_UNUSABLE, _UNCONFIRMED = Reliability.UNUSABLE, Reliability.UNCONFIRMED
_NEEDS_CONFIRMATION, _TRUSTED = Reliability.NEEDS_CONFIRMATION, Reliability.TRUSTED


class Fsm:
    """Drives to the goal, plans around mapped obstacles, and scans with healthy sonars to cover faulty ones.

    Args:
        setup: The goal and the car.
        homing: For a goal that is a bearing, degrees of steering toward the start line, per car radius of
            distance from it.
        proof: Metres after an echo for which the front sonar is assumed not to be blind.
        reckoning: The maximum distance, in metres, to drive without a compass, gyro or encoders.
        search: Multiplies the size of the area that the car covers around a waypoint, to allow for the error
            of dead reckoning. At 0 it drives only to the waypoints.

    Attributes:
        state: The current state, one of `states`.
        estimator: The pose and the sensors' health.
        obstacle_map: The obstacles that the car has sensed.
        camera_map: The same map if the car has a camera, and otherwise None.

    Raises:
        InvalidValueError: The car has no sonar that can observe its front.
    """

    states = tuple(TRANSITIONS)

    def __init__(
        self,
        setup: Setup,
        homing: float = 15.0,
        proof: float = 0.3,
        reckoning: float = 30.0,
        search: float = 1.0,
    ) -> None:
        car = self._car = setup.car
        validate_front_coverage(car)
        self.state = "go_to_goal"
        self.estimator = StateEstimator(setup, proof, reckoning)
        odometry = self._odometry = self.estimator.odometry
        self.camera_map = CameraObstacleMap(car, odometry) if car.camera else None
        self.obstacle_map = self.camera_map or ObstacleMap(car)
        self._coverage = CoverageTracker(car, odometry)
        self._navigator = Navigator(
            car, odometry, self.obstacle_map, Mission(setup, odometry, search), homing
        )
        self._steering = Steering(car, odometry)
        self._bumper = BumperMonitor(car.tick) if car.bumper else None
        self._radius = compute_planning_radius(car)
        self._planning_ticks = convert_to_ticks(car, _PLANNING_PERIOD)
        self._start_tick = self._startup_ticks = max(2 * len(car.ping_order), _MIN_STARTUP_TICKS)
        self._beam_builders = {
            index: BeamBuilder(index, car.sonars[name], odometry)
            for index, name in enumerate(car.sonar_names)
            if name in car.sonars
        }
        self._is_usable = list(self.estimator.sonar_health.is_usable)  # as of each sonar's last ping
        self._reversal = Reversal(car, odometry, self._navigator, self._is_usable)
        self._forward_indices = [car.sonar_names.index(name) for name in get_forward_sonars(car)]
        # For each forward sonar whose last echo is unconfirmed, the `odometry.total_distance` to stop by.
        self._braking_limits: dict[int, float] = {}
        self._scan_heading: float | None = None
        self._next_scan_distance = 0.0  # the value of `odometry.total_distance` at which scans resume
        self._arc_heading: float | None = None  # the target while there is no room to turn in place
        self._tick_count = self._state_entry_tick = 0

    @property
    def trust(self) -> list[float]:
        """The trust, from 0 to 1, in each built-in sensor, in the order of `Car.sensor_names`."""
        trust = self.estimator.trust
        if self._bumper:
            trust.append(float(self._bumper.is_valid))
        if self.camera_map:
            trust.append(self.camera_map.camera_trust)
        return trust

    def step(self, frame: Frame) -> Wheels:
        """Process one tick's `frame`, and return the wheel command for the next tick."""
        navigator, odometry = self._navigator, self._odometry
        self._tick_count += 1
        if abs(self.estimator.update(frame)) > _ALIGNMENT_TOLERANCE:
            self._reset_plan(is_pose_valid=False)
        is_urgent = self._process_ping(frame)
        if self.camera_map:
            is_urgent |= self.camera_map.fuse_profile(frame)
        is_planning_tick = self._tick_count % self._planning_ticks == 0
        # Keep `course` fixed while `_scan_heading` is set, so that the scan terminates.
        if is_planning_tick and self._scan_heading is None:
            navigator.choose_course(frame.time, is_stopped=self.state in STOP_STATES)
        elif is_urgent or is_planning_tick:
            navigator.update_free_space()
        else:
            navigator.route_follower.advance_search(frame.time)
        course_error = abs(trig.wrap(navigator.course - odometry.heading))
        if self._scan_heading is not None or (
            is_planning_tick
            and course_error < _ALIGNMENT_TOLERANCE
            and odometry.total_distance >= self._next_scan_distance
            and not (navigator.is_waiting or navigator.passage)
        ):
            self._update_scan()
        if self._car.size or self._bumper:
            self._update_manoeuvre(frame)
        if (state := self._select_next_state(course_error)) != self.state:
            self.state, self._state_entry_tick = state, self._tick_count
        wheels = (
            self._compute_stop_command()
            if state in STOP_STATES or self._tick_count < self._start_tick
            else self._compute_drive_command(course_error)
        )
        self.estimator.record_command(wheels)
        return wheels

    def _update_scan(self) -> None:
        last_heading, heading = self._scan_heading, self._odometry.heading
        self._scan_heading = self._coverage.get_scan_heading(
            self._navigator.course, self._is_usable, last_heading is not None
        )
        # With a long tick, a command acts so late that the direction could alternate indefinitely.
        if (
            self._car.tick > TICK
            and last_heading is not None
            and self._scan_heading is not None
            and abs(last_heading - heading) > _SCAN_TOLERANCE
            and (last_heading > heading) != (self._scan_heading > heading)
        ):
            self._scan_heading = last_heading

    def _reset_plan(self, is_pose_valid: bool) -> None:
        self._navigator.reset_plan(is_pose_valid)
        self._coverage.invalidate_observations()
        self._reversal.is_blocked = False
        if self._car.size:  # the map is empty, so observe the surroundings again before the corners move
            self._start_tick = self._tick_count + self._startup_ticks

    def _process_ping(self, frame: Frame) -> bool:
        """Process the reading at `frame.fresh`. Return True if its echo needs an immediate response."""
        sonar_index, odometry, sonar_health = frame.fresh, self._odometry, self.estimator.sonar_health
        distance, reliability, invalid_since = sonar_health.classify_reading(frame, odometry)
        if invalid_since is not None:
            self.obstacle_map.remove_sonar_points(sonar_index, invalid_since)
        if invalid_since is not None or self._is_usable[sonar_index] > sonar_health.is_usable[sonar_index]:
            self._coverage.invalidate_observations(sonar_index)
        self._is_usable[sonar_index] = sonar_health.is_usable[sonar_index]
        if self._braking_limits:
            self._braking_limits.pop(sonar_index, None)
        if reliability == _UNUSABLE:
            return False
        beam = self._beam_builders[sonar_index].build_beam(frame.time, distance)
        self.obstacle_map.lost_echoes.record_beam(beam, reliability == _UNCONFIRMED)
        if reliability == _UNCONFIRMED:
            if distance is not None and sonar_index in self._forward_indices:
                self._braking_limits[sonar_index] = (
                    odometry.total_distance + distance - _BRAKING_MARGIN_RADII * self._radius
                )
            return False
        if reliability >= _NEEDS_CONFIRMATION:
            is_trusted = reliability == _TRUSTED
            is_driving_straight = (
                self._scan_heading is None and abs(trig.wrap(odometry.heading - self._navigator.course)) < 10
            )
            self._coverage.record_beam(beam, is_trusted or sum(self._is_usable) == 1, is_driving_straight)
            self.obstacle_map.clear_beam(beam, is_trusted)
        point = self.obstacle_map.add_echo(
            beam, None if self._scan_heading is None else self._navigator.course
        )
        return point is not None and self._navigator.is_urgent(point)

    def _update_manoeuvre(self, frame: Frame) -> None:
        """Respond to the bumper, and to an obstacle that a rectangle's corners would hit in a turn."""
        navigator, reversal, odometry = self._navigator, self._reversal, self._odometry
        turn = trig.wrap(navigator.course - odometry.heading)
        obstruction = navigator.find_turn_obstruction(turn)
        reversal.update_state(obstruction is not None)
        if self._bumper and self._bumper.detect_contact(frame.bumper):
            navigator.record_front_contact()
            reversal.try_start()
        if self._scan_heading is not None and (
            reversal.is_active
            or navigator.find_turn_obstruction(trig.wrap(self._scan_heading - odometry.heading))
        ):
            self._scan_heading, self._next_scan_distance = None, odometry.total_distance + self._radius
        self._arc_heading = None
        if not obstruction or self._scan_heading is not None or self._tick_count < self._start_tick:
            return
        is_sharp = abs(turn) > (_MAX_DRIVING_ERROR if obstruction.is_ahead else _MAX_ARC_TURN)
        if (
            is_sharp or navigator.get_free_distance(odometry.heading) < self._radius / 4
        ) and not reversal.is_blocked:
            reversal.try_start()
        if not reversal.is_active:
            arc_turn = 0.0 if is_sharp else obstruction.free_turn if obstruction.is_ahead else turn
            self._arc_heading = odometry.heading + arc_turn

    def _select_next_state(self, course_error: float) -> str:
        navigator = self._navigator
        if navigator.is_waiting:
            return "arrived"
        if not any(self._is_usable):
            return "no_sonar"
        if stop_reason := self.estimator.stop_reason:
            return stop_reason
        if navigator.is_boxed_in:
            return "boxed_in"
        if self._reversal.is_active and self.state not in STOP_STATES:
            return "reversing"
        if self.state in STOP_STATES or not navigator.is_detouring:
            return "go_to_goal"
        if self.state in ("go_to_goal", "reversing") or (
            course_error > _SHARP_TURN_ANGLE and self._scan_heading is None
        ):
            return "pre_wall_follow"
        return "wall_follow" if course_error < _ALIGNMENT_TOLERANCE else self.state

    def _compute_stop_command(self) -> Wheels:
        """Return STOP. Every `_RETRY_PERIOD`, replan or probe the wheel to test if the fault persists."""
        retry_ticks = convert_to_ticks(self._car, _RETRY_PERIOD)
        ticks_until_retry = retry_ticks - 1 - (self._tick_count - self._state_entry_tick) % retry_ticks
        if self.state == "boxed_in" and not ticks_until_retry:
            self._reset_plan(is_pose_valid=True)
        if self.state == "wheel_failed" and ticks_until_retry < convert_to_ticks(self._car, _PROBE_DURATION):
            left, right = self._odometry.wheel_gains
            speed = 0.6 if self._reversal.is_rear_obstructed() else -0.6
            return Wheels(speed, 0.0) if left < right else Wheels(0.0, speed)
        return STOP

    def _compute_drive_command(self, course_error: float) -> Wheels:
        navigator, odometry, reversal = self._navigator, self._odometry, self._reversal
        is_arc = self._arc_heading is not None
        if reversal.is_active:
            heading, free_distance = reversal.heading, -max(reversal.get_free_distance(odometry.heading), 0.0)
        elif self._scan_heading is not None:
            heading, free_distance = self._scan_heading, 0.0
        else:
            heading = navigator.course if self._arc_heading is None else self._arc_heading
            free_distance = 0.0
            if is_arc or course_error < _MAX_DRIVING_ERROR:
                free_distance = navigator.get_free_distance(odometry.heading)
                for limit in self._braking_limits.values():
                    free_distance = min(free_distance, limit - odometry.total_distance)
                free_distance = free_distance if free_distance > 0 else 0.0
        return self._steering.compute_command(
            heading, free_distance, self.estimator.sonar_health.hold_time, is_arc
        )
