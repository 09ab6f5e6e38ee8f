"""A sweep's summary for the terminal."""

from collections.abc import Iterable, Iterator, Sequence

from sim.sweep.sensitivity import ValueBin
from sim.sweep.summary import MAX_DETAILED_VARIANTS, ControllerStatistics, SweepSummary
from sonarbench_common.text import escape_control_characters

_MAX_PRINTED_VARIANTS, _MAX_PRINTED_EFFECTS, _MAX_PRINTED_EXAMPLES = 20, 5, 3


def format_summary(summary: SweepSummary) -> Iterator[str]:
    counts = ", ".join(
        f"{summary.outcome_counts[outcome]:,} {outcome}" for outcome in ("passed", "failed", "invalid")
    )
    yield f"{escape_control_characters(summary.plan.scenario.name)}: {len(summary.plan):,} runs, {counts}"
    yield ""
    ranking = list(summary.compare_with_best())
    yield from _align_columns(
        (
            statistics.name,
            str(statistics.rate),
            f"{statistics.collided_run_count:,} collided",
            f"against the first, {comparison}" if comparison else "",
        )
        for statistics, comparison in ranking[:_MAX_PRINTED_VARIANTS]
    )
    if len(ranking) > _MAX_PRINTED_VARIANTS:
        yield f"  and {len(ranking) - _MAX_PRINTED_VARIANTS:,} more in the report"
    for statistics in summary.ranking[: 1 if summary.plan.ranked_dimensions else MAX_DETAILED_VARIANTS]:
        if 0 < statistics.rate.success_count < statistics.rate.trial_count:
            yield from _format_effects(statistics)
            yield from _format_fault_table(statistics)
    for outcome, examples in summary.examples.items():
        if examples:
            yield from ("", "Worst failed runs" if outcome == "failed" else "First invalid runs")
            yield from _align_columns(
                (
                    f"run {example.run_index}",
                    example.variant_name,
                    f"{example.check_name}: {_truncate_text(example.message, 160)}",
                )
                for example in examples[:_MAX_PRINTED_EXAMPLES]
            )


def _format_effects(statistics: ControllerStatistics) -> Iterator[str]:
    effects, other_effects = statistics.split_effects()
    if not (effects or other_effects):
        return
    yield from ("", f"Parameter effects for {statistics.name}")
    significant_effects = [effect for effect in effects if effect.is_significant][:_MAX_PRINTED_EFFECTS]
    yield from _align_columns(
        (
            effect.key,
            f"explains {effect.explained_variance:.0%}",
            f"worst {_format_bin(effect.worst_bin)}",
            f"best {_format_bin(effect.best_bin)}",
        )
        for effect in significant_effects
    )
    insignificant_keys = [effect.key for effect in effects if not effect.is_significant]
    if other_effects:
        insignificant_keys.append(f"{len(other_effects)} of the values that `variation` draws")
    if insignificant_keys:
        yield f"  no clear effect: {', '.join(insignificant_keys)}"


def _format_bin(value_bin: ValueBin) -> str:
    return f"{_truncate_text(value_bin.name, 30)} ({value_bin.rate.fraction:.0%})"


def _format_fault_table(statistics: ControllerStatistics) -> Iterator[str]:
    sensors, kinds = statistics.fault_axes
    if len(statistics.rates_by_fault) > 1:
        cells = {
            fault: f"{rate.fraction:.0%} of {rate.trial_count}"
            for fault, rate in statistics.rates_by_fault.items()
        }
        rows = [(sensor, *(cells.get((sensor, kind), "-") for kind in kinds)) for sensor in sensors]
        yield from ("", f"Success of {statistics.name} by sensor and fault")
        yield from _align_columns([("", *kinds), *rows])


def _truncate_text(text: str, max_length: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= max_length else f"{line[: max_length - 1]}…"


def _align_columns(rows: Iterable[Sequence[str]]) -> Iterator[str]:
    table = [[escape_control_characters(cell, keep="") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return (f"  {'   '.join(map(str.ljust, row, widths))}".rstrip() for row in table)
