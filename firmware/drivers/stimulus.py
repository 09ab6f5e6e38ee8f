"""Driver for the bench's emulated sonars, whose echoes the firmware on PRU1 generates."""

from itertools import pairwise
from typing import NamedTuple

from firmware import pins
from firmware.drivers.platform_io import Machine
from firmware.drivers.remoteproc import PruProgram
from firmware.pru import layout
from firmware.pru.layout import StimulusChannel
from hal import DEADLINE_US, Ping
from hal.errors import BenchError, FirmwareError
from hal.glitches import compute_edge_times, get_glitches

INFINITE_WIDTH_US = 2_000_000  # a pulse this long or longer never ends
MAX_GLITCHES = (layout.EDGE_LIST_WORDS - 1) // 2  # in one response

_BLOCK_OFFSET, _Fields = layout.STIMULUS_BLOCK, layout.Stimulus
_CHANNEL_OFFSETS = [
    _BLOCK_OFFSET + _Fields.CHANNELS + index * StimulusChannel.SIZE
    for index in range(len(pins.CHANNEL_JUMPERS))
]
_ECHO_MASKS = [1 << jumper.echo_bit for jumper in pins.CHANNEL_JUMPERS]
_TRIGGER_MASKS = [1 << jumper.trigger_bit for jumper in pins.CHANNEL_JUMPERS]


class Trigger(NamedTuple):
    """The pulses that PRU1 has recorded on one trigger wire.

    Attributes:
        total: The pulse count since the firmware started.
        short: The count of those that were too short to get an echo.
        width_ns: The width of the last pulse, accurate to about 100 ns.
        time_ns: The PRUs' timer at the last pulse's falling edge.
        is_high: The wire's current level.
    """

    total: int
    short: int
    width_ns: int
    time_ns: int
    is_high: bool


class StimulusDriver(PruProgram):
    def __init__(self, machine: Machine, elf: bytes, deadline_us: int = DEADLINE_US) -> None:
        try:
            super().__init__(machine, 1, elf, _BLOCK_OFFSET, layout.STIMULUS_MAGIC)
        except FirmwareError as error:
            # PRU0 starts later. From then on it can stall PRU1, through the timer or the shared RAM.
            raise BenchError(str(error)) from None
        self._deadline_us, self._may_be_high = deadline_us, [False] * len(_CHANNEL_OFFSETS)
        for index in range(len(_CHANNEL_OFFSETS) * layout.EDGE_LIST_WORDS):
            self._ram[layout.EDGE_LIST_BLOCK + index] = 0

    def set_response(self, sonar: int, ping: Ping) -> None:
        """Respond to each later trigger of `sonar` with `ping` and its glitches, at most `MAX_GLITCHES`.

        A busy `ping` sets the pin high at once. The pulse may extend past the slot. The next call for the
        same sonar truncates it.
        """
        ram, channel_offset = self._ram, _CHANNEL_OFFSETS[sonar]
        busy, delay_us, width_us = ping
        intervals_ns = [
            min(delay_us, INFINITE_WIDTH_US) * 1000,
            width_us * 1000 if width_us < INFINITE_WIDTH_US else layout.FOREVER_NS,
        ]
        if (glitches := get_glitches(ping)) and (
            edge_times := compute_edge_times(min(delay_us, INFINITE_WIDTH_US), width_us, glitches)
        ):
            intervals_ns = [max(1, round(1000 * (end - start))) for start, end in pairwise([0, *edge_times])]
            intervals_ns[-1] = intervals_ns[-1] if width_us < INFINITE_WIDTH_US else layout.FOREVER_NS
        list_offset = layout.EDGE_LIST_BLOCK + sonar * layout.EDGE_LIST_WORDS
        for offset, interval_ns in enumerate([*intervals_ns[2:], 0], list_offset):
            ram[offset] = interval_ns
        ram[channel_offset + StimulusChannel.DELAY_NS] = intervals_ns[0]
        ram[channel_offset + StimulusChannel.WIDTH_NS] = intervals_ns[1]
        if busy or self._may_be_high[sonar]:
            ram[_BLOCK_OFFSET + _Fields.LOWER] = _ECHO_MASKS[sonar]
            ram[_BLOCK_OFFSET + _Fields.RAISE] = _ECHO_MASKS[sonar] if busy else 0
            self._post_request_and_wait()
        self._may_be_high[sonar] = busy or bool(glitches) or delay_us + width_us >= self._deadline_us

    def read_trigger(self, sonar: int) -> Trigger:
        sequence_offset = _CHANNEL_OFFSETS[sonar] + StimulusChannel.SEQUENCE
        for _ in range(100):
            if snapshot := self._read_record(
                sequence_offset, StimulusChannel.SIZE - StimulusChannel.TRIGGERS
            ):
                total_count, short_count, width_ns, time_ns = snapshot[1]
                is_high = bool(self._ram[_BLOCK_OFFSET + _Fields.LEVELS] & _TRIGGER_MASKS[sonar])
                return Trigger(total_count, short_count, width_ns, time_ns, is_high)
            self._machine.sleep(0.000_001)
        pin = pins.CHANNEL_JUMPERS[sonar].trigger
        raise FirmwareError(f"the trigger on {pin} toggles continuously, or its wire is loose")

    def set_torn_record_detection(self, enabled: bool) -> None:
        """Make PRU1 check for torn records, which suspends its pin handling for 14 µs after each pulse."""
        self._ram[_BLOCK_OFFSET + _Fields.WATCH] = enabled

    @property
    def torn_record_count(self) -> int:
        return self._ram[_BLOCK_OFFSET + _Fields.TORN]
