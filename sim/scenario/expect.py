"""The `expect` section."""

from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from hal.errors import InvalidValueError, KeyPath
from hal.value_rules import normalize_keyword
from sim.scenario.field_types import NonNegativeNumber, Time, Window, ensure_list
from sim.scenario.requirements import CustomChecks, Requirements
from sonarbench_common.schema import Flag, Section, StrictInteger, make_shorthand_validator


class Bounds(Section):
    """An inclusive range. With neither `min` nor `max`, the check is disabled."""

    min: NonNegativeNumber | None = None
    max: NonNegativeNumber | None = None

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise InvalidValueError(f"min is {self.min:g}, which is above max")
        return self

    @property
    def is_bounded(self) -> bool:
        return self.min is not None or self.max is not None

    def contains_value(self, value: float) -> bool:
        return (self.min is None or value >= self.min) and (self.max is None or value <= self.max)


def _make_bounds_parser(*bound_keys: str) -> Callable[[Any], Any]:
    def parse_bounds(data: Any) -> Any:
        if isinstance(data, dict) and all(
            normalize_keyword(key) in ("min", "max") and value is None for key, value in data.items()
        ):
            raise InvalidValueError("neither min nor max has a value; write `any` to disable this check")
        if isinstance(data, dict | Bounds):
            return data
        if normalize_keyword(data) == "any":
            return {}
        if type(data) not in (int, float) or not 0 <= data < 1e12:
            raise InvalidValueError(
                f"expected a number that isn't negative, {{min: …, max: …}} or any, not {data!r:.60}"
            )
        return dict.fromkeys(bound_keys, data)

    return parse_bounds


def _convert_any_to_none(value: Any) -> Any:
    return None if normalize_keyword(value) == "any" else value


def _validate_iou_percent(bounds: Bounds) -> Bounds:
    for limit in (bounds.min, bounds.max):
        if limit and not 1 < limit <= 100:  # a fraction such as 0.7 would pass any run
            raise InvalidValueError(f"an IoU is in per cent, above 1 and up to 100, not {limit:g}")
    if not bounds.min and bounds.max == 100:
        raise InvalidValueError(f"every IoU is at most 100, {_CANNOT_FAIL_HINT}")
    return bounds


def _reject_zero_minimum(bounds: Bounds) -> Bounds:
    if bounds.min == 0 and bounds.max is None:
        raise InvalidValueError(f"every value is at least 0, {_CANNOT_FAIL_HINT}")
    return bounds


def _require_integers(bounds: Bounds) -> Bounds:
    for limit in (bounds.min, bounds.max):
        if limit and not limit.is_integer():
            raise InvalidValueError(f"a collision count is an integer, not {limit:g}")
    return bounds


def _require_states(states: tuple[str, ...]) -> tuple[str, ...]:
    if not states:
        raise InvalidValueError("the list is empty, so it checks nothing; name a state or remove the key")
    return states


_CANNOT_FAIL_HINT = "so this check can't fail; tighten the bound, or write `any` to disable the check"
_BoundsInput = Bounds | float | Literal["any"]
_RejectZeroMinimum = AfterValidator(_reject_zero_minimum)
CountBounds = Annotated[
    Bounds,
    make_shorthand_validator(_make_bounds_parser("min", "max"), _BoundsInput),
    _RejectZeroMinimum,
    AfterValidator(_require_integers),
]
MinBounds = Annotated[
    Bounds, make_shorthand_validator(_make_bounds_parser("min"), _BoundsInput), _RejectZeroMinimum
]
MaxBounds = Annotated[
    Bounds, make_shorthand_validator(_make_bounds_parser("max"), _BoundsInput), _RejectZeroMinimum
]
IouBounds = Annotated[MinBounds, AfterValidator(_validate_iou_percent)]
StateNames = Annotated[
    tuple[str, ...], make_shorthand_validator(ensure_list, str | list[str]), AfterValidator(_require_states)
]


def contains_state(states: Iterable[str], state: str) -> bool:
    """Return whether `states` contains `state`, ignoring case."""
    return any(candidate.casefold() == state.casefold() for candidate in states)


