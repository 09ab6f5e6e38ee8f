"""RPMsg, against a firmware that implements the device's side of the vrings."""

import pytest

from hal.errors import BadInput
from hil.pru import PruFault, Pruss

# Each vring has 4 buffers, aligned to 16: the available ring is at offset 64, and the used ring at 80.
ECHO_FIRMWARE = r"""
.macro take_buffer vring, index; // sets r5 to the descriptor, and r6 to its buffer
9: lbbo &r1, \vring, 66, 2; qbeq 9b, r1.w0, \index
    and r1, \index, 3; lsl r1, r1, 1; add r1, r1, 68; ldi r5, 0; lbbo &r5, \vring, r1, 2
    lsl r1, r5, 4; lbbo &r6, \vring, r1, 4
.endm
.macro return_buffer vring, index, length
    and r1, \index, 3; lsl r1, r1, 3; add r1, r1, 84; mov r6, \length; sbbo &r5, \vring, r1, 8
    add \index, \index, 1; mov r1, \index; sbbo &r1, \vring, 82, 2
.endm
    lbco &r1, 4, 4, 4; clr r1, r1, 4; sbco &r1, 4, 4, 4
    ldi r2, device; 1: lbbo &r1, r2, 24, 1; qbbc 1b, r1, 2
    lbbo &r3, r2, 28, 4; lbbo &r4, r2, 48, 4; ldi r7, 0; ldi r8, 0
    take_buffer r3, r7.w0
    ldi r1, announcement; lbbo &r10, r1, 0, 56; sbbo &r10, r6, 0, 56; ldi r9, 56
    return_buffer r3, r7.w0, r9; {signal}
2:  wbs r31, 31; ldi r1, {event}; sbco &r1, 0, 0x24, 4
3:  lbbo &r1, r4, 66, 2; qbeq 2b, r1.w0, r8.w0
    take_buffer r4, r8.w0; lbbo &r10, r6, 0, 32; return_buffer r4, r8.w0, r9
    take_buffer r3, r7.w0; mov r1, r10; mov r10, r11; mov r11, r1; sbbo &r10, r6, 0, 32
    {edit}; return_buffer r3, r7.w0, r9; {signal}; qba 3b
.data
announcement: .4byte 31, 53, 0, 40; .ascii "rpmsg-raw"; .zero 23; .4byte 31, 0
event_channels: .byte {event}, 1, 0, 0
.section .resource_table, "aw"
table: .4byte {version}, {entry_count}, 0, 0, device - table, carveout - table, interrupts - table
device: .4byte 3, 7, 0, 1, 0, 0, 0x200;  .4byte -1, 16, {buffer_count}, 0, 0;  .4byte -1, 16, 4, 0, 0
carveout: .4byte 0, -1, 0, 4096, 0, 0; .zero 32
interrupts: .4byte 5, 1, 20; .byte 0, 0, 255, 1, 255, 255, 255, 255, 255, 255, 255, 255
    .4byte 1, event_channels
{sections}
"""
DEFAULTS = {"signal": "ldi r31, 0x22", "event": 19, "edit": "", "sections": ""}
TABLE_DEFAULTS = {"version": 1, "entry_count": 3, "buffer_count": 4}


@pytest.fixture
def start_firmware(assemble_elf):
    def start_firmware(**fields):
        pruss = Pruss()
        pruss.cores[1].load(assemble_elf(ECHO_FIRMWARE.format(**DEFAULTS | TABLE_DEFAULTS | fields)))
        pruss.run(10_000)
        return pruss

    return start_firmware


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"entry_count": 2, "sections": '.section .pru_irq_map, ""; .byte 0, 1, 19, 1, 1'},
        {
            "event": 59,
            "signal": "ldi32 r1, 0x480c8128; ldi r2, 256; sbbo &r2, r1, 0, 4; sbco &r1, 22, 0x54, 4",
        },
    ],
    ids=["vendor_entry", "irq_map", "mailbox"],
)
def test_rpmsg_echoes_more_messages_than_buffers(start_firmware, fields):
    pruss = start_firmware(**fields)
    rpmsg = pruss.rpmsg[1]
    assert (rpmsg.channels, rpmsg.receive()) == ({"rpmsg-raw": 31}, [])
    payloads = [b"ping %d" % index for index in range(10)]
    for payload in payloads:
        rpmsg.send(payload)
    pruss.run(100_000)
    assert [message[1:] for message in rpmsg.receive()] == [(31, 1024, payload) for payload in payloads]


def test_load_assigns_carveout_address(start_firmware):
    core = start_firmware().cores[1]
    entry = core.read(core.debug_info.data_symbols["carveout"] + 4, 8)
    assert entry[:4] == entry[4:]
    assert core.read(int.from_bytes(entry[:4], "little"), 4096) == bytes(4096)


@pytest.mark.parametrize(("edit", "message"), [("ldi r5, 9", "descriptor 9"), ("ldi r9, 17", "17 bytes")])
def test_rpmsg_protocol_violation_faults(start_firmware, edit, message):
    pruss = start_firmware(edit=edit)
    pruss.rpmsg[1].send(b"ping")
    with pytest.raises(PruFault, match=f"violated the RPMsg protocol: .*{message}"):
        pruss.run(10_000)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"version": 2}, "has version 2"),
        ({"entry_count": 1000}, "resource table is truncated"),
        ({"buffer_count": 5}, "vring 0 has 5 buffers"),
        ({"event": 64}, "maps event 64"),
    ],
)
def test_load_rejects_invalid_resource_table(start_firmware, fields, message):
    with pytest.raises(BadInput, match=message):
        start_firmware(**fields)


def test_rpmsg_send_rejects_invalid_arguments(start_firmware):
    pruss = start_firmware()
    with pytest.raises(BadInput, match="at most 496"):
        pruss.rpmsg[1].send(bytes(497))
    with pytest.raises(BadInput, match="no RPMsg device"):
        pruss.rpmsg[0].send(b"ping")
