"""Parses the resource table and the interrupt map, which tell Linux's remoteproc what firmware needs."""

import struct
from collections.abc import Callable
from typing import NamedTuple

from hal.errors import BadInput
from hil.pru.intc import EVENT_COUNT, HOST_COUNT

_CARVEOUT, _VIRTIO_DEVICE, _VENDOR_TYPES = 0, 3, (4, 5)
_RPMSG_DEVICE_ID, _INTERRUPTS_SUBTYPE = 7, 1
_VIRTIO_DEVICE_FORMAT, _VRING_FORMAT = struct.Struct("<6I2B2x"), struct.Struct("<5I")
GUEST_FEATURES_OFFSET, STATUS_OFFSET = 16, 24  # in a virtio device's entry
MAX_VRING_BUFFERS, MAX_VRING_ALIGNMENT = 256, 4096
MAX_CARVEOUT_BYTES = 16 << 20


class InterruptRoute(NamedTuple):
    event: int
    channel: int
    host: int


class VringResource(NamedTuple):
    address: int  # of the entry, which starts with the address that Linux assigns
    alignment: int
    buffer_count: int


class RpmsgResource(NamedTuple):
    address: int  # of the entry
    features: int
    vrings: list[VringResource]  # to Linux, and from Linux


class ResourceTable(NamedTuple):
    rpmsg: RpmsgResource | None = None
    carveouts: tuple[tuple[int, int], ...] = ()  # the entry's address, and the length requested
    routes: tuple[InterruptRoute, ...] = ()


def parse_resource_table(table: bytes, address: int, read_data: Callable[[int, int], bytes]) -> ResourceTable:
    """Parse `table`, which is loaded at `address`. `read_data(address, length)` reads the firmware's data."""
    rpmsg, carveouts, routes = None, [], []
    try:
        version, entry_count = struct.unpack_from("<2I8x", table)
        if version != 1:
            raise BadInput(f"the firmware's resource table has version {version}, but Linux supports only 1")
        for offset in struct.unpack_from(f"<{entry_count}I", table, 16):
            (entry_type,) = struct.unpack_from("<I", table, offset)
            if entry_type == _VIRTIO_DEVICE:
                rpmsg = _parse_virtio_device(table, offset, address)
            elif entry_type == _CARVEOUT:
                carveouts.append((address + offset, *struct.unpack_from("<I", table, offset + 12)))
            elif entry_type in _VENDOR_TYPES:
                routes += _parse_vendor_entry(table, offset, read_data)
    except struct.error:
        raise BadInput("the firmware's resource table is truncated") from None
    if (carveout_bytes := sum(length for _, length in carveouts)) > MAX_CARVEOUT_BYTES:
        raise BadInput(
            f"the firmware requests {carveout_bytes} bytes of DDR; the limit is {MAX_CARVEOUT_BYTES}"
        )
    return ResourceTable(rpmsg, tuple(carveouts), tuple(routes))


def parse_interrupt_map(section: bytes) -> list[InterruptRoute]:
    """Parse a `.pru_irq_map` section, which replaces the table's vendor entry from Linux 5.10 on."""
    if len(section) < 2 or section[0] != 0 or len(section) < 2 + 3 * section[1]:
        raise BadInput("the firmware's .pru_irq_map section is truncated, or its type isn't 0")
    return [_build_route(*fields) for fields in struct.iter_unpack("3B", section[2 : 2 + 3 * section[1]])]


def _parse_virtio_device(table: bytes, offset: int, table_address: int) -> RpmsgResource:
    _, device_id, _, features, _, _, _, vring_count = _VIRTIO_DEVICE_FORMAT.unpack_from(table, offset)
    if (device_id, vring_count) != (_RPMSG_DEVICE_ID, 2):
        raise BadInput(
            f"the firmware's resource table has virtio device {device_id} with {vring_count} vrings; "
            "only RPMsg (device 7, with 2 vrings) is emulated"
        )
    vrings = []
    for index in range(vring_count):
        vring_offset = offset + _VIRTIO_DEVICE_FORMAT.size + index * _VRING_FORMAT.size
        _, alignment, buffer_count, _, _ = _VRING_FORMAT.unpack_from(table, vring_offset)
        for value, limit in ((alignment, MAX_VRING_ALIGNMENT), (buffer_count, MAX_VRING_BUFFERS)):
            if value.bit_count() != 1 or value > limit:
                raise BadInput(
                    f"the firmware's vring {index} has {buffer_count} buffers and alignment {alignment}; "
                    f"expected powers of two up to {MAX_VRING_BUFFERS} and {MAX_VRING_ALIGNMENT}"
                )
        vrings.append(VringResource(table_address + vring_offset, alignment, buffer_count))
    return RpmsgResource(table_address + offset, features, vrings)


def _parse_vendor_entry(
    table: bytes, offset: int, read_data: Callable[[int, int], bytes]
) -> list[InterruptRoute]:
    (subtype,) = struct.unpack_from("<I", table, offset + 4)
    if subtype != _INTERRUPTS_SUBTYPE:
        raise BadInput(f"the firmware's resource table has a vendor entry of unknown subtype {subtype:#x}")
    hosts, event_count, map_address = struct.unpack_from("<10s2I", table, offset + 14)
    if event_count > EVENT_COUNT:
        raise BadInput(
            f"the firmware's resource table maps {event_count} events, but there are {EVENT_COUNT}"
        )
    channels = struct.unpack(f"{2 * event_count}B", read_data(map_address, 2 * event_count))
    return [
        _build_route(event, channel, hosts[channel] if channel < HOST_COUNT else 0)
        for event, channel in zip(channels[::2], channels[1::2], strict=True)
        if channel >= HOST_COUNT or hosts[channel] != 0xFF  # a channel without a host
    ]


def _build_route(event: int, channel: int, host: int) -> InterruptRoute:
    if event >= EVENT_COUNT or max(channel, host) >= HOST_COUNT:
        raise BadInput(
            f"the firmware maps event {event} to channel {channel} and host {host}, "
            f"but there are {EVENT_COUNT} events and {HOST_COUNT} channels and hosts"
        )
    return InterruptRoute(event, channel, host)
