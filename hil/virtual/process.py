"""Runs a virtual board in a child process that exits with its parent."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from select import select

from hal.errors import BenchError
from sonarbench_common.verbosity import get_verbosity

_EXPECTED_BOOT_TIME = 4.0
_TERMINATE_TIMEOUT = 2.0


class VirtualBoard:
    """A running virtual board.

    Attributes:
        process: The board's process.
        log_path: The file that receives the output of the agent and its controllers.
    """

    def __init__(self, process: subprocess.Popen[str], log_path: Path, exit_stack: ExitStack) -> None:
        self._exit_stack = exit_stack
        self.process, self.log_path = process, log_path

    @cached_property
    def url(self) -> str:
        """The path of the board's pseudo-terminal. The first access blocks until the board has booted.

        Raises:
            BenchError: The board failed to start.
        """
        assert self.process.stdout
        if not select([self.process.stdout], [], [], _EXPECTED_BOOT_TIME)[0]:
            print("Waiting for the virtual board, which compiles its emulator on first use.", file=sys.stderr)
        if url := self.process.stdout.readline().strip():
            # Kept open, so that the path isn't reassigned to another terminal if the board exits.
            self._exit_stack.callback(os.close, os.open(url, os.O_RDONLY | os.O_NOCTTY))
            return url
        raise BenchError(f"the virtual board didn't start:\n{self.log_path.read_text(errors='replace')}")


@contextmanager
def virtual_board() -> Iterator[VirtualBoard]:
    """Start a virtual board, and terminate it when the context exits.

    Yields:
        The board, which boots in the background.
    """
    with tempfile.TemporaryDirectory(prefix="sonarbench-") as temporary_directory:
        log_path = Path(temporary_directory) / "agent.log"
        verbosity = get_verbosity()
        # The child inherits `sys.path`. Its own session shields it from Ctrl-C; it exits at EOF on stdin.
        # Its stderr goes to `log_path`, so `-v` logs to a duplicate of this process's stderr.
        with log_path.open("wb") as log_file, os.fdopen(os.dup(2), "wb") as parent_stderr:
            log_descriptor = parent_stderr.fileno()
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "hil.virtual.server", str(verbosity), str(log_descriptor)],
                pass_fds=[log_descriptor] if verbosity else [],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log_file,
                text=True,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": temporary_directory},
                start_new_session=True,
            )
        with process, ExitStack() as exit_stack:
            try:
                yield VirtualBoard(process, log_path, exit_stack)
            finally:
                process.terminate()
                try:
                    process.wait(_TERMINATE_TIMEOUT)
                except subprocess.TimeoutExpired:
                    process.kill()
