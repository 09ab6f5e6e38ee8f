"""Write the device tree overlay for a car's pins. `hil deploy` installs it automatically."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from firmware.commands import options
from firmware.overlay import compile_overlay, generate_overlay_source
from hal.errors import BadInput
from sonarbench_common.atomic_write import check_outputs, write_file
from sonarbench_common.exit_status import ExitStatus


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("out", type=Path, metavar="FILE", help="source if it ends in .dts; compiled if .dtbo")
    parser.add_argument("--bench", action="store_true", help="add PRU1's pins and UART4")
    parser.add_argument(
        "--pinctrl-cells", type=int, choices=(1, 2), required=True, help="#pinctrl-cells in the board's tree"
    )
    options.add_car_option(parser)


def execute_command(args: Namespace) -> int:
    if args.out.suffix not in (".dts", ".dtso", ".dtbo"):
        raise BadInput("the overlay's file name must end in .dts or .dtbo", args.out)
    check_outputs([args.out], [options.resolve_car_path(args.car)])
    car = options.load_selected_car(args.car, options.get_pin_check(args.bench))
    source = generate_overlay_source(car, args.bench, args.pinctrl_cells)
    write_file(args.out, compile_overlay(source) if args.out.suffix == ".dtbo" else source)
    print(f"Wrote {args.out}")
    return ExitStatus.PASSED
