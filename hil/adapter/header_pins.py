"""Maps the BeagleBone Black's header pins to the emulator's pins."""

import re

from hal.errors import InvalidValueError

ECAP_INPUT = "ecap"


def _index_by_pin(pins: str, first_bit: int = 0) -> dict[str, int]:
    return {pin: bit for bit, pin in enumerate(pins.split(), first_bit) if pin != "-"}


# From gpio-line-names in the kernel's am335x-boneblack.dts. P9_41 and P9_42 each have two pads.
_GPIO_BITS = (
    _index_by_pin("P9_22 P9_21 P9_18 P9_17 - P9_42 P8_35 P8_33 P8_31 P8_32 P9_20 P9_19 P9_26 P9_24", 2)
    | _index_by_pin("P9_41 - P8_19 P8_13 - - P8_14 P8_17 - - P9_11 P9_13", 20),
    _index_by_pin("P8_25 P8_24 P8_5 P8_6 P8_23 P8_22 P8_3 P8_4")
    | _index_by_pin("P8_12 P8_11 P8_16 P8_15 P9_15 P9_23 P9_14 P9_16", 12)
    | _index_by_pin("P9_12 P8_26 P8_21 P8_20", 28),
    _index_by_pin("P8_18 P8_7 P8_8 P8_10 P8_9 P8_45 P8_46 P8_43 P8_44 P8_41 P8_42 P8_39 P8_40", 1)
    | _index_by_pin("P8_37 P8_38 P8_36 P8_34 - - - - P8_27 P8_29 P8_28 P8_30", 14),
    _index_by_pin("P9_31 P9_29 P9_30 P9_28 P9_42 P9_27 P9_41 P9_25", 14),
)
_PRU0_BITS = _index_by_pin("P9_31 P9_29 P9_30 P9_28 P9_42 P9_27 P9_41 P9_25")
_PRU1_BITS = _index_by_pin(
    "P8_45 P8_46 P8_43 P8_44 P8_41 P8_42 P8_39 P8_40 P8_27 P8_29 P8_28 P8_30 P8_21 P8_20"
)
_OUTPUT_BITS = (_PRU0_BITS | _index_by_pin("P8_12 P8_11", 14), _PRU1_BITS)
_INPUT_BITS = (_PRU0_BITS | _index_by_pin("P8_16 P8_15 P9_24", 14), _PRU1_BITS | {"P9_26": 16})
_ECAP_PINS = ("P8_15", "P9_42")
_EMULATOR_PIN_PATTERN = re.compile(r"(gpio[0-3]|pru[01]\.r3[01])[._]([12]?[0-9]|3[01])")


def normalize_pin_name(value: object) -> str:
    """Return the canonical name of a header pin or an emulator pin. Raises InvalidValueError."""
    text = str(value).strip().lower()
    if match := _EMULATOR_PIN_PATTERN.fullmatch(text):
        return f"{match[1]}.{match[2]}"
    name = re.sub(r"^p([89])[._-]0?", r"P\1_", text)
    if not any(name in bits for bits in _GPIO_BITS):
        raise InvalidValueError(
            f"unknown pin '{value!s:.40}'; expected a digital pin of the headers (P8_3 to P8_46, P9_11 to "
            "P9_31, P9_41 or P9_42), or a name such as gpio1.12 or pru0.r30.5"
        )
    return name


def find_emulator_pins(name: str, core: int, is_output: bool) -> list[str]:
    """Return the emulator's pins through which `core` can drive or read the pin `name`."""
    register = f"pru{core}.r30" if is_output else f"pru{core}.r31"
    if not name.startswith("P"):
        port, _, bit = name.rpartition(".")
        is_usable = port.startswith("gpio") or (port == register and (is_output or int(bit) < 30))
        return [name] if is_usable else []
    pins = [f"gpio{bank}.{bits[name]}" for bank, bits in enumerate(_GPIO_BITS) if name in bits]
    if name in (pru_bits := (_OUTPUT_BITS if is_output else _INPUT_BITS)[core]):
        pins.append(f"{register}.{pru_bits[name]}")
    return pins + [ECAP_INPUT] * (not is_output and name in _ECAP_PINS)


def find_header_pin(output_pin: str, core: int) -> str:
    """Return the header pin that the emulator's `output_pin` drives, or `output_pin` if there is none."""
    names = (name for bits in _GPIO_BITS for name in bits)
    return next((name for name in names if output_pin in find_emulator_pins(name, core, True)), output_pin)
