"""The PRU's instruction encodings, decoded once when a program is loaded."""

from typing import NamedTuple

# Opcodes are ordered so that the interpreter identifies each group with one comparison.
ADD, ADC, SUB, SUC, RSB, RSC, LSL, LSR, AND, OR, XOR, NOT, MIN, MAX, CLR, SET, LDI, LMBD, JAL = range(19)
COMPARE, TEST_BIT, JMP, LOOP, SLP = range(19, 24)
LOAD, STORE, XIN, XOUT, XCHG, MVI, HALT, UNKNOWN, UNLOADED = range(24, 33)

LAST_WITH_CARRY = RSC
LAST_WITH_RESULT = JAL
LAST_JUMP = SLP

# A comparison's condition is a bitwise OR of these. They refer to the last operand: `qbgt L, a, b` is b > a.
LESS, EQUAL, GREATER = 1, 2, 4
FILL_DEVICE, ZERO_DEVICE = 254, 255
FIRST_LENGTH_IN_R0 = 124  # the last four length encodings select a byte of r0
DIRECT, POST_INCREMENT, PRE_DECREMENT = 0, 2, 3  # addressing modes of an MVI operand; 1 is a plain pointer

_ARITHMETIC_OPCODES = (ADD, ADC, SUB, SUC, LSL, LSR, RSB, RSC, AND, OR, XOR, NOT, MIN, MAX, CLR, SET)
# (shift, width) of .b0 to .b3, .w0 to .w2, and the full register.
_REGISTER_FIELDS = ((0, 8), (8, 8), (16, 8), (24, 8), (0, 16), (8, 16), (16, 16), (0, 32))


class Instruction(NamedTuple):
    """A decoded instruction. The destination is `d`; the operands are `a`, and `b` or `immediate`."""

    op: int
    d: int = 0
    d_shift: int = 0
    d_width: int = 0
    a: int = 0
    a_shift: int = 0
    a_width: int = 0
    b: int = 0
    b_shift: int = 0
    b_width: int = 0
    immediate: int = 0
    offset: int = 0  # of a branch's target or a loop's end, in words
    mode: int = 0  # a branch's condition, a transfer's device, or an MVI's two addressing modes
    length: int = 0  # of a transfer, as encoded
    constant: int = -1  # the constants table entry that holds a burst's base address
    is_simple: int = 0  # 1 for arithmetic, a quick branch or a burst on whole registers that writes no pin


def decode_instruction(word: int) -> Instruction:
    """Decode `word`. An invalid encoding decodes to `UNKNOWN`, which faults only if it is executed."""
    instruction = _decode_fields(word)
    is_simple_op = instruction.op in (COMPARE, TEST_BIT) or (instruction.op <= LDI and instruction.d < 30)
    if instruction.op in (LOAD, STORE) and instruction.constant < 0 and not instruction.d_shift:
        is_simple_op = instruction.length % 4 == 3 and instruction.d + instruction.length // 4 < 30
    return instruction._replace(
        is_simple=is_simple_op and {instruction.d_width, instruction.a_width, instruction.b_width} <= {0, 32}
    )


def _decode_fields(word: int) -> Instruction:
    def get_bits(low: int, count: int) -> int:
        return word >> low & (1 << count) - 1

    def decode_register(name: str, low: int) -> dict[str, int]:
        shift, width = _REGISTER_FIELDS[get_bits(low + 5, 3)]
        return {name: get_bits(low, 5), f"{name}_shift": shift, f"{name}_width": width}

    d, a = decode_register("d", 0), decode_register("a", 8)
    b = {"immediate": get_bits(16, 8)} if get_bits(24, 1) else decode_register("b", 16)
    target = {"immediate": get_bits(8, 16)} if get_bits(24, 1) else b
    offset = ((get_bits(25, 2) << 8 | get_bits(0, 8)) ^ 512) - 512
    first_byte = {"d": get_bits(0, 5), "d_shift": 8 * get_bits(5, 2)}

    match get_bits(29, 3), get_bits(25, 4):
        case 0, subop:
            return Instruction(_ARITHMETIC_OPCODES[subop], **d, **a, **b)
        case 1, 0:
            return Instruction(JMP, **target)
        case 1, 1:
            return Instruction(JAL, **d, **target)
        case 1, 2:
            return Instruction(LDI, **d, immediate=get_bits(8, 16))
        case 1, 3:
            return Instruction(LMBD, **d, **a, **b)
        case 1, 5:
            return Instruction(HALT)
        case 1, 6 if get_bits(16, 2) < 3:
            return Instruction(MVI, **d, **a, mode=get_bits(21, 4), length=1 << get_bits(16, 2))
        case 1, 7 if get_bits(23, 2) and not get_bits(14, 1):
            op = (XIN, XOUT, XCHG)[get_bits(23, 2) - 1]
            return Instruction(op, **first_byte, mode=get_bits(15, 8), length=get_bits(7, 7))
        case 1, 8:
            count = {"immediate": get_bits(16, 8) + 1} if get_bits(24, 1) else b
            return Instruction(LOOP, **count, offset=get_bits(0, 8), mode=get_bits(15, 1))
        case 1, 15:
            return Instruction(SLP, a=31, a_width=32, mode=get_bits(23, 1))
        case 2 | 3, _ if get_bits(27, 3):
            return Instruction(COMPARE, **a, **b, offset=offset, mode=get_bits(27, 3))
        case 6, _ if get_bits(27, 2) in (1, 2):
            return Instruction(TEST_BIT, **a, **b, offset=offset, mode=get_bits(28, 1))
        case 4 | 7, _:
            base = {"a": get_bits(8, 5), "a_width": 32} if get_bits(29, 1) else {"constant": get_bits(8, 5)}
            length = get_bits(25, 3) << 4 | get_bits(13, 3) << 1 | get_bits(7, 1)
            return Instruction(LOAD if get_bits(28, 1) else STORE, **first_byte, **base, **b, length=length)
    return Instruction(UNKNOWN)
