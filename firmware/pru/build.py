"""Assembles and compiles PRU programs, and checks that an ELF file is up to date with its source."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from firmware.pru import PRU_DIRECTORY, layout
from hal.errors import BadInput, BenchError

C_DIRECTORY = PRU_DIRECTORY / "c"
SOURCE_SUFFIXES = (".S", ".s", ".c")
_STAMP_PREFIX = b"sonarbench source "
_INCLUDE_PATTERN = re.compile(rb'^\s*[#.]\s*include\s+"([^"]+)"', re.MULTILINE)


def assemble_program(source: Path) -> bytes:
    """Preprocess, assemble and link the GNU PRU assembly file `source`. Return the ELF image."""
    stamp = _compute_source_stamp(source).decode()
    toolchain_directory = ensure_toolchain()
    with tempfile.TemporaryDirectory() as directory_name:
        build_directory = Path(directory_name).resolve()
        (build_directory / "layout.h").write_text(layout.generate_c_header())
        (build_directory / "schedule.h").write_text(layout.generate_schedule_header())
        (build_directory / "stamp.s").write_text(f'.section .source_hash\n.ascii "{stamp}"\n')
        source = source.absolute()
        include_options = [f"-I{directory}" for directory in (source.parent, build_directory, PRU_DIRECTORY)]
        preprocess_command = ["cpp", "-x", "assembler-with-cpp", "-undef", "-nostdinc", *include_options]
        for command in (
            [*preprocess_command, str(source), "program.s"],
            [
                str(toolchain_directory / "pru-as"),
                *include_options,
                "--gdwarf-4",
                # The image doesn't depend on where the files are.
                *(
                    f"--debug-prefix-map={directory}=."
                    for directory in (PRU_DIRECTORY, source.parent, build_directory)
                ),
                "-o",
                "program.o",
                "program.s",
                "stamp.s",
            ],
            [str(toolchain_directory / "pru-ld"), "--fatal-warnings", "-o", "program.elf", "program.o"],
        ):
            _run_tool(command, build_directory, source)
        return (build_directory / "program.elf").read_bytes()


def compile_program(source: Path) -> bytes:
    """Compile the C file `source`, and link it with the start-up code and libgcc. Return the ELF image."""
    stamp = _compute_source_stamp(source).decode()
    compiler = ensure_compiler() / "pru-gcc"
    with tempfile.TemporaryDirectory() as directory_name:
        elf_path = Path(directory_name, "program.elf")
        source_directory = source.parent.resolve()
        command = [
            str(compiler),
            *("-O2", "-gdwarf-4", "-Wall", "-ffreestanding", "-ffunction-sections", f"-I{C_DIRECTORY}"),
            # Address 0 is ordinary RAM.
            *("-fno-delete-null-pointer-checks", "--param=min-pagesize=0"),
            # The image doesn't depend on where the files are.
            f"-ffile-prefix-map={source_directory}=.",
            f"-ffile-prefix-map={compiler.resolve().parents[1]}=gcc",
            f"-ffile-prefix-map={C_DIRECTORY}=sonarbench",
            *("-nostdlib", "-Wl,--gc-sections,-n", "-T", str(C_DIRECTORY / "program.ld")),
            *("-o", str(elf_path), f"./{source.name}", str(C_DIRECTORY / "runtime.c"), "-lgcc"),
            f'-DSONARBENCH_SOURCE_STAMP="{stamp}"',
        ]
        _run_tool(command, source_directory, source)
        return elf_path.read_bytes()


def build_program(source: Path) -> bytes:
    """Return the ELF image of `source`, which is GNU PRU assembly or C."""
    return compile_program(source) if source.suffix == ".c" else assemble_program(source)


def ensure_toolchain() -> Path:
    """Return the directory of pru-as and pru-ld: from the PATH, or else built on first use and cached."""
    return _ensure_program("pru-as", "binutils")


def ensure_compiler() -> Path:
    """Return the directory of pru-gcc: from the PATH, or else built on first use and cached."""
    return _ensure_program("pru-gcc", "gcc")


def _ensure_program(program: str, package: str) -> Path:
    if program_path := shutil.which(program):
        return Path(program_path).parent
    process = subprocess.run(
        ["sh", PRU_DIRECTORY / f"build-{package}"], stdout=subprocess.PIPE, text=True, check=False
    )
    if process.returncode:
        raise BenchError(f"{program} is not on the PATH, and building {package} failed; see the output above")
    return Path(process.stdout.strip())


def read_firmware(elf: Path) -> bytes:
    """Return the content of `elf`, after checking it with `check_up_to_date`."""
    try:
        check_up_to_date(elf)
        image = elf.read_bytes()
    except OSError as error:
        raise BadInput(f"can't be read: {error.strerror}", elf) from None
    if not image.startswith(b"\x7fELF"):
        raise BadInput("this isn't an ELF file; `python -m firmware build` builds one from its source", elf)
    return image


def check_up_to_date(elf: Path) -> None:
    """Raise `BenchError` if `elf` is packaged or stamped, and does not match its current source."""
    sources, image = _find_sources(elf), elf.read_bytes()
    has_known_origin = _STAMP_PREFIX in image or elf.resolve().parent == PRU_DIRECTORY.resolve()
    if has_known_origin and sources and not any(_compute_source_stamp(source) in image for source in sources):
        source = sources[0]
        raise BenchError(
            f"{elf} wasn't built from {source} in its current version: "
            f"run `python -m firmware build {source}`"
        )


def _find_sources(elf: Path) -> list[Path]:
    """Return the source files next to `elf`, and next to its target if it is a symbolic link."""
    paths = elf, Path(os.path.realpath(elf))
    candidates = (path.parent / f"{path.stem}{suffix}" for path in paths for suffix in SOURCE_SUFFIXES)
    return [source for source in candidates if source.is_file()]


def _compute_source_stamp(source: Path) -> bytes:
    """Return a stamp with the hash of `source` and its includes, with line endings normalized."""
    texts = [layout.generate_c_header().encode(), *(text for _, text in _read_sources(source))]
    if any(b"schedule.h" in _INCLUDE_PATTERN.findall(text) for text in texts):
        texts.append(layout.generate_schedule_header().encode())
    return _STAMP_PREFIX + hashlib.sha256(b"".join(texts)).hexdigest().encode()


def find_firmware_files(path: Path) -> Iterator[Path]:
    """Yield `path` (an ELF or source file), the source files next to it, and their includes."""
    yield path
    with suppress(BadInput):  # an ELF file needs no source
        for source in _find_sources(path):
            yield from (file for file, _ in _read_sources(source))


def _read_sources(source: Path) -> Iterator[tuple[Path, bytes]]:
    files = [source]
    for file in files:
        try:
            text = file.read_bytes().replace(b"\r\n", b"\n")
        except OSError as error:
            raise BadInput(f"can't be read: {error.strerror}", file) from None
        yield file, text
        for name in _INCLUDE_PATTERN.findall(text):
            candidates = (
                directory / name.decode(errors="replace") for directory in (file.parent, PRU_DIRECTORY)
            )
            included_path = next(
                (candidate.resolve() for candidate in candidates if candidate.is_file()), None
            )
            if included_path and included_path not in files:
                files.append(included_path)


def _run_tool(command: list[str], working_directory: Path, source: Path) -> None:
    try:
        process = subprocess.run(
            command, cwd=working_directory, capture_output=True, text=True, errors="replace", check=False
        )
    except FileNotFoundError:
        raise BenchError(f"{command[0]} isn't installed; on Debian, cpp comes with gcc") from None
    if process.returncode:
        step = "compilation" if source.suffix == ".c" else "assembly"
        raise BadInput(f"{step} failed:\n{process.stderr.strip()}", source)
    print(process.stderr, end="", file=sys.stderr)  # warnings
