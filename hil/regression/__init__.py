"""The regression suite: one set of tests for the real bench and the virtual one."""

import os
from collections.abc import Mapping
from pathlib import Path

SUITE_DIRECTORY = Path(__file__).parent


def build_suite_arguments(options: Mapping[str, object]) -> list[str]:
    """Return pytest's arguments for the suite, and clear its environment variables in this process.

    `options` has the plug-in's options without their prefix. A value of None is omitted.
    """
    for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):  # another project's settings could deselect tests
        os.environ.pop(name, None)
    return [
        *(f"--sonarbench-{name}={value}" for name, value in options.items() if value is not None),
        *("-c", str(SUITE_DIRECTORY / "pytest.ini")),
        f"--rootdir={SUITE_DIRECTORY.parents[1]}",
        str(SUITE_DIRECTORY),
    ]
