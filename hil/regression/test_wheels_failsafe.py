"""The failsafe, measured on the emulated ePWM's pins with no Linux process."""

from functools import partial

import pytest

from firmware.drivers.servos import PERIOD_NS
from firmware.pru import layout
from firmware.pru.layout import Failsafe, Schedule
from hil.bench import Bench
from hil.pru import CYCLES_PER_US, bus
from hil.pru.devices.epwm import EPWM_REGISTERS
from hil.pru.pin_names import PWM_PIN_NAMES
from hil.pru.state import NS_PER_CYCLE, WORD_MASK
from hil.regression.checks import fail_test
from hil.regression.firmware_rig import PULSE_KINDS, FirmwareRig, Pulse, read_emulated_firmware
from hil.virtual.beaglebone.pwm import KernelPwmDriver, PwmState

_CYCLES_PER_MS = 1000 * CYCLES_PER_US
_MIN_STOP_MS, _MAX_STOP_MS = 470, 600  # from the last command to the end of the last pulse
_MAX_REPEAT_MS = 60
_WIDTHS_NS = 1_700_000, 1_300_000
_WIDTH_TOLERANCE_NS = 320  # one count


class _ServoRig(FirmwareRig):
    """Also programs the PWM as Linux does, and checks that every pulse has its full width."""

    def __init__(self, bench: Bench) -> None:
        super().__init__(read_emulated_firmware(bench), bench.seed)
        if not self.has_failsafe:
            fail_test("the firmware has no failsafe, so the wheels keep turning if Linux hangs")
        self._rise_cycles, self._fall_cycles = [0, 0], [0, 0]
        for channel, pin in enumerate(PWM_PIN_NAMES):
            self.pruss.add_edge_callback(pin, partial(self._record_edge, channel))
        self.pwm_driver = KernelPwmDriver(self.pruss.pwm)
        self.set_pwm_enabled(True)

    @property
    def stop_count(self) -> int:
        return self.ram[layout.SCHEDULE_BLOCK + Failsafe.STOPS]

    def set_pwm_enabled(self, is_enabled: bool) -> None:
        for channel, width_ns in enumerate(_WIDTHS_NS):
            self.pwm_driver.apply_state(channel, PwmState(PERIOD_NS, width_ns, is_enabled))

    def restart_pwm(self) -> None:
        self.set_pwm_enabled(False)
        self.set_pwm_enabled(True)

    def send_command(self, value: int) -> int:
        """Write `value` to COMMAND, and return the cycle."""
        self.write_word(layout.SCHEDULE_BLOCK + Failsafe.COMMAND, value)
        return self.pruss.cycles

    def run_milliseconds(self, duration_ms: float) -> None:
        self.run_cycles(round(duration_ms * _CYCLES_PER_MS))

    def check_last_pulses(self, start_cycle: int, min_ms: float, max_ms: float, context: str) -> None:
        for pin, rise_cycle, fall_cycle in zip(
            PWM_PIN_NAMES, self._rise_cycles, self._fall_cycles, strict=True
        ):
            last_high_cycle = fall_cycle if fall_cycle > rise_cycle else self.pruss.cycles
            if not min_ms <= (elapsed_ms := (last_high_cycle - start_cycle) / _CYCLES_PER_MS) <= max_ms:
                fail_test(
                    f"the last pulse on {pin} ends {elapsed_ms:.0f} ms after {context}, "
                    f"not {max(min_ms, 0):g} to {max_ms:g} ms"
                )

    def check_pulses_continue(self, duration_ms: float, context: str) -> None:
        start_cycle, stop_count = self.pruss.cycles, self.stop_count
        self.run_milliseconds(duration_ms)
        self.check_last_pulses(start_cycle, duration_ms - 21, duration_ms, context)
        if self.stop_count != stop_count:
            fail_test(f"STOPS changed within {duration_ms:g} ms after {context}")

    def _record_edge(self, channel: int, cycle: int, level: bool) -> None:
        (self._rise_cycles if level else self._fall_cycles)[channel] = cycle
        width_ns = NS_PER_CYCLE * (cycle - self._rise_cycles[channel])
        if not level and abs(width_ns - _WIDTHS_NS[channel]) > _WIDTH_TOLERANCE_NS:
            fail_test(
                f"a pulse on {PWM_PIN_NAMES[channel]} lasts {width_ns / 1000:.1f} µs, not "
                f"{_WIDTHS_NS[channel] / 1000:g} µs: a truncated pulse is a command for full speed"
            )


