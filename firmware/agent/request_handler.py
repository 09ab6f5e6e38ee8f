"""Handlers for the host's requests: load firmware, start a controller, run ticks and call probes."""

import logging
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from firmware import overlay, pins, probes
from firmware.agent.code_hashes import compute_short_hash
from firmware.agent.file_cache import FileCache, join_under_root
from firmware.agent.timing_modes import Lockstep, Realtime
from firmware.drivers.platform_io import Machine
from firmware.drivers.servos import ServoDriver
from firmware.drivers.sonars import SonarDriver
from firmware.drivers.stimulus import StimulusDriver
from firmware.wire.payloads import TickPacker
from hal import STOP, Car, Pilot, Setup, Signals
from hal.errors import BenchError
from models.control import ControllerSpec, load_controller
from models.control.loader import seed_generators
from sonarbench_common.isolation import IsolatedPilot

_SNAPSHOT_CHUNK_LENGTH = 100_000

logger = logging.getLogger(__name__)


class BoardConfig(NamedTuple):
    machine: Machine
    car: Car = Car()  # the car that the jumpers are fitted for
    accepts_code: bool = True  # whether a host may upload a custom controller
    # Called with True when the board's clock must advance in real time.
    set_realtime: Callable[[bool], None] = lambda _: None
    # Called with a seed while both PRUs are stopped. Only an emulator can set their registers.
    randomize_state: Callable[[int], None] = lambda _: None
    # On a virtual board, refits the jumpers for each car that is loaded.
    connect_jumpers: Callable[[Car], None] | None = None
    # On a virtual board, returns PRU0's last instructions and at most this many of its pins' edges.
    serialize_snapshot: Callable[[int], str] | None = None
    # On a virtual board, passes the compass's signal through an emulated chip and the driver.
    measure_compass: Callable[[bytes | None], bytes | None] = lambda signal: signal


class _Drivers(NamedTuple):
    sonars: SonarDriver
    stimulus: StimulusDriver
    servos: ServoDriver


class _ActiveRun(NamedTuple):
    pilot: Pilot | IsolatedPilot
    timing_mode: Lockstep | Realtime
    packer: TickPacker


