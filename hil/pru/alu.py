"""The result, carry and next program counter of each instruction."""

from hil.pru import isa
from hil.pru.state import Record, jitable_inline


@jitable_inline
def compute_result(instruction: Record, a: int, b: int, carry: int, pc: int) -> int:
    """Return the result of `instruction`, before truncation to the destination's width."""
    op = instruction.op
    if op == isa.ADD:
        return a + b
    if op == isa.ADC:
        return a + b + carry
    if op == isa.SUB:
        return a - b
    if op == isa.SUC:
        return a - b - 1 + carry
    if op == isa.RSB:
        return b - a
    if op == isa.RSC:
        return b - a - 1 + carry
    if op == isa.LSL:
        return a << (b & 31)
    if op == isa.LSR:
        return a >> (b & 31)
    if op == isa.AND:
        return a & b
    if op == isa.OR:
        return a | b
    if op == isa.XOR:
        return a ^ b
    if op == isa.NOT:
        return ~a
    if op == isa.MIN:
        return min(a, b)
    if op == isa.MAX:
        return max(a, b)
    if op == isa.CLR:
        return a & ~(1 << (b & 31))
    if op == isa.SET:
        return a | 1 << (b & 31)
    if op == isa.LDI:
        return b
    if op == isa.JAL:
        return pc + 1
    bit = instruction.a_width - 1  # LMBD: the leftmost bit that equals b's lowest
    while bit >= 0 and (a >> bit ^ b) & 1:
        bit -= 1
    return bit if bit >= 0 else 32


@jitable_inline
def compute_carry(instruction: Record, raw_result: int) -> int:
    """Return the carry at the destination's width. After a subtraction it means "no borrow", as in gdb 16."""
    return (raw_result >> (instruction.d_width & 63) & 1) ^ (instruction.op >= isa.SUB)


@jitable_inline
def is_branch_taken(instruction: Record, a: int, b: int) -> bool:
    if instruction.op == isa.COMPARE:
        return instruction.mode >> (b >= a) + (b > a) & 1 == 1  # selects LESS, EQUAL or GREATER
    return a >> (b & 31) & 1 == instruction.mode


@jitable_inline
def compute_next_pc(instruction: Record, a: int, b: int, pc: int, wakeup_enable: int) -> int:
    """Return the program counter after a branch, a jump, LOOP or SLP at `pc`."""
    op = instruction.op
    if op <= isa.TEST_BIT:
        return pc + instruction.offset if is_branch_taken(instruction, a, b) else pc + 1
    if op == isa.LOOP:
        return pc + 1 if b & 0xFFFF else pc + instruction.offset
    if op == isa.SLP:
        return pc + 1 if instruction.mode and a & wakeup_enable else pc
    return b & 0xFFFF
