"""The device tree overlay, which assigns the pins to their devices, and routes PRU events to Linux."""

import hashlib
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from firmware import bootloader, pins
from firmware.drivers.platform_io import Machine
from firmware.drivers.registry import allocate_connections
from firmware.pins import Pad
from hal import Car
from hal.errors import BenchError

OVERLAY_NAME = "SONARBENCH-00A0"
STAMP_PATH = Path("proc/device-tree/chosen/overlays") / OVERLAY_NAME
PINMUX_ADDRESS = 0x44E10800
PAD_VALUES_PATH = Path(f"sys/kernel/debug/pinctrl/{PINMUX_ADDRESS:x}.pinmux-pinctrl-single/pins")

_INPUT_PULL_DOWN = 0x20  # the pad's default pull-down, so that a disconnected echo reads low
_INPUT_PULL_UP = 0x30  # a serial line idles high; a switch or an open-collector encoder pulls low
_MODE_MASK = 0x07
_CHANNEL_AND_HOST = 4  # TI's kernels reserve 2 and 3 for rpmsg


class _PinGroup(NamedTuple):
    devices: tuple[str, ...]  # labels to enable; the last one owns the pads
    pads: dict[str, Pad]
    pull_up_pins: frozenset[str] = frozenset()


def compute_stamp(car: Car, is_bench: bool) -> str:
    """Return the text that the overlay stores at `STAMP_PATH` to identify its pin configuration."""
    return f"{'bench' if is_bench else 'car'} {_hash_pads(car, has_sensors=not is_bench)}"


def uses_video_pins(car: Car, is_bench: bool) -> bool:
    """Return whether the overlay conflicts with HDMI."""
    groups = _get_pin_groups(car, is_bench).values()
    return any(pin in pins.BOOT_MODE_PINS for group in groups for pin in group.pads)


def require_overlay(machine: Machine, car: Car, is_bench: bool) -> None:
    """Raise `BenchError` unless the board booted with an overlay that configures the pins of `car`."""
    hint = f"run `python -m hil deploy USER@HOST{'' if is_bench else ' --on-car'}`, and reboot the board"
    try:
        actual_stamp = (machine.root / STAMP_PATH).read_text().rstrip("\0")
    except FileNotFoundError:
        cause = bootloader.describe_missing_overlay(machine.root, hint)
        raise BenchError(f"the sonarbench overlay isn't loaded: {cause}") from None
    kind, _, pad_hash = actual_stamp.partition(" ")
    if kind == "car" and is_bench:
        raise BenchError(f"the overlay was built for a car, which leaves PRU1 no pins: {hint}")
    if pad_hash != _hash_pads(car, has_sensors=not is_bench):
        raise BenchError(f"the overlay was built for other pins: with this car's scenario, {hint}")


def list_pad_values(car: Car, is_bench: bool) -> list[tuple[str, int, int]]:
    """Return (pin, register offset, value) for each pad that the overlay configures."""
    return [entry for group in _get_pin_groups(car, is_bench).values() for entry in _list_group_values(group)]


def require_pad_values(machine: Machine, car: Car, is_bench: bool) -> None:
    """Raise `BenchError` unless the pad registers have the overlay's values, which HDMI may prevent."""
    path = machine.root / PAD_VALUES_PATH
    try:
        registers = re.findall(r"\b([0-9a-f]{8}) ([0-9a-f]{8}) pinctrl-single", path.read_text())
    except OSError as error:
        raise BenchError(f"can't read {path}: {error.strerror}; this needs root and debugfs") from None
    actual_values = {int(address, 16) - PINMUX_ADDRESS: int(value, 16) for address, value in registers}
    if mismatches := [
        f"{pin} is {actual_values.get(offset, 0):#04x}, not {expected_value:#04x}"
        for pin, offset, expected_value in list_pad_values(car, is_bench)
        if actual_values.get(offset) != expected_value
    ]:
        raise BenchError(
            f"the overlay is loaded, but its pins aren't configured: {'; '.join(mismatches)}. Connect "
            "nothing to them: HDMI or another overlay may hold them, which `dmesg | grep pinctrl` shows"
        )


