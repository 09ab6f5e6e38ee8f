"""A sweep's result row: the fields of `run --json`, and the values of the run's case."""

from typing import Any

from hal.value_rules import normalize_keyword
from sim.campaign.case_runner import InvalidCase
from sim.campaign.plan import CampaignPlan, PlannedRun
from sim.evaluation.result import Check, Result
from sim.scenario.field_types import ensure_list
from sim.scenario.scenario_data import get_value

ResultRow = dict[str, Any]


def build_row(plan: CampaignPlan, run: PlannedRun, result: Result | InvalidCase) -> ResultRow:
    faults = []
    if isinstance(result, InvalidCase):
        check = Check("start", False, "a case that can be run", result.message, result.message, tested=False)
        controller_name = get_value(run.data, ("controller", "use")) or plan.scenario.controller_spec.use
        result = Result(plan.scenario.name, run.values["seed"], controller_name, [check])
    else:
        for fault in run.data.get("faults") or ():
            faults += [
                [normalize_keyword(sensor), normalize_keyword(fault["kind"])]
                for sensor in ensure_list(fault["sensor"])
            ]
    return {
        "run": run.run_index,
        "case": run.case_index,
        "contender": run.variant_name,
        "outcome": "invalid" if result.is_invalid else "passed" if result.passed else "failed",
        "invalid": result.is_invalid,
        "values": run.values,
        "faults": faults,
        **result.to_dict(),
    }


def format_run_title(row: ResultRow) -> str:
    """Return a name that, unlike the run's index, doesn't change when a controller is added to the sweep."""
    return f"{row['contender']}, case {row['case']}"


def get_leading_failures(row: ResultRow) -> list[Check]:
    return [] if row["passed"] else Result.from_dict(row).primary_failures
