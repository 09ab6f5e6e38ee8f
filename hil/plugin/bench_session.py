"""The link that a test session shares, with reset and reconnection after it is lost."""

import os
import subprocess
import time
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any, BinaryIO

from hal.errors import BadInput, BenchError
from hil.link import Link
from hil.transport.port import LinkLostError, PortInUseError
from hil.virtual import VirtualBoard, virtual_board

if TYPE_CHECKING:
    from hil.pru.snapshot import Snapshot

_RECONNECT_INTERVAL = 0.5


class BenchSession:
    def __init__(
        self, port: str | None, capture_file: BinaryIO | None, reset_command: str | None, reset_timeout: float
    ) -> None:
        """If `port` is None, use a virtual board. A `port` that fails never falls back to one."""
        self._port, self._capture_file = port, capture_file
        self._reset_command, self._reset_timeout = reset_command, reset_timeout
        self._exit_stack = ExitStack()
        self._link: Link | None = None
        self._virtual_board: VirtualBoard | None = None
        self._fatal_error: BenchError | BadInput | None = None
        self._has_failed = False
        self.identity: dict[str, Any] = {"port": port}

    @property
    def has_failed(self) -> bool:
        """Whether the board or the link has ever failed, so that some test wasn't evaluated."""
        return self._has_failed or bool(self._link and self._link.connection.is_lost)

    def get_link(self) -> Link:
        """Return the link, reconnecting if it was lost. After one failed attempt, always raise its error."""
        if self._fatal_error:
            raise self._fatal_error
        if self._link and not self._link.connection.is_lost:
            return self._link
        self.close()
        try:
            self._link = link = self._exit_stack.enter_context(self._open_link())
            self.identity |= link.identity
            link.verify_code_hashes()
        except (BenchError, BadInput) as error:
            self._fatal_error, self._has_failed = error, True
            raise
        return link

    def get_agent_messages(self) -> list[str]:
        """Return the agent's messages, or an empty list if they can't be retrieved."""
        if self._virtual_board:
            return self._virtual_board.log_path.read_text(errors="replace").splitlines()
        if self._link and not self._link.connection.is_lost:
            with suppress(BenchError):
                return self._link.get_agent_messages()
        return []

    def take_snapshot(self, edge_limit: int) -> "Snapshot | None":
        """Return the emulator's snapshot, or None if the board is real or unreachable."""
        if self._link and not self._link.connection.is_lost and self._link.identity["kind"] == "virtual":
            with suppress(BenchError):
                return self._link.take_snapshot(edge_limit)
        return None

    def close(self) -> None:
        self._has_failed = self.has_failed
        self._link = self._virtual_board = None
        self._exit_stack.close()

    def _open_link(self) -> Link:
        if self._port is None:
            self._virtual_board = self._exit_stack.enter_context(virtual_board())
            return Link(self._virtual_board.url, self._capture_file)
        try:
            return Link(self._port, self._capture_file)
        except LinkLostError as error:
            # A port that is in use or inaccessible doesn't indicate a hung board, so don't reset it.
            is_inaccessible = os.access(self._port, os.F_OK) and not os.access(self._port, os.R_OK | os.W_OK)
            if not self._reset_command or isinstance(error, PortInUseError) or is_inaccessible:
                raise
            return self._reset_and_reconnect(self._port, self._reset_command, error)

    def _reset_and_reconnect(self, port: str, reset_command: str, link_error: LinkLostError) -> Link:
        print(f"{link_error}\nResetting the board: {reset_command}", flush=True)
        deadline = time.monotonic() + self._reset_timeout
        try:
            subprocess.run(
                reset_command, shell=True, check=True, timeout=self._reset_timeout, stdin=subprocess.DEVNULL
            )
        except subprocess.SubprocessError as reset_error:
            raise BenchError(f"{link_error}; and the reset failed: {reset_error}") from None
        while True:
            try:
                return Link(port, self._capture_file)
            except LinkLostError as reconnect_error:
                if time.monotonic() > deadline:
                    raise BenchError(f"{self._reset_timeout:g} s after a reset, {reconnect_error}") from None
            time.sleep(_RECONNECT_INTERVAL)
