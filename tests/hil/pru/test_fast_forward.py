"""Fast-forwarding changes no register, byte or edge, for loops of random instructions."""

import random

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hil.pru import PruFault, Pruss

ADD, ADC, SUB, SUC, LSL, LSR, RSB, RSC, AND, OR, XOR, NOT, MIN, MAX, CLR, SET, JMP, JAL, LDI, LMBD = range(20)
HALT, FULL_REGISTER = 0x2A000000, 7 << 5
LESS, EQUAL, GREATER = 1, 2, 4
# Registers that hold these blocks' addresses. GPIO's is that of bank 1, plus 0x100.
SHARED, CTRL, IEP, INTC, GPIO, DDR, ECAP, UART = range(20, 28)
TRACKED_RANGES = [(0x10000, 4), (0x10008, 2), (0x8000_0000, 8)]


def encode_register(number):
    return FULL_REGISTER | number


def encode_immediate(value):
    return 256 | value


def encode_alu(op, d, a, b):
    return op << 25 | b << 16 | a << 8 | d


def encode_ldi32(register, value):
    return [
        LDI << 25 | (value >> 16) << 8 | 6 << 5 | register,
        LDI << 25 | (value & 0xFFFF) << 8 | 4 << 5 | register,
    ]


def encode_branch(kind, offset, a, b):
    return kind << 27 | (offset >> 8 & 3) << 25 | b << 16 | a << 8 | offset & 255


def encode_compare(condition, offset, a, b):
    return encode_branch(8 | condition, offset, a, b)


def encode_burst(is_load, register, base, offset, length=4):
    encoded_length = length - 1
    return (
        (14 | is_load) << 28
        | (encoded_length >> 4) << 25
        | encode_immediate(offset) << 16
        | (encoded_length >> 1 & 7) << 13
        | base << 8
        | (encoded_length & 1) << 7
        | register
    )


