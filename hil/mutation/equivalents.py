"""The file that declares mutants equivalent to the firmware, each with a reason."""

from pathlib import Path
from typing import Annotated

from pydantic import StringConstraints

from sonarbench_common.schema import Section, validate_document
from sonarbench_common.yaml import read_yaml

SONAR_EQUIVALENTS_PATH = Path(__file__).with_name("sonar_equivalents.yaml")

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class _EquivalentGroup(Section):
    reason: _Text
    mutants: list[_Text]


class _EquivalentsFile(Section):
    equivalents: list[_EquivalentGroup]


def read_equivalents(path: Path) -> dict[str, str]:
    """Return each reason by `Mutant.name`. Raises BadInput if the file at `path` is invalid."""
    groups = validate_document(_EquivalentsFile, read_yaml(path)).equivalents
    return {" ".join(name.split()): group.reason for group in groups for name in group.mutants}
