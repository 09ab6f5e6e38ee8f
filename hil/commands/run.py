"""`run`: the simulator's command, with a `SerialBoard` or an `AdapterBoard`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from firmware.pru import SONAR_ELF
from hal.errors import BadInput, BenchError
from hil import DEFAULT_ALLOWANCE_PERCENT
from hil.commands.options import AdapterOption, FirmwareOption, PortOption, reject_with_adapter, validate_elf
from hil.virtual import virtual_board
from sim.commands.run import DIRECTORY_HELP_SUFFIX, RunCommand

if TYPE_CHECKING:
    from hil.firmware_outputs import CoverageCollector
    from sim.board import Board


@dataclass
class BenchRunCommand(RunCommand):
    """Run scenarios on a board. Exit 0: all passed. 1: a check failed. 2: bad input. 3: not evaluated."""

    RUN_OUTPUTS = (*RunCommand.RUN_OUTPUTS, "vcd")
    SUMMARY_OUTPUTS = (*RunCommand.SUMMARY_OUTPUTS, "coverage")

    port: PortOption = None
    firmware: FirmwareOption = SONAR_ELF
    adapter: AdapterOption = None
    realtime: Annotated[bool, Option("--realtime", help="Let the firmware ping on its own clock")] = False
    allowance: Annotated[
        float, Option(min=0, max=100, help="With --realtime, the percentage of missed deadlines allowed")
    ] = DEFAULT_ALLOWANCE_PERCENT
    vcd: Annotated[
        Path | None, Option(help=f"Write the emulated pins as a VCD file{DIRECTORY_HELP_SUFFIX}")
    ] = None
    coverage: Annotated[
        Path | None, Option(help="Write the firmware's line coverage over all runs, as lcov")
    ] = None

    def get_board_factory(self) -> Callable[[], "Board"]:
        return self._board_factory

    def get_batch_options(self) -> dict[str, Any]:
        from hil.firmware_outputs import open_failure_report, open_vcd

        observers: list[Callable[..., Any]] = [partial(open_failure_report, self.firmware.absolute())]
        observers += [self._coverage_collector.open_run] if self._coverage_collector else []
        return {"board_outputs": {"vcd": open_vcd}, "board_observers": observers}

    def find_inputs(self) -> Iterator[Path]:
        from firmware.pru.build import find_firmware_files

        yield from find_firmware_files(self.firmware)
        if self.adapter is not None:
            from hil.adapter.loader import load_adapter

            yield from load_adapter(self.adapter).input_files
        yield from super().find_inputs()

    def execute(self) -> int:
        try:
            if self.adapter is not None:
                return self._run_with_adapter(self.adapter)
            with suppress(BenchError):  # the board pool reports a stale file in each run's outputs
                validate_elf(self.firmware)
            self.jobs = 1 if self.port or not self.jobs else min(self.jobs, self._count_scenarios())
            with ExitStack() as exit_stack:
                # One board per job. They boot while this process imports the simulator.
                virtual_boards = (
                    [] if self.port else [exit_stack.enter_context(virtual_board()) for _ in range(self.jobs)]
                )
                from hil.board_pool import open_board_pool

                endpoints = [self.port] if self.port else virtual_boards
                self._board_factory: Callable[[], Board]
                self._board_factory = board_pool = exit_stack.enter_context(
                    open_board_pool(
                        endpoints, self.firmware, realtime=self.realtime, allowance=self.allowance
                    )
                )
                if (self.vcd or self.coverage) and board_pool.kind != "virtual":
                    option = "--vcd" if self.vcd else "--coverage"
                    raise BadInput(f"{option} needs the emulator, but {self.port} is a real board")
                return self._run_scenarios()
        except KeyboardInterrupt:
            raise BenchError("interrupted") from None

    def _run_with_adapter(self, adapter: str) -> int:
        from hil.adapter.board import AdapterBoard

        reject_with_adapter({"--port": self.port, "--realtime": self.realtime})
        self._board_factory = partial(AdapterBoard, adapter, self.firmware)
        self._board_factory()  # so that invalid input is reported once, and not for each scenario
        return self._run_scenarios()

    def _run_scenarios(self) -> int:
        self._coverage_collector: CoverageCollector | None = None
        if not self.coverage:
            return super().execute()
        from hil import firmware_outputs
        from sonarbench_common.atomic_write import write_file

        with TemporaryDirectory(prefix="sonarbench-") as directory:
            collector = firmware_outputs.CoverageCollector(self.firmware.absolute(), Path(directory))
            self._coverage_collector = collector
            write_file(self.coverage, collector.format_lcov())  # so that an interrupt leaves no stale counts
            exit_status = super().execute()
            write_file(self.coverage, collector.format_lcov())
        return exit_status

    def _count_scenarios(self) -> int:
        from sim.scenario import find_scenarios

        scenario_count = 0
        for path in self.paths:
            with suppress(BadInput):  # the batch reports it
                scenario_count += len(find_scenarios(path))
        return max(scenario_count, 1)