def generate_program(rng, number):
    """Return loops of a few random instructions, biased toward wait loops, separated by side effects."""

    def generate_field():
        return rng.randrange(6) | (FULL_REGISTER if rng.random() < 0.7 else rng.randrange(8) << 5)

    def generate_operand():
        return (
            generate_field()
            if rng.random() < 0.4
            else encode_immediate(rng.choice([0, 1, 1, 2, 7, 31, rng.randrange(256)]))
        )

    def generate_memory_access(is_load):
        is_word_aligned = rng.random() < 0.7
        register, offset = rng.randrange(6), 4 * rng.randrange(4)
        if is_word_aligned:
            return encode_burst(is_load, register, rng.choice([SHARED, SHARED, DDR]), offset)
        return encode_burst(
            is_load, register | rng.randrange(4) << 5, SHARED, offset + rng.randrange(4), rng.randint(1, 9)
        )

    def generate_branch(offset):
        if rng.random() < 0.6:
            return encode_compare(rng.randint(1, 7), offset, generate_field(), generate_operand())
        source, bits = rng.choice(
            [(encode_register(31), [0, 1, 2, 30]), (generate_field(), [3, 7, 11, 15, 31])]
        )
        return encode_branch(rng.choice([25, 26]), offset, source, encode_immediate(rng.choice(bits)))

    def generate_loop_body():
        counter = generate_field()
        return rng.choice(
            [
                *[[encode_alu(rng.choice([ADD, SUB]), counter, counter, generate_operand())]] * 4,
                *[
                    [
                        encode_alu(
                            rng.choice([*range(16), LMBD]),
                            generate_field(),
                            generate_field(),
                            generate_operand(),
                        )
                    ]
                ]
                * 4,
                [
                    encode_alu(ADD, encode_register(0), encode_register(0), generate_operand()),
                    encode_alu(
                        rng.choice([ADC, SUC]), encode_register(1), encode_register(1), encode_immediate(0)
                    ),
                ],
                [encode_alu(AND, generate_field(), encode_register(31), generate_operand())],
                [generate_memory_access(is_load=1)],
                [generate_memory_access(is_load=0)],
                [
                    encode_burst(1, 5, SHARED, 8),
                    encode_alu(ADD, encode_register(5), encode_register(5), generate_operand()),
                    encode_burst(0, 5, SHARED, 8),
                ],
                [encode_burst(1, rng.randrange(6), IEP, rng.choice([0x0C, 0x0C, 0x04, 0x44]))],
                [encode_burst(1, rng.randrange(6), CTRL, rng.choice([0x0C, 0x0C, 0x00, 0x04, 0x10]))],
                [encode_burst(1, rng.randrange(6), GPIO, rng.choice([0x38, 0x38, 0x3C]))],
                [
                    encode_burst(1, 4, GPIO, 0x38),
                    encode_branch(26, 1, encode_register(4), encode_immediate(3)),
                ],
                [encode_burst(1, rng.randrange(6), *rng.choice([(ECAP, 0), (ECAP, 8), (UART, 0x14)]))],
                [generate_branch(2), encode_alu(ADD, counter, counter, encode_immediate(1))],
                [
                    0x31000002 | rng.randrange(4) << 16,
                    encode_alu(ADD, counter, counter, encode_immediate(3)),
                ],  # a short `loop`
                [0x2EFF8000 | rng.randrange(5) << 7 | rng.randrange(5)],  # zero
            ]
        )

    def generate_side_effect():
        return rng.choice(
            [
                *[
                    [
                        encode_alu(
                            XOR, encode_register(30), encode_register(30), encode_immediate(rng.randint(1, 7))
                        )
                    ]
                ]
                * 3,
                [generate_memory_access(is_load=0)],
                [encode_burst(0, rng.randrange(6), GPIO, rng.choice([0x3C, 0x90, 0x94]))],
                [LDI << 25 | (0x20 | rng.randrange(2)) << 8 | encode_register(31)],
                [*encode_ldi32(7, 16), encode_burst(0, 7, INTC, 0x24)],
                [encode_burst(0, rng.randrange(6), IEP, rng.choice([0x0C, 0x44, 0x48]))],
                encode_ldi32(rng.randrange(6), generate_value()),
            ]
        )

    def generate_value():
        return (
            rng.choice([0, 1, 2**8, 2**16, 2**31, 2**32]) + rng.randint(-3000, 3000) * rng.randrange(2)
            & 0xFFFFFFFF
        )

    words = []
    for register, address in (
        (SHARED, 0x10000),
        (CTRL, 0x22000 + 0x2000 * (number ^ rng.randrange(2))),
        (IEP, 0x2E000),
        (INTC, 0x20000),
        (GPIO, 0x4804_C100),
        (DDR, 0x8000_0000),
        (ECAP, 0x30000),
        (UART, 0x28000),
    ):
        words += encode_ldi32(register, address)
    for register in range(6):
        words += encode_ldi32(register, generate_value())
    loop_start = len(words)
    for _ in range(rng.randint(1, 4)):
        body = [word for _ in range(rng.randint(0, 4)) for word in generate_loop_body()]
        loop_kind = rng.randrange(4)
        if loop_kind == 0:
            words += [*body, generate_branch(-len(body))]
        elif loop_kind == 1:  # a hardware loop
            words += [
                *encode_ldi32(8, rng.randrange(3000)),
                0x30880000 | len(body) + 2,
                *body,
                encode_alu(OR, encode_register(9), encode_register(9), encode_register(9)),
            ]
        else:  # a loop with a timeout and, for kind 2, a second exit
            body += [generate_branch(3)] if loop_kind == 2 else []
            words += [
                *encode_ldi32(8, rng.randint(1, 3000)),
                *body,
                encode_alu(SUB, encode_register(8), encode_register(8), encode_immediate(1)),
            ]
            words += [encode_compare(LESS | GREATER, -len(body) - 1, encode_register(8), encode_immediate(0))]
        words += generate_side_effect()
    words += [rng.choice([HALT, 0xA0000000, *[JMP << 25 | 1 << 24 | loop_start << 8] * 6])]
    return np.array(words, "<u4").tobytes()


