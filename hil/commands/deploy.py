"""`deploy`: install on a BeagleBone."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from firmware.pru import SONAR_ELF


def deploy_to_board(
    target: Annotated[
        str, Argument(metavar="USER@HOST", help="The ssh destination; over USB, debian@192.168.7.2")
    ],
    scenario: Annotated[
        Path | None, Argument(help="Deploy its car, controller and parameters", show_default="the defaults")
    ] = None,
    on_car: Annotated[
        bool, Option("--on-car", help="Install for a car: no agent, and no pins for PRU1")
    ] = False,
    uart: Annotated[bool, Option("--uart", help="Run the agent on UART4 instead of USB")] = False,
    firmware: Annotated[
        Path, Option(help="The ELF file that `drive` uses", show_default="built-in")
    ] = SONAR_ELF,
    ssh_option: Annotated[
        list[str] | None, Option("--ssh-option", "-o", metavar="KEY=VALUE", help="Passed to ssh as -o")
    ] = None,
    package: Annotated[
        list[str] | None, Option(metavar="NAME", help="Also install this Debian package, such as ffmpeg")
    ] = None,
    root: Annotated[str, Option(help="The directory on the target to use as /")] = "/",
) -> None:
    """Install the code, firmware, overlay and agent on a board, over ssh. The board needs no internet."""
    import tempfile

    from hil.deploy import DeployOptions, add_packages, build_bundle, download_packages, open_board_session
    from sim.scenario import Scenario, load

    selected_scenario = load(scenario) if scenario else Scenario()
    with tempfile.TemporaryDirectory() as bundle_directory:
        build_bundle(
            Path(bundle_directory),
            DeployOptions(
                selected_scenario, firmware, is_bench=not on_car, tty="ttyS4" if uart else "ttyGS0"
            ),
        )
        with open_board_session(target, ssh_option or [], root) as session:
            missing_names, system = session.inspect_board(package or [])
            if system:
                print(f"Downloading {', '.join(missing_names)} for Debian {system.codename}", flush=True)
                add_packages(Path(bundle_directory), download_packages(system, missing_names))
            session.install_bundle(Path(bundle_directory))
