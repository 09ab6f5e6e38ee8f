"""The layout of the PRUs' shared RAM, for Python and, through `generate_c_header`, for the assembly.

Every field is a 32-bit word. Offsets are in words in Python and in bytes in the assembly. Each program has a
block, which starts with a `Header` and has a channel for each sonar. The assembly accesses adjacent fields in
one burst, so their order matters.

The hash in every ELF file covers layout.h, so changing that header invalidates users' builds. schedule.h is
hashed only by the programs that include it.
"""

from typing import get_args

from firmware import pins
from hal import DEADLINE_US, LONGEST_ECHO_US, SONARS, TICK_US, Status

PHYSICAL_ADDRESS = 0x4A310000
PRU_ADDRESS = 0x10000
SIZE = 12 * 1024
TIMER_ADDRESS = 0x4A32E000  # the IEP's first register, which enables it

VERSION = 1
SONAR_MAGIC = 0x534F0000 + VERSION  # "SO"
STIMULUS_MAGIC = 0x53540000 + VERSION  # "ST"

SONAR_BLOCK = 0
STIMULUS_BLOCK = 64
SCHEDULE_BLOCK = 128
BLOCK_WORDS = 64
# For each of PRU1's channels, the nanoseconds between the edges that follow its first two. 0 ends a list.
EDGE_LIST_BLOCK, EDGE_LIST_WORDS = 192, 32
STOP_INDEX = 255  # as WHICH; it is neither a channel nor a slot

STATUS_CODES: tuple[Status, ...] = get_args(Status)
HEARTBEAT_NS = 10_000_000
SHORTEST_TRIGGER_NS = 9_850  # the data sheet's 10 µs, minus PRU1's polling error
FOREVER_NS = 0xFFFFFFFF
FAILSAFE_TIMEOUT_NS = 500_000_000  # two commands can be almost two of the longest ticks apart


class Header:
    NONCE = 0  # written by the host before the start; the only word that the program does not clear
    MAGIC = 1
    STARTED = 2  # a copy of NONCE, written once the block is ready
    HEARTBEAT = 3
    REQUEST = 4  # the host changes this after it has written the request's other words
    ANSWERED = 5  # a copy of REQUEST, written as the acknowledgement


class Sonar:
    WHICH = 6  # the channel to ping or, with FREE, the first slot of the `Schedule`; out of range, it stops
    FREE = 7  # nonzero: ping one channel per slot, in the order of the `Schedule`
    PINGS = 8  # count of pings completed since the start
    CHANNELS = 9


class SonarChannel:
    TRIGGER_MASK = 0  # written by the host: a bit of R30, or 0 for an absent sonar
    ECHO_MASK = 1
    SEQUENCE = 2  # odd while the rest is being written
    NUMBER = 3  # the value of PINGS before this ping
    STATUS = 4
    DELAY_US = 5
    WIDTH_US = 6
    TIME_NS = 7  # the timer at the trigger's falling edge
    SIZE = 8


class Schedule:
    """The sonar program initializes this for the default car, and reads it at each request."""

    STARTED = 0  # a copy of NONCE. A program that doesn't write it supports only the default car's schedule.
    TICK_NS = 1
    TIMEOUT_NS = 2  # from the trigger's falling edge
    TIMEOUT_US = 3
    LENGTH = 4
    ORDER = 5  # the channel of each slot


class Failsafe:
    """In the schedule's block. The sonar program stops the servos' pulses when COMMAND stops changing."""

    STARTED = 40  # a copy of NONCE. A program that doesn't write it has no failsafe.
    COMMAND = 41  # written by the host at each wheel command: a value other than SEEN, or 0 to disarm
    SEEN = 42  # a copy of COMMAND
    STOPS = 43  # incremented after each write that stops the pulses. The host must then restart them.