class Conditions(Section):
    """The expectations that apply to a whole run or to one window."""

    collisions: CountBounds = Bounds()
    min_clearance: MinBounds = Bounds()
    path_length: MaxBounds = Bounds()
    iou: IouBounds = Field(default=Bounds(), description="The segmentation's mean IoU, in per cent")
    states: StateNames = Field(
        default=(), description="States that must occur in this order, not necessarily adjacent"
    )
    never: StateNames = Field(default=(), description="States that mustn't occur")
    always: StateNames = Field(default=(), description="The only states that may occur")

    def find_prohibition(self, state: str) -> str | None:
        """Return the key that prohibits `state`, `never` or `always`, or None if it may occur."""
        if contains_state(self.never, state):
            return "never"
        return "always" if self.always and not contains_state(self.always, state) else None


class WindowConditions(Conditions, Window):
    """The expectations that must hold between `start` and `end`."""

    @model_validator(mode="after")
    def _require_condition(self) -> Self:
        numeric_bounds = (self.collisions, self.min_clearance, self.path_length, self.iou)
        if not (
            self.states or self.never or self.always or any(bounds.is_bounded for bounds in numeric_bounds)
        ):
            raise InvalidValueError("this window expects nothing")
        return self


class Reaction(Section):
    """The controller enters `state` at most `within` seconds after the fault starts."""

    fault: Annotated[StrictInteger, Field(ge=0)] = Field(
        default=0, description="The index in `faults`, from 0"
    )
    within: Time
    state: str


class Expect(Conditions):
    reach_goal: Annotated[
        Flag | None, make_shorthand_validator(_convert_any_to_none, bool | Literal["any"])
    ] = True
    time_to_goal: MaxBounds = Bounds()
    collisions: CountBounds = Bounds(min=0, max=0)
    during: Annotated[
        tuple[WindowConditions, ...],
        Field(max_length=1000),
        make_shorthand_validator(ensure_list, WindowConditions | list[WindowConditions]),
    ] = ()
    reactions: Annotated[
        tuple[Reaction, ...],
        Field(max_length=1000),
        make_shorthand_validator(ensure_list, Reaction | list[Reaction]),
    ] = ()
    requirements: Requirements = ()
    custom: CustomChecks = ()

    def iterate_conditions(self) -> Iterator[tuple[KeyPath, Conditions]]:
        """Yield the conditions of the whole run and of each window, with their key under `expect`."""
        yield (), self
        for index, window in enumerate(self.during):
            yield ("during", index), window

    @model_validator(mode="after")
    def _reject_contradictory_states(self) -> Self:
        for key, conditions in self.iterate_conditions():
            for state in conditions.states:
                if other_key := conditions.find_prohibition(state) or self.find_prohibition(state):
                    raise InvalidValueError(_describe_conflict(state, other_key), (*key, "states"))
            if conditions.always and all(
                conditions.find_prohibition(state) or self.find_prohibition(state)
                for state in conditions.always
            ):
                raise InvalidValueError(
                    "`never`, or the whole run's `always`, prohibits every one of these states",
                    (*key, "always"),
                )
        for index, reaction in enumerate(self.reactions):
            if other_key := self.find_prohibition(reaction.state):
                raise InvalidValueError(
                    _describe_conflict(reaction.state, other_key), ("reactions", index, "state")
                )
        return self

    @model_validator(mode="after")
    def _reject_contradictory_bounds(self) -> Self:
        if self.reach_goal is False and self.time_to_goal.is_bounded:
            raise InvalidValueError(
                "this requires reaching the goal, but `reach_goal` is false", ("time_to_goal",)
            )
        for key, conditions in self.iterate_conditions():
            if conditions.collisions.min and (conditions.min_clearance.min or self.min_clearance.min):
                raise InvalidValueError(
                    "this requires a collision, but `min_clearance` prohibits contact", (*key, "collisions")
                )
            for name in ("collisions", "path_length"):
                window_min, run_max = getattr(conditions, name).min, getattr(self, name).max
                if window_min and run_max is not None and window_min > run_max:
                    raise InvalidValueError(
                        f"this requires at least {window_min:g}, "
                        f"but expect.{name} allows at most {run_max:g} in the whole run",
                        (*key, name),
                    )
        return self


def _describe_conflict(state: str, other_key: str) -> str:
    return f"this requires the state '{state}', but `{other_key}` prohibits it"
