"""The training and test failures of each table row, and the thesis's reference values."""

from dataclasses import dataclass, field

from models.fusion.failures import FAILURE_KINDS, NO_FAILURES, THESIS_FAILURE_KINDS, Failures
from models.fusion.readers.har import CHANNELS

THESIS_MODELS_WITHOUT_WS = ("baseline", "netgated", "argate-ws-fwr")
THESIS_MODELS = ("baseline", "netgated", "argate-ws", "argate-ws-fwr")
PLUS_MODEL = "argate-plus"
METRIC_TITLES = {
    "accuracy": "accuracy",
    "trust_auroc": "AUROC of trust",
    "calibration_error": "calibration error",
}


@dataclass(frozen=True)
class RowSpec:
    label: str
    train_failures: Failures  # for the thesis's models
    test_failures: Failures
    thesis_values: tuple[float, ...] = ()


@dataclass(frozen=True)
class TableSpec:
    title: str
    data_set_name: str  # "har" or "cad60"
    models: tuple[str, ...]
    rows: list[RowSpec]
    metric: str = "accuracy"
    plus_uses_row_failures: bool = False  # argate-plus also trains on `train_failures`
    extra_metrics: tuple[str, ...] = ()  # keys of `METRIC_TITLES`: further columns for the last model
    notes: list[str] = field(default_factory=list)


def _make_fixed_failure_row(label: str, sensor_indexes: list[int], *thesis_values: float) -> RowSpec:
    failures = Failures(fixed=tuple(sensor_indexes))
    return RowSpec(label, failures, failures, thesis_values)


def _make_fixed_channel_row(label: str, channel_names: str, *thesis_values: float) -> RowSpec:
    return _make_fixed_failure_row(
        f"{label}: {channel_names} fail",
        [CHANNELS.index(name) for name in channel_names.split(", ")],
        *thesis_values,
    )


def _make_random_failure_row(
    sensor_count: int, clean_count: int, kind: str = "uniform", thesis_values: tuple[float, ...] = ()
) -> RowSpec:
    if clean_count == sensor_count:
        return RowSpec("all clean", NO_FAILURES, NO_FAILURES, thesis_values)
    failures = Failures((kind,), (sensor_count - clean_count, sensor_count - clean_count))
    return RowSpec(f"{clean_count} clean, {kind}", failures, failures, thesis_values)


def _make_rows_per_kind(
    sensor_count: int, clean_count: int, *thesis_values: tuple[float, ...]
) -> list[RowSpec]:
    return [
        _make_random_failure_row(sensor_count, clean_count, kind, row)
        for kind, row in zip(THESIS_FAILURE_KINDS, thesis_values, strict=True)
    ]


def _make_generalization_row(
    train_count_range: tuple[int, int], test_count_range: tuple[int, int], *thesis_values: float
) -> RowSpec:
    label = "trained with {}-{} failing, tested with {}-{}".format(*train_count_range, *test_count_range)
    return RowSpec(label, Failures(count=train_count_range), Failures(count=test_count_range), thesis_values)


def _make_unseen_failure_row(kind: str) -> RowSpec:
    return RowSpec(
        f"5 clean, {kind} (never trained on)",
        _make_random_failure_row(9, 5).train_failures,
        _make_random_failure_row(9, 5, kind).test_failures,
    )


def _make_left_out_kind_row(kind: str) -> RowSpec:
    other_kinds = tuple(other for other in FAILURE_KINDS if other != kind)
    return RowSpec(
        f"5 clean, {kind}", Failures(other_kinds, (1, 8)), _make_random_failure_row(9, 5, kind).test_failures
    )


