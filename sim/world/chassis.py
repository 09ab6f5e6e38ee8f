"""The car as a PyBullet body: a disc or box on two driven wheels and a caster, moved only by friction."""

import math
from typing import NamedTuple

from hal import Car, Wheels
from sim.scenario import Scenario
from sim.scenario.mission import CarConfig
from sim.scenario.variation import WHEELS, DrawnVariation
from sim.world.bodies import CAR_GROUP, FLOOR_GROUP, GRAVITY, OBSTACLE_GROUP, convert_heading_to_quaternion
from sim.world.bullet import pybullet
from sim.world.drive_variation import generate_drive_factors
from sim.world.footprint import Footprint

_WHEEL_LINKS, _CASTER_LINK = (0, 1), 2
# The masses of the default car. All of them, and the servos' torque, are proportional to `Car.mass`.
_MASS_KG, _WHEEL_MASS_KG = 0.9, 0.05
# A servo's inertia, as a mass at the wheel's rim. Without it the solver converges slowly.
_GEAR_EQUIVALENT_MASS_KG = 0.225
_STOPPED_SPEED = 0.005  # at a wheel's rim
_MAX_TILT = 15.0  # degrees, where a narrow sonar beam loses the horizon; hard braking reaches about 3
_MIN_UPRIGHT_COSINE = math.cos(math.radians(_MAX_TILT))
_MAX_HEIGHT_RATIO = 0.5  # of the footprint's inradius, for the centre of mass, which rests at 0.04


class NonPlanarMotionError(Exception):
    """The car's state has no valid pose on the floor. The message is a predicate of "the car"."""


class Pose(NamedTuple):
    x: float
    y: float
    heading: float


