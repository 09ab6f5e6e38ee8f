"""Build each PRU program, in GNU assembly or C, into an ELF file in the same directory.

The first use builds GNU binutils for the PRU, unless pru-as is on the PATH; for C also GCC, unless
pru-gcc is.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from firmware.pru import SONAR_ELF, STIMULUS_ELF
from firmware.pru.build import C_DIRECTORY, SOURCE_SUFFIXES, build_program, find_firmware_files
from hal.errors import BadInput
from sonarbench_common.atomic_write import check_outputs, check_writable, write_file
from sonarbench_common.exit_status import ExitStatus


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "sources", nargs="*", type=Path, metavar="FILE.S|FILE.c", help="default: both packaged programs"
    )
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--check", action="store_true", help="write nothing; exit 1 if an ELF would change")
    action.add_argument(
        "--copy",
        type=Path,
        metavar="FILE.S|FILE.c",
        help="write an editable copy of sonar.S, or of the C example and its adapter, to this path",
    )


def execute_command(args: Namespace) -> int:
    if args.copy:
        return _copy_example(args.copy)
    status = ExitStatus.PASSED
    sources = args.sources or [SONAR_ELF.with_suffix(".S"), STIMULUS_ELF.with_suffix(".S")]
    for source in sources:
        if source.suffix not in SOURCE_SUFFIXES:
            raise BadInput("expected GNU PRU assembly or C, in a file whose name ends in .S or .c", source)
    images = {source: build_program(source) for source in sources}
    if not args.check:
        check_outputs(
            [
                source.with_suffix(".elf")
                for source, image in images.items()
                if not _is_up_to_date(source, image)
            ],
            (file for source in sources for file in find_firmware_files(source)),
        )
    for source, image in images.items():
        elf_path = source.with_suffix(".elf")
        if _is_up_to_date(source, image):
            print(f"{elf_path} is up to date")
        elif args.check:
            print(f"{elf_path} differs from the output of building {source.name}")
            status = ExitStatus.FAILED
        else:
            write_file(elf_path, image)
            print(f"Wrote {elf_path}")
    return status


def _is_up_to_date(source: Path, image: bytes) -> bool:
    elf_path = source.with_suffix(".elf")
    return elf_path.is_file() and elf_path.read_bytes() == image


def _copy_example(target_path: Path) -> int:
    originals = {target_path: SONAR_ELF.with_suffix(".S")}
    if target_path.suffix == ".c":
        originals = {
            target_path.with_suffix(suffix): C_DIRECTORY / f"example{suffix}" for suffix in (".c", ".yaml")
        }
    for path in originals:
        if path.exists():
            raise BadInput("--copy must name a new file, but this path exists", path)
        check_writable(path)
    for path, original_path in originals.items():
        write_file(path, original_path.read_bytes())
    names = " and ".join(map(str, originals))
    print(f"Wrote {names}. After editing it, run: sonarbench-firmware build {target_path}")
    return ExitStatus.PASSED
