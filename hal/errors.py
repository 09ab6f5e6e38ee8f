"""The errors that end a command without a result."""

from collections.abc import Iterable
from difflib import get_close_matches
from os import PathLike

KeyPath = tuple[str | int, ...]

DECIMAL_COMMA_HINT = "; a decimal number takes a point, not a comma"


class BadInput(Exception):
    """A user's file or option is invalid. Exit status 2.

    Attributes:
        message: What is invalid.
        file: The file that contains the error, if any.
        line: Its line number from 1, if known.
    """

    def __init__(
        self, message: str, file: str | PathLike[str] | None = None, line: int | None = None
    ) -> None:
        super().__init__(message, file, line)
        self.message, self.file, self.line = message, file, line

    def __str__(self) -> str:
        location = ":".join(str(part) for part in (self.file, self.line) if part is not None)
        return f"{location}: {self.message}" if location else self.message


class InvalidValueError(ValueError):
    """An invalid value at `key` in nested data. The data's reader converts `key` to a line number."""

    def __init__(self, message: str, key: KeyPath = ()) -> None:
        super().__init__(message, key)
        self.message, self.key = message, key

    def __str__(self) -> str:
        return self.message


class BenchError(Exception):
    """The bench, the link or the board failed, so nothing was evaluated. Exit status 3."""


class FirmwareError(BenchError):
    """The firmware on PRU0 didn't start, faulted, hung or wrote an invalid record.

    Where the firmware is under test, this fails the run: exit status 1.
    """


def format_unknown_name(description: str, name: object, known_names: Iterable[str]) -> str:
    """Return an error message for `name` that suggests the closest of `known_names`, or lists them all."""
    choices = list(known_names)
    choices_by_lowercase = {choice.lower(): choice for choice in choices}
    if matches := get_close_matches(str(name).lower(), choices_by_lowercase, n=1):
        return f"unknown {description} '{name}'; did you mean '{choices_by_lowercase[matches[0]]}'?"
    return f"unknown {description} '{name}'; expected one of: {', '.join(choices) or 'none'}"
