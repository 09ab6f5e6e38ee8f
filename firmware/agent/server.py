"""The agent's main loop: read requests from the transport, dispatch them, and send the responses."""

import gc
import json
import logging
import platform
import sys
import time
import traceback
from collections import deque
from collections.abc import Callable
from typing import Any, NoReturn, Protocol

from firmware.agent import code_hashes
from firmware.agent.request_handler import BoardConfig, RequestHandler
from firmware.wire import Message, MessageKind, Responder
from firmware.wire.payloads import pack_failure, pack_json, unpack_signals
from hal import ControllerError
from hal.errors import BadInput, BenchError, InvalidValueError

_IDLE_POLL_TIMEOUT = 0.2

logger = logging.getLogger(__name__)


class Transport(Protocol):
    def read(self, timeout: float) -> bytes:
        """Return the received bytes, waiting at most `timeout` seconds for the first."""

    def write(self, data: bytes) -> None:
        """Send `data`, dropping what the peer does not read: the host retransmits its request."""


class _SessionEndedError(Exception):
    """The session ended while one of its requests was being handled."""


class Agent:
    def __init__(self, config: BoardConfig, transport: Transport) -> None:
        self._config, self._transport = config, transport
        self._hashes = code_hashes.get_code_hashes()
        self._responder = Responder()
        self._handler = handler = RequestHandler(config, self._poll_during_request)
        self._messages: deque[str] = deque(maxlen=100)
        self._error_count = 0
        self._last_prepared_request: Message | None = None
        self._call_handlers: dict[str, Callable[..., Any]] = {
            "missing": handler.file_cache.find_missing_files,
            "put": handler.file_cache.append_chunk,
            "randomize": handler.randomize_state,
            "load": handler.load_firmware,
            "start": handler.start_run,
            "finish": handler.finish_run,
            "probe": handler.call_probe,
            "snapshot": handler.read_snapshot,
            "health": self._get_health_counters,
            "messages": lambda: list(self._messages),
        }

    def serve_forever(self) -> NoReturn:
        """Handle requests until the transport fails or a signal arrives."""
        responder, session = self._responder, None
        logger.info(
            "serving a %s board, with code hashes %s", self._config.machine.kind, self._hashes["code"]
        )
        gc.freeze()  # a full collection of the imported objects would take longer than a tick
        try:
            while True:
                if session != responder.session:
                    session = responder.session
                    logger.info("session %s", "closed" if session is None else f"{session:08x} opened")
                    self._run_cleanup(
                        self._handler.close if session is None else self._handler.stop_controller
                    )
                elif responder.pending_requests:
                    self._handle_request(responder.pending_requests[0])
                else:
                    self._poll_link(_IDLE_POLL_TIMEOUT)
        finally:
            self._run_cleanup(self._handler.close)

    def _handle_request(self, request: Message) -> None:
        try:
            response = self._responder.build_response(
                request, MessageKind.DONE, self._dispatch_request(request)
            )
        except _SessionEndedError:
            return
        except Exception as error:
            if request.kind == MessageKind.TICK:
                self._run_cleanup(self._handler.stop_controller)
            response = self._responder.build_response(
                request, MessageKind.FAILED, pack_failure(self._record_error(error))
            )
        self._transport.write(response)

    def _dispatch_request(self, request: Message) -> bytes:
        if request.kind == MessageKind.TICK:
            self._prepare_pending_ticks()
            return self._handler.run_tick(unpack_signals(request.payload))
        if request.kind == MessageKind.HELLO:
            board_info = {"kind": self._config.machine.kind, "python": platform.python_version()}
            return pack_json(
                board_info | self._hashes | {"car": self._config.car.to_dict(), **self._get_health_counters()}
            )
        name, *arguments = json.loads(request.payload)
        logger.debug("request %d: %s%.200r", request.sequence_number, name, arguments)
        response = self._call_handlers[name](*arguments)
        if name in ("load", "start"):
            self._log_message(f"{name}: {response or arguments[0]['use']}")
        return pack_json(response)

    def _poll_link(self, timeout: float) -> None:
        if status_frames := self._responder.feed_bytes(self._transport.read(timeout), time.monotonic()):
            self._transport.write(status_frames)

    def _poll_during_request(self, timeout: float) -> None:
        session = self._responder.session
        self._poll_link(timeout)
        if self._responder.session != session:
            raise _SessionEndedError
        self._prepare_pending_ticks()

    def _prepare_pending_ticks(self) -> None:
        """Call `prepare_tick` for each newly received tick, even while an earlier one is being handled."""
        pending_requests = list(self._responder.pending_requests)
        start_index = (
            pending_requests.index(self._last_prepared_request) + 1
            if self._last_prepared_request in pending_requests
            else 0
        )
        for request in pending_requests[start_index:]:
            if request.kind != MessageKind.TICK:
                return
            self._last_prepared_request = request
            self._handler.prepare_tick(unpack_signals(request.payload))

    def _get_health_counters(self) -> dict[str, int]:
        responder = self._responder
        return {
            "damaged": responder.deframer.damaged_frame_count,
            "repeats": responder.duplicate_count,
            "errors": self._error_count,
            "refusals": responder.lease.refusal_count,
        }

    def _run_cleanup(self, action: Callable[[], None]) -> None:
        try:
            action()
        except Exception as error:
            self._record_error(error)

    def _record_error(self, error: Exception) -> Exception:
        if not isinstance(error, ControllerError | InvalidValueError | BadInput | BenchError):
            error = BenchError("the agent failed:\n" + "".join(traceback.format_exception(error)))
        self._error_count += isinstance(error, BenchError)
        logger.debug("%s", type(error).__name__, exc_info=error)
        self._log_message(str(error))
        return error

    def _log_message(self, text: str) -> None:
        self._messages.append(text[-1000:])
        print(text, file=sys.stderr, flush=True)
