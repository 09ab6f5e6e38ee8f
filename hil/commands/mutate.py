"""`mutate`: the regression suite against mutants of a firmware."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from firmware.pru import SONAR_ELF
from hal.errors import BadInput, BenchError
from hil.commands.options import AdapterOption, FirmwareOption
from sonarbench_common.exit_status import ExitStatus
from sonarbench_common.progress import print_status, show_progress


def run_mutation_tests(
    firmware: FirmwareOption = SONAR_ELF,
    adapter: AdapterOption = None,
    count: Annotated[int, Option(min=1, max=100_000, help="The number of mutants")] = 200,
    seed: Annotated[int, Option(min=0, help="The seed of the sample of mutants")] = 0,
    equivalents: Annotated[
        Path | None, Option(metavar="FILE.yaml", help="The equivalent mutants, each with its reason")
    ] = None,
    min_score: Annotated[float, Option(metavar="FRACTION", help="Exit 1 below this score")] = 0,
    jobs: Annotated[
        int | None, Option(min=1, max=1024, help="The number of workers", show_default="one for each core")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one line of JSON, and nothing else")] = False,
) -> None:
    """Run the regression suite on mutants of the firmware, and list those that pass it."""
    from firmware.pru.build import read_firmware
    from hil.adapter.loader import load_adapter, read_firmware_image
    from hil.mutation.equivalents import SONAR_EQUIVALENTS_PATH, read_equivalents
    from hil.mutation.operators import Mutant, sample_mutants
    from hil.mutation.report import build_report, format_report
    from hil.mutation.runner import SuiteResult, SuiteRunner
    from sim.execution import create_executor

    if not 0 <= min_score <= 1:
        raise BadInput(f"--min-score must be from 0 to 1, got {min_score}")
    image = read_firmware_image(firmware)
    if adapter is None:
        read_firmware(firmware)  # without an adapter, it must be an ELF file
        if not equivalents and image == SONAR_ELF.read_bytes():
            equivalents = SONAR_EQUIVALENTS_PATH
    equivalence_reasons = read_equivalents(equivalents) if equivalents else {}
    if not (mutants := sample_mutants(image, count, seed)):
        raise BadInput("the firmware has no valid instruction to mutate", firmware)
    runner = SuiteRunner(image, None if adapter is None else load_adapter(adapter))
    if (baseline := runner.run_baseline()).status != ExitStatus.PASSED:
        cause = ": ".join(filter(None, [baseline.test_name, baseline.message]))
        if baseline.status == ExitStatus.BAD_INPUT:
            raise BadInput(cause)
        if baseline.status != ExitStatus.FAILED:
            raise BenchError(f"the unmutated firmware wasn't evaluated: {cause}")
        print_status(f"{firmware} fails the suite unmutated, so no mutant was run: {cause}")
        raise typer.Exit(ExitStatus.FAILED)

    # Each worker inherits `runner` through this closure, and keeps its own statistics of which tests kill.
    def call_method(method: Callable[..., SuiteResult], mutant: Mutant) -> SuiteResult:
        return method(runner, mutant)

    run_mutant: Callable[..., SuiteResult] = SuiteRunner.run_mutant
    results = [
        (mutant, SuiteResult(ExitStatus.PASSED)) for mutant in mutants if mutant.name in equivalence_reasons
    ]
    pending_mutants = [mutant for mutant in mutants if mutant.name not in equivalence_reasons]
    with (
        create_executor(jobs, runner=call_method) as executor,
        show_progress("mutate", len(mutants), "mutants") as update_progress,
    ):
        for mutant, result in zip(pending_mutants, executor.map(run_mutant, pending_mutants), strict=True):
            results.append((mutant, result))
            update_progress(len(results), "")
    report = build_report(image, results, equivalence_reasons) | {"seed": seed}
    print(json.dumps(report) if as_json else format_report(report))
    if report["errors"]:
        raise typer.Exit(ExitStatus.NOT_EVALUATED)
    raise typer.Exit(ExitStatus.FAILED if report["score"] < min_score else ExitStatus.PASSED)
