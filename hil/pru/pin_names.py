"""The names of pins, such as "pru0.r30.5", "pru1.r31.3", "gpio1.12", "ecap.0" and "epwm1.a"."""

from hal.errors import BadInput
from hil.pru.pins import INPUT_PIN_COUNT
from hil.pru.state import ECAP_PORT, GPIO_BANK_COUNT, GPIO_PORT, INPUT_ENTRY, OUTPUT_ENTRY, PWM_PORT

Pin = tuple[int, int]  # history entry kind, bit

PWM_PIN_NAMES = "epwm1.a", "epwm1.b"  # by channel
_BIDIRECTIONAL_PINS = {
    **{f"gpio{bank}.{bit}": (GPIO_PORT + bank, bit) for bank in range(GPIO_BANK_COUNT) for bit in range(32)},
    "ecap.0": (ECAP_PORT, 0),
}
OUTPUT_PINS: dict[str, Pin] = {
    **{f"pru{core}.r30.{bit}": (OUTPUT_ENTRY + core, bit) for core in range(2) for bit in range(32)},
    **{name: (OUTPUT_ENTRY + port, bit) for name, (port, bit) in _BIDIRECTIONAL_PINS.items()},
    **{name: (OUTPUT_ENTRY + PWM_PORT, channel) for channel, name in enumerate(PWM_PIN_NAMES)},
}
INPUT_PINS: dict[str, Pin] = {
    **{
        f"pru{core}.r31.{bit}": (INPUT_ENTRY + core, bit)
        for core in range(2)
        for bit in range(INPUT_PIN_COUNT)
    },
    **{name: (INPUT_ENTRY + port, bit) for name, (port, bit) in _BIDIRECTIONAL_PINS.items()},
}
PIN_NAMES = {pin: name for pins in (OUTPUT_PINS, INPUT_PINS) for name, pin in pins.items()}


def parse_output_pin(pin: str | tuple[int, int]) -> Pin:
    """Parse a name, or (core number, bit of R30). Raise `BadInput` if `pin` isn't an output."""
    name = pin if isinstance(pin, str) else "pru{}.r30.{}".format(*pin)
    if name not in OUTPUT_PINS:
        raise BadInput(
            f"unknown output pin {name!r}; "
            "expected pru[0-1].r30.[0-31], gpio[0-3].[0-31], ecap.0, epwm1.a or epwm1.b"
        )
    return OUTPUT_PINS[name]


def parse_input_pin(pin: str | tuple[int, int]) -> Pin:
    """Parse a name, or (core number, bit of R31). Raise `BadInput` if `pin` isn't an input."""
    name = pin if isinstance(pin, str) else "pru{}.r31.{}".format(*pin)
    if name not in INPUT_PINS:
        raise BadInput(
            f"unknown input pin {name!r}; expected pru[0-1].r31.[0-29], gpio[0-3].[0-31] or ecap.0"
        )
    return INPUT_PINS[name]
