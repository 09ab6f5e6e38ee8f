import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def debian_armhf(require_program):
    """Return the Debian 12 armhf directory, with `python` (under qemu) and the kernel's `boneblack.dtb`."""
    for name in ("mmdebstrap", "qemu-arm-static", "dtc"):
        require_program(name)
    script = Path(__file__).parents[2] / ".ci/board-root"
    return Path(subprocess.run([script], stdout=subprocess.PIPE, text=True, check=True).stdout.strip())
