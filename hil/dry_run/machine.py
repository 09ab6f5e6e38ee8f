"""The emulated car that the command runs on. It requests its sensors' signals from the world's process."""

from collections.abc import Callable, Mapping
from functools import partial
from math import ceil
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from firmware import pins
from firmware.drivers.registry import allocate_connections
from firmware.drivers.sensor import SensorDriver
from hal import Car, Signals, Tick
from hal.log import Header
from hal.sensors import Sensor
from hal.sensors.bumper import PRESSED
from hal.sensors.encoders import ENCODER_COUNTER, subtract_counters
from hal.sensors.gyro import GYRO_REGISTERS, SENSITIVITIES
from hil.adapter.echo_generator import EchoGenerator, Pulse
from hil.adapter.settings import SonarPins
from hil.pru import CYCLES_PER_US
from hil.virtual.beaglebone.compass import COMPASS_CHIPS, CompassChip, FakeI2cBus
from hil.virtual.beaglebone.emulated import EmulatedMachine
from hil.virtual.beaglebone.gyro import Mpu6050Chip

_PWM_SAMPLE_INTERVAL_US = 10_000  # half the servos' period
_POWER_LOSS_DURATION = 0.25  # a chip that was silent for this long returns without its settings


class SlotInput(NamedTuple):
    """The signals that the world holds during one of its ticks. Pings are requested separately."""

    compass: bytes | None
    auxiliary: tuple[bytes | None, ...]


class PingRequest(NamedTuple):
    sonar: str
    time: float


class SlotOutput(NamedTuple):
    """What the car did since the last `SlotInput`.

    Attributes:
        pulse_widths_ns: Evenly spaced samples of the last pulse on each PWM channel.
        ticks: The ticks of `drive`, with their signals. A tick is None if the controller failed.
        header: The header of `drive`'s log, in the first output after it has started.
    """

    pulse_widths_ns: list[tuple[int, ...]]
    ticks: list[tuple[Tick | None, Signals]]
    header: Header | None = None


