"""The transfer of records to Linux, and the state after a restart."""

import pytest

from firmware.drivers.stimulus import INFINITE_WIDTH_US
from hil.bench import Bench
from hil.regression.checks import fail_test, measure_pulse, parametrize_sonars, require_sonar


def test_record_is_never_torn(bench: Bench) -> None:
    """PRU1 reads the records, because Linux is too slow to observe a partial write."""
    bench.link.call_probe("watch_records", True)
    for sonar in bench.car.sonars:
        for width_us in range(200, 4000, 173):
            measure_pulse(bench, sonar, width_us)
    if torn_count := bench.get_error_counts().get("torn records"):
        fail_test(
            f"{torn_count} records were torn: "
            "the sequence must be odd for as long as a record is being written"
        )


@parametrize_sonars
def test_ping_raises_channel_interrupt(bench: Bench, sonar: str) -> None:
    sonar = require_sonar(bench, sonar)
    if bench.link.call_probe("interrupts") is None:
        pytest.skip("this board has no interrupts from the PRU, and its driver polls")
    for _ in range(6):
        measure_pulse(bench, sonar, 10_000)
    channel_index = bench.channels.index(bench.get_channel(sonar))
    if (interrupt_count := bench.link.call_probe("interrupts")[channel_index]) < 4:
        fail_test(
            f"6 pings of {sonar} raised its interrupt {interrupt_count} times: "
            "the system event is wrong or missing"
        )


def test_restart_clears_state(bench: Bench) -> None:
    for sonar in bench.car.sonars:
        measure_pulse(bench, sonar, 7000)
        bench.play(sonar, INFINITE_WIDTH_US)
        bench.ping(sonar)
    bench.restart()
    if trigger_count := sum(trigger.total for trigger in bench.triggers().values()):
        fail_test(f"after a restart, {trigger_count} triggers were sent without a request")
    for expected_number, sonar in enumerate(bench.car.sonars):
        if (
            actual_number := measure_pulse(bench, sonar, 1234, context="after a restart").number
        ) != expected_number:
            fail_test(
                f"after a restart, ping {expected_number} is numbered {actual_number}: "
                "nothing clears registers or RAM"
            )
