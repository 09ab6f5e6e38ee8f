"""The chip's mailbox: eight queues of 32-bit messages, through which RPMsg signals on kernels up to 4.1."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from hil.pru import bus
from hil.pru.devices.device import READ_ONLY, Device, RejectedWrite

if TYPE_CHECKING:
    from hil.pru.pruss import Pruss

REVISION, SYSCONFIG, MESSAGE, FIFOSTATUS, MSGSTATUS, IRQ = 0x00, 0x10, 0x40, 0x80, 0xC0, 0x100
IRQSTATUS_RAW, IRQSTATUS_CLR, IRQENABLE_SET = 0, 4, 8  # each user's, from IRQ; the fourth clears enables
QUEUE_COUNT, USER_COUNT, _QUEUE_CAPACITY = 8, 4, 4
MAILBOX_EVENTS = (60, 59)  # of users 1 and 2, which are PRU0 and PRU1
_SOFT_RESET, _IDLE_MODE_MASK = 1, 0xC


class Mailbox(Device):
    """The mailbox. The host's messages wait in a queue while it is full, as in Linux's driver.

    Attributes:
        consumers: By queue number, a function that the host calls in place of queueing a core's message.
    """

    def __init__(self, pruss: Pruss) -> None:
        super().__init__(pruss, bus.MAILBOX)
        self.consumers: dict[int, Callable[[], None]] = {}
        self._reset_registers()

    def post_message(self, queue_index: int, message: int) -> None:
        self._queues[queue_index].append(message)
        self._update_interrupts()
        self.publish_state()

    def read_register(self, offset: int) -> int | None:
        if IRQ <= offset < IRQ + 16 * USER_COUNT:
            user, register = divmod(offset - IRQ, 16)
            status, enables = self._statuses[user], self._enables[user]
            return {IRQSTATUS_RAW: status, IRQSTATUS_CLR: status & enables}.get(register, enables)
        queue = self._queues[offset >> 2 & QUEUE_COUNT - 1]
        queue_registers = {
            MESSAGE: queue[0] if queue else 0,
            FIFOSTATUS: int(len(queue) >= _QUEUE_CAPACITY),
            MSGSTATUS: min(len(queue), _QUEUE_CAPACITY),
        }
        return {REVISION: 0x400, SYSCONFIG: self._config}.get(offset, queue_registers.get(offset & ~0x1F))

    def handle_load(self, offset: int) -> None:
        if offset & ~0x1F == MESSAGE and (queue := self._queues[offset - MESSAGE >> 2]):
            queue.popleft()
            self._update_interrupts()

    def write_register(self, offset: int, value: int, mask: int) -> None:
        if offset >= IRQ:
            user, register = divmod(offset - IRQ, 16)
            words = self._statuses if register <= IRQSTATUS_CLR else self._enables
            is_set = register in (IRQSTATUS_RAW, IRQENABLE_SET)
            words[user] = words[user] | value & 0xFFFF if is_set else words[user] & ~value
        elif offset & ~0x1F == MESSAGE:
            self._write_message(offset - MESSAGE >> 2, value)
        elif offset != SYSCONFIG:
            raise RejectedWrite(READ_ONLY)
        elif value & _SOFT_RESET:
            self._reset_registers()
        else:
            self._config = self._merge_write(offset, value, mask) & _IDLE_MODE_MASK
        self._update_interrupts()

    def get_cached_rates(self) -> Mapping[int, int | None]:
        return dict.fromkeys(range(MSGSTATUS, MSGSTATUS + 4 * QUEUE_COUNT, 4), 0)

    def _reset_registers(self) -> None:
        self._queues: list[deque[int]] = [deque() for _ in range(QUEUE_COUNT)]
        self._statuses, self._enables, self._config = [0] * USER_COUNT, [0] * USER_COUNT, 8

    def _write_message(self, queue_index: int, message: int) -> None:
        if queue_index in self.consumers:
            self.consumers[queue_index]()
        elif len(self._queues[queue_index]) >= _QUEUE_CAPACITY:
            raise RejectedWrite("is lost, because the queue is full")
        else:
            self._queues[queue_index].append(message)

    def _update_interrupts(self) -> None:
        """Latch two status bits for each queue: it has a message, and it isn't full."""
        conditions = sum(
            (bool(queue) | (len(queue) < _QUEUE_CAPACITY) << 1) << 2 * index
            for index, queue in enumerate(self._queues)
        )
        self._statuses = [status | conditions for status in self._statuses]
        for user, event in enumerate(MAILBOX_EVENTS, start=1):
            if self._statuses[user] & self._enables[user]:
                self._assert_interrupt(event)
