"""The parameter space that a scenario's `vary` key defines."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from random import Random
from typing import Any

from pydantic import ValidationError

from hal.errors import BadInput, InvalidValueError
from hal.value_rules import normalize_keyword
from sim.campaign.dimensions import Choices, Dimension, Range, format_value
from sim.scenario import Scenario
from sim.scenario.faults import FAULT_KINDS
from sim.scenario.scenario_data import (
    ScenarioData,
    get_value,
    normalize_scenario_data,
    replace_values,
    split_dotted_key,
)
from sonarbench_common.schema import convert_validation_error

MAX_KEYS = 200
_VALIDATION_SAMPLE_COUNT = 60  # a value is rejected if it is invalid with this many samples of the other keys
_FAULT_KEYS = {key for kind in FAULT_KINDS.values() for key in kind.parameter_names}
_VARIATION_SECTIONS = ("variation", "car", "format")  # these determine which values are drawn

CaseValues = dict[str, Any]  # by dotted key


class ParameterSpace:
    """A dimension for each varied key. Raises BadInput for a key or value that is invalid in every case."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.base_data: ScenarioData = normalize_scenario_data(scenario.source.data)
        self.dimensions: dict[str, Dimension] = {}
        self._source_keys: dict[str, str] = {}
        if len(scenario.vary) > MAX_KEYS:
            raise scenario.source.locate_error(
                InvalidValueError(f"{len(scenario.vary)} keys exceed the limit of {MAX_KEYS}", ("vary",))
            )
        for source_key, spec in scenario.vary.items():
            try:
                for key, dimension in _parse_dimensions(".".join(split_dotted_key(source_key)), spec):
                    self._add_dimension(key, dimension)
                    self._source_keys[key] = source_key
            except InvalidValueError as error:
                raise scenario.source.locate_error(
                    InvalidValueError(error.message, ("vary", source_key, *error.key))
                ) from None
        self._validate_dimensions()

    def sample_case(self, case_index: int) -> CaseValues:
        """Return a random case that depends only on the scenario's seed and `case_index`."""
        values = {
            key: dimension.get_quantile(Random(f"{self.scenario.seed}/{case_index}/{key}").random())
            for key, dimension in self.dimensions.items()
        }
        return {**values, "seed": self.get_seed(case_index)}

    def get_seed(self, case_index: int) -> Any:
        """Cycle through the seeds under `vary`. Without any, case 0 keeps the scenario's seed."""
        if seeds := self.dimensions.get("seed"):
            return seeds.get_value(case_index % (seeds.value_count or 1))
        return (
            Random(f"{self.scenario.seed}/{case_index}").randrange(10**9)
            if case_index
            else self.scenario.seed
        )

    def inherit_params(self, values: Mapping[str, Any]) -> CaseValues:
        """Return `values`, plus the scenario's `params` if `values` selects a custom controller."""
        controller, params = values.get("controller"), get_value(self.base_data, ("controller", "params"))
        if params and isinstance(controller, str) and ":" in controller:
            return {"controller.params": params, **values}
        return dict(values)

    def build_scenario_data(self, values: Mapping[str, Any]) -> ScenarioData:
        try:
            return build_case_data(self.base_data, self.inherit_params(values))
        except InvalidValueError as error:
            raise self.scenario.source.locate_error(InvalidValueError(error.message, ("vary",))) from None

    def get_drawn_dimensions(self, values: Mapping[str, Any]) -> dict[str, Range]:
        """Return the range of each value that `variation` draws in a case. An invalid case has none."""
        try:
            scenario = Scenario.from_dict(self.build_scenario_data(values), self.scenario.name)
        except BadInput:
            return {}
        intervals = scenario.variation.get_intervals(scenario.car.model)
        return {name: Range(min=low, max=high) for name, (low, high) in intervals.items() if low < high}

    @cached_property
    def drawn_dimensions(self) -> dict[str, Range]:
        """The union of `get_drawn_dimensions` over a sample of the cases."""
        is_constant = all(split_dotted_key(key)[0] not in _VARIATION_SECTIONS for key in self.dimensions)
        dimensions: dict[str, Range] = {}
        for case_index in range(_VALIDATION_SAMPLE_COUNT):
            for name, dimension in self.get_drawn_dimensions(self.sample_case(case_index)).items():
                other = dimensions.get(name, dimension)
                dimensions[name] = Range(min=min(dimension.min, other.min), max=max(dimension.max, other.max))
            if is_constant and dimensions:
                break
        return dimensions

    def build_vary_error(self, key: str, message: str) -> BadInput:
        return self.scenario.source.locate_error(InvalidValueError(message, ("vary", self._source_keys[key])))

    def _add_dimension(self, key: str, dimension: Dimension) -> None:
        if key in self.dimensions:
            raise InvalidValueError(f"{key} is varied twice")
        *parent_key, last_part = split_dotted_key(key)
        if last_part.isdecimal() and get_value(self.base_data, tuple(parent_key)) is None:
            # Varying one element of a pair, such as `car.at.0`, leaves the other at its default.
            default = get_value(self.scenario.model_dump(), tuple(parent_key))
            self.base_data = (
                replace_values(self.base_data, {".".join(parent_key): default}) if default else self.base_data
            )
        if isinstance(dimension, Range) and not dimension.step:
            non_integer = math.floor(dimension.min) + 0.5
            if "expected an integer" in (self._find_validation_error({key: non_integer}) or ""):
                low, high = math.ceil(dimension.min), math.floor(dimension.max)
                dimension = Range(min=low, max=high, step=1) if low <= high else dimension
        self.dimensions[key] = dimension

    def _validate_dimensions(self) -> None:
        """Raise BadInput for a value that is always invalid. Single invalid combinations are allowed."""
        if all(
            self._find_validation_error(self.sample_case(case_index))
            for case_index in range(_VALIDATION_SAMPLE_COUNT)
        ):
            contexts: list[CaseValues] = [{}]
        else:
            contexts = [{}, *map(self.sample_case, range(_VALIDATION_SAMPLE_COUNT))]
        errors = []
        for key, dimension in self.dimensions.items():
            if isinstance(dimension, Choices):
                value_groups = [[value] for value in dimension.values]
            else:
                value_groups = [[dimension.get_quantile(fraction) for fraction in (0.5, 0, 1)]]
            for value_group in value_groups:
                cases = ({**context, key: value} for context in contexts for value in value_group)
                if all(map(self._find_validation_error, cases)):
                    errors.append(
                        (
                            key,
                            format_value(value_group[0]),
                            self._find_validation_error({key: value_group[0]}) or "",
                        )
                    )
                    break
        if errors:
            # Report "is missing" last: it is a side effect of validating a key without the keys it needs.
            key, value, message = min(errors, key=lambda error: "is missing" in error[2])
            raise self.build_vary_error(key, f"the value {value:.60} is invalid in every case: {message}")

    def _find_validation_error(self, values: CaseValues) -> str | None:
        try:
            Scenario.model_validate(build_case_data(self.base_data, values), context=self.scenario.directory)
        except ValidationError as validation_error:
            error = convert_validation_error(validation_error)
            return f"{'.'.join(map(str, error.key))}: {error.message}".removeprefix(": ")
        except InvalidValueError as error:
            return error.message
        return None


