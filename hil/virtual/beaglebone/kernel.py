"""A fake root file system of the board, with the kernel's side effects of writes to sysfs attributes."""

import errno
import os
from pathlib import Path

from firmware import overlay, pins
from firmware.drivers.platform_io import GpioInput, Machine
from firmware.pru import layout
from hal import Car
from hil.virtual.beaglebone.encoders import EqepUnit
from hil.virtual.beaglebone.gpio import GpioChip, GpioLineRequest

_PWM_CHIP_PATH = f"sys/devices/platform/ocp/48302000.epwmss/{pins.PWM_DEVICE}/pwm/pwmchip3"
_UNUSED_PWM_CHIP_PATH = "sys/devices/platform/ocp/48300000.epwmss/48300100.pwm/pwm/pwmchip0"
_OCP_PATH = "sys/devices/platform/ocp"
_GPIO_CHIP_NAMES = "gpiochip3", "gpiochip0", "gpiochip1"  # by bank
_REMOTE_PROCESSORS = ("wkup_m3", *pins.PRU_DEVICES)  # as on a real board, remoteproc0 isn't a PRU


class FakeMachine(Machine):
    """Models only the files, on the wall clock. Its PRUs accept a program but don't execute it."""

    kind = "virtual"

    def __init__(self, root: Path, car: Car | None = None, channel_name_format: str = "pwm{}") -> None:
        super().__init__(root.absolute())
        self._channel_name_format = channel_name_format  # "pwm-3:{}" on BeagleBoard's older kernels
        for index, name in enumerate(_REMOTE_PROCESSORS):
            self._create_directory(
                f"sys/class/remoteproc/remoteproc{index}", name=name, state="offline", firmware=""
            )
        for chip_path in (_UNUSED_PWM_CHIP_PATH, _PWM_CHIP_PATH):
            self._create_device("sys/class/pwm", chip_path, export="", npwm="2")
            self._create_directory(f"{chip_path}/device/power", control="auto")
        # The kernel numbers counters and GPIO chips in probe order, which is not the hardware's.
        self.eqep_units: dict[str, EqepUnit] = {}  # by device tree label
        for number, (label, device) in enumerate(reversed(pins.EQEP_DEVICES.items())):
            directory = self._create_device(
                "sys/bus/counter/devices", f"{_OCP_PATH}/{device}/counter{number}"
            )
            self.eqep_units[label] = EqepUnit(self._create_directory(directory / "count0"))
        self.gpio_chips = [GpioChip() for _ in pins.GPIO_DEVICES]  # by bank
        for bank, device in enumerate(pins.GPIO_DEVICES):
            self._create_device("sys/bus/gpio/devices", f"{_OCP_PATH}/{device}/{_GPIO_CHIP_NAMES[bank]}")
        self._create_directory("lib/firmware")
        self.load_overlay(car or Car(), is_bench=True)
        with (self._create_directory("dev") / "mem").open("ab") as memory_file:
            memory_file.truncate(layout.TIMER_ADDRESS + 4)  # sparse

    def load_overlay(self, car: Car, is_bench: bool) -> None:
        stamp_path = self._create_directory(overlay.STAMP_PATH.parent) / overlay.STAMP_PATH.name
        stamp_path.write_text(overlay.compute_stamp(car, is_bench) + "\0")
        (self._create_directory(overlay.PAD_VALUES_PATH.parent) / overlay.PAD_VALUES_PATH.name).write_text(
            "".join(
                f"pin {offset // 4} {overlay.PINMUX_ADDRESS + offset:x} {value:08x} pinctrl-single\n"
                for _, offset, value in overlay.list_pad_values(car, is_bench)
            )
        )

    def write_attribute(self, attribute: Path, text: str) -> None:
        directory, value = attribute.parent, text.strip()
        if not attribute.exists():
            raise _build_os_error(errno.EACCES)
        if attribute.name == "export":
            self._export_pwm_channel(directory, int(value))
        elif directory.name == "count0":
            (unit,) = (unit for unit in self.eqep_units.values() if unit.count_directory.samefile(directory))
            unit.write_attribute(attribute.name, value)
        elif attribute.name == "state":
            self._set_remoteproc_state(directory, value)
        elif attribute.name == "firmware" and _read_attribute(directory / "state") == "running":
            raise _build_os_error(errno.EBUSY)
        elif attribute.name in ("period", "duty_cycle", "enable", "polarity"):
            self._set_pwm_attribute(attribute, value)
        else:
            attribute.write_text(f"{value}\n")

    def open_gpio_input(self, chip_path: Path, line: int) -> GpioInput:
        return GpioLineRequest(self.gpio_chips[_GPIO_CHIP_NAMES.index(chip_path.name)], line)

    def start_core(self, core: int, image: bytes) -> None:
        """Load `image` on `core`. A subclass raises `OSError` if the kernel would reject it."""

    def stop_core(self, core: int) -> None: ...

    def _set_remoteproc_state(self, remoteproc_directory: Path, command: str) -> None:
        core = pins.PRU_DEVICES.index(_read_attribute(remoteproc_directory / "name"))
        is_running = _read_attribute(remoteproc_directory / "state") == "running"
        if command == "start" and not is_running:
            firmware_name = _read_attribute(remoteproc_directory / "firmware")
            image = (self.root / "lib/firmware" / firmware_name).read_bytes()
            if not image.startswith(b"\x7fELF"):
                raise OSError(errno.EINVAL, "it isn't an ELF file")
            self.start_core(core, image)
        elif command == "stop" and is_running:
            self.stop_core(core)
        else:
            raise _build_os_error(errno.EBUSY if command == "start" else errno.EINVAL)
        (remoteproc_directory / "state").write_text("offline\n" if is_running else "running\n")

    def _export_pwm_channel(self, chip_directory: Path, channel: int) -> None:
        channel_directory = chip_directory / self._channel_name_format.format(channel)
        if channel_directory.exists():
            raise _build_os_error(errno.EBUSY)
        self._create_directory(channel_directory, period="0", duty_cycle="0", enable="0", polarity="normal")

    def _set_pwm_attribute(self, attribute: Path, value: str) -> None:
        pwm_attributes = {file.name: _read_attribute(file) for file in attribute.parent.iterdir()}
        pwm_attributes[attribute.name] = value
        if not 0 < int(pwm_attributes["period"]) >= int(pwm_attributes["duty_cycle"]):
            raise _build_os_error(errno.EINVAL)
        if attribute.name == "polarity" and pwm_attributes["enable"] == "1":
            raise _build_os_error(errno.EBUSY)
        with attribute.open("r+") as file:  # not truncated, because the watchdog may be reading it
            file.write(f"{value}\n")

    def _create_device(self, link_directory: str, device_path: str, **attributes: str) -> Path:
        directory = self._create_directory(device_path, **attributes)
        if not (symlink := self._create_directory(link_directory) / directory.name).exists():
            symlink.symlink_to(os.path.relpath(directory, symlink.parent))
        return directory

    def _create_directory(self, directory: str | Path, **attributes: str) -> Path:
        path = self.root / directory
        path.mkdir(parents=True, exist_ok=True)
        for name, value in attributes.items():
            (path / name).write_text(f"{value}\n")
        return path


def _read_attribute(attribute: Path) -> str:
    """Return the first line, because a regular file keeps the tail of a longer, overwritten value."""
    return attribute.read_text().partition("\n")[0]


def _build_os_error(error_number: int) -> OSError:
    return OSError(error_number, os.strerror(error_number))
