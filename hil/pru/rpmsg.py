"""Linux's side of RPMsg: two virtio rings in DDR, and the name service."""

from __future__ import annotations

import struct
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from hal.errors import BadInput
from hil.pru import intc
from hil.pru.bus import INTC
from hil.pru.devices.mailbox import MAILBOX_EVENTS
from hil.pru.resource_table import GUEST_FEATURES_OFFSET, STATUS_OFFSET, ResourceTable, VringResource
from hil.pru.state import EVENT_ENTRY

if TYPE_CHECKING:
    from hil.pru.core import Core
    from hil.pru.pruss import Pruss

TO_LINUX_EVENTS, FROM_LINUX_EVENTS = (16, 18), (17, 19)  # by core, as in TI's device tree
_TO_LINUX_QUEUES, _FROM_LINUX_QUEUES = (3, 5), (2, 4)  # of the mailbox, on kernels up to 4.1
_HEADER = struct.Struct("<3I2H")  # source, destination, reserved, length, flags
_BUFFER_BYTES = 512
MAX_PAYLOAD_BYTES = _BUFFER_BYTES - _HEADER.size
RPMSG_BYTES = 0x80000  # of DDR; enough for two vrings of the maximum size, and their buffers
_BUFFERS_OFFSET = 0x8000  # from a vring's address
LINUX_PORT, _NAME_SERVICE_PORT = 1024, 53
_NAME_SERVICE_FEATURE, _DRIVER_READY, _DEVICE_WRITABLE, _DESTROY_CHANNEL = 1, 7, 2, 1
_ANNOUNCEMENT_LENGTHS = (40, 72)  # TI's kernels before 5.15 add a description after the name


class RpmsgMessage(NamedTuple):
    """A message that the firmware signalled at `cycle`. `source` and `destination` are ports."""

    cycle: int
    source: int
    destination: int
    data: bytes


class _ProtocolError(Exception):
    pass


class _Vring:
    """The driver's side of a split virtqueue. Each descriptor has a fixed buffer."""

    def __init__(self, core: Core, resource: VringResource, address: int) -> None:
        self._core, self._address, self.size = core, address, resource.buffer_count
        self._available_address = address + 16 * self.size
        available_end = self._available_address + 6 + 2 * self.size
        self._used_address = available_end + -available_end % resource.alignment
        self._available_index = self._used_index = 0
        self.free_descriptors = set(range(self.size))
        core.write(address, bytes(_BUFFERS_OFFSET))
        core.write(resource.address, struct.pack("<I", address))

    def get_buffer_address(self, descriptor: int) -> int:
        return self._address + _BUFFERS_OFFSET + descriptor * _BUFFER_BYTES

    def offer_buffer(self, data: bytes | None) -> None:
        """Make a free buffer available: with `data` for the firmware to read, or for it to write if None."""
        descriptor = min(self.free_descriptors)
        self.free_descriptors.remove(descriptor)
        buffer_address, write = self.get_buffer_address(descriptor), self._core.write
        length, flags = (_BUFFER_BYTES, _DEVICE_WRITABLE) if data is None else (len(data), 0)
        write(buffer_address, data or b"")
        write(self._address + 16 * descriptor, struct.pack("<QIHH", buffer_address, length, flags, 0))
        write(
            self._available_address + 4 + 2 * (self._available_index % self.size),
            struct.pack("<H", descriptor),
        )
        self._available_index = self._available_index + 1 & 0xFFFF
        write(self._available_address + 2, struct.pack("<H", self._available_index))

    def reclaim_buffers(self) -> Iterator[tuple[int, int]]:
        """Free each buffer that the firmware has returned, and yield its descriptor and length."""
        (used_index,) = struct.unpack("<H", self._core.read(self._used_address + 2, 2))
        while self._used_index != used_index:
            element_address = self._used_address + 4 + 8 * (self._used_index % self.size)
            descriptor, length = struct.unpack("<2I", self._core.read(element_address, 8))
            self._used_index = self._used_index + 1 & 0xFFFF
            if descriptor >= self.size or descriptor in self.free_descriptors:
                raise _ProtocolError(f"it returned descriptor {descriptor}, which it doesn't own")
            self.free_descriptors.add(descriptor)
            yield descriptor, length


