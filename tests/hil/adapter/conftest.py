from functools import cache

import pytest

from firmware.pru.build import C_DIRECTORY, compile_program

EXAMPLE_ADAPTER = (C_DIRECTORY / "example.yaml").read_text()


def replace_all(text, replacements):
    for old_text, new_text in zip(replacements[::2], replacements[1::2], strict=True):
        assert old_text in text
        text = text.replace(old_text, new_text)
    return text


@pytest.fixture(scope="session")
def build_example(compiler, tmp_path_factory):
    """Compile the C example after replacing pairs of old and new text. The function returns the ELF path."""

    @cache
    def build_example(*replacements):
        source = tmp_path_factory.mktemp("firmware") / "example.c"
        source.write_text(replace_all((C_DIRECTORY / "example.c").read_text(), replacements))
        source.with_suffix(".elf").write_bytes(compile_program(source))
        return source.with_suffix(".elf")

    return build_example


@pytest.fixture
def write_adapter(tmp_path):
    """Write the example's adapter after replacing pairs of old and new text, and appending `extra`."""

    def write_adapter(*replacements, extra=""):
        path = tmp_path / "adapter.yaml"
        path.write_text(replace_all(EXAMPLE_ADAPTER, replacements) + extra)
        return path

    return write_adapter
