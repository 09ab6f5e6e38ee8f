"""Deployment to a BeagleBone: build a bundle, upload it over ssh, and run `firmware.install` there."""

from hil.deploy.bundle import DeployOptions, add_packages, build_bundle, copy_code
from hil.deploy.packages import download_packages
from hil.deploy.ssh import open_board_session

__all__ = [
    "DeployOptions",
    "add_packages",
    "build_bundle",
    "copy_code",
    "download_packages",
    "open_board_session",
]
