"""The fixture's public name. It is a separate plug-in, registered only if no other has taken the name."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from hil.bench import Bench


@pytest.fixture
def bench(_sonarbench_bench: Bench) -> Bench:
    """A board with the firmware freshly started. The test fails if a health counter is then above 0."""
    return _sonarbench_bench


def defines_bench_fixture(plugin: object) -> bool:
    attributes = getattr(plugin, "__dict__", {}).values()
    return any(type(attribute) is type(bench) and attribute.name == "bench" for attribute in attributes)
