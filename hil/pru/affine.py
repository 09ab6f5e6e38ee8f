"""Arithmetic on affine values, which change by a constant *slope* in each iteration of a loop.

An affine value equals `value + k × slope` in iteration k. `proof.iteration_count` is reduced to exclude
iterations in which that would be false, because a field would overflow or a comparison would change result.
"""

from hil.pru import isa
from hil.pru.state import Record, extract_bits, jitable, replace_bits

UNBOUNDED = 1 << 60


@jitable
def constrain_range(proof: Record, value: int, slope: int, min_value: int, max_value: int) -> None:
    """Limit `proof` to the iterations in which the affine value is from `min_value` to `max_value`."""
    if slope > 0:
        proof.iteration_count = min(proof.iteration_count, (max_value - value) // slope + 1)
    elif slope < 0:
        proof.iteration_count = min(proof.iteration_count, (value - min_value) // -slope + 1)


@jitable
def constrain_constant(proof: Record, slope: int) -> None:
    if slope:
        proof.iteration_count = min(proof.iteration_count, 1)


@jitable
def constrain_sign(proof: Record, value: int, slope: int) -> None:
    if value > 0:
        constrain_range(proof, value, slope, 1, UNBOUNDED)
    elif value < 0:
        constrain_range(proof, value, slope, -UNBOUNDED, -1)
    else:
        constrain_constant(proof, slope)


@jitable
def compute_field_slope(proof: Record, value: int, slope: int, shift: int, width: int) -> int:
    """Return the slope of `width` bits at `shift`. Limit `proof` so that no carry enters or leaves them."""
    if slope == 0 or width == 0:
        return 0
    low_slope = _sign_extend(slope, shift)
    constrain_range(proof, extract_bits(value, 0, shift), low_slope, 0, (1 << shift) - 1)
    field_slope = _sign_extend((slope - low_slope) >> shift, width)
    constrain_range(proof, extract_bits(value, shift, width), field_slope, 0, (1 << width) - 1)
    return field_slope


@jitable
def read_slope(proof: Record, index: int, shift: int, width: int) -> int:
    return compute_field_slope(proof, proof.values[index], proof.slopes[index], shift, width)


@jitable
def write_variable(proof: Record, index: int, shift: int, width: int, value: int, slope: int) -> None:
    """Write an affine value, truncated to `width` bits, to the field at `shift` of variable `index`."""
    other_fields_slope = (
        0 if width == 32 else proof.slopes[index] - (read_slope(proof, index, shift, width) << shift)
    )
    proof.slopes[index] = other_fields_slope + (compute_field_slope(proof, value, slope, 0, width) << shift)
    proof.values[index] = replace_bits(proof.values[index], shift, width, value)


@jitable
def compute_result_slope(
    proof: Record, op: int, a: int, a_slope: int, b: int, b_slope: int, carry_slope: int
) -> int:
    """Return the slope of `alu.compute_result` for opcode `op`."""
    if op <= isa.LAST_WITH_CARRY:
        slope = (
            a_slope + b_slope if op <= isa.ADC else a_slope - b_slope if op <= isa.SUC else b_slope - a_slope
        )
        return slope + carry_slope * (op in (isa.ADC, isa.SUC, isa.RSC))
    if op == isa.NOT:
        return -a_slope
    if op in (isa.MIN, isa.MAX):
        constrain_sign(proof, b - a, b_slope - a_slope)
        return a_slope if (a < b) == (op == isa.MIN) else b_slope
    if op in (isa.AND, isa.OR, isa.XOR):
        if a == b and a_slope == b_slope:  # TI's assembler encodes `mov` this way
            and_slope = a_slope
        elif b_slope == 0:
            and_slope = _compute_masked_slope(proof, a, a_slope, b)
        else:
            constrain_constant(proof, a_slope)
            and_slope = _compute_masked_slope(proof, b, b_slope, a)
        return and_slope if op == isa.AND else a_slope + b_slope - and_slope * (1 if op == isa.OR else 2)
    constrain_constant(proof, b_slope)
    bit = b & 31
    if op == isa.LSL:
        return compute_field_slope(proof, a, a_slope, 0, 32 - bit) << bit
    if op == isa.LSR:
        return compute_field_slope(proof, a, a_slope, bit, 32 - bit)
    if op in (isa.CLR, isa.SET):
        return a_slope - (compute_field_slope(proof, a, a_slope, bit, 1) << bit)
    constrain_constant(proof, a_slope)
    return 0


@jitable
def _compute_masked_slope(proof: Record, value: int, slope: int, mask: int) -> int:
    """Return the slope of `value & mask`. Each run of ones in the constant `mask` is one field."""
    total_slope, shift = 0, 0
    while slope and mask >> shift:
        width = 0
        while mask >> shift + width & 1:
            width += 1
        total_slope += compute_field_slope(proof, value, slope, shift, width) << shift
        shift += width + 1
    return total_slope


@jitable
def _sign_extend(value: int, width: int) -> int:
    sign_bit = 1 << width >> 1
    return extract_bits(value + sign_bit, 0, width) - sign_bit