class RequestHandler:
    def __init__(self, config: BoardConfig, poll_link: Callable[[float], None]) -> None:
        """`poll_link(timeout)` serves the link for up to `timeout` seconds, and is called during waits."""
        self.file_cache = FileCache(can_read_disk=config.accepts_code)
        self._config, self._poll_link = config, poll_link
        self._exit_stack = ExitStack()
        self._drivers: _Drivers | None = None
        self._active_run: _ActiveRun | None = None
        self._snapshot = ""

    def randomize_state(self, seed: int) -> None:
        """Stop the PRUs and, on a virtual board, fill their registers and RAM with values from `seed`."""
        self.close()
        self._config.randomize_state(seed)

    def load_firmware(
        self, sonar_hash: str, stimulus_hash: str, car_description: Mapping[str, Any] | None = None
    ) -> dict[str, str]:
        """Start the two cached ELF files with new drivers. Return the hash of each running program."""
        self.close()
        machine, wired_car = self._config[:2]
        car = self._loaded_car = wired_car if car_description is None else Car.from_dict(car_description)
        if self._config.connect_jumpers:
            self._config.connect_jumpers(wired_car := car)
        overlay.require_overlay(machine, wired_car, is_bench=True)
        channels = pins.map_to_bench(car, pins.get_channels(wired_car))
        elf_images = {
            "sonar": self.file_cache.get_content(sonar_hash),
            "stimulus": self.file_cache.get_content(stimulus_hash),
        }
        with ExitStack() as stack:
            stimulus = stack.enter_context(StimulusDriver(machine, elf_images["stimulus"], car.deadline_us))
            sonars = stack.enter_context(SonarDriver(machine, elf_images["sonar"], car, channels))
            self._drivers = _Drivers(sonars, stimulus, stack.enter_context(ServoDriver(machine, car)))
            self._probes = probes.Probes(machine, car, *self._drivers, self._poll_link)
            self._exit_stack = stack.pop_all()
        return {name: compute_short_hash(elf) for name, elf in elf_images.items()}

    def start_run(
        self, controller: Mapping[str, Any], setup_values: Mapping[str, Any], realtime: bool
    ) -> dict[str, str]:
        """Create the controller for the following ticks. Return the hashes of its uploaded files."""
        self.stop_controller()
        sonars, stimulus, _ = self._require_drivers()
        setup = Setup.from_dict(setup_values)
        if (setup.car.tick, setup.car.ping_order) != (self._loaded_car.tick, self._loaded_car.ping_order):
            raise BenchError("the firmware was loaded for a car with another tick or ping order")
        root = self.file_cache.extract_files(controller["files"])
        spec = self._build_controller_spec(controller, root)
        hashes = {
            name: compute_short_hash(join_under_root(root, name).read_bytes()) for name in controller["files"]
        }

        def create_pilot() -> Pilot:
            if spec.source_path:
                seed_generators(controller["seed"])
            return Pilot(setup.car, load_controller(spec, setup))

        pilot = (
            IsolatedPilot(create_pilot, lambda: self._poll_link(0)) if spec.source_path else create_pilot()
        )
        machine = self._config.machine
        timing_mode = (
            Realtime(machine, setup.car, sonars, stimulus, self._poll_link)
            if realtime
            else Lockstep(sonars, stimulus)
        )
        self._active_run = _ActiveRun(pilot, timing_mode, TickPacker())
        logger.info("starting controller %s, with %s timing", spec.use, type(timing_mode).__name__.lower())
        self._config.set_realtime(realtime)
        return hashes

    def prepare_tick(self, signals: Signals) -> None:
        self._require_active_run().timing_mode.prepare_ping(signals.ping)

    def run_tick(self, signals: Signals) -> bytes:
        """Pass the simulated echo through both PRUs, step the controller, and read back the PWM command."""
        pilot, timing_mode, packer = self._require_active_run()
        ping, compass = timing_mode.measure_ping(signals.ping), self._config.measure_compass(signals.compass)
        tick = pilot.step(Signals(ping, compass, signals.auxiliary))
        applied_wheels = self._require_drivers().servos.set_wheels(tick.wheels)
        return packer.pack_tick(tick._replace(wheels=applied_wheels), timing_mode.get_timing())

    def finish_run(self) -> tuple[dict[str, tuple[int, int]], int]:
        """End the run. Return each wire's total and short trigger counts, and the firmware's ping count."""
        sonars, stimulus, _ = self._require_drivers()
        sonars.stop_pinging()
        self.stop_controller()
        trigger_counts = {
            channel.name: stimulus.read_trigger(index)[:2]
            for index, channel in enumerate(sonars.channels)
            if channel.is_wired
        }
        return trigger_counts, sonars.ping_count

    def call_probe(self, name: str, arguments: list[Any]) -> Any:
        if name == "survey":
            if self._config.connect_jumpers:
                self._config.connect_jumpers(self._config.car)
            return probes.check_hardware(*self._config[:2])
        if name not in probes.PROBE_NAMES:
            raise BenchError(f"the agent has no probe named {name}")
        self._require_drivers()
        return getattr(self._probes, name)(*arguments)

    def read_snapshot(self, edge_limit: int, offset: int) -> str:
        """Return the chunk at `offset` of the emulator's snapshot. An `offset` of 0 takes a new snapshot."""
        if not self._config.serialize_snapshot:
            raise BenchError("only a virtual board records its instructions and pins")
        if offset == 0:
            self._snapshot = self._config.serialize_snapshot(edge_limit)
        return self._snapshot[offset : offset + _SNAPSHOT_CHUNK_LENGTH]

    def stop_controller(self) -> None:
        run, self._active_run = self._active_run, None
        self._config.set_realtime(False)
        try:
            if run:
                self._require_drivers().servos.set_wheels(STOP)
        finally:
            if run and isinstance(run.pilot, IsolatedPilot):
                run.pilot.close()

    def close(self) -> None:
        """Stop the wheels and the PRUs, and release them for other processes."""
        try:
            self.stop_controller()
        finally:
            self._drivers = None
            self._exit_stack.close()

    def _require_drivers(self) -> _Drivers:
        if not self._drivers:
            raise BenchError("no firmware has been loaded")
        return self._drivers

    def _require_active_run(self) -> _ActiveRun:
        if not self._active_run:
            raise BenchError("no controller is running")
        return self._active_run

    def _build_controller_spec(self, controller: Mapping[str, Any], root: Path) -> ControllerSpec:
        """Map the host paths in `controller` to paths under `root`. Each must have a hash in its `files`."""

        def get_local_path(name: str) -> str:
            if name not in controller["files"]:
                raise BenchError(f"the host sent no hash for {name}")
            return str(join_under_root(root, name))

        source_path, colon, controller_name = controller["use"].rpartition(":")
        if colon and not self._config.accepts_code:
            raise BenchError("this board runs only built-in controllers; start it with --accept-code")
        params = dict(controller["params"])
        if isinstance(params.get("weights"), str):
            params["weights"] = get_local_path(params["weights"])
        return ControllerSpec(
            f"{get_local_path(source_path)}:{controller_name}" if colon else controller_name, params
        )
