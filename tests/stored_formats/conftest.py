import json
import lzma
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

DATA_DIRECTORY = Path(__file__).with_name("data")

collect_ignore = ["data"]


@pytest.fixture(autouse=True)
def working_copy(tmp_path, monkeypatch):
    """Run each test in a copy of the stored files."""
    monkeypatch.chdir(shutil.copytree(DATA_DIRECTORY, tmp_path / "data"))


@pytest.fixture
def decompress():
    """Restore the file `name` from `name.xz`, and return its path."""

    def decompress_file(name):
        with lzma.open(f"{name}.xz") as source, Path(name).open("wb") as destination:
            shutil.copyfileobj(source, destination)
        return Path(name)

    return decompress_file


@pytest.fixture
def run_command():
    """Run `python -m COMMAND_LINE` in a subprocess, and check its exit status."""

    def run_subprocess(command_line, status=0):
        process = subprocess.run(
            [sys.executable, "-m", *command_line.split()], capture_output=True, text=True
        )
        assert process.returncode == status, process.stdout + process.stderr
        return process

    return run_subprocess


def assert_contains(actual, expected, tolerance=0, location=""):
    """Compare JSON values. A mapping in `actual` may have keys that a later release added."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{location}.{key} is missing"
            assert_contains(actual[key], value, tolerance, f"{location}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), location
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, tolerance, f"{location}.{index}")
    else:
        assert actual == pytest.approx(expected, abs=tolerance), location


@pytest.fixture(name="assert_contains")
def get_assert_contains():
    return assert_contains


@pytest.fixture(scope="session")
def assert_recorded():
    """Compare `actual` with the value that release 0.1.0 gave, which is under `key` in expected.json."""
    recorded = json.loads(Path(__file__).with_name("expected.json").read_text())

    def compare_value(key, actual, tolerance=0):
        assert_contains(json.loads(json.dumps(actual)), recorded[key], tolerance, key)

    return compare_value
