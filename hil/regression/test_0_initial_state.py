"""Dependence on the state that an earlier program left. The file's name makes this diagnosis the first."""

from collections.abc import Sequence

import pytest

from hil.bench import Bench
from hil.regression.checks import fail_test
from hil.regression.firmware_rig import PULSE_KINDS, STATE_SETTERS, FirmwareRig, read_emulated_firmware

_STATE_COUNT = 8  # one random state exposes an uninitialized flag only half of the time


def test_behaviour_is_independent_of_initial_state(bench: Bench) -> None:
    image = read_emulated_firmware(bench)
    if _find_failure(image, bench.seed, []):
        pytest.skip("the firmware also fails from zeroed registers and RAM, which other tests report")
    for seed in range(bench.seed, bench.seed + _STATE_COUNT):
        if _find_failure(image, seed, list(STATE_SETTERS)):
            causes = [name for name in STATE_SETTERS if _find_failure(image, seed, [name])]
            # Repeated, because the test's report shows the instructions and pins of the last run.
            message = _find_failure(image, seed, list(STATE_SETTERS))
            fail_test(
                f"the firmware uses {' and '.join(causes) or 'registers or RAM'} uninitialized. "
                f"It works from zeroed state, but after another program, {message}"
            )


def _find_failure(image: bytes, seed: int, randomized_state: Sequence[str]) -> str | None:
    """Ping in both modes, starting with a path that `seed` selects. Return the first failure's message."""
    first_index = seed % len(PULSE_KINDS)
    pulses = PULSE_KINDS[first_index:] + PULSE_KINDS[:first_index]
    try:
        rig = FirmwareRig(image, seed, randomized_state)
        rig.check_idle(1)
        if seed % 2:
            rig.ping_channel(0, pulses[0])
        rig.run_schedule(pulses)
    except pytest.fail.Exception as failure:
        return str(failure)
    return None
