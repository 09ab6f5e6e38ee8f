"""The result of mutation testing, as JSON data and as text."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from hil.mutation.operators import Mutant
from hil.mutation.runner import SuiteResult
from hil.pru.debug_info import read_debug_info
from sonarbench_common.text import escape_control_characters


def build_report(
    image: bytes, results: Sequence[tuple[Mutant, SuiteResult]], equivalence_reasons: Mapping[str, str]
) -> dict[str, Any]:
    """Return the counts, and the mutants of `image` by outcome and in the order of their addresses."""
    debug_info = read_debug_info(image)
    entries: dict[str, list[dict[str, Any]]] = {"killed": [], "survived": [], "error": []}
    for mutant, result in sorted(results, key=lambda pair: pair[0]):
        source_line = debug_info.lines.get(mutant.pc)
        entry = {
            "name": mutant.name,
            "operator": mutant.operator,
            "location": debug_info.describe_location(mutant.pc),
            "file": source_line and source_line.path,
            "line": source_line and source_line.line,
        }
        if result.outcome == "survived":
            entry["equivalence_reason"] = equivalence_reasons.get(mutant.name)
        else:
            entry |= {"test": result.test_name, "message": result.message}
        entries[result.outcome].append(entry)
    equivalent_count = sum(bool(entry["equivalence_reason"]) for entry in entries["survived"])
    killable_count = len(results) - equivalent_count
    return {
        "mutant_count": len(results),
        "killed_count": len(entries["killed"]),
        "equivalent_count": equivalent_count,
        "score": len(entries["killed"]) / killable_count if killable_count else 1.0,
        "survivors": entries["survived"],
        "errors": entries["error"],
        "killed": entries["killed"],
    }


def format_report(report: dict[str, Any]) -> str:
    survivors, errors, killed = report["survivors"], report["errors"], report["killed"]
    lines = [
        _format_entry("equivalent" if entry["equivalence_reason"] else "SURVIVED", entry)
        for entry in survivors
    ]
    lines += [_format_entry("ERROR", entry) for entry in errors]
    kill_counts = Counter(entry["operator"] for entry in killed)
    mutant_counts = Counter(entry["operator"] for entry in killed + survivors + errors)
    ratios = (f"{name} {kill_counts[name]}/{count}" for name, count in sorted(mutant_counts.items()))
    lines.append(f"Killed by operator: {', '.join(ratios)}")
    lines.append(
        f"{len(killed)} of {report['mutant_count']} mutants killed, {report['equivalent_count']} equivalent, "
        f"{len(errors)} not evaluated: the score is {report['score']:.1%}"
    )
    return escape_control_characters("\n".join(lines))


def _format_entry(label: str, entry: dict[str, Any]) -> str:
    detail = entry.get("equivalence_reason") or entry.get("message")
    return f"{label:<10}  {entry['location']:<12}  {entry['name']}" + f"\n{'':12}{detail}" * bool(detail)
