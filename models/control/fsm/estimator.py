"""Combines the estimators of the car's motion and of its sensors' health."""

from hal import Frame, Setup
from models.control.fsm.compass_monitor import CompassMonitor
from models.control.fsm.drive_filter import DriveFilter
from models.control.fsm.motion_sensors import MotionSensorFusion
from models.control.fsm.odometry import Odometry
from models.control.fsm.sonar_health import RuleBasedSonarHealth, SonarHealthEstimator
from models.control.fsm.speed_calibrator import SpeedCalibrator

_STALLED_GAIN = 0.15


class StateEstimator:
    """Call `update` at the start of each step, and `record_command` at its end.

    Args:
        setup: The goal heading and the car.
        proof: Metres after an echo for which the front sonar is assumed not to be blind.
        reckoning: The maximum distance, in metres, to drive without a compass, gyro or encoders.

    Attributes:
        odometry: The estimated pose and drive.
        compass: The compass's health.
        sonar_health: The sonars' health. The caller passes it each frame, after `update`.
        stop_reason: "wheel_failed" or "no_compass" while the car can't be steered, and otherwise None.
    """

    def __init__(self, setup: Setup, proof: float = 0.3, reckoning: float = 30.0) -> None:
        car = self._car = setup.car
        self.odometry = odometry = Odometry(car)
        self._drive_filter = DriveFilter(odometry)
        self.compass = CompassMonitor(odometry, self._drive_filter, setup.goal_heading)
        self.sonar_health: SonarHealthEstimator = RuleBasedSonarHealth(car, proof)
        self.stop_reason: str | None = None
        self.record_command = odometry.record_command
        self._motion_sensors = (
            MotionSensorFusion(car, odometry, self._drive_filter) if car.encoders or car.gyro else None
        )
        self._speed_calibrator = SpeedCalibrator(car, odometry)
        self._is_led_by_motion_sensor = False
        self._reckoning_distance = self._max_total_distance = reckoning

    @property
    def trust(self) -> list[float]:
        """The trust, from 0 to 1, in the sonars, the compass, the encoders and the gyro that the car has."""
        trust = [*self.sonar_health.trust]
        if self._car.compass:
            trust.append(self.compass.trust)
        if motion_sensors := self._motion_sensors:
            trust += [float(motion_sensors.are_encoders_valid)] * 2 if self._car.encoders else []
            trust += [float(motion_sensors.is_gyro_valid)] if self._car.gyro else []
        return trust

    def update(self, frame: Frame) -> float:
        """Advance the estimates to `frame`. Return the degrees by which the heading was reset, usually 0."""
        odometry, compass, motion_sensors = self.odometry, self.compass, self._motion_sensors
        odometry.integrate_tick()
        error = compass.read_error(frame, not self._is_led_by_motion_sensor)
        if motion_sensors or error is not None:
            self._correct_heading(frame, error)
        elif compass.fault or compass.heading_reset:
            self._update_stop_reason()
        if frame.fresh == self._speed_calibrator.sonar_index and not (
            motion_sensors and motion_sensors.are_encoders_valid
        ):
            if self.sonar_health.is_usable[frame.fresh]:
                self._speed_calibrator.add_reading(frame)
            else:
                self._speed_calibrator.discard_ratios()
        heading_reset, compass.heading_reset = compass.heading_reset, 0.0
        return heading_reset

    def _correct_heading(self, frame: Frame, compass_error: float | None) -> None:
        odometry, compass, motion_sensors = self.odometry, self.compass, self._motion_sensors
        heading = odometry.heading
        if motion_sensors:
            self._is_led_by_motion_sensor = motion_sensors.correct_odometry(
                frame, not compass.fault, compass.heading_reset
            )
        if compass_error is not None:
            measurement = compass_error + heading - odometry.heading, compass.variance, odometry.motor_load
            if not (motion_sensors and self._is_led_by_motion_sensor):
                self._drive_filter.apply_measurement(frame.time, *measurement)
            elif compass.is_following_turns:
                motion_sensors.align_heading(*measurement)
        compass.last_error += heading - odometry.heading
        if compass_error is not None or self._is_led_by_motion_sensor:
            self._max_total_distance = odometry.total_distance + self._reckoning_distance
        self._update_stop_reason()

    def _update_stop_reason(self) -> None:
        left_gain, right_gain = self.odometry.wheel_gains
        if left_gain < _STALLED_GAIN or right_gain < _STALLED_GAIN:
            self.stop_reason = "wheel_failed"
        elif self.compass.is_heading_unknown or self.odometry.total_distance > self._max_total_distance:
            self.stop_reason = "no_compass"
        else:
            self.stop_reason = None