def generate_overlay_source(car: Car, is_bench: bool, pinctrl_cells: int) -> str:
    """Return the overlay source for a car or a bench, where the base tree has `pinctrl_cells` cells."""
    if is_bench:
        pins.require_real_bench_pins(car)
    groups = _get_pin_groups(car, is_bench)
    pin_names = [pin for group in groups.values() for pin in group.pads]
    pin_names += [pins.SECOND_PINMUX_NODES[pin] for pin in pin_names if pin in pins.SECOND_PINMUX_NODES]
    disabled_nodes = "".join(
        f'\t{pin[:3]}{pin[3:]:0>2}_pinmux {{ status = "disabled"; }};\n' for pin in pin_names
    )
    if any(pin in pins.GPIO_INPUTS for pin in pin_names):  # it holds every GPIO line, even a disabled one
        disabled_nodes += '\tcape-universal { status = "disabled"; };\n'
    parents = dict.fromkeys(device for group in groups.values() for device in group.devices[:-1])
    enabled_nodes = "".join(f'&{device} {{ status = "okay"; }};\n' for device in parents)
    return f"""\
// Made by `python -m firmware overlay`, for a {"bench" if is_bench else "car"}.
/dts-v1/;
/plugin/;

&{{/chosen}} {{
\toverlays {{ {OVERLAY_NAME} = "{compute_stamp(car, is_bench)}"; }};
}};

// cape-universal would claim these pins first.
&ocp {{
{disabled_nodes}}};

&am33xx_pinmux {{
{"".join(_format_pin_group(name, group, pinctrl_cells) for name, group in groups.items())}}};

{enabled_nodes}{"".join(_format_device_node(group.devices[-1], name) for name, group in groups.items())}
&{{/}} {{
{"".join(map(_format_interrupt_node, range(len(pins.get_channels(car)))))}}};
"""


def compile_overlay(source: str) -> bytes:
    try:
        process = subprocess.run(
            ["dtc", "-@", "-O", "dtb", "-"], input=source.encode(), capture_output=True, check=False
        )
    except FileNotFoundError:
        raise BenchError("dtc isn't installed; on Debian it is in device-tree-compiler") from None
    if process.returncode:
        raise BenchError(f"dtc failed to compile the overlay:\n{process.stderr.decode(errors='replace')}")
    return process.stdout


def _hash_pads(car: Car, has_sensors: bool) -> str:
    pads = pins.get_car_pads(car)
    for connection in allocate_connections(car).values() if has_sensors else ():
        pads |= connection.pads
    return hashlib.sha256(repr(sorted(pads.items())).encode()).hexdigest()[:8]


def _get_pin_groups(car: Car, is_bench: bool) -> dict[str, _PinGroup]:
    pads = pins.get_car_pads(car)
    pwm_pads = {pin: pad for pin, pad in pads.items() if pin in pins.PWM_OUTPUTS}
    pru_pads = {pin: pad for pin, pad in pads.items() if pin not in pwm_pads}
    groups = {}
    if is_bench:  # the other sensors' signals come over the link, and PRU1 needs some of their pins
        pru_pads |= pins.PRU1_INPUTS | pins.PRU1_OUTPUTS
        groups["uart"] = _PinGroup(("uart4",), pins.UART4, frozenset(pins.UART4))
    gpio_pads: dict[str, Pad] = {}  # a GPIO pad has no device of its own, so the PRUs' device owns it
    for name, (_, sensor_pads, devices) in ({} if is_bench else allocate_connections(car)).items():
        if devices:
            groups[name] = _PinGroup(devices, dict(sensor_pads), frozenset(sensor_pads))
        else:
            gpio_pads |= sensor_pads
    return {
        "pru": _PinGroup(("pruss_tm", "pruss"), pru_pads | gpio_pads, frozenset(gpio_pads)),
        "pwm": _PinGroup(("epwmss1", "ehrpwm1"), pwm_pads),
        **groups,
    }


def _list_group_values(group: _PinGroup) -> list[tuple[str, int, int]]:
    entries = []
    second_pads = [(pin, pad) for pin, pad in pins.SECOND_PADS.items() if pin in group.pads]
    for pin, pad in (*group.pads.items(), *second_pads):
        setting = (_INPUT_PULL_UP if pin in group.pull_up_pins else _INPUT_PULL_DOWN) if pad.input else 0
        entries.append((pin, pad.offset, setting | pad.mode))
    return entries


def _format_pin_group(name: str, group: _PinGroup, pinctrl_cells: int) -> str:
    lines = []
    for pin, offset, value in _list_group_values(group):
        cells = f"{value:#04x}" if pinctrl_cells == 1 else f"{value & ~_MODE_MASK:#04x} {value & _MODE_MASK}"
        lines.append(f"\t\t\t{offset:#05x} {cells}  // {pin}\n")
    label = f"sonarbench_{name}_pins"
    body = f"\t\tpinctrl-single,pins = <\n{''.join(lines)}\t\t>;\n"
    return f"\t{label}: {label.replace('_', '-')} {{\n{body}\t}};\n"


def _format_device_node(device: str, group: str) -> str:
    return (
        f'&{device} {{\n\tstatus = "okay";\n\tpinctrl-names = "default";\n'
        f"\tpinctrl-0 = <&sonarbench_{group}_pins>;\n}};\n"
    )


def _format_interrupt_node(index: int) -> str:
    """A UIO device has one interrupt, so each sonar has a device."""
    return (
        f'\t{pins.INTERRUPT_DEVICES[index]} {{\n\t\tcompatible = "uio";\n'
        "\t\tinterrupt-parent = <&pruss_intc>;\n"
        f"\t\tinterrupts = <{pins.FIRST_EVENT + index} {_CHANNEL_AND_HOST} {_CHANNEL_AND_HOST}>;\n\t}};\n"
    )
