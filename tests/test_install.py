"""The product works when installed, from a wheel or a git URL, outside the checkout.

Each new environment gets links to the libraries that the package declares, and to no others. So nothing is
downloaded, and a library that is used but not declared still fails to import.
"""

import json
import os
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from models.control import BUILT_IN

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]


def run_checked(*command, cwd=None):
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_"))
    }
    process = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def find_distributions(requirements, distributions, extras=()):
    for requirement in map(Requirement, requirements):
        is_required = not requirement.marker or any(
            requirement.marker.evaluate({"extra": extra}) for extra in ("", *extras)
        )
        if is_required and (requirement.name not in distributions or requirement.extras):
            distributions[requirement.name] = distribution = metadata.distribution(requirement.name)
            find_distributions(distribution.requires or (), distributions, requirement.extras)
    return distributions


def install_package(source, directory, extra_requirements=()):
    """Install `source` in a new virtual environment at `directory`, and return its site-packages."""
    venv.create(directory, symlinks=True)
    site_directory = Path(sysconfig.get_path("purelib", "venv", {"base": directory}))
    for distribution in find_distributions(
        [*PROJECT["project"]["dependencies"], *extra_requirements], {}
    ).values():
        for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (site_directory / name).exists():
                (site_directory / name).symlink_to(distribution.locate_file(name))
    options = "--no-index", "--no-build-isolation", "--no-compile", "--no-cache-dir"
    run_checked(
        sys.executable, "-m", "pip", "--python", directory / "bin/python", "install", *options, source
    )
    return site_directory


def build_wheel(output_directory):
    run_checked(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", output_directory, cwd=ROOT)
    return next(output_directory.glob("*.whl"))


def read_installed_files(site_directory):
    files = (file for package in PACKAGES for file in (site_directory / package).rglob("*") if file.is_file())
    return {
        str(file.relative_to(site_directory)): file.read_bytes() for file in files if file.suffix != ".pyc"
    }


def test_installed_commands_run_from_wheel_and_git(tmp_path):
    """A single test, so that the environments are created once however xdist distributes the tests."""
    git = "git", f"--git-dir={tmp_path / 'repository'}", f"--work-tree={ROOT}"
    run_checked("git", "init", "--quiet", "--bare", tmp_path / "repository")
    project_files = "pyproject.toml", "README.md", ".gitignore", *ROOT.glob("LICENSE*")
    run_checked(*git, "add", "--", *PACKAGES, *project_files, cwd=ROOT)
    author_options = "-c", "user.name=test", "-c", "user.email=test@localhost"
    run_checked(*git, *author_options, "commit", "--no-gpg-sign", "-m", "All")
    git_site = install_package(
        f"git+{(tmp_path / 'repository').as_uri()}", tmp_path / "git", extra_requirements=["hatchling"]
    )
    wheel_site = install_package(build_wheel(tmp_path / "dist"), tmp_path / "wheel")

    # The two installations are byte-identical, so the commands need to run in only one.
    assert read_installed_files(git_site) == read_installed_files(wheel_site)
    assert read_installed_files(wheel_site).keys() == set(
        run_checked(*git, "ls-files", "--", *PACKAGES, cwd=ROOT).splitlines()
    )

    working_directory, script_directory = tmp_path / "mes essais", tmp_path / "wheel/bin"
    (working_directory / "models").mkdir(parents=True)
    (working_directory / "models/__init__.py").write_text(
        "raise ImportError('this directory shadows the package')"
    )
    run_checked(tmp_path / "git/bin/sonarbench-sim", "examples", cwd=working_directory)
    for name in PROJECT["project"]["scripts"]:
        assert "usage" in run_checked(script_directory / name, "--help", cwd=working_directory).lower()

    def run_scenarios(command, *arguments):
        lines = run_checked(
            script_directory / command, "run", *arguments, "--json", cwd=working_directory
        ).splitlines()
        return [json.loads(line) for line in lines]

    assert len(run_scenarios("sonarbench-sim", "scenarios")) > 10
    for controller in BUILT_IN:
        (working_directory / f"{controller}.yaml").write_text(f"{{controller: {controller}, duration: 1}}")
    scenarios = [f"{controller}.yaml" for controller in BUILT_IN]
    simulation_results = run_scenarios("sonarbench-sim", *scenarios, "--report", "report.html")
    bench_results = run_scenarios("sonarbench-hil", *scenarios)
    assert [result["digest"] for result in bench_results] == [
        result["digest"] for result in simulation_results
    ]
    assert {result["board"] for result in bench_results} == {"virtual"}


@pytest.fixture(scope="module")
def site_packages(tmp_path_factory):
    """The site-packages of an environment with the wheel installed."""
    directory = tmp_path_factory.mktemp("installed")
    return install_package(build_wheel(directory / "dist"), directory / "environment")


@pytest.fixture
def run_pytest(site_packages, tmp_path):
    """Write a project's files, run pytest there, and return its output. Every test must pass."""

    def run_pytest(files, *options, launcher=("-P", "-m")):  # -P gives the sys.path of the `pytest` script
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content)
        return run_checked(
            site_packages.parents[2] / "bin/python", *launcher, "pytest", *options, cwd=tmp_path
        )

    return run_pytest


