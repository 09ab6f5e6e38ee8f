"""The BeagleBone Black's header pins: the one source for the assembly, drivers, overlay and wiring tables."""

from collections.abc import Sequence
from typing import NamedTuple

from hal import SONARS, Car
from hal.errors import BenchError, InvalidValueError, KeyPath


class Pad(NamedTuple):
    offset: int  # of its configuration register in the control module, minus 0x800
    mode: int
    bit: int = 0  # of R30 or R31; the PWM channel; or 32 × the GPIO bank + its line
    input: bool = False


class Jumper(NamedTuple):
    """The PRU1 pins of one sonar's two bench jumpers."""

    trigger: str
    echo: str

    @property
    def trigger_bit(self) -> int:
        return (PRU1_INPUTS | PRU1_EMMC_PADS)[self.trigger].bit

    @property
    def echo_bit(self) -> int:
        return (PRU1_OUTPUTS | PRU1_EMMC_PADS)[self.echo].bit


class SonarBits(NamedTuple):
    """One sonar's bits in PRU0's R30 (trigger) and R31 (echo)."""

    trigger_bit: int
    echo_bit: int


class Channel(NamedTuple):
    """One of the firmware's channels. Without a sonar, `trigger` and `echo` are empty."""

    name: str
    trigger: str
    echo: str
    jumper: Jumper

    @property
    def is_wired(self) -> bool:
        return bool(self.trigger)

    @property
    def trigger_bit(self) -> int:
        return PRU0_OUTPUTS[self.trigger].bit

    @property
    def echo_bit(self) -> int:
        return PRU0_INPUTS[self.echo].bit


# P9_41 also connects to PRU0, but it is tied to a second pad, which the kernel's tree makes a clock output.
_BIDIRECTIONAL_PIN_BITS = {"P9_31": 0, "P9_29": 1, "P9_30": 2, "P9_28": 3, "P9_27": 5, "P9_25": 7, "P9_42": 4}
# P9_42 is tied to a second pad too, which must be a GPIO input. These are cape-universal's names.
SECOND_PADS = {"P9_42": Pad(0x164, 7, input=True)}
SECOND_PINMUX_NODES = {"P9_42": "P9_92"}

PRU0_OUTPUTS = {
    **{pin: Pad(0x190 + 4 * bit, 5, bit) for pin, bit in _BIDIRECTIONAL_PIN_BITS.items()},
    "P8_12": Pad(0x030, 6, 14),
    "P8_11": Pad(0x034, 6, 15),
}
PRU0_INPUTS = {
    **{pin: Pad(0x190 + 4 * bit, 6, bit, input=True) for pin, bit in _BIDIRECTIONAL_PIN_BITS.items()},
    "P8_16": Pad(0x038, 6, 14, input=True),
    "P8_15": Pad(0x03C, 6, 15, input=True),
    "P9_24": Pad(0x184, 6, 16, input=True),
}
PRU1_INPUTS = {
    "P8_39": Pad(0x0B8, 6, 6, input=True),
    "P8_40": Pad(0x0BC, 6, 7, input=True),
    "P8_45": Pad(0x0A0, 6, 0, input=True),
    "P8_46": Pad(0x0A4, 6, 1, input=True),
    "P9_26": Pad(0x180, 6, 16, input=True),
}
PRU1_OUTPUTS = {
    "P8_27": Pad(0x0E0, 5, 8),
    "P8_29": Pad(0x0E4, 5, 9),
    "P8_28": Pad(0x0E8, 5, 10),
    "P8_30": Pad(0x0EC, 5, 11),
    "P8_42": Pad(0x0B4, 5, 5),
}
# The eMMC's clock and command lines. Only the virtual board can use them.
PRU1_EMMC_PADS = {"P8_21": Pad(0x080, 6, 12, input=True), "P8_20": Pad(0x084, 5, 13)}

# Five of these are boot-mode pins. With the default car, each is wired to a pad whose pull at reset
# matches its strap.
JUMPERS = dict(zip(SONARS, map(Jumper, PRU1_INPUTS, PRU1_OUTPUTS), strict=True))
CHANNEL_JUMPERS = (*JUMPERS.values(), Jumper(*PRU1_EMMC_PADS))
FORBIDDEN_PINS = ("P8_41", "P8_43", "P8_44")
_BENCH_LIMIT_REASON = (
    "A real bench plays at most five, because PRU1's other pins belong to the eMMC or stop the board from "
    "booting; the virtual board plays six"
)

