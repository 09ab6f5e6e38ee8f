"""The base class of adapters."""

from collections.abc import Mapping
from math import inf
from typing import ClassVar

from hil.adapter.host import Host

NO_ECHO = inf


class Adapter:
    """The host program of a sonar firmware. Each run and each test creates a new instance.

    A subclass sets `sonars` and defines `read_range`. It may also set any other top-level key of a YAML
    adapter except `writes`, such as `core` or `tolerance`, as a class attribute.

    Attributes:
        sonars: The pins by sonar name, as in `{"front": {"trigger": "P8_12", "echo": "P8_11"}}`.
    """

    sonars: ClassVar[Mapping[str, Mapping[str, str | bool]]]

    def prepare(self, host: Host) -> None:
        """Write the firmware's parameters. Called after loading, before the first instruction.

        Args:
            host: The access to the firmware's memory and messages.
        """

    def request_ping(self, host: Host, sonar: str) -> None:
        """Request one ping. Override this only for firmware that doesn't ping on its own clock.

        Args:
            host: The access to the firmware's memory and messages.
            sonar: The name of the sonar whose slot is starting.
        """

    def read_range(self, host: Host, sonar: str) -> float | None:
        """Read a sonar's result. Called several times for each ping.

        The return value is discarded unless this call received a message, or read memory that the firmware
        has written since the previous call.

        Args:
            host: The access to the firmware's memory and messages.
            sonar: The sonar's name.

        Returns:
            The range in metres, `NO_ECHO`, or None if there is no result.
        """
        raise NotImplementedError
