"""Loading a user-defined sensor, and calling its model, driver and decoder."""

import inspect
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from traceback import format_exception
from typing import Any

from hal import SensorError
from hal.errors import InvalidValueError, format_unknown_name
from hal.frame import SensorValue
from hal.sensors.user import UserSensorConfig, encode_user_signal, normalize_reading
from sonarbench_common import class_loader
from sonarbench_common.class_loader import ClassNotFoundError, load_class, split_class_reference

_DEFAULT_LIMITS = (0.0, 1.0)
_MAX_LIMIT = 1e100


class UserSensor:
    """An instance of the user's class. Its methods return the sensor's entry in `Signals.auxiliary`.

    Args:
        name: The sensor's name.
        config: Its class and parameters.
        directory: The base directory of its file.
        required_method: "simulate_signal" in the simulator, or "read_signal" on the car.

    Attributes:
        limits: The lowest and highest reading, which scale the sensor's faults.

    Raises:
        InvalidValueError: The file, the class or a method is missing, or a parameter is invalid. The
            error's key is relative to the car's description.
        SensorError: The user's code raised. Every method raises this too.
    """

    def __init__(
        self, name: str, config: UserSensorConfig, directory: Path, required_method: str = "read_signal"
    ) -> None:
        self.name = name
        path, class_name = config.get_source_path(directory), split_class_reference(config.use)[1]
        try:
            sensor_class = self._call_user_code(load_class, path, class_name)
        except SensorError as error:
            if isinstance(error.__cause__, ClassNotFoundError):
                raise self._build_input_error(f"{path}: {error.__cause__}", "use") from None
            raise
        for method in (required_method, "decode_signal"):
            if not callable(getattr(sensor_class, method, None)):
                raise self._build_input_error(f"{class_name} has no method `{method}`", "use")
        self._validate_params(sensor_class, config)
        self._instance = self._call_user_code(sensor_class, **deepcopy(dict(config.params)))
        self.limits = self._parse_limits(
            self._call_user_code(getattr, self._instance, "limits", _DEFAULT_LIMITS)
        )

    def simulate_signal(self, world: object) -> bytes | None:
        return self._decode_signal(
            "simulate_signal", self._call_user_code(self._instance.simulate_signal, world)
        )

    def read_signal(self, machine: object) -> bytes | None:
        return self._decode_signal("read_signal", self._call_user_code(self._instance.read_signal, machine))

    def _decode_signal(self, method: str, signal: object) -> bytes | None:
        if signal is None:
            return None
        if not isinstance(signal, bytes | bytearray):
            raise SensorError(f"{self.name}: {method} returned {signal!r:.80}, where bytes or None is needed")
        value = self._call_user_code(self._instance.decode_signal, bytes(signal))
        try:
            reading: SensorValue = normalize_reading(value)
        except (TypeError, ValueError, OverflowError) as error:
            raise SensorError(f"{self.name}: decode_signal returned an invalid value: {error}") from None
        return None if reading is None else encode_user_signal(reading)

    def _call_user_code(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except (Exception, SystemExit) as error:
            stack = error.__traceback__
            while stack and stack.tb_frame.f_code.co_filename in (__file__, class_loader.__file__):
                stack = stack.tb_next
            message = f"{self.name}: {type(error).__name__}: {error}".removesuffix(": ")
            raise SensorError(message, "".join(format_exception(type(error), error, stack))) from error

    def _validate_params(self, sensor_class: type, config: UserSensorConfig) -> None:
        signature = inspect.signature(sensor_class)
        if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
            for name in config.params:
                if name not in signature.parameters:
                    message = format_unknown_name("parameter", name, signature.parameters)
                    raise self._build_input_error(message, "params", name)
        try:
            signature.bind(**config.params)
        except TypeError as error:
            message = f"{sensor_class.__name__}(**params) can't be called: {error}"
            raise self._build_input_error(message, "use") from None

    def _parse_limits(self, limits: Any) -> tuple[float, float]:
        try:
            low, high = map(float, limits)
            if -_MAX_LIMIT <= low < high <= _MAX_LIMIT:
                return low, high
        except (TypeError, ValueError, OverflowError):
            pass
        message = f"`limits` must be the lowest and the highest reading, as in (0, 8), but is {limits!r:.60}"
        raise self._build_input_error(message, "use")

    def _build_input_error(self, message: str, *key: str) -> InvalidValueError:
        return InvalidValueError(message, ("sensors", self.name, *key))
