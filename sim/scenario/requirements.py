"""`expect.requirements`, `expect.custom` and `world.zones`."""

import keyword
from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from hal.errors import InvalidValueError
from hal.value_rules import format_value, normalize_keys
from sim.scenario.expression import Condition, Variables, parse_condition
from sim.scenario.field_types import Point, ensure_list
from sonarbench_common.class_loader import split_class_reference
from sonarbench_common.schema import Number, Section, make_shorthand_validator

MAX_REQUIREMENTS = MAX_CUSTOM_CHECKS = MAX_ZONES = 200
MAX_ZONE_CORNERS = 1000
MAX_WINDOW = 3600  # seconds of `within` or `hold`; a monitor buffers their sum
CONDITION_KEYS = ("when", "then", "always", "eventually")


def _require_expression_text(value: Any) -> Any:
    if not isinstance(value, str):
        raise InvalidValueError(f"expected an expression such as `speed < 0.1`, not {format_value(value)}")
    return value


def _validate_check_name(name: str) -> str:
    if not name.strip() or not name.isprintable() or name.isdecimal() or len(name) > 100:
        raise InvalidValueError(f"a name has 1 to 100 printable characters, not all digits; not {name!r:.60}")
    return name


_Expression = Annotated[str, BeforeValidator(_require_expression_text)]
_CheckName = Annotated[str, AfterValidator(_validate_check_name)]
_WindowSeconds = Annotated[Number, Field(ge=0, le=MAX_WINDOW)]


class Requirement(Section):
    """A temporal requirement: `always`, `eventually`, or `when` with `then`. See docs/requirements.md."""

    name: _CheckName | None = None
    when: _Expression | None = None
    then: _Expression | None = None
    always: _Expression | None = None
    eventually: _Expression | None = None
    within: _WindowSeconds | None = Field(
        default=None, description="The deadline, from each time that `when` becomes true or from the start"
    )
    hold: _WindowSeconds | None = Field(default=None, description="How long the response must then last")

    @model_validator(mode="wrap")
    @classmethod
    def _reject_incomplete_keys(cls, data: Any, validate: Any) -> Any:
        for key, value in data.items() if isinstance(data, dict) else ():
            if value is None and {*str(key)} & {*")]"}:
                raise InvalidValueError("inside {…} a comma ends a value; put the expression in quotes")
            if value is None and str(key).strip().lower() in cls.model_fields:
                raise InvalidValueError("this key has no value; give it one or remove it", (key,))
        return validate(data)

    @model_validator(mode="after")
    def _validate_key_combination(self) -> Self:
        keys = [key for key in CONDITION_KEYS if getattr(self, key) is not None]
        if keys not in (["always"], ["eventually"], ["when", "then"]):
            raise InvalidValueError(
                "a requirement has `always`, or `eventually`, or both `when` and `then`; "
                f"this one has {' and '.join(f'`{key}`' for key in keys) or 'none'}"
            )
        if keys == ["always"] and (self.within, self.hold) != (None, None):
            raise InvalidValueError("`always` takes no `within` or `hold`; use `when` and `then`")
        if self.hold is not None and self.within is None:
            raise InvalidValueError("`hold` needs `within`, which may be 0", ("hold",))
        return self


class CustomCheck(Section):
    """A class that observes each tick and returns a margin. See docs/requirements.md."""

    use: str = Field(description="file.py:Class, relative to this file")
    params: dict[str, Any] = Field(default_factory=dict)
    name: _CheckName | None = Field(default=None, description="Defaults to the class's name")

    @model_validator(mode="after")
    def _validate_reference(self) -> Self:
        if not all(split_class_reference(self.use)):
            raise InvalidValueError(f"expected file.py:Class, not {self.use!r:.60}")
        return self


def get_check_names(entries: Sequence[Requirement | CustomCheck]) -> list[str]:
    """Return the name in results of each of `entries`."""
    return [
        f"requirements.{entry.name or index}"
        if isinstance(entry, Requirement)
        else f"custom.{entry.name or split_class_reference(entry.use)[1]}"
        for index, entry in enumerate(entries)
    ]


def parse_requirements(
    requirements: Sequence[Requirement], variables: Variables
) -> list[dict[str, Condition]]:
    """Return each requirement's conditions by key. Raises InvalidValueError at a key under `expect`."""
    parsed_requirements: list[dict[str, Condition]] = [{} for _ in requirements]
    for index, requirement in enumerate(requirements):
        for key in CONDITION_KEYS:
            try:
                if (text := getattr(requirement, key)) is not None:
                    parsed_requirements[index][key] = parse_condition(text, variables)
            except InvalidValueError as error:
                raise InvalidValueError(error.message, ("expect", "requirements", index, key)) from None
    return parsed_requirements


def _require_unique_names(entries: tuple[Any, ...]) -> tuple[Any, ...]:
    if not entries:
        raise InvalidValueError("the list is empty, so it checks nothing; add an item or remove the key")
    names = get_check_names(entries)
    for index, name in enumerate(names):
        if name in names[:index]:
            raise InvalidValueError(f"the name '{name}' is repeated; set a distinct `name`", (index,))
    return entries


def _expand_custom_shorthand(value: Any) -> Any:
    return [item if isinstance(item, dict | CustomCheck) else {"use": item} for item in ensure_list(value)]


def _normalize_zone_names(value: Any) -> Any:
    zones = normalize_keys(value, ())
    if len(zones) > MAX_ZONES:
        raise InvalidValueError(f"more than the limit of {MAX_ZONES} zones")
    for name in zones:
        if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
            message = "a zone's name must be an ASCII identifier, such as living_room, and no Python keyword"
            raise InvalidValueError(message, (name,))
    return zones


def _validate_polygon(corners: tuple[Point, ...]) -> tuple[Point, ...]:
    import shapely

    if len(set(corners)) < 3:
        raise InvalidValueError(f"a zone needs at least 3 distinct corners, not {len(set(corners))}")
    if not shapely.Polygon(corners).is_valid:
        raise InvalidValueError("the zone's edges cross or overlap; list its corners in order around it")
    return corners


Requirements = Annotated[
    tuple[Requirement, ...],
    Field(max_length=MAX_REQUIREMENTS),
    make_shorthand_validator(ensure_list, Requirement | list[Requirement]),
    AfterValidator(_require_unique_names),
]
CustomChecks = Annotated[
    tuple[CustomCheck, ...],
    Field(max_length=MAX_CUSTOM_CHECKS),
    make_shorthand_validator(_expand_custom_shorthand, CustomCheck | str | list[CustomCheck | str]),
    AfterValidator(_require_unique_names),
]
_Polygon = Annotated[tuple[Point, ...], Field(max_length=MAX_ZONE_CORNERS), AfterValidator(_validate_polygon)]
Zones = Annotated[dict[str, _Polygon], BeforeValidator(_normalize_zone_names)]