PWM_OUTPUTS = {"P9_14": Pad(0x048, 6, 0), "P9_16": Pad(0x04C, 6, 1)}
PWM_DEVICE = "48302200.pwm"
UART4 = {"P9_11": Pad(0x070, 6, input=True), "P9_13": Pad(0x074, 6)}
COMPASS_BUS = "dev/i2c-2"
COMPASS_PINS = {"SCL": "P9_19", "SDA": "P9_20"}

# Each eQEP unit's A and B inputs, in order of preference.
EQEP_INPUTS = (
    (2, {"P8_12": Pad(0x030, 4, input=True), "P8_11": Pad(0x034, 4, input=True)}),
    (0, {"P9_42": Pad(0x1A0, 1, input=True), "P9_27": Pad(0x1A4, 1, input=True)}),
    (1, {"P8_35": Pad(0x0D0, 2, input=True), "P8_33": Pad(0x0D4, 2, input=True)}),
    (2, {"P8_41": Pad(0x0B0, 3, input=True), "P8_42": Pad(0x0B4, 3, input=True)}),
)
EQEP_DEVICES = {"eqep0": "48300180.counter", "eqep1": "48302180.counter", "eqep2": "48304180.counter"}
# The LCD's data pins: HDMI drives them, and they are sampled as the boot mode at reset.
BOOT_MODE_PINS = tuple(f"P8_{number}" for number in range(31, 47))

# Pins that no other part can use.
GPIO_INPUTS = {
    pin: Pad(offset, 7, 32 * bank + line, input=True)
    for pin, (offset, bank, line) in {
        "P8_26": (0x07C, 1, 29),
        "P8_7": (0x090, 2, 2),
        "P8_8": (0x094, 2, 3),
        "P8_9": (0x09C, 2, 5),
        "P8_10": (0x098, 2, 4),
        "P8_13": (0x024, 0, 23),
        "P8_14": (0x028, 0, 26),
        "P8_17": (0x02C, 0, 27),
        "P8_18": (0x08C, 2, 1),
        "P8_19": (0x020, 0, 22),
        "P9_12": (0x078, 1, 28),
        "P9_23": (0x044, 1, 17),
    }.items()
}
GPIO_DEVICES = ("44e07000.gpio", "4804c000.gpio", "481ac000.gpio")

PRU_DEVICES = ("4a334000.pru", "4a338000.pru")
FIRST_EVENT = 20  # channel n raises this + n; TI's kernels reserve 16 to 19 for rpmsg
INTERRUPT_DEVICES = tuple(f"sonarbench-{name}" for name in (*SONARS, "sixth"))  # by channel

_DEFAULT_PINS = [*((mount.trigger, mount.echo) for mount in Car().sonars.values()), ("P9_25", "P9_42")]


def get_channels(car: Car) -> list[Channel]:
    """Return the five or six channels of `car`, with free pins for each sonar that names none.

    A sonar of the default car always has the same channel, so that its jumpers stay the same.

    Raises:
        InvalidValueError: A pin is invalid or reused, or PRU0 has too few.
    """
    if len(car.sonars) > len(CHANNEL_JUMPERS):
        raise InvalidValueError(
            f"{len(car.sonars)} sonars need {2 * len(car.sonars)} pins, but PRU0 has "
            f"{len(PRU0_OUTPUTS | PRU0_INPUTS)}, for {len(CHANNEL_JUMPERS)} sonars; "
            "this car can only be simulated",
            ("sonars",),
        )
    names = [*SONARS, ""][: max(len(car.sonars), len(SONARS))]
    free_indices = [index for index, name in enumerate(names) if name not in car.sonars]
    for index, name in zip(free_indices, (name for name in car.sonars if name not in SONARS), strict=False):
        names[index] = name
    requests = [
        _PinRequest(("sonars", name, role), getattr(car.sonars[name], role), valid_pads, default_pin)
        for name, default_pins in zip(names, _DEFAULT_PINS, strict=False)
        if name in car.sonars
        for role, valid_pads, default_pin in zip(
            ("trigger", "echo"), (PRU0_OUTPUTS, PRU0_INPUTS), default_pins, strict=True
        )
    ]
    for key, servo in (("left_servo", car.left_servo), ("right_servo", car.right_servo)):
        requests.append(_PinRequest((key, "pin"), servo.pin, PWM_OUTPUTS, ""))
    pins = _allocate_pins(requests)
    return [
        Channel(
            name, pins.get(("sonars", name, "trigger"), ""), pins.get(("sonars", name, "echo"), ""), jumper
        )
        for name, jumper in zip(names, CHANNEL_JUMPERS, strict=False)
    ]


