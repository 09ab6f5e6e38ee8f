"""Which YAML files the plug-in collects. tests/test_install.py tests it in unrelated projects."""

import re
import tomllib
from pathlib import Path
from typing import get_args

import pytest

from sim import Scenario
from sonarbench_pytest.detection import OTHER_KEYS, SECTION_KEYS
from sonarbench_pytest.imports import PACKAGES

ROOT = Path(__file__).parents[3]
SCENARIO = "duration: 1\ngoal: {heading: 0, distance: 4}\n"
SCENARIOS = {
    "utf16": SCENARIO.encode("utf-16"),
    "utf16_big_endian": f"\ufeff{SCENARIO}".encode("utf-16-be"),
    "utf8_bom": SCENARIO.encode("utf-8-sig"),
    "flow": b"{duration: 1, goal: {heading: 0, distance: 4}}",
    "json": b'{"expect": {"collisions": 0}}',
    "indented": b"  duration: 1\n  world:\n    walls: []\n",
    "quoted": b"'Faults': [{sensor: front, kind: zero}]",
    "merged": b"<<: {car: {heading: 30}}",
    "sensors_only": b"sensors: {sonar: {}}",
    "empty_section": b"faults: []",
    "misspelt_key": b"duration: 1\nwrold: {walls: []}\ngoal: {haeding: 0}",
    "unknown_key": SCENARIO.encode() + b"notes: a\nauthor: b",
    "wrong_value": b"goal: {heading: north}",
    "unclosed": b"world: [",
    "unclosed_flow": b"{duration: 1, world: {walls: [",
    "unclosed_utf16": (SCENARIO + "world: [").encode("utf-16"),
    "tab": b"world:\n\twalls: []",
    "fenced": f"```yaml\n{SCENARIO}```".encode(),
    "latin1": f"# café\n{SCENARIO}".encode("latin-1"),
    "two_documents": f"{SCENARIO}---\n{SCENARIO}".encode(),
}
OTHER_FILES = {
    "steps": b"name: login\nsteps: [{get: /}]",
    "http": b"name: login\nrequest: {url: /}\nexpect: {status: 200}",
    "load": b"duration: 30\nusers: 100\nhost: example",
    "gazebo": b"world: empty.world\nrobot: burger\nsteps: 3",
    "list": b"- world: 1\n- goal: 2",
    "template": b"name: {{ name }}\nimage: {{ image }}\nspec:\n  goal: {% if a %}",
    "documents": b"kind: Pod\n---\nkind: Service",
    "map": b"image: a.png\nresolution: 0.05",
    "car": b"format: 1\nspeed: 0.3",
    "vehicle": b"name: a\nowner: b\ncar: {model: T, year: 1908, doors: 2}",
}
AMBIGUOUS_FILES = {
    "empty": b"",
    "scalar_section": b"world: 3",
    "misspelt_only_key": b"duraton: 1",
    "half": b"duration: 1\nusers: 2",
    "unknown_section": b"car: {make: Tesla}",
}


def write_files(directory, files):
    directory.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (directory / f"{name}.yaml").write_bytes(content)


def collect_names(run_module, *arguments):
    status, output = run_module("pytest", "-p", "sonarbench_pytest", "--collect-only", "-q", *arguments)
    assert status in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED), output
    return set(re.findall(r"\.yaml::(\w+)", output))


@pytest.mark.parametrize("directory", ["scenarios", "elsewhere"])
def test_collection_finds_only_scenarios_in_all_formats(run_module, directory):
    write_files(run_module.directory / directory, SCENARIOS | OTHER_FILES)
    assert collect_names(run_module) == set(SCENARIOS)


def test_collection_includes_ambiguous_files_only_beside_scenario_or_by_name(run_module):
    write_files(run_module.directory / "scenarios", AMBIGUOUS_FILES | OTHER_FILES)
    write_files(run_module.directory / "settings", {"generic": b"seed: 1"})
    assert collect_names(run_module) == set()
    assert collect_names(run_module, "scenarios/half.yaml", "settings/generic.yaml") == {"half", "generic"}
    write_files(run_module.directory / "scenarios/nested", {"short": b"duration: 1"})
    assert collect_names(run_module) == {"short", *AMBIGUOUS_FILES}


def test_collection_follows_symlinked_directories(run_module, tmp_path):
    write_files(tmp_path / "shared", {"short": b"duration: 1"})
    (run_module.directory / "scenarios").mkdir()
    (run_module.directory / "scenarios/link").symlink_to(tmp_path / "shared")
    assert collect_names(run_module) == {"short"}


def test_detection_keys_match_scenario_schema():
    assert {*SECTION_KEYS, *OTHER_KEYS} == set(Scenario.model_fields)
    for section, keys in SECTION_KEYS.items():
        annotation = Scenario.model_fields[section].annotation
        fields = (get_args(annotation) or [annotation])[0].model_fields
        assert set(keys.split()) == {field.alias or name for name, field in fields.items()}


def test_import_finder_covers_every_installed_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel_packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert {*PACKAGES, "scenarios", "sonarbench_pytest"} == set(wheel_packages)
