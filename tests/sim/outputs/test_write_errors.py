"""Write errors. RLIMIT_FSIZE simulates a full disk, because it fails a write as ENOSPC does."""

import resource
from contextlib import contextmanager
from pathlib import Path

import pytest

OUTPUTS = {"--trace": "a.csv", "--plot": "a.png", "--log": "a.mcap", "--report": "a.html", "--junit": "a.xml"}


@contextmanager
def limit_file_size(byte_count):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("controller", ["parked", "idle.py:Idle"])
@pytest.mark.parametrize(("option", "name"), OUTPUTS.items())
def test_write_error_names_output_and_keeps_earlier_file(run_sim, write_file, option, name, controller):
    write_file(
        "idle.py", "class Idle:\n def __init__(self, setup): pass\n def step(self, frame): return 0, 0"
    )
    write_file("run.yaml", f"{{duration: 9, controller: '{controller}'}}")
    write_file(name, "earlier")
    # The limit also applies to the captured stderr, which names a log's path twice.
    with limit_file_size(600 if option == "--log" else 250):
        completed = run_sim("run", "run.yaml", option, name)
    assert completed.status == 3
    assert "File too large" in completed.stderr and f"{name}'" in completed.stderr
    assert Path(name).read_text() == "earlier"
    assert {path.name for path in Path().iterdir()} == {"idle.py", "run.yaml", name}


@pytest.mark.parametrize(("option", "name"), OUTPUTS.items())
def test_full_device_names_output(run_sim, write_file, option, name):
    Path(name).symlink_to("/dev/full")
    completed = run_sim("run", write_file("run.yaml", "{duration: 1, controller: parked}"), option, name)
    assert completed.status == 3
    assert "No space left on device" in completed.stderr and f"{name}'" in completed.stderr


@pytest.mark.parametrize(
    ("command", "byte_count", "name"),
    [("sweep", 250, "sweep.json"), ("sweep", 1000, "results.jsonl"), ("record", 250, "000000.npz")],
)
def test_campaign_write_error_names_file(run_sim, write_file, command, byte_count, name):
    write_file("run.yaml", "{duration: 1, controller: parked}")
    with limit_file_size(byte_count):
        completed = run_sim(command, "run.yaml", "--runs", 5, "--jobs", 1, "--out", "out")
    assert (completed.status, f"{name}'" in completed.stderr) == (3, True)


def test_outputs_keep_permissions(run_sim, write_file):
    for name in OUTPUTS.values():
        Path(write_file(name, "earlier")).chmod(0o640)
    options = [argument for option in OUTPUTS.items() for argument in option]
    assert run_sim("run", write_file("run.yaml", "{duration: 1, controller: parked}"), *options).status == 0
    for name in OUTPUTS.values():
        assert (Path(name).stat().st_mode & 0o777, Path(name).read_bytes() == b"earlier") == (0o640, False)
