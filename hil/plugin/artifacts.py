"""Writes the evidence directory of a test session, incrementally as the tests run."""

import json
import re
import time
from itertools import count
from pathlib import Path
from typing import Any

import pytest

from hal.files import set_error_filename
from sonarbench_common.atomic_write import check_writable, write_file

SUMMARY_FORMAT_VERSION = 1


class ArtifactCollector:
    def __init__(self, parent_directory: Path) -> None:
        """Create a new timestamped directory in `parent_directory`, so no session overwrites another's."""
        check_writable(parent_directory / "junit.xml")
        timestamp = time.strftime("%Y-%m-%d-%H%M%S")
        for suffix in count(1):
            name = timestamp if suffix == 1 else f"{timestamp}-{suffix}"
            self.output_directory = parent_directory.absolute() / name
            if not self.output_directory.exists():
                break
        self.output_directory.mkdir()
        # Append mode, because forked runs write to it too.
        self.capture_file = (self.output_directory / "serial.txt").open("ab")
        self._board_identity: dict[str, Any] = {}
        self._test_results: dict[str, dict[str, Any]] = {}
        self._test_directories: dict[str, Path] = {}

    def get_test_directory(self, node_id: str) -> Path:
        """Return the log directory of the test `node_id`."""
        name = re.sub(r"[^\w.-]+", "-", node_id.rpartition("::")[2]).strip("-.")[:80]
        return self._test_directories.setdefault(
            node_id, self.output_directory / "tests" / f"{len(self._test_directories) + 1:03}-{name}"
        )

    def record_board(self, identity: dict[str, Any], agent_messages: list[str]) -> None:
        self._board_identity = identity
        write_file(self.output_directory / "agent.txt", "".join(f"{line}\n" for line in agent_messages))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        with set_error_filename(self.output_directory / "serial.txt"):
            self.capture_file.write(f"# {nodeid}\n".encode(errors="replace"))
            self.capture_file.flush()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        test_result = self._test_results.setdefault(report.nodeid, {"outcome": "unfinished", "seconds": 0.0})
        test_result["seconds"] = round(test_result["seconds"] + report.duration, 4)
        if not report.passed or report.when == "call":
            test_result["outcome"] = report.outcome
        (test_directory := self.get_test_directory(report.nodeid)).mkdir(parents=True, exist_ok=True)
        log_path = test_directory / "log.txt"
        with set_error_filename(log_path), log_path.open("a", encoding="utf-8", errors="replace") as log_file:
            print(
                f"{report.nodeid}: {report.when} {report.outcome} in {report.duration:.3f} s", file=log_file
            )
            if report.longreprtext:
                print(report.longreprtext, file=log_file)
            for title, text in report.sections:
                if title.endswith(report.when):
                    print(f"--- {title}\n{text.rstrip()}", file=log_file)

    def pytest_unconfigure(self) -> None:
        self.capture_file.close()
        summary = {
            "format": SUMMARY_FORMAT_VERSION,
            "board": self._board_identity,
            "tests": self._test_results,
        }
        write_file(self.output_directory / "summary.json", json.dumps(summary, indent=2) + "\n")
