"""The paths at which `hil deploy` installs files on the board."""

from pathlib import Path

from models.control import ControllerSpec
from sonarbench_common.yaml import read_yaml

INSTALL_DIRECTORY = Path("/opt/sonarbench")
DEPLOYED_DIRECTORY = Path(__file__).parent.parent / "deployed"  # exists only after `hil deploy`
CAR_FILE_NAME = "car.yaml"
FIRMWARE_FILE_NAME = "sonar.elf"
CONTROLLER_FILE_NAME = "controller.yaml"


def load_controller_spec() -> ControllerSpec:
    """Return the deployed controller's spec, or the default spec if none was deployed."""
    if not (DEPLOYED_DIRECTORY / CONTROLLER_FILE_NAME).exists():
        return ControllerSpec()
    config = read_yaml(DEPLOYED_DIRECTORY / CONTROLLER_FILE_NAME).data
    return ControllerSpec(config["use"], config["params"], DEPLOYED_DIRECTORY)
