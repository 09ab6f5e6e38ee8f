"""The pool of boards that a batch of runs shares."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import Any

from firmware.pru.build import read_firmware
from hal.errors import BenchError
from hil.link import Link
from hil.serial_board import SerialBoard
from hil.transport.port import LinkLostError, PortInUseError
from hil.virtual import VirtualBoard


@dataclass
class BoardPool:
    """Creates each run's board. A single port stays open, so no other process can take it between runs."""

    board_options: dict[str, Any]  # keyword arguments of SerialBoard
    kind: str = "virtual"
    link: Link | None = None
    worker_urls: list[str] = field(default_factory=list)  # one per worker process
    # Raised by every run, so that each output records that its run wasn't evaluated.
    connection_error: BenchError | None = None

    def __call__(self) -> SerialBoard:
        if self.connection_error:
            raise self.connection_error
        if self.link and self.link.connection.is_lost:
            raise LinkLostError(f"{self.link.url}: not run, since the link was lost")
        if self.link:
            return SerialBoard(self.link, **self.board_options)
        urls = cycle(self.worker_urls)
        while True:
            with suppress(PortInUseError):
                return SerialBoard(next(urls), **self.board_options)


@contextmanager
def open_board_pool(
    endpoints: list[str] | list[VirtualBoard], firmware: Path, **options: Any
) -> Iterator[BoardPool]:
    """Connect to `endpoints`. A `BenchError` is stored in the pool, and raised when a board is requested."""
    pool = BoardPool({"firmware": firmware, **options})
    with ExitStack() as exit_stack:
        try:
            read_firmware(firmware)
            urls = [endpoint if isinstance(endpoint, str) else endpoint.url for endpoint in endpoints]
            if len(urls) > 1:
                pool.worker_urls = urls
            else:
                pool.link = exit_stack.enter_context(Link(urls[0]))
                pool.kind = pool.link.identity["kind"]
        except BenchError as error:
            pool.connection_error = error
        yield pool