def get_sonar_bits(car: Car) -> list[SonarBits | None]:
    """Return each channel's R30 and R31 bits, or None for a channel on which `car` has no sonar."""
    return [
        SonarBits(channel.trigger_bit, channel.echo_bit) if channel.is_wired else None
        for channel in get_channels(car)
    ]


def map_to_bench(car: Car, bench_channels: Sequence[Channel]) -> list[Channel]:
    """Return `bench_channels`, renamed so that each sonar of `car` has a wired one, by name if possible."""
    wired_names = [channel.name for channel in bench_channels if channel.is_wired]
    if len(car.sonars) > len(wired_names):
        reason = f". {_BENCH_LIMIT_REASON}" if len(car.sonars) > len(JUMPERS) else ""
        raise BenchError(
            f"the car has {len(car.sonars)} sonars, but the bench is wired for {len(wired_names)}: "
            f"{', '.join(wired_names)}{reason}"
        )
    new_names: dict[str, str] = {}
    all_names = [channel.name for channel in bench_channels]
    for names, candidates in ((car.sonars, wired_names), (car.sonar_names, all_names)):
        new_names |= {
            name: name
            for name in names
            if name in candidates and name not in new_names and name not in new_names.values()
        }
        unmapped_names = [name for name in names if name not in new_names.values()]
        new_names |= zip([name for name in candidates if name not in new_names], unmapped_names, strict=False)
    old_names = {name: "" if name in new_names.values() else name for name in all_names}
    return [channel._replace(name=(old_names | new_names)[channel.name]) for channel in bench_channels]


def require_real_bench_pins(car: Car) -> None:
    """Raise `InvalidValueError` unless a real bench can be wired for `car`."""
    if len(get_channels(car)) > len(JUMPERS):
        raise InvalidValueError(f"the car has {len(car.sonars)} sonars. {_BENCH_LIMIT_REASON}", ("sonars",))


def get_car_pads(car: Car) -> dict[str, Pad]:
    """Return the pad of each sonar and servo pin. Raise `InvalidValueError` as `get_channels` does."""
    pads: dict[str, Pad] = {}
    for channel in get_channels(car):
        if channel.is_wired:
            pads |= {channel.trigger: PRU0_OUTPUTS[channel.trigger], channel.echo: PRU0_INPUTS[channel.echo]}
    return pads | {servo.pin: PWM_OUTPUTS[servo.pin] for servo in (car.left_servo, car.right_servo)}


class _PinRequest(NamedTuple):
    key: KeyPath
    pin: str  # empty if any valid pin will do
    valid_pads: dict[str, Pad]
    default_pin: str


def _allocate_pins(requests: Sequence[_PinRequest]) -> dict[KeyPath, str]:
    pins: dict[KeyPath, str] = {}
    for key, pin, valid_pads, _ in requests:
        if pin or valid_pads is PWM_OUTPUTS:
            if pin not in valid_pads:
                message = f"{_format_key(key)} can't be {pin}; the valid pins are {', '.join(valid_pads)}"
                raise InvalidValueError(message, key)
            if other_keys := [other_key for other_key in pins if pins[other_key] == pin]:
                raise InvalidValueError(
                    f"{pin} is both {_format_key(other_keys[0])} and {_format_key(key)}", key
                )
            pins[key] = pin
    for key, _, _, default_pin in requests:
        if default_pin not in pins.values():
            pins.setdefault(key, default_pin)
    for key, _, valid_pads, _ in requests:
        if key not in pins:
            free_pins = [pin for pin in valid_pads if pin not in pins.values()]
            if not free_pins:
                message = f"no pin is free for {_format_key(key)}; the valid pins are {', '.join(valid_pads)}"
                raise InvalidValueError(message, key)
            # A bidirectional pin is taken last, because a later request may have no other.
            pins[key] = min(free_pins, key=lambda pin: pin in _BIDIRECTIONAL_PIN_BITS)
    return pins


def _format_key(key: KeyPath) -> str:
    return ".".join(map(str, key))
