"""Instantiates a controller from its specification."""

import importlib
import inspect
import random
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from hal import Controller, ControllerError, Setup
from hal.errors import InvalidValueError, format_unknown_name
from sonarbench_common.class_loader import ClassNotFoundError, load_class, split_class_reference

BUILT_IN = {
    "fsm": "models.control.fsm:Fsm",
    "argate": "models.control.argate:Argate",
    "thesis": "models.control.thesis:Thesis",
    "parked": "models.control.parked:Parked",
}
DEFAULT_CONTROLLER = "fsm"


class ControllerSpec(NamedTuple):
    """Identifies a controller and its parameters.

    Attributes:
        use: A key of `BUILT_IN`, or `file.py:Class` for a custom controller.
        params: Keyword arguments for the controller's constructor.
        folder: The directory against which `file.py` and a `weights` parameter are resolved.
    """

    use: str = DEFAULT_CONTROLLER
    params: Mapping[str, Any] = {}
    folder: Path = Path()

    @property
    def source_path(self) -> Path | None:
        """The custom controller's source file, or None for a built-in controller."""
        return self.folder / split_class_reference(self.use)[0] if ":" in self.use else None

    @property
    def weights_path(self) -> Path | None:
        name = self.params.get("weights")
        return self.folder / name if isinstance(name, str) else None

    def validate(self) -> None:
        """Raise InvalidValueError for an unknown name or a missing file, without running custom code."""
        if self.source_path is None and self.use not in BUILT_IN:
            hint = " (specify a custom controller as file.py:Class)"
            raise InvalidValueError(format_unknown_name("controller", self.use, BUILT_IN) + hint, ("use",))
        if self.source_path and not self.source_path.is_file():
            raise InvalidValueError(f"there is no file {self.source_path}", ("use",))
        if self.weights_path and not self.weights_path.is_file():
            raise InvalidValueError(f"there is no file {self.weights_path}", ("params", "weights"))


def load_controller(spec: ControllerSpec, setup: Setup) -> Controller:
    """Create a controller.

    Args:
        spec: The controller's class and parameters.
        setup: The goal heading and the car, passed to the constructor.

    Returns:
        A new controller instance.

    Raises:
        InvalidValueError: `spec` has an unknown name, a missing file, or an invalid parameter, or the
            controller rejects the car.
        ControllerError: Importing or constructing the controller raised an exception.
    """
    spec.validate()
    controller_class = (
        _load_custom_class(spec.source_path, split_class_reference(spec.use)[1])
        if spec.source_path
        else _load_built_in_class(spec.use)
    )
    params = {**spec.params, "weights": spec.weights_path} if spec.weights_path else spec.params
    _validate_params(controller_class, params, is_built_in=spec.source_path is None)
    try:
        return controller_class(setup, **params)
    except InvalidValueError as error:
        raise InvalidValueError(error.message, ("params", *error.key) if error.key else ()) from None
    except (Exception, SystemExit) as error:
        raise ControllerError.from_exception(error) from error


def seed_generators(seed: int) -> None:
    """Seed the global generators of Python, NumPy and torch, so that a controller is reproducible.

    This doesn't import torch. If the controller imports it later, it is seeded then.
    """
    import numpy as np

    random.seed(f"{seed}/controller")
    np.random.seed(random.getrandbits(32))
    torch_seed = random.Random(f"{seed}/torch").getrandbits(32)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(torch_seed)
    else:
        sys.meta_path.insert(0, _TorchSeedingFinder(torch_seed))


class _TorchSeedingFinder(NamedTuple):
    """An import hook that calls `torch.manual_seed(seed)` as soon as torch has been imported."""

    seed: int

    def find_spec(self, name: str, path: Any, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == "torch" else None
        if spec and spec.loader:
            execute_module = spec.loader.exec_module

            def execute_and_seed(module: ModuleType) -> None:
                execute_module(module)
                module.manual_seed(self.seed)

            spec.loader.exec_module = execute_and_seed  # type: ignore[method-assign]
        return spec


def _load_built_in_class(name: str) -> Any:
    module_name, _, class_name = BUILT_IN[name].partition(":")
    return getattr(importlib.import_module(module_name), class_name)


def _load_custom_class(source_path: Path, class_name: str) -> Any:
    try:
        return load_class(source_path, class_name)
    except ClassNotFoundError as error:
        raise InvalidValueError(f"{source_path}: {error}", ("use",)) from None
    except (Exception, SystemExit) as error:
        loader_frame = error.__traceback__ and error.__traceback__.tb_next
        raise ControllerError.from_exception(error.with_traceback(loader_frame)) from error


def _validate_params(controller_class: type, params: Mapping[str, Any], is_built_in: bool) -> None:
    signature = inspect.signature(controller_class)
    parameters = dict(list(signature.parameters.items())[1:])
    has_var_keyword = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    for name, value in params.items():
        if name not in parameters and not has_var_keyword:
            raise InvalidValueError(format_unknown_name("parameter", name, parameters), ("params", name))
        expects_number = is_built_in and type(parameters[name].default) in (int, float)
        if expects_number and not (type(value) in (int, float) and 0 <= value <= 1e6):
            raise InvalidValueError(f"expected a number from 0 to 1,000,000, not {value!r}", ("params", name))
    try:
        signature.bind(None, **params)
    except TypeError as error:
        raise InvalidValueError(
            f"{controller_class.__name__}(setup, **params) can't be called: {error}", ("use",)
        ) from None
