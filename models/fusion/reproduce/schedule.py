"""Executes the missing runs, and writes the tables even after an interruption."""

import multiprocessing
import os
import pickle
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import torch

from hal.errors import BadInput
from models.fusion.options import find_name_indexes
from models.fusion.reproduce.figure import draw_figure_21
from models.fusion.reproduce.markdown import format_report
from models.fusion.reproduce.runs import Study, TrainingRun
from models.fusion.reproduce.tables import TABLES
from models.training.runtime import select_device
from sonarbench_common.atomic_write import check_writable, write_atomically
from sonarbench_common.progress import print_status, show_progress

_worker_studies: list[Study] = []


def reproduce_tables(
    studies: Sequence[Study],
    output_directory: Path,
    table_names: Sequence[str] = (),
    model_names: Sequence[str] = (),
    device: str = "auto",
    dry_run: bool = False,
    job_count: int = 1,
) -> str:
    """Train the runs selected by `table_names` and `model_names`; write and return the full report."""
    find_name_indexes("table", table_names, list(TABLES))
    find_name_indexes(
        "model", model_names, list(dict.fromkeys(name for table in TABLES.values() for name in table.models))
    )
    for study in studies:
        if not study.tables:
            raise BadInput("the thesis has tables only for UCI HAR and CAD-60", study.data.source_path)
    requested_runs = [
        (study, run) for study in studies for run in _select_runs(study, table_names, model_names)
    ]
    if not requested_runs:
        raise BadInput("no table selected by --tables has the models in --model for this data set")
    check_writable(output_directory / "runs" / "run.json")
    torch_device = select_device(device)
    missing_runs = [(study, run) for study, run in requested_runs if study.read_result(run) is None]
    print_status(f"{len(requested_runs) - len(missing_runs)} of {len(requested_runs)} runs are done")
    try:
        completed_count = len(requested_runs) - len(missing_runs)
        with show_progress("reproduce", len(requested_runs), completed=completed_count) as update:
            # Every table is filled once before any is repeated with another seed.
            pending_runs = [] if dry_run else sorted(missing_runs, key=lambda job: job[1].recipe.seed)
            for run in _execute_runs(studies, pending_runs, torch_device, job_count):
                completed_count += 1
                update(completed_count, f"{run.model}, {run.recipe.failures}")
    finally:
        report = format_report(studies)
        with write_atomically(output_directory / "tables.md") as temporary_path:
            temporary_path.write_text(report, encoding="utf-8")
    for study in studies:
        draw_figure_21(study, output_directory / "figure21.png")
    return report


def _execute_runs(
    studies: Sequence[Study], runs: Sequence[tuple[Study, TrainingRun]], device: torch.device, job_count: int
) -> Iterator[TrainingRun]:
    """Yield each of `runs` when it is complete. With several jobs, each is a process with one thread."""
    if job_count == 1 or not runs:
        for study, run in runs:
            study.execute_run(run, device)
            yield run
        return
    context = multiprocessing.get_context("spawn")  # CUDA can't be used after a fork
    # As bytes, because torch would send tensors through shared memory, which is small in containers.
    executor = ProcessPoolExecutor(job_count, context, _initialize_worker, (pickle.dumps(studies),))
    try:
        futures = {
            executor.submit(_execute_in_worker, studies.index(study), run, device): run for study, run in runs
        }
        for future in as_completed(futures):
            future.result()
            yield futures[future]
    finally:
        executor.shutdown(cancel_futures=True)


def _initialize_worker(pickled_studies: bytes) -> None:
    def exit_after_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=exit_after_parent, daemon=True).start()
    torch.set_num_threads(1)
    _worker_studies.extend(pickle.loads(pickled_studies))


def _execute_in_worker(study_index: int, run: TrainingRun, device: torch.device) -> None:
    _worker_studies[study_index].execute_run(run, device)


def _select_runs(study: Study, table_names: Sequence[str], model_names: Sequence[str]) -> list[TrainingRun]:
    runs = (
        run
        for name, table in study.tables.items()
        if name in table_names or not table_names
        for row in table.rows
        for model in table.models
        if model in model_names or not model_names
        for folds in study.plan_runs(table, row, model)
        for run in folds
    )
    return list(dict.fromkeys(runs))