FIGURE_21_ROW = _make_random_failure_row(9, 1)
TABLES = {
    "1": TableSpec(
        "Table 1. HAR, fixed failing sensors",
        "har",
        (*THESIS_MODELS_WITHOUT_WS, PLUS_MODEL),
        [
            _make_fixed_channel_row('"5 clean"', "total_acc_x, body_acc_x, body_gyro_x", 87.68, 89.28, 90.97),
            _make_fixed_channel_row('"6 clean"', "body_acc_z, body_gyro_x", 80.59, 81.94, 84.31),
        ],
        notes=["The channels that the thesis names leave 6 and 7 clean, not 5 and 6. We follow the names."],
    ),
    "2": TableSpec(
        "Table 2. HAR, random failing sensors",
        "har",
        (*THESIS_MODELS, PLUS_MODEL),
        [
            _make_random_failure_row(9, 9, thesis_values=(94.06, 94.50, 94.96, 95.09)),
            *_make_rows_per_kind(
                9, 8, (93.02, 93.17, 94.66, 94.04), (92.35, 92.20, 92.45, 92.46), (92.94, 93.28, 94.97, 94.35)
            ),
            *_make_rows_per_kind(
                9, 5, (88.36, 87.95, 88.63, 88.83), (86.73, 86.80, 88.53, 89.17), (88.41, 89.04, 89.52, 90.07)
            ),
            *_make_rows_per_kind(
                9, 1, (71.56, 71.12, 74.38, 74.44), (62.06, 62.90, 65.69, 66.09), (69.67, 70.54, 71.83, 72.58)
            ),
        ],
    ),
    "3": TableSpec(
        "Table 3. HAR, more failures in testing than in training",
        "har",
        (*THESIS_MODELS_WITHOUT_WS, PLUS_MODEL),
        [
            _make_generalization_row((1, 2), (3, 8), 72.91, 72.75, 76.87),
            _make_generalization_row((1, 3), (4, 8), 70.98, 70.78, 75.09),
            _make_generalization_row((1, 4), (5, 8), 69.38, 69.53, 72.41),
        ],
        plus_uses_row_failures=True,
        notes=["The thesis names no kind of failure for this table. We use uniform noise."],
    ),
    "4": TableSpec(
        "Table 4. CAD-60, fixed failing sensors",
        "cad60",
        THESIS_MODELS_WITHOUT_WS,
        [
            _make_fixed_failure_row("1 clean: the second", [0, 2, 3, 4], 60.60, 59.98, 65.09),
            _make_fixed_failure_row("4 clean: the first fails", [0], 64.15, 61.72, 72.34),
        ],
    ),
    "5": TableSpec(
        "Table 5. CAD-60, random failing sensors",
        "cad60",
        THESIS_MODELS,
        [
            _make_random_failure_row(5, 5, thesis_values=(87.01, 86.57, 87.15, 87.37)),
            *_make_rows_per_kind(
                5, 4, (71.91, 68.87, 75.01, 78.67), (69.76, 65.13, 75.07, 78.81), (71.55, 73.81, 73.91, 75.74)
            ),
            *_make_rows_per_kind(
                5, 3, (72.91, 65.48, 71.93, 71.47), (69.38, 67.61, 72.58, 71.96), (88.41, 89.04, 89.52, 90.07)
            ),
            *_make_rows_per_kind(
                5, 2, (67.94, 67.98, 65.18, 64.41), (64.98, 62.98, 66.07, 66.59), (67.41, 66.55, 64.62, 66.96)
            ),
            *_make_rows_per_kind(
                5, 1, (59.07, 28.18, 57.43, 59.89), (61.42, 57.10, 60.10, 61.35), (57.44, 57.75, 57.39, 57.55)
            ),
        ],
        notes=['The thesis\'s "3 clean, gaussian" figures repeat a row of its Table 2.'],
    ),
    "6": TableSpec(
        "Table 6. CAD-60, other failures in testing than in training",
        "cad60",
        THESIS_MODELS_WITHOUT_WS,
        [
            _make_generalization_row((1, 4), (2, 4), 64.08, 63.71, 67.86),
            _make_generalization_row((2, 3), (2, 4), 55.36, 55.16, 58.01),
            _make_generalization_row((2, 4), (1, 4), 60.77, 61.05, 62.04),
        ],
        notes=["The thesis tests the second row with 2-8 failing, but there are five sensors. We use 2-4."],
    ),
    "trust": TableSpec(
        "AUROC of the fusion weights, working against failed channels, on HAR",
        "har",
        ("netgated", "argate-ws-fwr", PLUS_MODEL),
        [
            *(
                _make_random_failure_row(9, clean_count, kind)
                for clean_count in (8, 5, 1)
                for kind in THESIS_FAILURE_KINDS
            ),
            *(_make_unseen_failure_row(kind) for kind in ("stuck", "bias", "delay")),
        ],
        metric="auroc",
        notes=["In the last three rows the thesis's models are those trained with 5 clean, uniform."],
    ),
    "unseen": TableSpec(
        "AUROC of the fusion weights on HAR, with each kind left out of training in turn",
        "har",
        (PLUS_MODEL,),
        [_make_left_out_kind_row(kind) for kind in FAILURE_KINDS],
        metric="auroc",
        plus_uses_row_failures=True,
        extra_metrics=tuple(METRIC_TITLES),
        notes=["Each row's model is trained on the other five kinds."],
    ),
    "ablation": TableSpec(
        "Ablation of argate-plus on HAR",
        "har",
        ("plus-mean", "plus-gate", "plus-trust", PLUS_MODEL),
        [
            *(_make_random_failure_row(9, clean_count) for clean_count in (9, 8, 5, 1)),
            _make_unseen_failure_row("stuck"),
        ],
        notes=[
            "All have the same encoders, head and training. plus-mean averages the features; plus-gate adds "
            "the gate; plus-trust adds the gate's own loss; argate-plus adds the auxiliary paths "
            "and the agreement check."
        ],
    ),
}
