"""Renders an HTML page from a template, with every variable escaped."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from sonarbench_common.atomic_write import write_atomically
from sonarbench_common.text import escape_control_characters


def write_page(
    path: Path,
    package: str,
    template_name: str,
    variables: Mapping[str, Any],
    filters: Mapping[str, Callable[..., Any]] = {},
) -> None:
    """Render a template from the `templates` directory of `package`. It may extend the report's base.html."""
    loader = ChoiceLoader([PackageLoader(package), PackageLoader("sim.outputs", "report/templates")])
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(filters)
    chunks = environment.get_template(template_name).generate(variables)
    with write_atomically(path) as temporary_path, temporary_path.open("w", encoding="utf-8") as file:
        file.writelines(map(escape_control_characters, chunks))
