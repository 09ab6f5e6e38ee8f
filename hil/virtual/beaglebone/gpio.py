"""A model of a GPIO bank's DATAIN register, behind the line requests of its character device."""

import errno
import os
from dataclasses import dataclass, field


@dataclass
class GpioChip:
    data_in: int = 0xFFFFFFFF  # the overlay's pull-ups hold an unconnected input high
    requested_lines: set[int] = field(default_factory=set)

    def set_level(self, line: int, is_high: bool) -> None:
        self.data_in = self.data_in & ~(1 << line) | is_high << line


class GpioLineRequest:
    def __init__(self, chip: GpioChip, line: int) -> None:
        if line in chip.requested_lines:
            raise OSError(errno.EBUSY, os.strerror(errno.EBUSY))
        chip.requested_lines.add(line)
        self._chip, self._line = chip, line

    def read(self) -> bool:
        return bool(self._chip.data_in >> self._line & 1)

    def close(self) -> None:
        self._chip.requested_lines.discard(self._line)
