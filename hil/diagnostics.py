"""Checks a bench from the serial port to the jumpers, and stops at the first failure."""

import grp
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from serial.tools.list_ports import comports

from firmware.probes import HARDWARE_DESCRIPTIONS
from hal import Car
from hal.errors import BenchError
from hil.bench import Bench
from hil.link import Link
from hil.transport.port import LinkLostError, PortInUseError
from hil.wiring_diagnostics import diagnose_echo, diagnose_trigger

_DEPLOY_COMMAND = "`python -m hil deploy USER@HOST`"
_TEST_PULSE_US = 5000
# Every board's gadget has the same serial number, so the names in by-id aren't unique.
_STABLE_NAME_DIRECTORY = Path("/dev/serial/by-path")


class DiagnosticError(Exception):
    def __init__(self, step_name: str, message: str, fix_hint: str = "") -> None:
        super().__init__(message)
        self.step_name, self.message, self.fix_hint = step_name, message, fix_hint


def run_diagnostics(url: str, car: Car | None = None, has_jumpers: bool = True) -> Iterator[tuple[str, str]]:
    """Yield `(step_name, message)` for each step that passes. Raise `DiagnosticError` if one fails.

    Without `has_jumpers`, the steps end when the firmware has started.
    """
    if "://" not in url:
        yield from _check_port(Path(url))
    with _connect_to_agent(url) as link:
        yield "getty", "no login prompt is on the port"
        yield "agent", f"a {link.identity['kind']} board, with Python {link.identity['python']}"
        with _attribute_failure_to_step("versions"):
            link.verify_code_hashes()
        yield "versions", "its code and weights match the host's"
        with _attribute_failure_to_step("overlay"):
            hardware_problems = link.call_probe("survey")
        for component, problem in hardware_problems.items():
            if problem:
                raise DiagnosticError(component, problem)
            yield component, HARDWARE_DESCRIPTIONS.get(component, "found")
        with _attribute_failure_to_step("firmware", "`dmesg` on the board may show the cause"):
            bench = Bench(link, car=car)
        yield "firmware", "both PRUs have started"
        if not has_jumpers:
            return
        yield from _check_jumpers(bench)
        with _attribute_failure_to_step("health", "try another USB cable or port, and shorter jumpers"):
            interrupt_counts = link.call_probe("interrupts")
            if error_counts := bench.get_error_counts():
                raise BenchError("; ".join(f"{name}: {count}" for name, count in error_counts.items()))
        yield (
            "health",
            "all error counters are 0; readings are received by "
            + ("interrupt" if any(interrupt_counts or ()) else "polling"),
        )


def _check_port(path: Path) -> Iterator[tuple[str, str]]:
    if not path.exists():
        usb_ports = ", ".join(port_info.device for port_info in comports() if port_info.vid)
        fix_hint = (
            f"try {usb_ports}"
            if usb_ports
            else "plug in the board's USB cable, and wait a minute for it to boot"
        )
        raise DiagnosticError("port", f"{path} doesn't exist", fix_hint)
    if not path.is_char_device():
        raise DiagnosticError("port", f"{path} isn't a serial port", "the board is usually /dev/ttyACM0")
    stable_paths = [
        link for link in sorted(_STABLE_NAME_DIRECTORY.glob("*")) if link.resolve() == path.resolve()
    ]
    advice = f"; its stable name is {stable_paths[0]}" if stable_paths and path not in stable_paths else ""
    yield "port", f"{path} is there{advice}"
    if not os.access(path, os.R_OK | os.W_OK):
        group = grp.getgrgid(path.stat().st_gid).gr_name
        fix_hint = f"run `sudo usermod -aG {group} $USER`, and log in again"
        raise DiagnosticError("permissions", f"no permission to open {path}", fix_hint)
    yield "permissions", "the port is readable and writable"


def _connect_to_agent(url: str) -> Link:
    try:
        return Link(url)
    except PortInUseError as error:
        fix_hint = "" if "://" in url else f"`sudo fuser -v {url}` shows the process"
        raise DiagnosticError("port", str(error), fix_hint) from None
    except LinkLostError as error:
        if "login prompt" in str(error):
            fix_hint = (
                f"run {_DEPLOY_COMMAND}, or on the board `sudo systemctl mask --now serial-getty@ttyGS0`"
            )
            raise DiagnosticError("getty", str(error), fix_hint) from None
        fix_hint = (
            f"run {_DEPLOY_COMMAND}; if it is deployed, see `journalctl -u sonarbench-agent` on the board"
        )
        raise DiagnosticError("agent", str(error), fix_hint) from None


def _check_jumpers(bench: Bench) -> Iterator[tuple[str, str]]:
    for sonar in bench.car.sonars:
        _, trigger, echo, jumper = bench.get_channel(sonar)
        for signal_name, connection, diagnose_wire in (
            ("trigger", f"{trigger} → {jumper.trigger}", diagnose_trigger),
            ("echo", f"{jumper.echo} → {echo}", diagnose_echo),
        ):
            with _attribute_failure_to_step(
                f"{sonar} {signal_name}",
                f"with the board switched off, fit a jumper {connection}, and no other there",
            ):
                if problem := diagnose_wire(bench, sonar):
                    raise BenchError(problem)
            yield f"{sonar} {signal_name}", connection
        with _attribute_failure_to_step(f"{sonar} timing", "reseat this sonar's two jumpers"):
            bench.play(sonar, _TEST_PULSE_US)
            if (width_us := bench.ping(sonar).ping.width_us) != _TEST_PULSE_US:
                raise BenchError(f"a pulse of {_TEST_PULSE_US} µs was read as {width_us} µs")


@contextmanager
def _attribute_failure_to_step(step_name: str, fix_hint: str = "") -> Iterator[None]:
    try:
        yield
    except BenchError as error:
        raise DiagnosticError(
            step_name, str(error), "" if isinstance(error, LinkLostError) else fix_hint
        ) from None