class Chassis:
    """Slip and a radius error scale a joint's rate, not its servo's, so `get_wheel_angles` removes them."""

    def __init__(
        self, client: int, scenario: Scenario, variation: DrawnVariation, footprint: Footprint
    ) -> None:
        car = scenario.car.model
        self.commands = Wheels(0.0, 0.0)
        self._mass_scale = car.mass / Car.mass
        self._client = client
        self._dead_bands = [min(car.dead_band * variation[f"dead_band.{wheel}"], 1.0) for wheel in WHEELS]
        self._max_rates_rad_s = [
            car.speed / car.wheel_radius * (1 + variation[f"wheel_gain.{wheel}"]) for wheel in WHEELS
        ]
        self._lags = [car.lag * variation[f"lag.{wheel}"] for wheel in WHEELS]
        self._drive_factor_stream = generate_drive_factors(variation, scenario.seed, car.tick)
        self._drive_factors = (1.0, 1.0, 1.0)
        self._joint_angles_rad = self._slip_angles_rad = (0.0, 0.0)
        # At this torque a blocked wheel slips.
        self._max_torques_nm = (2 * _MASS_KG * self._mass_scale * GRAVITY * car.wheel_radius,) * 2
        self._wheel_radius = car.wheel_radius
        self._rates_rad_s = self._target_rates_rad_s = (0.0, 0.0)
        self._applied_rates_rad_s: tuple[float, float] | None = None
        self._has_encoders = car.encoders is not None
        self._mass_centre_offset = 0.05 * footprint.half_length  # behind the axle, to load the caster
        self._max_height = _MAX_HEIGHT_RATIO * footprint.inner_radius
        self._floor_body = self._build_floor()
        self.body = self._build_car(scenario.car, footprint, car.track * (1 + variation["track"]))

    def set_time_step(self, time_step: float) -> None:
        """Compute the decay of the servos' first-order lag: at the end of `time_step`, and its exact mean."""
        self._end_decay_factors = [math.exp(-time_step / lag) if lag else 0.0 for lag in self._lags]
        self._mean_decay_factors = [
            (1 - end_decay) * lag / time_step
            for end_decay, lag in zip(self._end_decay_factors, self._lags, strict=True)
        ]
        # PyBullet stores the torque limit as an impulse per step, so after short steps a blocked wheel would
        # stall instead of slipping. Only encoders observe that, and other cars' digests depend on it.
        if self._has_encoders:
            self._applied_rates_rad_s = None

    def set_wheel_commands(self, wheels: Wheels) -> None:
        left, right = self.commands = wheels
        self._target_rates_rad_s = (
            0.0 if abs(left) < self._dead_bands[0] else left * self._max_rates_rad_s[0],
            0.0 if abs(right) < self._dead_bands[1] else right * self._max_rates_rad_s[1],
        )

    def raise_wheels(self) -> None:
        """Put the car on a stand: its wheels still turn, but don't move it."""
        for link in _WHEEL_LINKS:
            pybullet.changeDynamics(self.body, link, lateralFriction=0, physicsClientId=self._client)
        position, orientation = pybullet.getBasePositionAndOrientation(self.body, self._client)
        pybullet.createConstraint(
            *(self.body, -1, -1, -1, pybullet.JOINT_FIXED, (0, 0, 0), (0, 0, 0), position),
            childFrameOrientation=orientation,
            physicsClientId=self._client,
        )

    def start_tick(self) -> None:
        """Advance the battery and the slip, which are constant within a tick."""
        self._drive_factors = next(self._drive_factor_stream)

    def update_servos(self) -> None:
        """Advance the servos' lag and apply the wheel rates. Call before each physics step."""
        left, right = self._target_rates_rad_s
        left_error, right_error = self._rates_rad_s[0] - left, self._rates_rad_s[1] - right
        if abs(left_error) + abs(right_error) < 1e-6:
            left_error = right_error = 0.0
        self._rates_rad_s = (
            left + left_error * self._end_decay_factors[0],
            right + right_error * self._end_decay_factors[1],
        )
        battery, left_ground_factor, right_ground_factor = self._drive_factors
        rates = (
            (left + left_error * self._mean_decay_factors[0]) * battery * left_ground_factor,
            (right + right_error * self._mean_decay_factors[1]) * battery * right_ground_factor,
        )
        if rates != self._applied_rates_rad_s:
            self._applied_rates_rad_s = rates
            pybullet.setJointMotorControlArray(
                self.body,
                _WHEEL_LINKS,
                pybullet.VELOCITY_CONTROL,
                targetVelocities=rates,
                forces=self._max_torques_nm,
                physicsClientId=self._client,
            )

    @property
    def is_stopped(self) -> bool:
        """Whether both servos are at rest. A decelerating wheel is at rest below `_STOPPED_SPEED`."""
        (left, right), (left_target, right_target) = self._rates_rad_s, self._target_rates_rad_s
        if abs(left) * self._wheel_radius >= (1e-6 if left_target else _STOPPED_SPEED):
            return False
        return abs(right) * self._wheel_radius < (1e-6 if right_target else _STOPPED_SPEED)

    def get_pose(self) -> Pose:
        """Return the pose of the body's centre. Raises NonPlanarMotionError."""
        # PyBullet returns the centre of mass.
        (x, y, z), (i, j, k, w) = pybullet.getBasePositionAndOrientation(self.body, self._client)
        if not math.isfinite(x + y + z + w):
            raise NonPlanarMotionError("has no finite position")
        if 1 - 2 * (i * i + j * j) < _MIN_UPRIGHT_COSINE:
            raise NonPlanarMotionError(f"overturned (tilt above {_MAX_TILT:g}°)")
        if abs(z) > self._max_height:
            raise NonPlanarMotionError(f"left the floor (by more than {self._max_height:g} m)")
        east, north = 2 * (i * j - k * w), 1 - 2 * (i * i + k * k)
        offset = self._mass_centre_offset
        return Pose(x + offset * east, y + offset * north, math.degrees(math.atan2(east, north)) % 360)

    def get_wheel_angles(self) -> tuple[float, float]:
        """Return the left and right wheels' rotation since the start, in degrees, positive forward.

        Call it after every tick: it divides the rotation since the last call by this tick's ground factors.
        """
        left_state, right_state = pybullet.getJointStates(self.body, _WHEEL_LINKS, self._client)
        left, right, (_, left_factor, right_factor) = left_state[0], right_state[0], self._drive_factors
        left_slip = self._slip_angles_rad[0] + (left - self._joint_angles_rad[0]) * (1 - 1 / left_factor)
        right_slip = self._slip_angles_rad[1] + (right - self._joint_angles_rad[1]) * (1 - 1 / right_factor)
        self._joint_angles_rad, self._slip_angles_rad = (left, right), (left_slip, right_slip)
        return math.degrees(left - left_slip), math.degrees(right - right_slip)

    def find_contact_points(self) -> list[tuple[float, float]]:
        """Return the points where the car touches an obstacle."""
        contact_points = []
        for point in pybullet.getContactPoints(self.body, physicsClientId=self._client):
            other_body, position, gap, force = point[2], point[6], point[8], point[9]
            if other_body != self._floor_body and (gap <= 0 or force > 0):
                contact_points.append((position[0], position[1]))
        return contact_points

    def _build_floor(self) -> int:
        client = self._client
        pybullet.setGravity(0, 0, -GRAVITY, client)
        plane = pybullet.createCollisionShape(pybullet.GEOM_PLANE, physicsClientId=client)
        floor = pybullet.createMultiBody(0, plane, useMaximalCoordinates=True, physicsClientId=client)
        pybullet.changeDynamics(floor, -1, lateralFriction=1, physicsClientId=client)
        pybullet.setCollisionFilterGroupMask(floor, -1, FLOOR_GROUP, CAR_GROUP, client)
        return floor

    def _build_car(self, config: CarConfig, footprint: Footprint, track: float) -> int:
        car, client = config.model, self._client
        radius, wheel_radius, caster_radius = (
            footprint.inner_radius,
            car.wheel_radius,
            0.1 * footprint.inner_radius,
        )
        centre_height = 0.2 * radius  # of the body, above the floor
        wheel_mass_kg = _WHEEL_MASS_KG * self._mass_scale

        def create_sphere(sphere_radius: float) -> int:
            return pybullet.createCollisionShape(
                pybullet.GEOM_SPHERE, radius=sphere_radius, physicsClientId=client
            )

        half_extents = footprint.half_width, footprint.half_length, 0.15 * radius
        shape_options = (
            {"shapeType": pybullet.GEOM_BOX, "halfExtents": half_extents}
            if car.size
            else {"shapeType": pybullet.GEOM_CYLINDER, "radius": radius, "height": 0.3 * radius}
        )
        identity_orientations = [(0, 0, 0, 1)] * 3
        body = pybullet.createMultiBody(
            _MASS_KG * self._mass_scale,
            pybullet.createCollisionShape(
                **shape_options, collisionFramePosition=(0, 0, 0), physicsClientId=client
            ),
            basePosition=(*config.at, centre_height),
            baseOrientation=convert_heading_to_quaternion(config.heading),
            # A low centre of mass keeps the car from pitching when it brakes.
            baseInertialFramePosition=(0, -self._mass_centre_offset, -0.8 * centre_height),
            linkMasses=(wheel_mass_kg, wheel_mass_kg, wheel_mass_kg / 5),
            linkCollisionShapeIndices=(
                create_sphere(wheel_radius),
                create_sphere(wheel_radius),
                create_sphere(caster_radius),
            ),
            linkVisualShapeIndices=(-1, -1, -1),
            linkPositions=(
                (-track / 2, 0, wheel_radius - centre_height),
                (track / 2, 0, wheel_radius - centre_height),
                (0, -0.8 * footprint.half_length, caster_radius - centre_height),
            ),
            linkOrientations=identity_orientations,
            linkInertialFramePositions=[(0, 0, 0)] * 3,
            linkInertialFrameOrientations=identity_orientations,
            linkParentIndices=(0, 0, 0),
            linkJointTypes=(pybullet.JOINT_REVOLUTE, pybullet.JOINT_REVOLUTE, pybullet.JOINT_FIXED),
            linkJointAxis=[(-1, 0, 0)] * 3,
            physicsClientId=client,
        )
        pybullet.changeDynamics(
            body,
            -1,
            linearDamping=0,
            angularDamping=0,
            lateralFriction=0.2,
            maxJointVelocity=1e4,
            physicsClientId=client,
        )
        pybullet.setCollisionFilterGroupMask(body, -1, CAR_GROUP, OBSTACLE_GROUP | FLOOR_GROUP, client)
        for link in (*_WHEEL_LINKS, _CASTER_LINK):
            # A caster with friction would steer the car.
            pybullet.changeDynamics(
                body, link, lateralFriction=float(link != _CASTER_LINK), physicsClientId=client
            )
            pybullet.setCollisionFilterGroupMask(body, link, CAR_GROUP, FLOOR_GROUP, client)
        axial_inertia, transverse_inertia = (
            _GEAR_EQUIVALENT_MASS_KG * self._mass_scale * wheel_radius**2,
            0.4 * wheel_mass_kg * wheel_radius**2,
        )
        for link in _WHEEL_LINKS:
            pybullet.changeDynamics(
                body,
                link,
                localInertiaDiagonal=(axial_inertia, transverse_inertia, transverse_inertia),
                physicsClientId=client,
            )
        return body