def generate_case(rng):
    programs = [generate_program(rng, number) for number in range(rng.choice([1, 2, 2]))]
    register_values = {
        0x2E000: rng.choice([0x551, 0x111]),
        0x2E00C: rng.choice([0, 2**32 - rng.randint(2, 90_000)]),
        0x2E048: rng.randrange(60_000),
        0x2E040: rng.choice([0, 2, 3]),
        0x26004: 0,  # enable the OCP port
        0x4804_C134: 0xFFFF_FFFC,  # GPIO1's bits 0 and 1 are outputs
        0x30000: rng.choice([0, 2**32 - rng.randint(2, 40_000)]),
        0x30028: 0x0010_0100,  # run eCAP's counter, and capture rising edges
        0x28020: 20,  # the UART's divisor
        0x28030: 0x6000,
        **{0x22000 + 0x2000 * number: 0xB for number in range(len(programs))},  # enable CYCLE
        0x20010: 1,
        0x20034: 0,
        0x20300: 1 << 16 | 1 << 7,  # route two events to bit 30 of R31
    }
    steps = [
        (rng.choice([1, 7, 500, 9000, 30_000]), rng.random() < 0.3, rng.randrange(2), rng.randrange(16))
        for _ in range(8)
    ]
    return programs, register_values, rng.choice([0, 2**32 - rng.randint(2, 40_000)]), steps


def run_case(case, skip_waits):
    programs, register_values, cycle_count, steps = case
    pruss, observations = Pruss(skip_waits), []
    for core, program in zip(pruss.cores, programs, strict=False):
        core.load(program)
        for bit in range(2):
            pruss.wire((core.number, bit), (1 - core.number, bit))
    for address, word in register_values.items():
        pruss.cores[0].write(address, word.to_bytes(4, "little"))
    pruss.cores[0].cycle_count = cycle_count
    pruss.wire("gpio1.0", "pru1.r31.2")
    pruss.wire("pru1.r30.2", "gpio1.7")
    pruss.wire("gpio1.1", "ecap.0")
    pruss.uart.send(b"abc")
    for byte_range in TRACKED_RANGES:
        pruss.cores[0].track_writes(*byte_range)
    for cycles, until_event, level, byte_index in steps:
        pruss.cores[0].set_input(2, level, at=pruss.cycles + cycles // 3)
        pruss.gpio[1].set_input(3, level, at=pruss.cycles + cycles // 2)
        try:
            observations.append(pruss.run(cycles, until_event, until_edge=["gpio1.0"] * (byte_index < 4)))
        except PruFault as fault:
            observations.append(str(fault))
        observations += [pruss.cycles, bytes(pruss.shared_ram[:32]), list(pruss.events), pruss.iep_count]
        observations += [pruss.cores[0].get_write_cycle(*byte_range) for byte_range in TRACKED_RANGES]
        observations.append(pruss.cores[0].read(0x8000_0000, 16))
        for core in pruss.cores:
            observations += [
                core.executed_pcs,
                core.recent_pcs,
                core.registers,
                core.pc,
                core.cycles,
                core.halted,
                core.read(0x22000 + 0x2000 * core.number, 20),
            ]
        pruss.shared_ram[byte_index] ^= 1
    return [
        *observations,
        *(port.output_edges + port.input_edges for port in (*pruss.cores, pruss.gpio[1])),
    ], pruss


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(st.randoms(use_true_random=True))
def test_fast_forward_matches_interpreter_on_random_loops(rng):
    case = generate_case(rng)
    assert run_case(case, skip_waits=True)[0] == run_case(case, skip_waits=False)[0]


def test_fast_forward_skips_most_random_loop_cycles():
    cores = [
        core for seed in range(40) for core in run_case(generate_case(random.Random(seed)), True)[1].cores
    ]
    assert sum(core.skipped_cycles for core in cores) > sum(core.cycles for core in cores) / 2
