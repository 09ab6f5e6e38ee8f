"""Builds the bundle: one directory with every file to install on a board."""

import json
import logging
import shutil
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from firmware import bootloader, install_paths, overlay
from firmware.agent import code_hashes
from firmware.calibration.car_editor import edit_car_text
from firmware.commands.options import get_pin_check
from firmware.pru import PRU_DIRECTORY, STIMULUS_ELF
from firmware.pru.build import read_firmware
from hal.errors import BadInput, InvalidValueError
from hal.value_rules import normalize_keys
from hil.serial_board import locate_car_error
from models.control import ControllerSpec
from sim.scenario import Scenario
from sonarbench_common.car_file import format_car_yaml
from sonarbench_common.class_loader import split_class_reference
from sonarbench_common.local_imports import find_local_imports
from sonarbench_common.yaml import to_yaml

BUNDLED_LIBRARIES = (
    "cobs",
    "mcap",
    "periphery",
    "ruamel.yaml",
    "serial",
    "yaml",
)  # none requires a C extension
_SYSTEMD_UNIT_PATH = code_hashes.ROOT / "firmware/agent/sonarbench-agent.service"

logger = logging.getLogger(__name__)


class DeployOptions(NamedTuple):
    scenario: Scenario
    firmware: Path
    is_bench: bool
    tty: str  # the agent's serial device


def build_bundle(bundle_directory: Path, options: DeployOptions) -> None:
    """Fill `bundle_directory`. Its `home` becomes /opt/sonarbench; the other files are installer inputs."""
    car, home_directory = options.scenario.car.model, bundle_directory / "home"
    try:
        get_pin_check(options.is_bench)(car)
    except InvalidValueError as error:
        raise locate_car_error(options.scenario, error) from None
    read_firmware(STIMULUS_ELF)
    logger.info(
        "bundling firmware %s and controller %s", options.firmware, options.scenario.controller_spec.use
    )
    copy_code(home_directory)
    (deployed_directory := home_directory / install_paths.DEPLOYED_DIRECTORY.name).mkdir()
    (deployed_directory / install_paths.FIRMWARE_FILE_NAME).write_bytes(read_firmware(options.firmware))
    _copy_car(options.scenario, deployed_directory)
    _copy_controller(options.scenario.controller_spec, deployed_directory)
    for cell_count in (1, 2):
        source = overlay.generate_overlay_source(car, options.is_bench, cell_count)
        (bundle_directory / f"overlay-{cell_count}.dtbo").write_bytes(overlay.compile_overlay(source))
    unit_text = _SYSTEMD_UNIT_PATH.read_text().replace("firmware agent", "firmware agent --port /dev/ttyGS0")
    (bundle_directory / _SYSTEMD_UNIT_PATH.name).write_text(unit_text.replace("ttyGS0", options.tty))
    manifest = {
        "home": str(install_paths.INSTALL_DIRECTORY),
        "overlay": overlay.OVERLAY_NAME,
        "stamp": overlay.compute_stamp(car, options.is_bench),
        "reboot_marker": bootloader.REBOOT_MARKER_PATH,
        "uses_video_pins": overlay.uses_video_pins(car, options.is_bench),
    }
    (bundle_directory / "order.json").write_text(
        json.dumps(manifest | {"bench": options.is_bench, "tty": options.tty})
    )


def add_packages(bundle_directory: Path, package_paths: Iterable[Path]) -> None:
    """Add Debian packages, which the installer installs before the code."""
    for path in package_paths:
        _copy_file(path, bundle_directory / "packages" / path.name)


def copy_code(install_directory: Path) -> None:
    """Copy the board's code and the libraries that it imports, except NumPy, to `install_directory`."""
    pru_files = [file.relative_to(code_hashes.ROOT) for file in PRU_DIRECTORY.iterdir() if file.is_file()]
    for file in {*code_hashes.list_board_files(), *pru_files, Path("models/__init__.py")}:
        _copy_file(code_hashes.ROOT / file, install_directory / file)
    for name in BUNDLED_LIBRARIES:
        spec = find_spec(name)
        assert spec and spec.submodule_search_locations
        package_directory = Path(spec.submodule_search_locations[0])
        for file in package_directory.rglob("*.py"):
            _copy_file(file, install_directory / name.replace(".", "/") / file.relative_to(package_directory))


def _copy_car(scenario: Scenario, output_directory: Path) -> None:
    """Write the car's file, with its comments if it has a file, and copy its user-defined sensors."""
    car, output_path = scenario.car.model, output_directory / install_paths.CAR_FILE_NAME
    sensors = {}
    for name, config in car.sensors.items():
        # Keeping the path lets the board's file be copied back after a calibration.
        directory = config.get_source_path(Path()).parent
        if directory.is_absolute() or ".." in directory.parts:
            directory = Path("sensors", name)
        if (use := _copy_class(config.use, car.directory, output_directory, directory)) != config.use:
            sensors[name] = {"use": use}
    model = normalize_keys(normalize_keys(scenario.source.data, ()).get("car"), ()).get("model")
    if isinstance(model, str):
        _copy_file(scenario.directory / model, output_path)
    else:
        output_path.write_text(format_car_yaml(car.to_dict()), encoding="utf-8")
    if sensors:
        output_path.write_bytes(edit_car_text(output_path, {"sensors": sensors}).encode())


def _copy_class(reference: str, base_directory: Path, output_directory: Path, subdirectory: Path) -> str:
    """Copy the file of `file.py:Class` and its local imports. Return the reference to the copy."""
    file_name, class_name = split_class_reference(reference)
    if not (main_path := (base_directory / file_name).resolve()).is_file():
        raise BadInput("this file is missing", main_path)
    for file in find_local_imports(main_path):
        _copy_file(file, output_directory / subdirectory / file.relative_to(main_path.parent))
    return f"{subdirectory / main_path.name}:{class_name}"


def _copy_controller(spec: ControllerSpec, output_directory: Path) -> None:
    use, params = spec.use, dict(spec.params)
    if spec.source_path:
        use = _copy_class(use, spec.folder, output_directory, Path("controller"))
    if spec.weights_path:
        params["weights"] = f"weights/{spec.weights_path.name}"
        _copy_file(spec.weights_path, output_directory / params["weights"])
    (output_directory / install_paths.CONTROLLER_FILE_NAME).write_text(
        to_yaml({"use": use, "params": params}), encoding="utf-8"
    )


def _copy_file(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    logger.debug("bundling %s", source)
    shutil.copyfile(source, target)