class Stimulus:
    LOWER = 6  # a request cancels the pulses on these bits of R30
    RAISE = 7  # and then holds these bits high
    WATCH = 8  # nonzero: after each pulse, check PRU0's record for torn writes
    TORN = 9  # count of record changes under an even, unchanged sequence number
    LEVELS = 10  # the trigger pins, as bits of R31
    CHANNELS = 11


class StimulusChannel:
    DELAY_NS = 0  # written by the host: from each valid trigger to the first edge of the response
    WIDTH_NS = 1  # from there to the second edge; 0 for no response
    SEQUENCE = 2
    TRIGGERS = 3
    SHORT = 4  # count of triggers too short to get an echo
    TRIGGER_NS = 5  # the last trigger's width
    TIME_NS = 6  # the timer at its falling edge
    SIZE = 7


def generate_c_header() -> str:
    """Return the text of layout.h, which the assembly includes."""
    symbols = {
        "SONAR_BLOCK": PRU_ADDRESS + 4 * SONAR_BLOCK,
        "STIMULUS_BLOCK": PRU_ADDRESS + 4 * STIMULUS_BLOCK,
        "BLOCK_SIZE": 4 * BLOCK_WORDS,
        "SONAR_MAGIC": SONAR_MAGIC,
        "STIMULUS_MAGIC": STIMULUS_MAGIC,
        "FIRST_EVENT": pins.FIRST_EVENT,
        "SLOT_US": TICK_US,
        "DEADLINE_US": DEADLINE_US,
        "LONGEST_ECHO_US": LONGEST_ECHO_US,
        "HEARTBEAT_NS": HEARTBEAT_NS,
        "SHORTEST_TRIGGER_NS": SHORTEST_TRIGGER_NS,
        "FOREVER_NS": FOREVER_NS,
    }
    symbols |= {f"STATUS_{status.upper()}": code for code, status in enumerate(STATUS_CODES)}
    structures = {"HEADER": Header, "SONAR": Sonar, "CHANNEL": SonarChannel}
    for prefix, structure in (structures | {"STIMULUS": Stimulus, "PLAYED": StimulusChannel}).items():
        symbols |= _get_byte_offsets(prefix, structure)
    for index, name in enumerate(SONARS):
        symbols[f"TRIGGER_BIT_{index}"] = pins.PRU1_INPUTS[pins.JUMPERS[name].trigger].bit
        symbols[f"ECHO_BIT_{index}"] = pins.PRU1_OUTPUTS[pins.JUMPERS[name].echo].bit
    symbols["TRIGGER_BITS"] = sum(1 << pad.bit for pad in pins.PRU1_INPUTS.values())
    return _format_definitions(symbols)


def generate_schedule_header() -> str:
    """Return the text of schedule.h, which has all that layout version 1 lacks."""
    return _format_definitions(
        {
            "SCHEDULE_BLOCK": PRU_ADDRESS + 4 * SCHEDULE_BLOCK,
            **_get_byte_offsets("SCHEDULE", Schedule),
            **_get_byte_offsets("FAILSAFE", Failsafe),
            "FAILSAFE_TIMEOUT_NS": FAILSAFE_TIMEOUT_NS,
            "EDGE_LIST_BLOCK": PRU_ADDRESS + 4 * EDGE_LIST_BLOCK,
            "EDGE_LIST_SIZE": 4 * EDGE_LIST_WORDS,
            "CHANNEL_COUNT": len(pins.CHANNEL_JUMPERS),
            "DEFAULT_SLOT_COUNT": len(SONARS),
            "TRIGGER_BIT_5": pins.CHANNEL_JUMPERS[5].trigger_bit,
            "ECHO_BIT_5": pins.CHANNEL_JUMPERS[5].echo_bit,
        }
    )


def _get_byte_offsets(prefix: str, structure: type) -> dict[str, int]:
    return {f"{prefix}_{name}": 4 * offset for name, offset in vars(structure).items() if name.isupper()}


def _format_definitions(symbols: dict[str, int]) -> str:
    return "".join(f"#define {name} {value}\n" for name, value in symbols.items())
