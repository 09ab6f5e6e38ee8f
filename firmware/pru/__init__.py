"""The two PRU programs, as assembly and as ELF files."""

from pathlib import Path

PRU_DIRECTORY = Path(__file__).parent
SONAR_ELF = PRU_DIRECTORY / "sonar.elf"
STIMULUS_ELF = PRU_DIRECTORY / "stimulus.elf"