def build_case_data(base_data: ScenarioData, values: Mapping[str, Any]) -> ScenarioData:
    """Return `base_data` with `values`. A fault whose kind varies drops the keys of other kinds."""
    data = replace_values(base_data, values)
    for key, value in values.items():
        if (
            key.startswith("faults.")
            and key.endswith(".kind")
            and (kind := FAULT_KINDS.get(normalize_keyword(str(value))))
        ):
            fault_key = key.removesuffix(".kind")
            fault = get_value(data, split_dotted_key(fault_key))
            dropped_keys = _FAULT_KEYS - {*kind.parameter_names}
            base_kind_name = normalize_keyword(str(get_value(base_data, split_dotted_key(key))))
            if FAULT_KINDS.get(base_kind_name, kind).default_probability < kind.default_probability:
                dropped_keys.add("probability")  # the rate of an intermittent kind doesn't weaken the others
            filtered_fault = {
                name: parameter for name, parameter in fault.items() if name not in dropped_keys
            }
            data = replace_values(data, {fault_key: filtered_fault})
    return data


def _parse_dimensions(key: str, spec: Any) -> Iterable[tuple[str, Dimension]]:
    if isinstance(spec, list | tuple):
        return [(key, Choices(spec))]
    if not isinstance(spec, Mapping):
        raise InvalidValueError(f"expected a list of choices or {{min: …, max: …}}, not {spec!r:.60}")
    try:
        return [
            (range_key, Range.model_validate(range_spec))
            for range_key, range_spec in _split_coordinate_ranges(
                key, normalize_scenario_data(spec, ("vary",))
            )
        ]
    except ValidationError as validation_error:
        raise convert_validation_error(validation_error) from None


def _split_coordinate_ranges(key: str, spec: ScenarioData) -> Iterator[tuple[str, ScenarioData]]:
    """Yield one range for each coordinate if `min` and `max` are points, or else `spec` itself."""
    low, high = spec.get("min"), spec.get("max")
    if isinstance(low, list) and isinstance(high, list) and len(low) == len(high) > 0:
        for index in range(len(low)):
            yield f"{key}.{index}", {**spec, "min": low[index], "max": high[index]}
    else:
        yield key, spec
