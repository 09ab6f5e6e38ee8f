import subprocess
import sys

import pytest

from hal.errors import FirmwareError
from hil.adapter.loader import load_adapter, read_firmware_image
from hil.adapter.suite import list_tests, run_test


@pytest.mark.parametrize(
    ("replacements", "test_name", "diagnosis"),
    [
        (("delay_us(12)", "delay_us(8)"), "test_trigger_width", "shorter than 10 µs"),
        (("5822u", "5750u"), "test_accuracy[front]", "an error of \\+0.0"),
        (("60000000u", "45000000u"), "test_ping_spacing", "45.00 ms after its previous trigger"),
        (("> TIMEOUT_NS)", "> TIMEOUT_NS && !level)"), "test_recovery[front-missing]", "stopped triggering"),
        (
            ("> TIMEOUT_NS)", "> TIMEOUT_NS && level)"),
            "test_recovery[front-stuck]",
            "stopped triggering front .* an echo pin that stayed high",
        ),
        (("return NO_ECHO", "return range_mm"), "test_recovery[front-missing]", "m for no pulse"),
        (
            ("rise_ns = IEP_COUNT", "rise_ns = start_ns + 462000"),
            "test_recovery[front-late]",
            "that rose after 6000 µs",
        ),
        (
            ("IEP_COUNT - start_ns > TIMEOUT_NS", "IEP_COUNT > start_ns + TIMEOUT_NS"),
            "test_accuracy_across_timer_wrap",
            "reported no echo",
        ),
    ],
)
def test_suite_detects_seeded_bug(build_example, write_adapter, replacements, test_name, diagnosis):
    adapter = load_adapter(write_adapter())
    (test,) = (test for test in list_tests(adapter) if test.name == test_name)
    with pytest.raises(FirmwareError, match=diagnosis):
        run_test(test, adapter, read_firmware_image(build_example(*replacements)))


def test_regress_reports_failures_and_inapplicable_tests(build_example, write_adapter, tmp_path):
    adapter, firmware = write_adapter(), build_example("60000000u", "45000000u")
    command = [sys.executable, "-m", "hil", "regress", "--adapter", adapter, "--firmware", firmware]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert process.returncode == 1, process.stdout + process.stderr
    assert "1 failed, 8 passed" in process.stdout
    assert "test_channel_is_isolated" in process.stdout.partition("not applicable")[2]
    (vcd_path,) = tmp_path.glob("evidence/*/tests/*ping_spacing/*.vcd")
    assert "front_trigger" in vcd_path.read_text()
