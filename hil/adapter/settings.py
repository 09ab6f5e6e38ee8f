"""The settings that YAML and Python adapters share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from hal.errors import InvalidValueError
from hal.value_rules import normalize_keys
from hil.adapter.base import Adapter
from hil.adapter.header_pins import find_emulator_pins, normalize_pin_name
from sonarbench_common.schema import Flag, Number, Section, StrictInteger
from sonarbench_common.yaml import Document

_MAX_SONAR_COUNT = 8

PinName = Annotated[str, BeforeValidator(normalize_pin_name)]


class SonarPins(Section):
    trigger: PinName
    echo: PinName
    invert_echo: Flag = False


class AdapterSettings(Section):
    core: Annotated[StrictInteger, Field(ge=0, le=1)] = 0
    sonars: dict[str, SonarPins]
    tolerance: Annotated[Number, Field(gt=0, le=0.5)] = 0.02
    min_range: Annotated[Number, Field(ge=0.02, le=0.5)] = 0.02
    max_range: Annotated[Number, Field(ge=1, le=4)] = 4.0
    min_ping_interval: Annotated[Number, Field(gt=0, le=10)] = 0.06
    timeout: Annotated[Number, Field(ge=0.5, le=30)] = 3.0

    @field_validator("sonars", mode="before")
    @classmethod
    def _normalize_sonar_names(cls, value: Any) -> Any:
        sonars = normalize_keys(value, ())
        if not 1 <= len(sonars) <= _MAX_SONAR_COUNT:
            raise InvalidValueError(f"expected 1 to {_MAX_SONAR_COUNT} sonars, not {len(sonars)}")
        return sonars

    @model_validator(mode="after")
    def _validate_pins(self) -> Self:
        """Sonars may share a trigger, but no other pin."""
        users: dict[str, tuple[str, str]] = {}
        for name, pins in self.sonars.items():
            for role, pin in (("trigger", pins.trigger), ("echo", pins.echo)):
                key, is_trigger = ("sonars", name, role), role == "trigger"
                if not (emulator_pins := find_emulator_pins(pin, self.core, is_trigger)):
                    direction = "an output" if is_trigger else "an input"
                    raise InvalidValueError(f"{pin} isn't {direction} of PRU{self.core}", key)
                for emulator_pin in emulator_pins:
                    other_name, other_role = users.setdefault(emulator_pin, (name, role))
                    if (other_name, other_role) != (name, role) and not role == other_role == "trigger":
                        raise InvalidValueError(f"{pin} is also the {other_role} of {other_name}", key)
        return self


@dataclass(frozen=True)
class LoadedAdapter:
    """A validated adapter.

    Attributes:
        settings: Its pins and limits.
        document: Its file, with the line numbers of the settings.
        create_instance: Returns a new `Adapter`.
        requested_sonars: The sonars that are pinged on the host's request.
        input_files: Every file that it reads.
    """

    settings: AdapterSettings
    document: Document
    create_instance: Callable[[], Adapter]
    requested_sonars: frozenset[str]
    input_files: list[Path]

    @property
    def core(self) -> int:
        return self.settings.core
