"""Running or resuming a sweep."""

import json
from collections.abc import Generator, Iterable

from hal.errors import BadInput, BenchError
from sim.campaign.case_executor import CaseExecutor, create_case_executor
from sim.campaign.plan import CampaignPlan
from sim.execution.runner import run
from sim.sweep.result_store import ResultStore
from sim.sweep.rows import ResultRow, build_row, get_leading_failures


def run_sweep(
    plan: CampaignPlan, store: ResultStore, jobs: int | None = None, scheduler: str | None = None
) -> Generator[ResultRow, None, None]:
    """Yield each run's row in order: the stored rows, and then each new row after it is written."""
    opened_files = plan.inputs.opened_files
    with store.lock_for_append(plan) as (stored_count, append_line):
        stored_revision = opened_files.revision
        try:
            with create_case_executor(plan.inputs, jobs, scheduler) as executor:
                _verify_stored_runs(plan, store, executor)
                if stored_count < len(plan):
                    store.remove_summaries()
                yield from store.read_rows()
                for planned_run, result in executor.map(
                    run, map(plan.build_run, range(stored_count, len(plan)))
                ):
                    # Write the manifest first, so that it lists the files of every stored row.
                    if opened_files.revision != stored_revision:
                        stored_revision = opened_files.revision
                        store.write_manifest(plan)
                    row = build_row(plan, planned_run, result)
                    append_line(json.dumps(row))
                    yield row
        except KeyboardInterrupt:
            raise BenchError("interrupted; repeat the command to resume") from None


def _verify_stored_runs(plan: CampaignPlan, store: ResultStore, executor: CaseExecutor) -> None:
    """Repeat one stored run of each variant, and raise BadInput if its result has changed.

    This detects inputs without a fingerprint: a file opened in native code, an environment variable.
    """

    def repeat_runs(run_indices: Iterable[int]) -> dict[int, tuple[str, str]]:
        results = executor.map(run, map(plan.build_run, run_indices))
        return {
            planned_run.run_index: _get_result_key(build_row(plan, planned_run, result))
            for planned_run, result in results
        }

    first_rows: dict[str, ResultRow] = {}
    for row in store.read_rows():
        # A controller's failure may be a timeout, which depends on the machine's load.
        if not row["invalid"] and all(not check.is_crash for check in get_leading_failures(row)):
            first_rows.setdefault(row["contender"], row)
            if len(first_rows) == len(plan.variants):
                break
    stored_keys = {row["run"]: _get_result_key(row) for row in first_rows.values()}
    changed_keys = {
        run_index: key for run_index, key in repeat_runs(stored_keys).items() if key != stored_keys[run_index]
    }
    for run_index, key in repeat_runs(changed_keys).items():
        if key == changed_keys[run_index]:  # otherwise the controller is nondeterministic
            raise BadInput(
                f"this directory contains a different sweep (run {run_index} now has a different result, so "
                "an input of the controller or the simulator has changed); use another --out",
                store.directory,
            )


def _get_result_key(row: ResultRow) -> tuple[str, str]:
    return row["outcome"], row["digest"]
