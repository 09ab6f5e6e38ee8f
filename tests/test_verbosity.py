"""`-v` on every command."""

import subprocess
import sys
from importlib import import_module

import pytest
import typer

from firmware.__main__ import COMMANDS, main


def run_module(directory, *arguments):
    (directory / "a.yaml").write_text("duration: 0.1")
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, check=True, timeout=300)


@pytest.mark.parametrize("package", ["sim", "hil", "models"])
def test_typer_commands_take_verbose(package):
    group = typer.main.get_command(import_module(f"{package}.__main__").app)
    for command in group.commands.values():
        assert [option.opts for option in command.params].count(["-v", "--verbose"]) == 1


@pytest.mark.parametrize("command", COMMANDS)
def test_firmware_commands_take_verbose(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert "-v, --verbose" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "expected_levels"), [([], set()), (["-v"], {"INFO"}), (["-vv"], {"INFO", "DEBUG"})]
)
def test_hil_run_logs_link_agent_and_drivers_to_stderr(tmp_path, flags, expected_levels):
    process = run_module(tmp_path, "hil", "run", "a.yaml", "--json", *flags)
    assert len(process.stdout.splitlines()) == 1
    assert {level for level in ("INFO", "DEBUG") if level in process.stderr} == expected_levels
    for logger_name in ("hil.link", "firmware.agent.server", "firmware.drivers.remoteproc"):
        assert (logger_name in process.stderr) == bool(flags)


def test_hil_regress_logs_passing_tests(tmp_path):
    process = run_module(tmp_path, "hil", "regress", "--no-scenarios", "-k", "restart", "-v")
    assert "INFO hil.link" in process.stderr


def test_firmware_command_logs_to_stderr(tmp_path):
    process = run_module(tmp_path, "firmware", "wiring", "-v")
    assert "INFO firmware.commands.options: using the default car" in process.stderr
