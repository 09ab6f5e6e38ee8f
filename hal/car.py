"""The car's description, shared by the simulator, the controllers and the real car."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from hal import trig
from hal.dataclass_validation import make_range_metadata
from hal.sensors import BUILT_IN_KINDS, USER_KIND, Sensor
from hal.sensors.bumper import BumperConfig
from hal.sensors.camera import CameraConfig
from hal.sensors.encoders import EncoderConfig
from hal.sensors.gyro import GyroConfig
from hal.sensors.user import UserSensorConfig
from hal.signals import DEADLINE_US, TICK, TICK_US

# The default car's. Any other car's are its `sonar_names` and `sensor_names`.
SONARS = ("left", "left45", "front", "right45", "right")
SENSORS = (*SONARS, "compass")
MAX_SONARS = 8


@dataclass(frozen=True)
class SonarMount:
    """One sonar's position and wiring.

    Attributes:
        at: The offset to the right of the car's centre, and ahead of it.
        bearing: Degrees clockwise from straight ahead.
        trigger: The trigger's header pin, or "" to let the firmware allocate one.
        echo: The echo's header pin, likewise.
    """

    at: tuple[float, float]
    bearing: float = field(metadata=make_range_metadata(-360, 360))
    trigger: str = ""
    echo: str = ""


@dataclass(frozen=True)
class CompassMount:
    """The compass's orientation and calibration: corrected = matrix × (counts − offset).

    Attributes:
        bearing: The angle of the chip's X axis from straight ahead.
        upside_down: Whether the chip is inverted, which negates its Y axis.
        declination: The angle of magnetic north, east of true north.
        offset: The hard-iron correction, in counts.
        matrix: The soft-iron correction.
    """

    bearing: float = field(default=0.0, metadata=make_range_metadata(-360, 360))
    upside_down: bool = False
    declination: float = field(default=0.0, metadata=make_range_metadata(-180, 180))
    offset: tuple[float, float] = field(default=(0.0, 0.0), metadata=make_range_metadata(-40_000, 40_000))
    matrix: tuple[tuple[float, float], tuple[float, float]] = field(
        default=((1.0, 0.0), (0.0, 1.0)), metadata=make_range_metadata(-1000, 1000)
    )


@dataclass(frozen=True)
class Servo:
    """One continuous-rotation servo.

    Attributes:
        pin: The PWM header pin.
        reversed: Whether a shorter pulse drives forward; the two servos are mounted mirrored.
        neutral_us: The pulse width that stops the wheel.
        span_us: The change of pulse width from neutral to full speed.
    """

    pin: str
    reversed: bool
    neutral_us: float = field(default=1500.0, metadata=make_range_metadata(1000, 2000))
    span_us: float = field(default=200.0, metadata=make_range_metadata(10, 1000))


DEFAULT_SONARS = {
    "left": SonarMount((-0.08, 0.0), -90.0, "P9_31", "P9_28"),
    "left45": SonarMount((-0.056569, 0.056569), -45.0, "P9_29", "P9_27"),
    "front": SonarMount((0.0, 0.08), 0.0, "P9_30", "P8_16"),
    "right45": SonarMount((0.056569, 0.056569), 45.0, "P8_12", "P8_15"),
    "right": SonarMount((0.08, 0.0), 90.0, "P8_11", "P9_24"),
}


@dataclass(frozen=True)
class Car:
    """The car's geometry, drive and sensors, in metres, seconds and degrees.

    Attributes:
        radius: The radius of a round body, or half the diagonal of a rectangular one.
        track: The distance between the wheels.
        wheel_radius: The radius of each wheel.
        speed: The speed at full command.
        dead_band: Commands of smaller magnitude don't turn a wheel.
        lag: The servos' time constant.
        sonars: The mount of each fitted sonar, by name.
        compass: The compass's mount and calibration; None if it is absent.
        left_servo: The left wheel's servo.
        right_servo: The right wheel's servo.
        size: The width and length of a rectangular body, centred on the axle; None for a round one.
        mass: The whole car's, in kilograms.
        tick: The duration of one ping's slot, which is also the control period.
        ping_order: The sonar of each slot in one sweep. It can name an absent sonar, as `sonar_names` can.
        devices: The configuration of each built-in auxiliary sensor, by its key in the car's file.
        sensors: The user-defined sensors, by name.
        directory: The base directory of the user-defined sensors' files.
    """

    radius: float = field(default=0.1, metadata=make_range_metadata(0.03, 1))
    track: float = field(default=0.16, metadata=make_range_metadata(0.02, 2))
    wheel_radius: float = field(default=0.03, metadata=make_range_metadata(0.005, 1))
    speed: float = field(default=0.2, metadata=make_range_metadata(0.01, 2))
    dead_band: float = field(default=0.05, metadata=make_range_metadata(0, 0.9))
    lag: float = field(default=0.06, metadata=make_range_metadata(0, 5))
    sonars: Mapping[str, SonarMount] = field(default_factory=DEFAULT_SONARS.copy)
    compass: CompassMount | None = CompassMount()
    left_servo: Servo = Servo("P9_14", reversed=False)
    right_servo: Servo = Servo("P9_16", reversed=True)
    size: tuple[float, float] | None = None
    mass: float = field(default=1.0, metadata=make_range_metadata(0.05, 50))
    tick: float = TICK
    ping_order: tuple[str, ...] = SONARS
    devices: Mapping[str, Any] = field(default_factory=dict)
    sensors: Mapping[str, UserSensorConfig] = field(default_factory=dict)
    directory: Path = field(default=Path(), compare=False)

    @classmethod
    def from_dict(cls, description: object, directory: Path = Path()) -> "Car":
        """Return the default car, scaled to the body in `description`, with its other keys applied.

        Args:
            description: The keys and values of a car's file.
            directory: The base directory of the user-defined sensors' files, which are not read here.

        Returns:
            The car.

        Raises:
            InvalidValueError: A key is unknown, or a value is invalid.
        """
        from hal import car_parser  # which imports this module

        car = car_parser.parse_car(description, directory)
        car_parser.validate_pins(car, description)
        return car

    def to_dict(self) -> dict[str, Any]:
        """Return the car as builtin types; the inverse of `from_dict`."""
        from hal import car_parser

        return car_parser.describe_car(self)

    @property
    def width(self) -> float:
        return self.size[0] if self.size else 2 * self.radius

    @property
    def length(self) -> float:
        return self.size[1] if self.size else 2 * self.radius

    def compute_edge_distance(self, bearing: float) -> float:
        """Return the distance from the centre to the outline, at `bearing` from straight ahead."""
        if not self.size:
            return self.radius
        return 0.5 / max(abs(trig.sin(bearing)) / self.width, abs(trig.cos(bearing)) / self.length)

    @cached_property
    def tick_us(self) -> int:
        return round(self.tick * 1e6)

    @cached_property
    def deadline_us(self) -> int:
        """The time from a trigger until the firmware stops measuring its echo."""
        return DEADLINE_US - max(TICK_US - self.tick_us, 0)

    @cached_property
    def sonar_names(self) -> tuple[str, ...]:
        """The fields of `frame.sonars`. An absent sonar is among them only if it keeps its slot."""
        return SONARS if self.ping_order == SONARS else tuple(self.sonars)

    @cached_property
    def ping_indices(self) -> tuple[int, ...]:
        """`ping_order` as indices in `sonar_names`."""
        return tuple(map(self.sonar_names.index, self.ping_order))

    @cached_property
    def auxiliary_sensors(self) -> tuple[Sensor, ...]:
        """The sensors other than the sonars and the compass, in the order of `Signals.auxiliary`."""
        built_in_sensors = [
            Sensor(name, key, self.devices[key])
            for key, kind in BUILT_IN_KINDS.items()
            if key in self.devices
            for name in kind.sensor_names
        ]
        return (
            *built_in_sensors,
            *(Sensor(name, USER_KIND, config) for name, config in self.sensors.items()),
        )

    @cached_property
    def sensor_names(self) -> tuple[str, ...]:
        """The sonars, the compass and the auxiliary sensors, in the order of a controller's `trust`."""
        compass_names = ("compass",) if self.compass else ()
        return (*self.sonar_names, *compass_names, *(sensor.name for sensor in self.auxiliary_sensors))

    def has_sensor(self, name: str) -> bool:
        """Return whether the sensor `name`, or a key of `devices` such as "encoders", is fitted."""
        return (
            name in self.sonars or name in self.devices or name in self.sensor_names[len(self.sonar_names) :]
        )

    @property
    def encoders(self) -> EncoderConfig | None:
        return self.devices.get("encoders")

    @property
    def gyro(self) -> GyroConfig | None:
        return self.devices.get("gyro")

    @property
    def bumper(self) -> BumperConfig | None:
        return self.devices.get("bumper")

    @property
    def camera(self) -> CameraConfig | None:
        return self.devices.get("camera")
