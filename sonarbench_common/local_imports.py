"""The local modules that a user's Python file imports, found without running it."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sonarbench_common.class_loader import split_class_reference


def find_local_imports(file: Path) -> list[Path]:
    """Return `file` and the modules in its directory tree that it imports, directly or transitively."""
    files = [file]
    for source in files:
        with suppress(SyntaxError, ValueError, RecursionError):  # the class loader reports these
            for node in ast.walk(ast.parse(source.read_bytes())):
                files += sorted({*_resolve_import(node, source, file.parent)} - {*files})
    return files


def find_class_sources(reference: str, directory: Path = Path()) -> list[Path]:
    """Return the file of `file.py:Class` and its local imports, or nothing for a built-in name."""
    file = directory / split_class_reference(reference)[0]
    return find_local_imports(file.resolve()) if file.is_file() else []


def _resolve_import(node: ast.AST, source: Path, directory: Path) -> Iterator[Path]:
    if not isinstance(node, ast.Import | ast.ImportFrom):
        return
    package = []
    if isinstance(node, ast.ImportFrom):
        package = node.module.split(".") if node.module else []
        directory = source.parents[node.level - 1] if 0 < node.level <= len(source.parents) else directory
    for alias in node.names:
        parts = [*package, *alias.name.split(".")]
        for depth in range(1, len(parts) + 1):
            module = directory.joinpath(*parts[:depth])
            yield from filter(Path.is_file, (module.with_suffix(".py"), module / "__init__.py"))
