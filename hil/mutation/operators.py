"""The mutation operators, each of which changes one instruction, and the seeded sample of mutants."""

import io
from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from elftools.elf.constants import P_FLAGS
from elftools.elf.elffile import ELFFile

from hil.pru import disassemble, isa
from hil.pru.image import read_image
from hil.pru.state import extract_bits, replace_bits

NO_OPERATION = 0x12E0_E0E0  # or r0, r0, r0

# Bit fields of an instruction word, as (shift, width).
_OPCODE, _CONDITION, _BURST_DIRECTION = (25, 4), (27, 3), (28, 1)
_DESTINATION, _FIRST_OPERAND, _SECOND_OPERAND = (0, 5), (8, 5), (16, 5)
_SHORT_IMMEDIATE, _LONG_IMMEDIATE, _LOOP_END = (16, 8), (8, 16), (0, 8)

# Values of _OPCODE that replace one another. ADD, ADC, SUB, SUC, RSB and RSC are the first group.
_OPCODE_GROUPS = ((0, 1, 2, 3, 6, 7), (4, 5), (8, 9, 10, 11), (12, 13), (14, 15))
_COMPARISONS = range(1, 7)
_TARGET_OFFSETS = (-2, -1, 1, 2)


class Mutant(NamedTuple):
    pc: int  # word address
    file_offset: int
    operator: str
    original_word: int
    mutated_word: int

    @property
    def name(self) -> str:
        """The byte address and both instructions, as in "0x0010 add r1, r1, 1 -> sub r1, r1, 1"."""
        original, mutated = (disassemble(word, self.pc) for word in (self.original_word, self.mutated_word))
        return f"{4 * self.pc:#06x} {original} -> {'nop' if self.operator == 'deletion' else mutated}"

    def patch_image(self, image: bytes) -> bytes:
        mutated_bytes = self.mutated_word.to_bytes(4, "little")
        return image[: self.file_offset] + mutated_bytes + image[self.file_offset + 4 :]


def sample_mutants(image: bytes, count: int, seed: int) -> list[Mutant]:
    """Draw `count` distinct mutants of an ELF file or raw image, or all of them if there are fewer.

    Each draw picks an (instruction, operator) pair uniformly, and then one of its mutants. A uniform draw
    over all mutants would consist mostly of register replacements, which are the easiest to kill.
    """
    instructions = list(_read_instructions(image))
    registers = sorted(
        {extract_bits(word, *field) for *_, word in instructions for field in _get_register_fields(word)}
    )
    groups = [
        [Mutant(pc, file_offset, operator, word, mutated_word) for mutated_word in mutated_words]
        for pc, file_offset, word in instructions
        for operator, mutated_words in mutate_instruction(word, registers).items()
    ]
    random = Random(seed)
    mutants: list[Mutant] = []
    while groups and len(mutants) < count:
        group = groups[group_index := random.randrange(len(groups))]
        mutants.append(group.pop(random.randrange(len(group))))
        if not group:
            del groups[group_index]
    return mutants


def mutate_instruction(word: int, registers: list[int]) -> dict[str, list[int]]:
    """Return the mutations of `word` by operator name. `registers` are the replacement register numbers."""
    instruction = isa.decode_instruction(word)
    if instruction.op == isa.UNKNOWN:  # data or padding
        return {}
    candidates = {
        "opcode": _replace_opcode(word, instruction),
        "register": (
            replace_bits(word, *field, register)
            for field in _get_register_fields(word)
            for register in registers
        ),
        "immediate": _replace_immediate(word, instruction),
        "condition": _replace_condition(word, instruction),
        "target": _replace_target(word, instruction),
        "deletion": iter([NO_OPERATION]),
    }
    mutations = {name: sorted(set(words) - {word}) for name, words in candidates.items()}
    return {name: words for name, words in mutations.items() if words}


