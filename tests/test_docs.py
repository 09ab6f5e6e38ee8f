"""The README's and the manual's examples run, and their link targets exist.

A page's `sh` and `python` blocks run in order, in a directory with a copy of scenarios/. Its `python`
blocks share one namespace. A block whose first line is `# name.yaml` or `# name.py` is written to that file.
"""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def build_script(page):
    """Return a Python script that runs the code blocks of `page`, or None if it has none."""
    steps = []
    for block in (token for token in MarkdownIt().parse(page.read_text()) if token.type == "fence"):
        language, text, line = block.info.strip(), block.content, block.map[0] + 1
        file_match = re.match(r"# ([\w./-]+\.(?:yaml|py))\n", text)
        if file_match and language in ("yaml", "python"):
            steps.append(f"Path({file_match[1]!r}).parent.mkdir(parents=True, exist_ok=True)")
            steps.append(f"Path({file_match[1]!r}).write_text({text!r})")
        elif language == "python":
            padded_source = "\n" * line + text
            steps.append(f"exec(compile({padded_source!r}, {str(page)!r}, 'exec'), namespace)")
        elif language == "sh":
            shell_command = ["bash", "-euxo", "pipefail", "-c", text]
            steps.append(
                f"assert subprocess.run({shell_command!r}).returncode == 0, '{page.name}:{line} failed'"
            )
    preamble = "import subprocess; from pathlib import Path; namespace = {'__name__': '__main__'}"
    return "\n".join([preamble, *steps]) if steps else None


@pytest.fixture
def shell_environment(tmp_path_factory):
    """`python` and the installed commands are this checkout's, whether or not it is installed."""
    script_directory = tmp_path_factory.mktemp("commands")
    for name, entry_point in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "scripts"
    ].items():
        (script_directory / name).write_text(
            f'#!/bin/sh\nexec python -m {entry_point.partition(".__main__")[0]} "$@"\n'
        )
        (script_directory / name).chmod(0o755)
    path = os.pathsep.join([str(Path(sys.executable).parent), str(script_directory), os.environ["PATH"]])
    return {**os.environ, "PATH": path, "PYTHONPATH": str(ROOT)}


@pytest.mark.parametrize("page", [page for page in PAGES if build_script(page)], ids=lambda page: page.name)
def test_page_examples_run(page, tmp_path, shell_environment, require_program, request):
    if "firmware build" in build_script(page):
        request.getfixturevalue("assembler")
        require_program("dtc")
    if re.search(r"firmware build \S+\.c\b", build_script(page)):
        request.getfixturevalue("compiler")
    shutil.copytree(ROOT / "scenarios", tmp_path / "scenarios")
    process = subprocess.run(
        [sys.executable, "-u", "-c", build_script(page)],
        cwd=tmp_path,
        env=shell_environment,
        stdin=subprocess.DEVNULL,
        timeout=400,
    )
    assert process.returncode == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_link_and_image_targets_exist(page):
    inline_tokens = [
        child for token in MarkdownIt("js-default").parse(page.read_text()) for child in token.children or ()
    ]
    targets = [
        child.attrGet("href") or child.attrGet("src")
        for child in inline_tokens
        if child.type in ("link_open", "image")
    ]
    files = [target.partition("#")[0] for target in targets if ":" not in target]
    assert [file for file in files if not (page.parent / file).exists()] == []
