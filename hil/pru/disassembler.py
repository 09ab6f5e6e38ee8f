"""Disassembles instructions to the syntax of GNU's assembler."""

from hil.pru import isa

_THREE_OPERAND_MNEMONICS = {
    getattr(isa, name.upper()): name
    for name in (
        *("add", "adc", "sub", "suc", "rsb", "rsc", "lsl", "lsr"),
        *("and", "or", "xor", "min", "max", "clr", "set", "lmbd"),
    )
}
_COMPARISON_MNEMONICS = ("", "qblt", "qbeq", "qble", "qbgt", "qbne", "qbge", "qba")
_EXCHANGE_MNEMONICS = {isa.XIN: "xin", isa.XOUT: "xout", isa.XCHG: "xchg"}
_MOVE_OPERAND_FORMATS = ("{}", "*{}", "*{}++", "*--{}")


def disassemble(word: int, pc: int = 0) -> str:
    """Disassemble one instruction.

    Args:
        word: The 32-bit encoding.
        pc: The instruction's word address, from which relative branch targets are computed.

    Returns:
        The instruction in GNU's syntax, or a `.word` directive if `word` is invalid. Targets are byte
            addresses, as in `objdump`.
    """
    instruction = isa.decode_instruction(word)
    d = _format_register(instruction.d, instruction.d_shift, instruction.d_width)
    a = _format_register(instruction.a, instruction.a_shift, instruction.a_width)
    b = (
        _format_register(instruction.b, instruction.b_shift, instruction.b_width)
        if instruction.b_width
        else str(instruction.immediate)
    )
    relative_target = hex(4 * (pc + instruction.offset))
    absolute_target = b if instruction.b_width else hex(4 * instruction.immediate)
    block = f"&r{instruction.d}" + (f".b{instruction.d_shift // 8}" if instruction.d_shift else "")
    r0_byte_index = instruction.length - isa.FIRST_LENGTH_IN_R0
    length = f"r0.b{r0_byte_index}" if r0_byte_index >= 0 else str(instruction.length + 1)

    match instruction.op:
        case op if op in _THREE_OPERAND_MNEMONICS:
            return f"{_THREE_OPERAND_MNEMONICS[op]} {d}, {a}, {b}"
        case isa.NOT:
            return f"not {d}, {a}"
        case isa.LDI:
            return f"ldi {d}, {b}"
        case isa.JMP:
            return f"jmp {absolute_target}"
        case isa.JAL:
            return f"jal {d}, {absolute_target}"
        case isa.COMPARE if _COMPARISON_MNEMONICS[instruction.mode] == "qba":
            return f"qba {relative_target}"
        case isa.COMPARE:
            return f"{_COMPARISON_MNEMONICS[instruction.mode]} {relative_target}, {a}, {b}"
        case isa.TEST_BIT:
            return f"{'qbbs' if instruction.mode else 'qbbc'} {relative_target}, {a}, {b}"
        case isa.LOOP:
            return f"{'iloop' if instruction.mode else 'loop'} {relative_target}, {b}"
        case isa.SLP:
            return f"slp {instruction.mode}"
        case isa.HALT:
            return "halt"
        case isa.LOAD | isa.STORE:
            suffix, base = ("bbo", a) if instruction.constant < 0 else ("bco", instruction.constant)
            return f"{'l' if instruction.op == isa.LOAD else 's'}{suffix} {block}, {base}, {b}, {length}"
        case isa.XIN if instruction.mode in (isa.FILL_DEVICE, isa.ZERO_DEVICE):
            return f"{'fill' if instruction.mode == isa.FILL_DEVICE else 'zero'} {block}, {length}"
        case op if op in _EXCHANGE_MNEMONICS:
            return f"{_EXCHANGE_MNEMONICS[op]} {instruction.mode}, {block}, {length}"
        case isa.MVI:
            destination = _MOVE_OPERAND_FORMATS[instruction.mode >> 2].format(d)
            source = _MOVE_OPERAND_FORMATS[instruction.mode & 3].format(a)
            return f"mvi{'bwd'[instruction.length // 2]} {destination}, {source}"
    return f".word {word:#010x}"


def _format_register(register: int, shift: int, width: int) -> str:
    return f"r{register}" + {8: f".b{shift // 8}", 16: f".w{shift // 8}"}.get(width, "")
