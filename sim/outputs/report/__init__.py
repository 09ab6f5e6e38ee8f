"""`--report`: a self-contained HTML file, with a section built from each run's log."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sim.outputs import palette
from sim.outputs.html import write_page
from sim.outputs.links import format_fragment
from sim.outputs.report.run_section import RUN_STATUSES, RunSection, build_run_section, read_run_section
from sonarbench_common.text import escape_control_characters

__all__ = ["RunSection", "build_player_variables", "build_run_section", "read_run_section", "write_report"]


def write_report(path: Path, sections: Sequence[RunSection]) -> None:
    variables = build_player_variables(sections)
    variables["sections"].sort(key=lambda section: RUN_STATUSES.index(section.status))
    status_counts = Counter(section.status for section in variables["sections"])
    write_page(path, __name__, "report.html", {**variables, "status_counts": status_counts})


def build_player_variables(sections: Sequence[RunSection]) -> dict[str, Any]:
    """Return the variables of a page that includes runs.html and scripts.html."""
    return {
        "sections": _assign_run_ids(sections),
        "format_fragment": format_fragment,
        "colours": {name.lower(): value for name, value in vars(palette).items() if name.isupper()},
    }


def _assign_run_ids(sections: Sequence[RunSection]) -> list[RunSection]:
    """Identify each run by its name, and never by its position or its result, which a later report changes.

    Runs that share a name are distinguished by their controller, seed and log, and then by occurrence.
    """
    name_counts = Counter(section.name for section in sections)
    id_counts: Counter[str] = Counter()
    identified_sections = []
    for section in sections:
        keys = ("controller", "seed", "log") if name_counts[section.name] > 1 else ()
        run_id = " ".join([section.name, *(section.metadata[key] for key in keys if key in section.metadata)])
        id_counts[run_id] += 1
        run_id += f" ({id_counts[run_id]})" if id_counts[run_id] > 1 else ""
        identified_sections.append(replace(section, run_id=escape_control_characters(run_id, keep="")))
    return identified_sections