class WorldMachine(EmulatedMachine):
    """A car's BeagleBone, and a `DriveObserver`. The world's clock starts when the command first pings.

    From then on each `car.tick` of emulated time is a slot, at whose end a `SlotOutput` is sent on
    `connection`. The response is the next `SlotInput`, or the reason why the world has ended.

    Attributes:
        user_signals: The current signal of each user-defined sensor.
    """

    def __init__(
        self, root: Path, car: Car, compass_chip: str, connection: Connection, initial_input: SlotInput
    ) -> None:
        super().__init__(root, car)
        self.stop_reason: str | None = None
        self.user_signals: dict[str, bytes | None] = {}
        self._car, self._connection, self._output = car, connection, SlotOutput([], [])
        self._start_cycle: int | None = None
        self._last_response_times: dict[int, float] = {}
        self.compass = COMPASS_CHIPS[compass_chip](self.get_time)
        self._gyro = Mpu6050Chip(self.get_time, lambda: 0.0)
        self.i2c = FakeI2cBus(*[self.compass] * bool(car.compass), *[self._gyro] * bool(car.gyro))
        self._sensor_connections = allocate_connections(car)
        self._encoder_counters: dict[str, int] = {}
        self._echo_generators = [
            self._create_echo_generator(channel) for channel in pins.get_channels(car) if channel.is_wired
        ]
        self._apply_input(initial_input)

    def connect_jumpers(self, car: Car) -> None:
        """A car has no jumpers."""
        self.load_overlay(car, is_bench=False)

    def convert_to_wall_timeout(self, timeout: float) -> float:
        """A busy host must not stop the wheels. The failsafe on PRU0 still does, in emulated time."""
        return 3600.0

    def wait_for_echo(self, sonar: int, timeout: float) -> bool:
        if self._start_cycle is None:
            self._start_cycle = self.pruss.cycles
            self._start_slot()
        return super().wait_for_echo(sonar, timeout)

    def start_drive(self, header: Header) -> None:
        self._output = self._output._replace(header=header)

    def record_tick(self, tick: Tick | None, signals: Signals) -> None:
        self._output.ticks.append((tick, signals))

    def pop_output(self) -> SlotOutput:
        output, self._output = self._output, SlotOutput([], [])
        return output

    def _start_slot(self) -> None:
        if (slot_input := self._send_request(self.pop_output())) is None:
            return
        self._apply_input(slot_input)
        for generator in self._echo_generators:
            generator.start_slot()
        now, slot_cycles = self.pruss.cycles, self._car.tick_us * CYCLES_PER_US
        sample_count = ceil(self._car.tick_us / _PWM_SAMPLE_INTERVAL_US)
        for index in range(sample_count):
            self.pruss.schedule(now + (2 * index + 1) * slot_cycles // (2 * sample_count), self._sample_pwm)
        self.pruss.schedule(now + slot_cycles, self._start_slot)

    def _sample_pwm(self) -> None:
        self._output.pulse_widths_ns.append(self.pruss.pwm.get_pulse_widths_ns())

    def _send_request(self, request: SlotOutput | PingRequest) -> Any:
        """Return the world's response, or None once it has ended."""
        if self.stop_reason:
            return None
        self.stop_reason = "interrupted"  # stays set if a signal arrives during the exchange
        self._connection.send(request)
        response = self._connection.recv()
        self.stop_reason = response if isinstance(response, str) else None
        return None if self.stop_reason else response

    def _create_echo_generator(self, channel: pins.Channel) -> EchoGenerator:
        def request_pulse() -> Pulse:
            if self._start_cycle is None:
                return Pulse(0)
            time = (self.pruss.cycles - self._start_cycle) / CYCLES_PER_US / 1e6
            return self._send_request(PingRequest(channel.name, time)) or Pulse(0)

        sonar_pins = SonarPins(trigger=f"pru0.r30.{channel.trigger_bit}", echo=f"pru0.r31.{channel.echo_bit}")
        return EchoGenerator(self.pruss, 0, sonar_pins, request_pulse, lambda: None, lambda _: None)

    def _apply_input(self, slot_input: SlotInput) -> None:
        self._update_power(self.compass, slot_input.compass is not None)
        self.compass.load_signal(slot_input.compass)
        setters: Mapping[str, Callable[[Sensor, bytes | None], None]] = {
            "encoders": self._set_encoder,
            "gyro": self._set_gyro,
            "bumper": self._set_bumper,
            "camera": self._set_user_signal,
            "user": self._set_user_signal,
        }
        for sensor, signal in zip(self._car.auxiliary_sensors, slot_input.auxiliary, strict=True):
            setters[sensor.kind](sensor, signal)

    def _update_power(self, chip: CompassChip | Mpu6050Chip, is_connected: bool) -> None:
        chip.is_connected, now = is_connected, self.get_time()
        if is_connected:
            self._last_response_times[chip.address] = now
        elif now - self._last_response_times.get(chip.address, now) >= _POWER_LOSS_DURATION:
            chip.power_up()

    def _set_gyro(self, sensor: Sensor, signal: bytes | None) -> None:
        self._update_power(self._gyro, signal is not None)
        if signal is not None:
            self._gyro.rate = partial(
                float, GYRO_REGISTERS.unpack(signal)[0] / SENSITIVITIES[sensor.config.range]
            )

    def _set_encoder(self, sensor: Sensor, signal: bytes | None) -> None:
        """A silent encoder gives no edges: the eQEP unit can't tell it from a stationary one."""
        if signal is None:
            self._encoder_counters.pop(sensor.name, None)
            return
        (counter,) = ENCODER_COUNTER.unpack(signal)
        unit = self.eqep_units[self._sensor_connections[sensor.name].devices[-1]]
        unit.apply_edges(subtract_counters(counter, self._encoder_counters.get(sensor.name, counter)))
        self._encoder_counters[sensor.name] = counter

    def _set_bumper(self, sensor: Sensor, signal: bytes | None) -> None:
        """A silent bumper has a broken wire, so the pull-up holds its pin high."""
        (pad,) = self._sensor_connections[sensor.name].pads.values()
        bank, line = divmod(pad.bit, 32)
        is_open = signal is None or (signal == PRESSED) == sensor.config.normally_closed
        self.gpio_chips[bank].set_level(line, is_open)

    def _set_user_signal(self, sensor: Sensor, signal: bytes | None) -> None:
        self.user_signals[sensor.name] = signal


class SimulatedUserSensorDriver(SensorDriver):
    """Replaces the driver of a device that isn't emulated, a user's or the camera, with its model."""

    def __init__(self, machine: WorldMachine, car: Car, name: str, config: Any, connection: Any) -> None:
        self._signals, self._name = machine.user_signals, name

    def read_signal(self) -> bytes | None:
        return self._signals[self._name]
