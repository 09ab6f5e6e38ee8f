"""Exporting one run of a sweep as a standalone scenario or report."""

import os
from itertools import islice
from pathlib import Path

from hal.errors import BadInput
from sim.campaign.inputs import CampaignInputs
from sim.campaign.parameter_space import build_case_data
from sim.outputs.output_paths import check_output_paths
from sim.scenario.export import validate_scenario_output_path, write_scenario
from sim.scenario.inputs import find_input_files
from sim.sweep.result_store import ResultStore
from sim.sweep.rows import format_run_title, get_leading_failures
from sonarbench_common.yaml import Document


def write_case(
    store: ResultStore, run_index: int, output_path: Path | None, report_path: Path | None
) -> list[str]:
    """Write run `run_index` as a scenario, a report or both. Return the inputs that have changed since."""
    manifest = store.read_manifest()
    if (row := next(islice(store.read_rows(), run_index, None), None)) is None:
        row_count = sum(1 for _ in store.read_rows())
        raise BadInput(f"there is no run {run_index}; this sweep has {row_count:,} runs", store.directory)
    scenario_path = Path(os.path.relpath((store.directory / manifest["scenario"]).resolve()))
    data = build_case_data(manifest["data"], row["values"])
    inputs = CampaignInputs(Document(None, scenario_path), [data])
    opened_paths = map(Path, store.get_opened_files(scenario_path.parent))
    input_paths = [*store.file_paths, *opened_paths, *inputs.paths, *find_input_files(scenario_path)]
    if output_path:
        validate_scenario_output_path(output_path, input_paths)
    if report_path:
        check_output_paths([("report", report_path)], [*input_paths, *filter(None, [output_path])])
    if output_path:
        digest = row["digest"] or "none"
        header_lines = [
            f"Run {run_index} of a sweep of {scenario_path.name}: {row['outcome']}, with digest {digest}."
        ]
        header_lines += (f"  {check.name}: {check.message}" for check in get_leading_failures(row))
        write_scenario(output_path, data, scenario_path.parent, header_lines)
    if report_path:
        from sim.outputs.report import write_report
        from sim.sweep.playback import repeat_run

        write_report(report_path, [repeat_run(data, inputs.source, format_run_title(row), row["digest"])])
    changed_inputs = [
        name
        for name, fingerprint in inputs.compute_fingerprints().items()
        if manifest["identity"].get(name) != fingerprint
    ]
    return changed_inputs + store.find_changed_files(scenario_path.parent)
