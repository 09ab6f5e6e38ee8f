"""Running the classes that `expect.custom` names."""

import copy
import math
import traceback
from collections.abc import Sequence
from numbers import Real
from pathlib import Path
from typing import Any

from hal.errors import InvalidValueError
from sim.evaluation.result import Check, Record
from sim.scenario.requirements import CustomCheck, get_check_names
from sonarbench_common.class_loader import ClassNotFoundError, load_class, split_class_reference

_REQUIRED_METHODS = ("record_tick", "finish_run")
_RETURN_FORMS = "a finite margin or a Boolean, alone or as (margin, message) or (margin, message, time)"


class CustomCheckRunner:
    """One user's check. An exception in it leaves the check untested, so the run doesn't pass."""

    def __init__(self, config: CustomCheck, name: str, directory: Path) -> None:
        file_name, class_name = split_class_reference(config.use)
        self._name, self._reference, self._path = name, config.use, directory / file_name
        self._error_check: Check | None = None
        try:
            self._instance = load_class(self._path, class_name)(**copy.deepcopy(config.params))
        except ClassNotFoundError as error:
            raise InvalidValueError(f"{self._path}: {error}") from None
        except (Exception, SystemExit) as error:
            raise InvalidValueError(f"{config.use} can't be created: {self._format_error(error)}") from None
        for method_name in _REQUIRED_METHODS:
            if not callable(getattr(self._instance, method_name, None)):
                raise InvalidValueError(
                    f"{class_name} has no method {method_name}; "
                    "a check needs record_tick(self, record) and finish_run(self)"
                )

    def add_record(self, record: Record) -> None:
        try:
            if not self._error_check:
                self._instance.record_tick(record)
        except (Exception, SystemExit) as error:
            time = record.tick.frame.time
            message = f"record_tick raised at {time:.2f} s: {self._format_error(error)}"
            self._error_check = self._build_untested_check(message, time)

    def evaluate_checks(self) -> list[Check]:
        try:
            return [self._error_check or self._convert_result(self._instance.finish_run())]
        except (Exception, SystemExit) as error:
            return [self._build_untested_check(f"finish_run raised {self._format_error(error)}")]

    def _convert_result(self, result: Any) -> Check:
        items = result if isinstance(result, tuple) else (result,)
        padded_items: list[Any] = [*items, None, None, None]
        margin, message, time = padded_items[:3]
        margin = margin.item() if hasattr(margin, "item") else margin  # a NumPy scalar
        if len(items) > 3 or not _is_finite_number(margin) or not (time is None or _is_finite_number(time)):
            return self._build_untested_check(f"finish_run returned {result!r:.80}; expected {_RETURN_FORMS}")
        passed = margin if isinstance(margin, bool) else margin >= 0
        message = f"finish_run returned {margin!r}" if message is None else str(message)
        time = None if time is None else float(time)
        signed_margin = math.inf if isinstance(margin, bool) else float(margin)
        actual = margin if isinstance(margin, bool) else float(margin)
        return Check(self._name, passed, self._reference, actual, message, time, margin=signed_margin)

    def _build_untested_check(self, message: str, time: float | None = None) -> Check:
        return Check(self._name, False, self._reference, None, message, time, tested=False)

    def _format_error(self, error: BaseException) -> str:
        """Return the exception's type and message, with the innermost line of the user's file."""
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(self._path)]
        location = f" ({self._path.name}:{lines[-1]})" if lines else ""
        return f"{type(error).__name__}: {error}".removesuffix(": ") + location


def create_custom_checks(configs: Sequence[CustomCheck], directory: Path) -> list[CustomCheckRunner]:
    """Raises InvalidValueError at a key under `expect` if a check can't be loaded or constructed."""
    runners = []
    for index, (config, name) in enumerate(zip(configs, get_check_names(configs), strict=True)):
        try:
            runners.append(CustomCheckRunner(config, name, directory))
        except InvalidValueError as error:
            raise InvalidValueError(error.message, ("expect", "custom", index)) from None
    return runners


def _is_finite_number(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)
