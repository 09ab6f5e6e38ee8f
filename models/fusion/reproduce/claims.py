"""The thesis's claims that one model beats another, as paired differences with confidence intervals."""

from collections.abc import Iterator, Sequence
from statistics import mean, stdev

from scipy.stats import t as student_t

from models.fusion.reproduce.runs import Study
from models.fusion.reproduce.tables import TableSpec

CLAIMED_ORDERS = (  # the thesis claims that the first model is more accurate than the second
    ("netgated", "baseline"),
    ("argate-ws", "netgated"),
    ("argate-ws-fwr", "baseline"),
    ("argate-ws-fwr", "netgated"),
    ("argate-ws-fwr", "argate-ws"),
)


def generate_claim_rows(study: Study, table: TableSpec) -> Iterator[list[str]]:
    """Yield the cells for each claim whose runs are complete, with at least two seeds.

    A seed's difference is the mean over the table's rows. The seeds are the independent observations.
    """
    for claimed_order in CLAIMED_ORDERS if table.rows[0].thesis_values else ():
        if not set(claimed_order) <= set(table.models):
            continue
        values = [
            [study.compute_metric_by_seed(table, row, model) for row in table.rows] for model in claimed_order
        ]
        if study.seed_count < 2 or any(len(row) < study.seed_count for rows in values for row in rows):
            continue
        first_means, second_means = (map(mean, zip(*rows, strict=True)) for rows in values)
        differences = [first - second for first, second in zip(first_means, second_means, strict=True)]
        first_reference, second_reference = (
            mean(row.thesis_values[table.models.index(model)] for row in table.rows)
            for model in claimed_order
        )
        low, high = compute_confidence_interval(differences)
        yield [
            " over ".join(claimed_order),
            f"{first_reference - second_reference:+.2f}",
            f"{mean(differences):+.2f}",
            f"{low:+.2f} to {high:+.2f}",
            "holds" if low > 0 else "reversed" if high < 0 else "not significant",
        ]


def compute_confidence_interval(values: Sequence[float]) -> tuple[float, float]:
    """Return Student's 95% interval for the mean of `values`."""
    half_width = student_t.ppf(0.975, len(values) - 1) * stdev(values) / len(values) ** 0.5
    return mean(values) - half_width, mean(values) + half_width
