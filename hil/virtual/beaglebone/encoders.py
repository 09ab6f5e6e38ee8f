"""A register-level model of an eQEP unit, behind the sysfs attributes of the kernel's ti-eqep driver."""

import errno
import os
from pathlib import Path

_FUNCTIONS = "quadrature x4", "pulse-direction", "increase", "decrease"  # by QDECCTL's QSRC


class EqepUnit:
    """Its registers QPOSCNT, QPOSMAX, QDECCTL.QSRC and QEPCTL.PHEN are all 0 after a reset."""

    def __init__(self, count_directory: Path) -> None:
        self.count_directory = count_directory
        self._registers = {"count": 0, "ceiling": 0, "function": 0, "enable": 0}
        self._update_attributes(*self._registers)

    def write_attribute(self, name: str, text: str) -> None:
        if name == "function" and text not in _FUNCTIONS:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        value = _FUNCTIONS.index(text) if name == "function" else int(text)
        limit = {"count": self._registers["ceiling"], "ceiling": 2**32 - 1, "function": 3, "enable": 1}[name]
        if not 0 <= value <= limit:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._registers[name] = value
        self._update_attributes(name)

    def apply_edges(self, edge_count: int) -> None:
        """Count quadrature edges, which are positive while A leads B. Only that function is modelled."""
        registers = self._registers
        if edge_count and registers["enable"] and registers["function"] == 0:
            registers["count"] = (registers["count"] + edge_count) % (registers["ceiling"] + 1)
            self._update_attributes("count")

    def _update_attributes(self, *names: str) -> None:
        for name in names:
            value = self._registers[name]
            # In place, because truncating a file makes some file systems write it to the disk.
            with os.fdopen(
                os.open(self.count_directory / name, os.O_WRONLY | os.O_CREAT, 0o644), "w"
            ) as file:
                print(f"{_FUNCTIONS[value] if name == 'function' else value:<15}", file=file)
