"""Adds the firmware's last instructions to the report of a failed test, and writes a VCD of its pins."""

import sys
import zlib
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from firmware.pru import SONAR_ELF
from hil import RECENT_EDGE_COUNT
from hil.plugin.artifacts import ArtifactCollector
from hil.plugin.bench_session import BenchSession

if TYPE_CHECKING:
    from hil.pru.snapshot import Snapshot


def forget_loaded_core() -> None:
    """Call this before each test, so that `add_failure_report` ignores an earlier test's emulator."""
    if core_module := sys.modules.get("hil.pru.core"):
        core_module.Core.last_loaded = None


def add_failure_report(
    item: pytest.Item, report: pytest.TestReport, session: BenchSession, artifacts: ArtifactCollector | None
) -> None:
    if (snapshot := _take_snapshot(session)) is None:
        return
    from hil.firmware_outputs import format_failure_report

    vcd_path: Path | None = None
    with suppress(OSError):  # the test's own failure is the one to report
        if artifacts:
            vcd_path = artifacts.get_test_directory(item.nodeid) / "pins.vcd"
            vcd_path.parent.mkdir(parents=True, exist_ok=True)
        elif cache := getattr(item.config, "cache", None):
            vcd_path = cache.mkdir("sonarbench") / f"pins-{zlib.crc32(ascii(item.nodeid).encode()):08x}.vcd"
        text = format_failure_report(snapshot, item.config.option.sonarbench_firmware or SONAR_ELF, vcd_path)
        # A crash's own message already lists the instructions.
        lines = text.splitlines()
        if "=> 0x" in report.longreprtext:
            lines = [line for line in lines if not line.startswith(("   0x", "=> 0x"))]
        report.sections.append((f"The firmware at the end of {report.when}", "\n".join(lines)))


def _take_snapshot(session: BenchSession) -> "Snapshot | None":
    """Take a snapshot of the emulator that the test ran in this process, or else of the virtual board."""
    core_module = sys.modules.get("hil.pru.core")
    if core := core_module and core_module.Core.last_loaded:
        from hil.pru.snapshot import take_snapshot

        return take_snapshot(core, {}, RECENT_EDGE_COUNT)
    return session.take_snapshot(RECENT_EDGE_COUNT)