FOREIGN_YAML = {"scenarios/login.yaml": "name: login\nsteps: []\nexpect: {status: 200}"}
FOREIGN_PLUGIN = """
import pytest

def pytest_addoption(parser):
    for name in ("port", "firmware", "evidence", "reset-command", "reset-wait"):
        parser.addoption(f"--{name}")

@pytest.fixture(scope="session", name="bench")
def make_bench(pytestconfig):
    return pytestconfig.getoption("port")
"""
FOREIGN_TEST = f"""
import sys, pytest

@pytest.mark.bench
def test_bench(bench, record_property):
    record_property("board", "esp32")
    assert bench == "COM3"
    assert not sys.modules.keys() & {{*{PACKAGES}, "numpy", "pydantic", "serial"}} - {{"sonarbench_pytest"}}
"""


@pytest.mark.parametrize(("module", "options"), [("conftest", []), ("lab", ["-p", "lab"])])
def test_plugin_leaves_foreign_options_fixtures_and_yaml(run_pytest, module, options):
    files = {
        f"{module}.py": FOREIGN_PLUGIN,
        "test_a.py": FOREIGN_TEST,
        "pytest.ini": "[pytest]\nmarkers=bench",
    }
    output = run_pytest(files | FOREIGN_YAML, "--port=COM3", "-Werror", *options, launcher=["-m"])
    assert "sonarbench-" in output  # among the loaded plug-ins
    assert "collected 1 item" in output
    assert "The bench was" not in output


@pytest.mark.parametrize("kind", ["regular", "namespace"])
@pytest.mark.parametrize("layout", ["rootdir", "python -m", "src", "editable"])
def test_plugin_leaves_packages_of_same_name(run_pytest, site_packages, tmp_path, request, kind, layout):
    # Most have the name of a module or subpackage of sonarbench's.
    modules = ["hal.errors", "hil.plugin", "sim.world.shapes", "firmware.drivers.uart", "models.user"]
    modules += ["scenarios.login"]
    prefix = "src/" if layout in ("src", "editable") else ""
    files = {f"{prefix}{module.replace('.', '/')}.py": "OWNER = 'project'" for module in modules}
    if kind == "regular":
        parents = (
            parent for name in files for parent in Path(name).parents if parent.name not in ("", "src")
        )
        files |= {f"{parent}/__init__.py": "" for parent in parents}
    statement = "    from {} import {} as module; assert module.OWNER == 'project'"
    statements = [statement.format(*module.rsplit(".", 1)) for module in modules]
    files["tests/test_a.py"] = "\n".join(["def test_imports():", *statements])
    if layout == "rootdir":
        files["conftest.py"] = ""
    elif layout == "src":
        files["pytest.ini"] = "[pytest]\npythonpath = src"
    elif layout == "editable":
        (site_packages / "project.pth").write_text(str(tmp_path / "src"))
        request.addfinalizer((site_packages / "project.pth").unlink)
    launcher = ["-m"] if layout == "python -m" else ["-P", "-m"]
    assert "1 passed" in run_pytest(files | FOREIGN_YAML, "-Werror", launcher=launcher)


@pytest.mark.parametrize(
    ("options", "conftest"),
    [
        ([], ""),
        (["--import-mode=importlib"], ""),
        (["-p", "hil.plugin"], ""),
        ([], "pytest_plugins = ['hil.plugin']"),
    ],
    ids=["entry point", "importlib", "-p", "pytest_plugins"],
)
def test_plugin_serves_project_with_directories_of_same_name(run_pytest, options, conftest):
    test = "import hal, sim\ndef test_imports():\n    assert hal.Frame and sim.Scenario"
    test += "\ndef test_bench(bench):\n    pass"
    files = {"hil/test_a.py": test, "hal/tool.py": "", "sim/tool.py": "", "conftest.py": conftest}
    files |= {"scenarios/a.yaml": "duration: 1"}
    # The port is absent, so that no virtual board has to compile its emulator.
    with pytest.raises(AssertionError, match=r"(?s)there is no such port.*1 passed, 2 errors"):
        run_pytest(files, "--sonarbench-port=absent", *options, launcher=["-m"])


def test_plugin_names_package_that_shadows_bench(run_pytest):
    with pytest.raises(AssertionError, match=r"hal/__init__.py shadows sonarbench's `hal`"):
        run_pytest({"hal/__init__.py": "", "scenarios/a.yaml": "duration: 1"}, launcher=["-m"])
