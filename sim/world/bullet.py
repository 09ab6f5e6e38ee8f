"""Imports PyBullet with its build-time banner on stderr suppressed."""

import os
from pathlib import Path

_saved_stderr_fd = os.dup(2)
try:
    with Path(os.devnull).open("w") as _devnull:
        os.dup2(_devnull.fileno(), 2)
    import pybullet
finally:
    os.dup2(_saved_stderr_fd, 2)
    os.close(_saved_stderr_fd)

__all__ = ["pybullet"]
