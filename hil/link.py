"""The host's client for the agent. It treats real and virtual boards identically."""

import json
import logging
from base64 import b64encode
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, BinaryIO, Self

from firmware.agent import code_hashes
from firmware.agent.file_cache import MAX_BYTES
from firmware.pru import STIMULUS_ELF
from firmware.pru.build import read_firmware
from firmware.wire import MessageKind
from firmware.wire.payloads import pack_json
from hal import Car
from hal.errors import BadInput, BenchError
from hil.transport.connection import Connection

if TYPE_CHECKING:
    from hil.pru.snapshot import Snapshot

_UPLOAD_CHUNK_BYTES = 1500
_BOARD_COUNTER_NAMES = ("damaged", "repeats", "errors", "refusals")

logger = logging.getLogger(__name__)


class Link:
    """A connection that holds a board's lease. As a context manager, it closes on exit.

    Attributes:
        url: The port's path or pyserial URL.
        connection: The request and response layer.
        identity: The agent's handshake response, including `kind` ("real" or "virtual"), `python`, `car`,
            and the hashes `code` and `weights`.
    """

    def __init__(self, url: str, capture: BinaryIO | None = None) -> None:
        """Open the port and perform the handshake.

        Args:
            url: A serial port's path, or any pyserial URL.
            capture: A file that receives a hex dump of the traffic.

        Raises:
            BadInput: `url` is malformed.
            LinkLostError: The port can't be opened, or the agent doesn't respond.
            PortInUseError: Another run has the port or the board's lease. It is a `LinkLostError`.
        """
        self.url, self.connection = url, Connection(url, capture)
        try:
            self.open_session()
        except BaseException:
            self.close()
            raise
        self._initial_counters = {name: self.identity[name] for name in _BOARD_COUNTER_NAMES}
        self.connection.retransmission_count = 0
        logger.info(
            "%s: connected to a %s board, Python %s", url, self.identity["kind"], self.identity["python"]
        )

    def open_session(self) -> None:
        """Start a new session, which ends any run. Loaded firmware keeps running."""
        self.identity: dict[str, Any] = json.loads(self.connection.perform_handshake())

    def verify_code_hashes(self) -> None:
        """Raise `BenchError` if the board's code or built-in weights differ from the host's."""
        host_hashes, board_hashes = code_hashes.get_code_hashes(), self.identity
        logger.debug("code hashes: host %s, board %s", host_hashes["code"], board_hashes["code"])
        mismatches = [
            name for name, digest in host_hashes["code"].items() if board_hashes["code"].get(name) != digest
        ]
        mismatches += ["the built-in weights"] * (board_hashes["weights"] != host_hashes["weights"])
        if mismatches:
            fix_hint = "redeploy to it" if board_hashes["kind"] == "real" else "restart it"
            raise BenchError(
                f"{self.url}: the board's code doesn't match the host's; it differs in "
                f"{', '.join(mismatches)}: {fix_hint}"
            )

    def load_firmware(self, sonar_elf: bytes, car: Car | None = None) -> dict[str, str]:
        """Start `sonar_elf` on PRU0 and the stimulus program on PRU1, with new drivers. Return the hashes.

        The drivers use the sonars, ping order and tick of `car`; by default, of the board's own car.
        """
        hashes = self.send_files({"sonar": sonar_elf, "stimulus": read_firmware(STIMULUS_ELF)})
        if self.call_agent("load", hashes["sonar"], hashes["stimulus"], car and car.to_dict()) != hashes:
            raise BenchError(f"{self.url}: the running firmware's hashes don't match the uploaded files")
        logger.info("%s: both PRUs started, with firmware %s", self.url, hashes)
        return hashes

    def send_files(self, files: Mapping[str, bytes]) -> dict[str, str]:
        """Upload the `files` that aren't in the board's cache, and return every file's hash by name."""
        if sum(map(len, files.values())) > MAX_BYTES:
            raise BadInput(f"the total size of the files to upload exceeds the limit of {MAX_BYTES:,} bytes")
        hashes = {name: code_hashes.compute_short_hash(content) for name, content in files.items()}
        for name in self.call_agent("missing", hashes):
            content = files[name]
            logger.info("uploading %s, %d bytes", name, len(content))
            for start in range(0, len(content) or 1, _UPLOAD_CHUNK_BYTES):
                end = start + _UPLOAD_CHUNK_BYTES
                self.call_agent("put", b64encode(content[start:end]).decode(), end >= len(content))
        return hashes

    def call_probe(self, name: str, *arguments: Any) -> Any:
        """Call the method `name` of `firmware.probes.Probes` on the board."""
        return self.call_agent("probe", name, arguments)

    def health(self) -> dict[str, int]:
        """Read the link's error counters.

        Returns:
            Counts since the link opened: `host_damaged`, `host_resent`, `board_damaged`, `board_repeats`,
            `board_errors`, and `board_refusals` of other hosts. A slow board also causes retransmissions.

        Raises:
            LinkLostError: The agent doesn't respond.
        """
        board_counters = self.call_agent("health")
        host_counters = {
            "host_damaged": self.connection.damaged_frame_count,
            "host_resent": self.connection.retransmission_count,
        }
        return host_counters | {
            f"board_{name}": board_counters[name] - initial_count
            for name, initial_count in self._initial_counters.items()
        }

    def get_agent_messages(self) -> list[str]:
        """Return the agent's last 100 messages."""
        return self.call_agent("messages")

    def take_snapshot(self, edge_limit: int) -> "Snapshot":
        """Return a virtual board's backtrace, its coverage, and a VCD of its last `edge_limit` edges."""
        from hil.pru.snapshot import Snapshot

        text = ""
        while chunk := self.call_agent("snapshot", edge_limit, len(text)):
            text += chunk
        return Snapshot(*json.loads(text))

    def call_agent(self, name: str, *arguments: Any) -> Any:
        if not self.connection.is_ready:
            self.open_session()
        logger.debug("call %s%.200r", name, arguments)
        try:
            self.connection.send_request(MessageKind.CALL, pack_json([name, *arguments]))
        except (OverflowError, TypeError) as error:
            raise BadInput(f"the parameters can't be sent to the board: {error}") from None
        return json.loads(self.connection.receive_response())

    def close(self) -> None:
        """Close the session and the port. The agent then stops the wheels and the PRUs."""
        logger.info("%s: closing the link", self.url)
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
