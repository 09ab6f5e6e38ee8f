"""The episode runner's `Board`, implemented over a serial link."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from firmware import pins
from firmware.pru import SONAR_ELF
from firmware.pru.build import read_firmware
from firmware.wire import MessageKind
from firmware.wire.payloads import TickUnpacker, pack_signals
from hal import ControllerError, Signals, Tick
from hal.errors import BadInput, BenchError, FirmwareError, InvalidValueError
from hil import DEFAULT_ALLOWANCE_PERCENT, bench_checks
from hil.link import Link
from models.control import ControllerSpec
from sim.board import LocalBoard
from sim.evaluation.result import Check
from sim.scenario import Scenario
from sonarbench_common.local_imports import find_local_imports

if TYPE_CHECKING:
    from hil.pru.snapshot import Snapshot


def upload_controller(link: Link, spec: ControllerSpec, seed: int) -> dict[str, Any]:
    """Upload the controller's files, and return its description for the agent's `start` call."""
    use, params, files = spec.use, dict(spec.params), []
    if spec.source_path:
        use = f"{spec.source_path.resolve()}:{use.rpartition(':')[2].strip()}"
        files += find_local_imports(spec.source_path.resolve())
    if spec.weights_path:
        # A symlink keeps its own name, and so its suffix.
        files.append(spec.weights_path.parent.resolve() / spec.weights_path.name)
        params["weights"] = str(files[-1])
    hashes = link.send_files({str(file): file.read_bytes() for file in files})
    return {"use": use, "params": params, "files": hashes, "seed": seed}


def locate_car_error(scenario: Scenario, error: InvalidValueError) -> BadInput:
    """Return `error`, which is about the scenario's car, with the scenario's file and line."""
    return scenario.source.locate_error(InvalidValueError(error.message, ("car", "model")))


class SerialBoard:
    """Runs each tick on the board, and in a reference simulation until the first difference.

    Attributes:
        kind: "real" or "virtual".
        states: The controller's declared states, if any. Set by `start`.
    """

    def __init__(
        self,
        link: Link | str,
        firmware: Path = SONAR_ELF,
        realtime: bool = False,
        allowance: float = DEFAULT_ALLOWANCE_PERCENT,
    ) -> None:
        """Read the firmware, and connect if `link` is a URL.

        Args:
            link: An open link, which stays open, or a port's URL, which `close` closes.
            firmware: The ELF file to run on PRU0.
            realtime: Let the firmware ping on its own clock, and check deadlines.
            allowance: With `realtime`, the missed deadlines allowed, as a percentage of the ticks.

        Raises:
            BadInput: `firmware` can't be read or isn't an ELF file.
            BenchError: `firmware` is out of date with its source, or the connection fails.
        """
        self._sonar_elf = read_firmware(firmware)
        self._owns_link = isinstance(link, str)
        self._link = Link(link) if isinstance(link, str) else link
        self.kind: str = self._link.identity["kind"]
        self._deadline_monitor = bench_checks.DeadlineMonitor(allowance) if realtime else None
        self.states: tuple[str, ...] | None = None
        self._reference_board = LocalBoard()
        self._parity_failure: Check | None = None
        self._tick_count = 0

    def start(self, scenario: Scenario) -> None:
        link, car = self._link, scenario.car.model
        try:
            pins.get_channels(car)
        except InvalidValueError as error:
            raise locate_car_error(scenario, error) from None
        self._car = car
        if not self._owns_link:
            link.open_session()  # a forked process must not continue its parent's session
        link.verify_code_hashes()
        firmware_hashes = link.load_firmware(self._sonar_elf, car)
        # Started first, so that an error that also occurs on the host is reported as `sim run` reports it.
        self._reference_board.start(scenario)
        self.states = self._reference_board.states
        controller = upload_controller(link, scenario.controller_spec, scenario.seed)
        try:
            controller_hashes = link.call_agent(
                "start", controller, scenario.setup.to_dict(), bool(self._deadline_monitor)
            )
        except ControllerError as error:
            raise _annotate_board_failure(error) from None
        except InvalidValueError as error:
            raise BenchError(f"{link.url}: the board rejected the controller: {error}") from None
        if controller_hashes != controller["files"]:
            raise BenchError(f"{link.url}: the controller's hashes on the board don't match the host's")
        self._hashes = {
            **firmware_hashes,
            "code": link.identity["code"],
            "weights": link.identity["weights"],
            "controller": {Path(name).name: digest for name, digest in controller_hashes.items()},
        }
        self._unpacker = TickUnpacker(car)

    def send(self, signals: Signals) -> None:
        self._link.connection.send_request(MessageKind.TICK, pack_signals(signals))
        if not self._parity_failure:
            self._reference_board.send(signals)

    def receive(self) -> Tick:
        reference_tick = None if self._parity_failure else self._reference_board.receive()
        try:
            tick, timing = self._unpacker.unpack_tick(self._link.connection.receive_response())
        except ControllerError as error:
            raise _annotate_board_failure(error, self._parity_failure) from None
        except FirmwareError as error:
            if not self._parity_failure:
                raise
            raise FirmwareError(f"{error} (the board differed {self._parity_failure.message})") from None
        if reference_tick and tick != reference_tick:
            self._parity_failure = bench_checks.build_parity_failure(reference_tick, tick)
        if self._deadline_monitor:
            self._deadline_monitor.add_timing(timing, tick.frame.time)
        self._tick_count += 1
        return tick

    def finish(self) -> tuple[list[Check], dict[str, Any]]:
        (trigger_counts, ping_count), link_counters = self._link.call_agent("finish"), self._link.health()
        checks = [self._parity_failure or bench_checks.build_parity_check(self._tick_count)]
        checks.append(bench_checks.check_heartbeats(self._link.call_probe("health")))
        details: dict[str, Any] = {"hashes": self._hashes, "link": link_counters}
        if damaged_frame_count := link_counters["host_damaged"] + link_counters["board_damaged"]:
            details["noise"] = f"{damaged_frame_count} damaged frames on the link, all recovered"
        if self._deadline_monitor:
            checks.append(bench_checks.check_realtime_triggers(trigger_counts, ping_count))
            checks.append(self._deadline_monitor.check_deadlines())
            return checks, details | self._deadline_monitor.get_details()
        return [
            *checks,
            bench_checks.check_triggers(trigger_counts, self._tick_count, self._car.ping_order),
        ], details

    def take_snapshot(self, edge_limit: int) -> "Snapshot":
        return self._link.take_snapshot(edge_limit)

    def close(self) -> None:
        if self._owns_link:
            self._link.close()


def _annotate_board_failure(error: ControllerError, parity_failure: Check | None = None) -> ControllerError:
    location = (
        f"on the board, which differed {parity_failure.message}" if parity_failure else "on the board only"
    )
    return ControllerError(f"{error.message} ({location})", error.details)
