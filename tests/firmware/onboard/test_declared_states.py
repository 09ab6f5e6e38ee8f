"""`firmware drive` enforces a controller's `states` and `trust`, and stops the wheels."""

from pathlib import Path

import pytest

CONTROLLER_SOURCE = """
class Custom:
    {attribute}

    def __init__(self, setup):
        pass

    def step(self, frame):
        self.state = "cruise" if frame.time < 0.1 else "halted"
        return 1, 1
"""


@pytest.mark.parametrize(
    ("attribute", "expected_status", "message"),
    [
        ("states = ('cruise', 'halted')", 0, "ticks: 10"),
        ("states = ('cruise',)", 1, "undeclared state: `state` is 'halted'"),
        ("states = 'cruise'", 2, "Custom.states must list"),
        ("trust = {'x_estimate': 1}", 1, "unknown sensor 'x_estimate'"),
    ],
)
def test_drive_enforces_states_and_trust(car, run_firmware, attribute, expected_status, message):
    Path("custom.py").write_text(CONTROLLER_SOURCE.format(attribute=attribute))
    status, output = run_firmware("drive", "--seconds", "0.3", "--controller", "custom.py:Custom")
    assert (status, car.is_stopped) == (expected_status, True)
    assert message in output
