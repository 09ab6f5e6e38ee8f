import os
import shutil
import signal

import pytest
from hypothesis import HealthCheck, settings

collect_ignore = ["kernel"]  # `tox -e kernel` names it

# Deterministic by default. `--hypothesis-profile search` tries more examples, at random.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.register_profile("search", max_examples=2000, deadline=None)
settings.load_profile("seeded")

# A shell starts a background job with SIGINT ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure(config):
    """With `--sonarbench-port` and no paths, collect only the tests that use the board."""
    if config.getoption("sonarbench_port", None) and config.args_source == config.ArgsSource.TESTPATHS:
        config.args = ["hil/regression", "scenarios"]


def skip_or_fail(reason):
    """Skip a test that needs a program which pip cannot install, or fail it in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{reason}; .ci/run installs it")


@pytest.fixture(scope="session")
def require_program():
    return lambda name: shutil.which(name) or skip_or_fail(f"{name} isn't installed")


@pytest.fixture(scope="session")
def assembler():
    from firmware.pru.build import ensure_toolchain
    from hal.errors import BenchError

    try:
        ensure_toolchain()
    except BenchError:
        skip_or_fail("there is no PRU assembler")


@pytest.fixture(scope="session")
def compiler():
    from firmware.pru.build import ensure_compiler
    from hal.errors import BenchError

    try:
        ensure_compiler()
    except BenchError:
        skip_or_fail("there is no C compiler for the PRU")
