"""pydantic models for users' files, and conversion of their errors to a file, line and message."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from hal.errors import InvalidValueError
from hal.value_rules import (
    format_value,
    get_length_hint,
    get_number_hint,
    parse_flag,
    parse_integer,
    parse_keyword,
    parse_number,
    validate_keys,
)
from sonarbench_common.yaml import Document


def make_keyword_validator(description: str, *choices: str) -> BeforeValidator:
    """Return a case-insensitive validator for a Literal. Its error suggests the closest of `choices`."""
    return BeforeValidator(lambda value: parse_keyword(value, choices, description))


def make_shorthand_validator(expand: Callable[[Any], Any], input_type: Any) -> BeforeValidator:
    """Return a validator that calls `expand` on a field. `input_type` covers every form, for editors."""
    return BeforeValidator(expand, json_schema_input_type=input_type)


# Accepts what `parse_number` does. Calling that for each field would add 25 ms to every start-up.
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
StrictInteger = Annotated[int, BeforeValidator(parse_integer)]
Flag = Annotated[bool, BeforeValidator(parse_flag)]


class Section(BaseModel):
    """A mapping with fixed, case-insensitive keys. A key without a value takes its default."""

    model_config = ConfigDict(frozen=True, extra="forbid", serialize_by_alias=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, data: Any) -> Any:
        if isinstance(data, BaseModel):
            return data
        allowed_keys = [field.alias or name for name, field in cls.__pydantic_fields__.items()]
        values = validate_keys(data, allowed_keys, ())
        return {name: value for name, value in values.items() if value is not None}


Model = TypeVar("Model", bound=BaseModel)


def validate_document(model: type[Model], document: Document) -> Model:
    """Return `document` as an instance of `model`. Raises BadInput for the first invalid value."""
    try:
        return model.model_validate(document.data)
    except ValidationError as error:
        raise document.locate_error(convert_validation_error(error)) from None


def convert_validation_error(error: ValidationError) -> InvalidValueError:
    details = error.errors()[0]
    value, validator_error = details["input"], details.get("ctx", {}).get("error")
    if isinstance(validator_error, InvalidValueError):
        return InvalidValueError(validator_error.message, (*details["loc"], *validator_error.key))
    if details["type"] in ("float_type", "finite_number"):
        try:
            parse_number(value, details["loc"])
        except InvalidValueError as number_error:
            return number_error
    if details["type"] == "missing":
        return InvalidValueError("this is needed, and is missing", details["loc"])
    if details["type"] == "too_long" and details["ctx"]["field_type"] == "Tuple":
        max_length, length = details["ctx"]["max_length"], len(value)
        hint = get_length_hint(length, max_length)
        return InvalidValueError(
            f"expected at most {max_length:,} values, not {length:,}{hint}", details["loc"]
        )
    message = str(validator_error or details["msg"]).replace("Input should be", "expected")
    message = message.replace("a valid ", "a ").replace("a tuple", "a list")
    if not validator_error:
        message += f", not {format_value(value)}{get_number_hint(value)}"
    return InvalidValueError(message, details["loc"])
