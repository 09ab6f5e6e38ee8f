"""Print the wiring of a car, or of a bench for it."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from firmware import wiring
from firmware.commands import options
from hal.errors import BadInput
from sonarbench_common.atomic_write import check_outputs, write_file
from sonarbench_common.exit_status import ExitStatus


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--bench", action="store_true", help="print the bench's jumpers")
    parser.add_argument("--picture", type=Path, metavar="FILE.svg", help="also draw the bench's jumpers")
    options.add_car_option(parser)


def execute_command(args: Namespace) -> int:
    is_bench = bool(args.bench or args.picture)
    car = options.load_selected_car(args.car, options.get_pin_check(is_bench))
    if args.picture:
        if args.picture.suffix.lower() != ".svg":
            raise BadInput("--picture must end in .svg", args.picture)
        check_outputs([args.picture], [options.resolve_car_path(args.car)])
        write_file(args.picture, wiring.render_bench_svg(car))
    print(wiring.format_bench_table(car) if is_bench else wiring.format_car_table(car), end="")
    return ExitStatus.PASSED
