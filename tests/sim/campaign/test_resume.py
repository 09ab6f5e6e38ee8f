"""A sweep is resumed only if everything that its runs read is unchanged."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import sim
from sim.campaign.inputs import SIMULATOR_PACKAGES, SIMULATOR_VERSION_KEY, find_simulator_files
from sim.campaign.plan import CampaignPlan

CONTROLLER = """
import ctypes, importlib, os, sqlite3, sys
from pathlib import Path

DIRECTORY = Path(__file__).parent

def read_natively(path):
    libc, buffer = ctypes.CDLL(None), ctypes.create_string_buffer(8)
    libc.read(libc.open(bytes(path), 0), buffer, 7)
    return buffer.value

def read_optional(path):
    try:
        return path.read_text()
    except FileNotFoundError:
        return 1

class Custom:
    def __init__(self, setup):
        self.speed = 1
        {on_load}

    def step(self, frame):
        if frame.time > 0.1:
            {on_step}
        return float(self.speed), float(self.speed)
"""
READ_SPEED = "self.speed = (DIRECTORY / 'speed.txt').read_text()"


@pytest.fixture
def write_controller(write_file):
    write_file("project/s.yaml", "{duration: 0.6, goal: {distance: 0.05}, controller: 'custom.py:Custom'}")
    write_file("project/speed.txt", "1")
    return lambda on_load="pass", on_step="pass": write_file(
        "project/custom.py", CONTROLLER.format(on_load=on_load, on_step=on_step)
    )


@pytest.fixture
def run_sweep(run_sim):
    def run_sweep(run_count=2, job_count=1, directory="project"):
        options = ("--runs", run_count, "--jobs", job_count, "--out", f"{directory}/out")
        return run_sim("sweep", f"{directory}/s.yaml", *options)

    return run_sweep


@pytest.mark.parametrize(
    ("on_load", "on_step", "file", "job_count"),
    [
        (READ_SPEED, "pass", "project/speed.txt", 1),
        ("pass", READ_SPEED, "project/speed.txt", 2),
        ("pass", "self.speed = open('data/speed.txt', 'r+').read()", "data/speed.txt", 1),
        ("self.speed = (DIRECTORY / '../data/speed.txt').read_text()", "pass", "data/speed.txt", 2),
        ("sys.path.append('lib'); importlib.import_module('gains')", "pass", "lib/gains.py", 1),
    ],
)
def test_sweep_refuses_resume_after_opened_file_changes(
    write_controller, run_sweep, write_file, read_stored_rows, on_load, on_step, file, job_count
):
    write_controller(on_load, on_step)
    write_file(file, "1")
    assert run_sweep(2, job_count).status == 0
    write_file(file, "1")
    assert run_sweep(3, job_count).status == 0
    write_file(file, "1.0")  # the same behaviour, so only the fingerprint shows it
    for run_count in (3, 4):
        result = run_sweep(run_count, job_count)
        assert (result.status, Path(file).name in result.stderr, len(read_stored_rows("project/out"))) == (
            2,
            True,
            3,
        )


def test_sweep_tracks_module_loaded_from_bytecode(write_controller, run_sweep, write_file):
    write_controller("importlib.import_module('gains')")
    subprocess.run([sys.executable, "-m", "py_compile", write_file("project/gains.py", "1")], check=True)
    assert run_sweep().status == 0
    write_file("project/gains.py", "1.0")
    assert "changed: project/gains.py" in run_sweep().stderr


def test_sweep_tracks_file_read_before_crash(write_controller, run_sweep, write_file):
    write_controller(READ_SPEED, "os.abort()")
    assert run_sweep().status == 1
    write_file("project/speed.txt", "0")
    assert "changed: project/speed.txt" in run_sweep().stderr


def test_sweep_tracks_absent_file(write_controller, run_sweep, write_file):
    write_controller("self.speed = read_optional(DIRECTORY / 'override.txt')")
    assert run_sweep().status == 0
    write_file("project/override.txt", "1")
    assert "changed: project/override.txt" in run_sweep().stderr


def test_sweep_tracks_sqlite_database(write_controller, run_sweep):
    write_controller("sqlite3.connect('gains.db').execute('select * from gains')")
    with closing(sqlite3.connect("gains.db", isolation_level=None)) as database:
        database.execute("create table gains (kp)")
        assert run_sweep().status == 0
        database.execute("insert into gains values (1)")
    assert "changed: gains.db" in run_sweep().stderr


def test_sweep_detects_change_to_natively_opened_file(write_controller, run_sweep, write_file):
    write_controller("self.speed = read_natively(DIRECTORY / 'speed.txt')")
    assert [run_sweep().status, run_sweep().status] == [0, 0]
    write_file("project/speed.txt", "0")
    result = run_sweep()
    assert (result.status, "run 0 now has a different result" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    "on_load",
    [
        "open('debug.log', 'a').write('loaded')",
        "count = int(read_optional(Path('count'))); Path('count').write_text(str(count + 1))",
        "self.noise = os.urandom",
    ],
)
def test_sweep_resumes_with_output_files_or_nondeterminism(
    write_controller, run_sweep, read_stored_rows, on_load
):
    write_controller(on_load, "self.speed = 0.8 + self.noise(1)[0] / 1300 if hasattr(self, 'noise') else 1")
    assert [run_sweep(2).status, run_sweep(3).status, len(read_stored_rows("project/out"))] == [0, 0, 3]


def test_sweep_checks_files_of_copied_project(write_controller, run_sweep, write_file):
    write_controller(READ_SPEED)
    run_sweep()
    shutil.copytree("project", "copy")
    assert run_sweep(directory="copy").status == 0
    write_file("copy/speed.txt", "1.0")
    assert "changed: copy/speed.txt" in run_sweep(directory="copy").stderr


def test_sweep_stops_when_opened_file_changes_during_run(write_controller, run_sweep, read_stored_rows):
    write_controller(READ_SPEED, "os.system('echo >> project/speed.txt')")
    result = run_sweep()
    assert (
        result.status,
        "speed.txt: this file changed" in result.stderr,
        read_stored_rows("project/out"),
    ) == (
        2,
        True,
        [],
    )


def test_case_reports_changed_opened_file(write_controller, run_sweep, run_sim, write_file):
    write_controller(READ_SPEED)
    run_sweep()
    write_file("project/speed.txt", "0")
    assert "project/speed.txt" in run_sim("case", "project/out", 0, "--out", "case.yaml").stderr
    assert run_sim("run", "case.yaml").status == 1


def test_unfinished_extension_removes_earlier_report(write_controller, run_sweep):
    """The second run of the extension edits the controller; the first repeats a stored run."""
    edit = "len(Path('loads').read_text()) == 4 and open(__file__, 'a').write('#')"
    write_controller(f"print(file=open('loads', 'a'), flush=True); {edit}")
    assert run_sweep().status == 0
    assert run_sweep(3).status == 2
    assert not any(Path("project/out", name).exists() for name in ("report.html", "results.csv"))


@pytest.mark.parametrize("changed_keys", [[], ["controller custom.py"]])
def test_finished_sweep_of_other_version_is_summarized_but_not_evaluated(
    write_controller, run_sweep, write_file, read_stored_rows, changed_keys
):
    write_controller()
    run_sweep()
    manifest = json.loads(Path("project/out/sweep.json").read_text())
    manifest["identity"] |= dict.fromkeys([*changed_keys, SIMULATOR_VERSION_KEY], "0" * 24)
    write_file("project/out/sweep.json", json.dumps(manifest))
    csv_text = Path("project/out/results.csv").read_text()
    Path("project/out/results.csv").unlink()
    Path("project/out/report.html").unlink()
    for _ in range(2):
        result = run_sweep()
        assert (result.status, "2 runs, 2 passed" in result.stdout, "PASS" in result.stdout) == (
            2,
            True,
            False,
        )
    assert Path("project/out/results.csv").read_text() == csv_text
    assert 'class="card not-judged"' in Path("project/out/report.html").read_text()
    assert (run_sweep(3).status, len(read_stored_rows("project/out"))) == (2, 2)


def test_controller_inputs_include_imported_packages(write_controller, write_file):
    write_controller("import gains.pid")
    write_file("project/gains/pid.py", "import limits")
    for name in ("gains/dynamic.py", "limits.py", "unused.py"):
        write_file(f"project/{name}", "")
    (files,) = CampaignPlan(sim.load("project/s.yaml")).inputs.files.values()
    assert list(files) == ["custom.py", "gains/dynamic.py", "gains/pid.py", "limits.py"]


def test_simulator_fingerprint_covers_every_imported_module():
    program = "import sim, sys; sim.run(sim.Scenario.from_dict({'duration': 0.1, 'controller': 'argate'}))\n"
    program += "print(*(getattr(module, '__file__', '') for module in sys.modules.values()), sep='\\n')"
    root = Path(sim.__file__).parents[1]
    output = subprocess.check_output([sys.executable, "-c", program], cwd=root, text=True)
    imported = {
        file for file in output.splitlines() if file.startswith(f"{root}/") and "-packages/" not in file
    }
    assert len(imported) > 50
    assert imported <= find_simulator_files()


def test_simulator_fingerprint_covers_every_data_file():
    files = (file for package in SIMULATOR_PACKAGES for file in Path(package.__path__[0]).rglob("[!.]*.*"))
    expected = {str(file) for file in files if file.parent.name not in ("__pycache__", "templates")}
    assert expected == find_simulator_files()


@pytest.mark.parametrize("command", ["falsify", "shrink"])
def test_output_never_replaces_opened_file(write_controller, run_sim, write_file, command):
    write_controller("self.speed = Path('speed.yaml').read_text()")
    result = run_sim(command, "project/s.yaml", "--out", write_file("speed.yaml", "0"))
    assert (result.status, Path("speed.yaml").read_text()) == (2, "0")