def test_failsafe_stops_pulses_in_each_phase_without_truncation(bench: Bench) -> None:
    rig = _ServoRig(bench)
    for index, phase_ms in enumerate((0, 0.5, 1.5, 7, 12), 1):
        rig.run_milliseconds(phase_ms)
        rig.ping_channel(0, Pulse(100, 116))  # restarts the idle period, in this phase of the PWM
        rig.ram[layout.SCHEDULE_BLOCK + Failsafe.STOPS] = WORD_MASK - 5
        stop_count, command_cycle = rig.stop_count, rig.send_command(index)
        rig.run_milliseconds(700)
        rig.check_last_pulses(command_cycle, _MIN_STOP_MS, _MAX_STOP_MS, "the last command")
        if not 17 <= (increment := rig.stop_count - stop_count & WORD_MASK) <= 21:
            fail_test(f"STOPS increased by {increment} in the 20 idle periods after the failsafe's timeout")
        rig.send_command(0)
        rig.run_milliseconds(20)
        rig.restart_pwm()
        rig.run_milliseconds(20)
    rig.check_idle(1)


@pytest.mark.parametrize("tick_us", [30_000, 200_000])
def test_failsafe_stops_pulses_while_pinging(bench: Bench, tick_us: int) -> None:
    """The command arrives at the start of the longest ping. Readings and slots must stay exact."""
    rig = _ServoRig(bench)
    rig.tick_us = tick_us
    rig.write_word(layout.SCHEDULE_BLOCK + Schedule.TICK_NS, 1000 * tick_us)
    command_cycle = rig.pruss.cycles + 10 * CYCLES_PER_US
    rig.pruss.schedule(command_cycle, partial(rig.send_command, 1))
    rig.run_schedule([Pulse()] * (600_000 // tick_us) + [*PULSE_KINDS])
    rig.check_last_pulses(command_cycle, _MIN_STOP_MS, _MAX_STOP_MS, "the last command")


@pytest.mark.parametrize("tick_us", [30_000, 200_000])
def test_failsafe_is_polled_every_30_ms_while_pinging(bench: Bench, tick_us: int) -> None:
    rig = _ServoRig(bench)
    rig.write_word(layout.SCHEDULE_BLOCK + Schedule.TICK_NS, 1000 * tick_us)
    rig.send_request(0, free=1)
    rig.run_milliseconds(0.1)
    for value in range(1, 15):
        rig.send_command(value)
        rig.run_milliseconds(30.03)
        if rig.ram[layout.SCHEDULE_BLOCK + Failsafe.SEEN] != value:
            fail_test(f"COMMAND wasn't copied to SEEN within 30 ms, with a tick of {tick_us} µs")


def test_failsafe_is_inactive_while_commands_arrive_or_disarmed(bench: Bench) -> None:
    rig = _ServoRig(bench)
    rig.check_pulses_continue(4400, "start-up, with no command")
    for value in (1, 2, 2**8 + 2, 2**16, 2**31, 2**31 + 2**24, WORD_MASK, 1, 2**24, 2**24 + 1, 2, 1):
        rig.send_command(value)
        rig.check_pulses_continue(450, f"COMMAND became {value:#x}")
        if (seen := rig.ram[layout.SCHEDULE_BLOCK + Failsafe.SEEN]) != value:
            fail_test(f"SEEN is {seen:#x}, but COMMAND is {value:#x}")
    rig.send_command(0)
    rig.check_pulses_continue(4400, "the failsafe was disarmed")


def test_failsafe_repeats_stop_until_next_command(bench: Bench) -> None:
    """A process that resumes may enable the PWM for a stale command, in any phase of the timer."""
    rig = _ServoRig(bench)
    rig.send_command(2**24)
    for _ in range(8):
        rig.run_milliseconds(607)
        enable_cycle = rig.pruss.cycles
        rig.restart_pwm()
        rig.run_milliseconds(100)
        rig.check_last_pulses(enable_cycle, -10_000, _MAX_REPEAT_MS, "the PWM was enabled with no command")


def test_failsafe_changes_only_actions_and_standby(bench: Bench) -> None:
    def read_settings() -> dict[str, int]:
        names = {offset: register[0] for offset, register in EPWM_REGISTERS.items()}
        return {names[offset]: rig.pruss.pwm.read_halfword(offset) for offset in names}

    rig = _ServoRig(bench)
    settings = read_settings() | {"AQCTLA": 0x010, "AQCTLB": 0x100}  # only the actions that end a pulse
    rig.send_command(1)
    rig.run_milliseconds(600)
    for name, value in read_settings().items():
        if value != settings[name] and name != "TBCNT":
            fail_test(f"after a failsafe stop, the ePWM's {name} is {value:#x}, not {settings[name]:#x}")
    if (system_config := rig.pruss.state.config[bus.SYSCFG]) != 0x1A & ~bus.STANDBY_INIT:
        fail_test(
            f"SYSCFG is {system_config:#x}: only STANDBY_INIT must be cleared from its reset value, 0x1a"
        )


def test_failsafe_does_not_access_unclocked_pwm(bench: Bench) -> None:
    rig = _ServoRig(bench)
    rig.set_pwm_enabled(False)
    stop_count = rig.stop_count
    rig.send_command(1)
    rig.run_milliseconds(700)  # the emulator stops the core at such an access
    if rig.stop_count != stop_count:
        fail_test("STOPS changed while the PWM's clock was disabled")
    rig.ping_channel(0, PULSE_KINDS[0])
