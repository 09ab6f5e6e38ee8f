import pytest

from hal import Car, ControllerError, Digest, Pilot, Ping, Signals

SIGNALS = Signals(Ping(False, 450, 5000), None)


class Reporter:
    def __init__(self, telemetry):
        self.telemetry = telemetry

    def step(self, frame):
        return 0, 0


def test_telemetry_is_copied_and_outside_digest():
    controller = Reporter({"x_estimate": 1 / 3, "is_lost": True})
    tick, plain_tick = (Pilot(Car(), item).step(SIGNALS) for item in (controller, Reporter({})))
    controller.telemetry.clear()
    assert (tick.telemetry, plain_tick.telemetry) == ({"x_estimate": 1 / 3, "is_lost": 1.0}, None)
    digest, plain_digest = Digest(), Digest()
    digest.add_tick(tick)
    plain_digest.add_tick(plain_tick)
    assert str(digest) == str(plain_digest)


@pytest.mark.parametrize(
    ("telemetry", "message"),
    [
        ([1], "a mapping of names to numbers"),
        ({"x y": 1}, "not an identifier"),
        ({3: 1}, "not an identifier"),
        ({"x": float("nan")}, "x is nan"),
        ({"x": "1"}, "x is '1'"),
        ({"x": 10**400}, "not a finite number"),
    ],
)
def test_invalid_telemetry_fails_step(telemetry, message):
    with pytest.raises(ControllerError, match=message):
        Pilot(Car(), Reporter(telemetry)).step(SIGNALS)


def test_telemetry_name_limit_applies_to_whole_run():
    controller = Reporter({f"value{index}": index for index in range(32)})
    pilot = Pilot(Car(), controller)
    assert len(pilot.step(SIGNALS).telemetry) == 32
    controller.telemetry = {"other": 1}
    with pytest.raises(ControllerError, match="exceeds the limit of 32"):
        pilot.step(SIGNALS)
