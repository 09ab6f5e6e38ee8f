import json
import re
from pathlib import Path
from types import SimpleNamespace

from PIL import Image

from models.fusion.failures import FAILURE_KINDS
from models.fusion.reproduce.claims import generate_claim_rows
from models.fusion.reproduce.tables import TABLES


def get_row_cells(table, label):
    line = next(line for line in table.splitlines() if line.startswith(f"| {label} |"))
    return line.strip("| ").split(" | ")[1:]


def test_reproduce_table_2_matches_train_and_evaluate(run_models, har_directory):
    table = run_models(
        "reproduce --tables 2 --model argate-plus --plus-epochs 2 --seeds 1", har_directory
    ).stdout
    assert len(list(Path("tables/runs").iterdir())) == 1
    assert table.strip() == Path("tables/tables.md").read_text().strip()
    run_models("train --epochs 2 --out w", har_directory)
    score = run_models("evaluate w --failure gaussian --clean 5 --json", har_directory).json
    expected = ["- (88.41)", "- (89.04)", "- (89.52)", "- (90.07)", f"{score['accuracy']:.2f}", "-"]
    assert get_row_cells(table, "5 clean, gaussian") == expected
    assert get_row_cells(table.partition("AUROC")[2], "5 clean, gaussian")[2] == f"{score['auroc']:.3f}"
    assert Image.open("tables/figure21.png").width > 500


def test_reproduce_cad60_cross_validates_and_resumes(run_models, cad60_directory):
    line = "reproduce --tables 4 --epochs 1 --seeds 1"
    assert "0 of 6 runs are done" in run_models(f"{line} --model baseline", cad60_directory).stderr
    resumed = run_models(line, cad60_directory)
    assert "6 of 18 runs are done" in resumed.stderr
    assert "not the thesis's input" in resumed.stdout
    assert re.fullmatch(
        r"\d+\.\d\d \(72\.34, [+-]\d+\.\d\)", get_row_cells(resumed.stdout, "4 clean: the first fails")[2]
    )
    assert (
        "0 of 18 runs are done"
        in run_models("reproduce --tables 4 --epochs 2 --seeds 1 --dry-run", cad60_directory).stderr
    )


def test_reproduce_table_3_trains_argate_plus_on_row_failures(run_models, har_directory):
    run_models("reproduce --tables 3 --model argate-plus --plus-epochs 1 --seeds 1", har_directory)
    failure_count_ranges = {
        re.search(r'"count": (\[.*?\])', run.read_text())[1] for run in Path("tables/runs").iterdir()
    }
    assert failure_count_ranges == {"[1, 2]", "[1, 3]", "[1, 4]"}


def test_reproduce_is_independent_of_job_count(run_models, cad60_directory):
    line = "reproduce --tables 4 --model baseline --epochs 1 --seeds 1 --device cpu"
    expected = run_models(line, cad60_directory).stdout
    assert run_models(f"{line} --jobs 2 --out parallel", cad60_directory).stdout == expected


def test_reproduce_thesis_model_matches_train_and_evaluate(run_models, har_directory):
    table = run_models("reproduce --tables 1 --model netgated --epochs 1 --seeds 1", har_directory).stdout
    failure_options = "--fixed body_acc_z,body_gyro_x"
    run_models(f"train --model netgated --epochs 1 --out w {failure_options}", har_directory)
    score = run_models(f"evaluate w {failure_options} --json", har_directory).json
    results = [json.loads(path.read_text()) for path in Path("tables/runs").iterdir()]
    (result,) = (result for result in results if result["recipe"]["failures"]["fixed"] == [2, 3])
    assert result["scaling"] == "standard"
    assert result["recipe"]["anneal"]
    assert result["scores"]["uniform on sensors [2, 3]"]["auroc"] == score["auroc"]
    assert f"{score['accuracy']:.2f} (81.94, {score['accuracy'] - 81.94:+.1f})" in table


def test_claim_rows_give_paired_intervals():
    accuracies = {"baseline": [60, 70, 80], "netgated": [61, 72, 83], "argate-ws-fwr": [55, 65.5, 74.5]}
    study = SimpleNamespace(seed_count=3, compute_metric_by_seed=lambda table, row, model: accuracies[model])
    assert [row[1:] for row in generate_claim_rows(study, TABLES["1"])][:2] == [
        ["+1.47", "+2.00", "-0.48 to +4.48", "not significant"],
        ["+3.50", "-5.00", "-6.24 to -3.76", "reversed"],
    ]


def test_unseen_table_never_trains_on_tested_kind():
    for row in TABLES["unseen"].rows:
        assert sorted(row.train_failures.kinds + row.test_failures.kinds) == sorted(FAILURE_KINDS)