def _read_instructions(image: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield the word address, file offset and encoding of each instruction."""
    code_segments = read_image(image).code
    file_offsets = [0]
    if image.startswith(b"\x7fELF"):
        file_offsets = [
            segment["p_offset"]
            for segment in ELFFile(io.BytesIO(image)).iter_segments("PT_LOAD")
            if segment["p_flags"] & P_FLAGS.PF_X and segment["p_filesz"]
        ]
    for (address, code), file_offset in zip(code_segments, file_offsets, strict=True):
        for start in range(0, len(code), 4):
            word = int.from_bytes(code[start : start + 4], "little")
            yield (address + start) // 4, file_offset + start, word


def _get_register_fields(word: int) -> list[tuple[int, int]]:
    instruction = isa.decode_instruction(word)
    is_operand_by_field = {
        _DESTINATION: instruction.d_width or isa.LOAD <= instruction.op <= isa.XCHG,
        _FIRST_OPERAND: instruction.a_width and instruction.op != isa.SLP,
        _SECOND_OPERAND: instruction.b_width and instruction.op != isa.NOT,
    }
    return [field for field, is_operand in is_operand_by_field.items() if is_operand]


def _replace_opcode(word: int, instruction: isa.Instruction) -> Iterator[int]:
    if instruction.op <= isa.SET:
        group = next(group for group in _OPCODE_GROUPS if extract_bits(word, *_OPCODE) in group)
        yield from (replace_bits(word, *_OPCODE, opcode) for opcode in group)
    elif instruction.op in (isa.LOAD, isa.STORE):
        yield replace_bits(word, *_BURST_DIRECTION, instruction.op == isa.STORE)


def _replace_immediate(word: int, instruction: isa.Instruction) -> Iterator[int]:
    has_short_immediate = (instruction.op <= isa.SET and instruction.op != isa.NOT) or instruction.op in (
        isa.LMBD,
        isa.COMPARE,
        isa.TEST_BIT,
        isa.LOOP,
        isa.LOAD,
        isa.STORE,
    )
    if instruction.op == isa.LDI or (has_short_immediate and not instruction.b_width):
        field = _LONG_IMMEDIATE if instruction.op == isa.LDI else _SHORT_IMMEDIATE
        for value in _vary_constant(extract_bits(word, *field), range(1 << field[1])):
            yield replace_bits(word, *field, value)
    if instruction.op in (isa.LOAD, isa.STORE) and instruction.length < isa.FIRST_LENGTH_IN_R0:
        for byte_count in _vary_constant(instruction.length + 1, range(1, isa.FIRST_LENGTH_IN_R0 + 1)):
            length = byte_count - 1  # its seven bits are in three fields
            yield replace_bits(
                replace_bits(replace_bits(word, 7, 1, length), 13, 3, length >> 1), 25, 3, length >> 4
            )


def _vary_constant(value: int, valid_values: range) -> list[int]:
    return [candidate for candidate in (0, value - 1, value + 1, 2 * value) if candidate in valid_values]


def _replace_condition(word: int, instruction: isa.Instruction) -> Iterator[int]:
    if instruction.op == isa.COMPARE and instruction.mode in _COMPARISONS:
        yield from (replace_bits(word, *_CONDITION, condition) for condition in _COMPARISONS)
    elif instruction.op == isa.TEST_BIT:
        yield word ^ 0b11 << _CONDITION[0]


def _replace_target(word: int, instruction: isa.Instruction) -> Iterator[int]:
    for change in _TARGET_OFFSETS:
        offset = instruction.offset + change
        if instruction.op in (isa.COMPARE, isa.TEST_BIT) and -512 <= offset < 512:
            yield replace_bits(replace_bits(word, 0, 8, offset), 25, 2, offset >> 8)
        elif instruction.op == isa.LOOP and 1 < offset < 256:
            yield replace_bits(word, *_LOOP_END, offset)
        elif instruction.op in (isa.JMP, isa.JAL) and not instruction.b_width:
            yield replace_bits(word, *_LONG_IMMEDIATE, max(0, instruction.immediate + change))
