"""`board`: a persistent virtual board."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option


def serve_board(
    tcp: Annotated[
        int | None, Option(min=0, max=65535, metavar="PORT", help="Also listen on TCP; 0 selects a free port")
    ] = None,
    host: Annotated[str, Option(help="The address to bind the TCP port to")] = "127.0.0.1",
    accept_code: Annotated[
        bool, Option("--accept-code", help="With --tcp, run clients' controllers: arbitrary code, as you")
    ] = False,
    car: Annotated[
        Path | None, Option(help="Fix the jumpers for this car file", show_default="each run's car")
    ] = None,
) -> None:
    """Run a virtual board until Ctrl-C. Once it is ready, it prints its ports, one per line."""
    with suppress(KeyboardInterrupt):
        from firmware.commands.options import load_selected_car
        from hil.virtual.server import serve_virtual_board
        from hil.virtual.transports import PtyTcpTransport

        wired_car = load_selected_car(car) if car else None
        transport = PtyTcpTransport(None if tcp is None else (host, tcp))
        # Only this user can open the pseudo-terminal, but any local user can connect to a TCP port.
        accepts_code = tcp is None or accept_code
        serve_virtual_board(
            transport, wired_car, accepts_code, on_ready=lambda: print(*transport.urls, sep="\n", flush=True)
        )
