"""The register writes with which Linux 6.1's `pwm-tiehrpwm` driver applies a channel's sysfs attributes."""

from typing import NamedTuple

from hil.pru.devices import epwm
from hil.pru.devices.epwm import Epwm
from hil.pru.state import NS_PER_CYCLE

_NS_PER_CLOCK = NS_PER_CYCLE * epwm.CYCLES_PER_CLOCK
_PRESCALER_MASK = 7 << epwm.CLKDIV_SHIFT | 7 << epwm.HSPCLKDIV_SHIFT
_PRESCALER_SETTINGS = range(0, _PRESCALER_MASK + 1, 1 << epwm.HSPCLKDIV_SHIFT)  # in the driver's order


class PwmState(NamedTuple):
    """A channel's sysfs attributes, with times in nanoseconds. Only normal polarity is modelled."""

    period: int = 0
    duty_cycle: int = 0
    enable: int = 0


class KernelPwmDriver:
    def __init__(self, device: Epwm) -> None:
        self._device = device
        self._states = [PwmState(), PwmState()]
        self._is_runtime_suspend_allowed = True
        self._configured_period = self._divider = 0

    def apply_state(self, channel: int, state: PwmState) -> None:
        """As in the kernel, an unchanged `state` writes no register, and neither does a disabled channel."""
        previous_state, self._states[channel] = self._states[channel], state
        if state == previous_state:
            return
        if state.enable:
            if not previous_state.enable:
                self._update_clocks()
            self._configure_channel(channel, state)
            if not previous_state.enable:
                self._enable_channel(channel)
        elif previous_state.enable:
            for load_mode in (epwm.LOAD_AT_ZERO, epwm.LOAD_IMMEDIATELY):
                self._write_force(channel, epwm.CLEAR, load_mode)
            self._update_clocks()

    def set_power_control(self, value: str) -> None:
        """Apply the device's `power/control`: "on" keeps its clock enabled, and "auto" doesn't."""
        self._is_runtime_suspend_allowed = value == "auto"
        self._update_clocks()

    def _update_clocks(self) -> None:
        is_enabled = any(state.enable for state in self._states)
        self._device.set_clocks(is_enabled or not self._is_runtime_suspend_allowed, is_enabled)

    def _configure_channel(self, channel: int, state: PwmState) -> None:
        if state.period != self._configured_period:  # the kernel also rewrites unchanged values
            clock_count = state.period // _NS_PER_CLOCK
            prescaler = next(
                setting
                for setting in _PRESCALER_SETTINGS
                if epwm.compute_clock_divider(setting) > clock_count // 0xFFFF
            )
            self._configured_period, self._divider = state.period, epwm.compute_clock_divider(prescaler)
            self._device.write_halfword(epwm.TBCTL, prescaler, _PRESCALER_MASK | epwm.PERIOD_IS_IMMEDIATE)
            self._device.write_halfword(epwm.TBPRD, clock_count // self._divider)
            self._device.write_halfword(epwm.TBCTL, 0, epwm.COUNTER_MODE_MASK)
        compare_count = state.duty_cycle // _NS_PER_CLOCK // self._divider
        self._device.write_halfword((epwm.CMPA, epwm.CMPB)[channel], compare_count)

    def _enable_channel(self, channel: int) -> None:
        self._write_force(channel, 0, epwm.LOAD_AT_ZERO)
        actions = {
            epwm.ZERO_SHIFT: epwm.SET,
            epwm.PERIOD_SHIFT: epwm.SET,
            epwm.COMPARE_SHIFTS[channel]: epwm.CLEAR,
        }
        self._device.write_halfword(
            (epwm.AQCTLA, epwm.AQCTLB)[channel],
            sum(action << shift for shift, action in actions.items()),
            sum(3 << shift for shift in actions),
        )

    def _write_force(self, channel: int, force: int, load_mode: int) -> None:
        self._device.write_halfword(
            epwm.AQSFRC, load_mode << epwm.FORCE_LOAD_SHIFT, 3 << epwm.FORCE_LOAD_SHIFT
        )
        self._device.write_halfword(epwm.AQCSFRC, force << 2 * channel, 3 << 2 * channel)
