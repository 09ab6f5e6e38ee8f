"""Starts a program on a PRU through remoteproc, and communicates with it through shared RAM."""

import errno
import fcntl
import logging
import secrets
from pathlib import Path
from typing import Self

from firmware import pins
from firmware.drivers.platform_io import Machine
from firmware.pru.layout import VERSION, Header
from hal.errors import BenchError, FirmwareError

WORD_MASK = 0xFFFFFFFF
_RESPONSE_TIMEOUT = 0.1  # a working program responds in microseconds, or one slot at worst
_MAX_STOP_ATTEMPTS = 32
_INVALID_IMAGE_ERRORS = (errno.EINVAL, errno.ENOEXEC)

logger = logging.getLogger(__name__)


def find_core_directory(machine: Machine, core: int) -> Path:
    """Return the sysfs directory of `core`, found by device name since its number varies between boots."""
    for name_path in machine.root.glob("sys/class/remoteproc/remoteproc*/name"):
        if name_path.read_text().strip() == pins.PRU_DEVICES[core]:
            return name_path.parent
    raise BenchError(
        f"no remoteproc device is named {pins.PRU_DEVICES[core]} (PRU{core}). This must run on a BeagleBone; "
        "there, remove any PRU-UIO overlay from /boot/uEnv.txt and run `modprobe pru_rproc`"
    )


class PruProgram:
    """A program running on one core, which is locked against other processes until `close`."""

    def __init__(self, machine: Machine, core: int, elf: bytes, block_offset: int, magic: int) -> None:
        self._machine, self._core_name, self._block_offset = machine, f"PRU{core}", block_offset
        self._sysfs_directory = find_core_directory(machine, core)
        self._lock_file = (self._sysfs_directory / "state").open("rb")
        try:
            fcntl.flock(self._lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock_file.close()
            raise BenchError(
                f"another process has locked {self._core_name}; "
                "if it is the agent, run `systemctl stop sonarbench-agent`"
            ) from None
        try:
            self._ram = machine.shared_ram
            self._start_core(elf, magic)
        except BaseException:
            self.close()
            raise

    @property
    def heartbeat(self) -> int:
        """A counter that increases at least once per slot while the program is running."""
        return self._ram[self._block_offset + Header.HEARTBEAT]

    def close(self) -> None:
        if not self._lock_file.closed:
            with self._lock_file:
                self._stop_core()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start_core(self, elf: bytes, magic: int) -> None:
        ram, block_offset, file_name = (
            self._ram,
            self._block_offset,
            f"sonarbench-{self._core_name.lower()}.elf",
        )
        self._stop_core()
        nonce = secrets.randbelow(WORD_MASK) + 1
        ram[block_offset + Header.STARTED] = 0
        ram[block_offset + Header.NONCE] = nonce
        logger.info(
            "starting %s through %s: %s, %d bytes",
            self._core_name,
            self._sysfs_directory,
            file_name,
            len(elf),
        )
        try:
            (self._machine.root / "lib/firmware" / file_name).write_bytes(elf)
            self._machine.write_attribute(self._sysfs_directory / "firmware", file_name)
            self._machine.write_attribute(self._sysfs_directory / "state", "start")
        except OSError as error:
            error_type = FirmwareError if error.errno in _INVALID_IMAGE_ERRORS else BenchError
            raise error_type(f"{self._core_name} refused the firmware: {error.strerror}") from None
        self._wait_for_field(Header.STARTED, nonce, "never reported its start-up in shared RAM")
        if (actual_magic := ram[block_offset + Header.MAGIC]) != magic:
            is_same_program = actual_magic >> 16 == magic >> 16
            message = (
                f"has layout version {actual_magic & 0xFFFF}, not {VERSION}"
                if is_same_program
                else "is another program"
            )
            raise FirmwareError(f"the firmware on {self._core_name} {message}")
        logger.info("%s reported its start-up, with layout version %d", self._core_name, VERSION)

    def _is_core_running(self) -> bool:
        return (self._sysfs_directory / "state").read_text().strip() != "offline"

    def _stop_core(self) -> None:
        # Some kernels reference-count starts, and require an equal number of stops.
        for _ in range(_MAX_STOP_ATTEMPTS):
            if not self._is_core_running():
                return
            logger.debug("stopping %s", self._core_name)
            try:
                self._machine.write_attribute(self._sysfs_directory / "state", "stop")
            except OSError as error:
                raise BenchError(f"can't stop {self._core_name}: {error.strerror}") from None
        raise BenchError(f"{self._core_name} is still running after {_MAX_STOP_ATTEMPTS} stop requests")

    def _post_request(self) -> int:
        offset = self._block_offset + Header.REQUEST
        request = self._ram[offset] = (self._ram[offset] + 1) & WORD_MASK
        return request

    def _post_request_and_wait(self) -> None:
        """Post a request, and wait for the firmware to acknowledge it."""
        self._wait_for_field(
            Header.ANSWERED, self._post_request(), "did not acknowledge a request: it has hung or halted"
        )

    def _wait_for_field(self, field: int, expected: int, timeout_message: str) -> None:
        elapsed, poll_interval = 0.0, 0.000_01
        while self._ram[self._block_offset + field] != expected:
            if elapsed > _RESPONSE_TIMEOUT:
                raise FirmwareError(f"the firmware on {self._core_name} {timeout_message}")
            self._machine.sleep(poll_interval)
            elapsed, poll_interval = elapsed + poll_interval, 2 * poll_interval

    def _read_record(self, sequence_offset: int, word_count: int) -> tuple[int, list[int]] | None:
        """Return the sequence number at `sequence_offset` and the record after it, or None during a write."""
        ram = self._ram
        sequence = ram[sequence_offset]
        record = [ram[offset] for offset in range(sequence_offset + 1, sequence_offset + 1 + word_count)]
        return None if sequence & 1 or ram[sequence_offset] != sequence else (sequence, record)