class Rpmsg:
    """Linux's end of one core's RPMsg device, obtained from `Pruss.rpmsg`. `Core.load` starts it.

    Attributes:
        channels: The port of each channel that the firmware has announced, by name.
    """

    def __init__(self, pruss: Pruss, core: Core) -> None:
        self._pruss, self._core = pruss, core
        self.channels: dict[str, int] = {}
        self._vrings: list[_Vring] = []  # to Linux, and from Linux
        self._received_messages: list[RpmsgMessage] = []
        self._unsent_packets: deque[bytes] = deque()

    def start(self, table: ResourceTable, address: int) -> None:
        """Discard all state. If `table` has an RPMsg device, create its vrings in DDR at `address`."""
        core, wiring, consumers = self._core, self._pruss.wiring, self._pruss.mailbox.consumers
        if self._vrings:
            wiring.remove_callback(EVENT_ENTRY, TO_LINUX_EVENTS[core.number], self._handle_event)
            del consumers[_TO_LINUX_QUEUES[core.number]]
        self.channels, self._vrings, self._received_messages, self._unsent_packets = {}, [], [], deque()
        if table.rpmsg is None:
            return
        self._uses_mailbox = any(route.event == MAILBOX_EVENTS[core.number] for route in table.routes)
        self._features = table.rpmsg.features & _NAME_SERVICE_FEATURE
        self._vrings = [
            _Vring(core, resource, address + index * RPMSG_BYTES // 2)
            for index, resource in enumerate(table.rpmsg.vrings)
        ]
        self._refill_receive_buffers()
        core.write(table.rpmsg.address + GUEST_FEATURES_OFFSET, struct.pack("<I", self._features))
        core.write(table.rpmsg.address + STATUS_OFFSET, bytes([_DRIVER_READY]))
        wiring.add_callback(EVENT_ENTRY, TO_LINUX_EVENTS[core.number], self._handle_event)
        consumers[_TO_LINUX_QUEUES[core.number]] = self._handle_mailbox_message

    def send(self, data: bytes, port: int | None = None) -> None:
        """Send a message from port 1024, and interrupt the core. It is queued while no buffer is free.

        Args:
            data: The payload, of at most 496 bytes.
            port: The firmware's port. None selects its only channel.

        Raises:
            BadInput: The firmware has no RPMsg device, `data` is too long, or `port` is invalid.
        """
        if not self._vrings:
            raise BadInput(
                f"the firmware on PRU{self._core.number} has no RPMsg device in its resource table"
            )
        if len(data) > MAX_PAYLOAD_BYTES:
            raise BadInput(f"data has {len(data)} bytes, but a message holds at most {MAX_PAYLOAD_BYTES}")
        if port is None:
            if len(self.channels) != 1:
                raise BadInput(
                    f"port is required, because the firmware has announced {len(self.channels)} channels"
                )
            (port,) = self.channels.values()
        if not 0 <= port < 1 << 32:
            raise BadInput(f"port must be an unsigned 32-bit integer, not {port}")
        self._unsent_packets.append(_HEADER.pack(LINUX_PORT, port, 0, len(data), 0) + data)
        self._send_packets()

    def receive(self) -> list[RpmsgMessage]:
        """Take the firmware's messages.

        Returns:
            The messages since the previous call, oldest first, without the name service's.
        """
        messages, self._received_messages = self._received_messages, []
        return messages

    def _handle_mailbox_message(self) -> None:
        cycle = self._pruss.cycles
        self._pruss.schedule(cycle + 1, lambda: self._process_vrings(cycle))

    def _handle_event(self, cycle: int, _level: bool) -> None:
        self._core.write(INTC + intc.SICR, bytes([TO_LINUX_EVENTS[self._core.number]]))
        self._process_vrings(cycle)

    def _process_vrings(self, cycle: int) -> None:
        if not self._vrings:  # other firmware was loaded after the signal
            return
        try:
            for descriptor, length in self._vrings[0].reclaim_buffers():
                packet = self._core.read(
                    self._vrings[0].get_buffer_address(descriptor), min(length, _BUFFER_BYTES)
                )
                self._deliver_packet(cycle, packet)
            list(self._vrings[1].reclaim_buffers())
        except _ProtocolError as error:
            raise self._core.stop_with_fault(f"the firmware violated the RPMsg protocol: {error}") from None
        if self._vrings[0].free_descriptors:
            self._refill_receive_buffers()
            self._interrupt_core(0)
        self._send_packets()

    def _deliver_packet(self, cycle: int, packet: bytes) -> None:
        source, destination, _, length, _ = _HEADER.unpack_from(packet.ljust(_HEADER.size))
        if _HEADER.size + length > len(packet):
            raise _ProtocolError(f"a buffer of {len(packet)} bytes is too short for its header and payload")
        payload = packet[_HEADER.size :][:length]
        if destination != _NAME_SERVICE_PORT or not self._features:
            self._received_messages.append(RpmsgMessage(cycle, source, destination, payload))
            return
        if length not in _ANNOUNCEMENT_LENGTHS:
            raise _ProtocolError(f"a name service message has {length} bytes, not 40 or 72")
        name = payload[:32].partition(b"\0")[0].decode(errors="replace")
        port, flags = struct.unpack("<2I", payload[-8:])
        if flags & _DESTROY_CHANNEL:
            self.channels.pop(name, None)
        else:
            self.channels[name] = port

    def _refill_receive_buffers(self) -> None:
        while self._vrings[0].free_descriptors:
            self._vrings[0].offer_buffer(None)

    def _send_packets(self) -> None:
        while self._unsent_packets and self._vrings[1].free_descriptors:
            self._vrings[1].offer_buffer(self._unsent_packets.popleft())
            self._interrupt_core(1)

    def _interrupt_core(self, vring_index: int) -> None:
        if self._uses_mailbox:
            self._pruss.mailbox.post_message(_FROM_LINUX_QUEUES[self._core.number], vring_index)
        else:
            self._pruss.raise_event(FROM_LINUX_EVENTS[self._core.number])
