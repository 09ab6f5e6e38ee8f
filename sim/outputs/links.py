"""Links to a run and a time in a report. The page's location.js reads and writes the same form."""

from pathlib import Path
from urllib.parse import urlencode

from sonarbench_common.text import escape_control_characters


def format_fragment(run_id: str, time: float | None = None) -> str:
    fields = {"run": escape_control_characters(run_id, keep="")}
    return "#" + urlencode(fields if time is None else {**fields, "t": f"{round(time, 3):.10g}"})


def format_report_url(report_path: Path, run_id: str, time: float | None) -> str:
    return report_path.absolute().as_uri() + format_fragment(run_id, time)
