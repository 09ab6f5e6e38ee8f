"""Keeps sonarbench's top-level packages, whose names are common, from shadowing a project's own."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

PACKAGES = ("firmware", "hal", "hil", "models", "sim", "sonarbench_common")
_ROOT = Path(__file__).parents[1]


class ProjectFirstFinder:
    """Resolves a name in `PACKAGES` to the project's package, as if sonarbench weren't installed.

    Python prefers an installed regular package both to a namespace package, wherever that is on `sys.path`,
    and to an editable install, which comes after site-packages.
    """

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not _is_sonarbench_name(name):
            return None
        project_spec = _find_project_spec(name, path)
        if project_spec is None:
            return None
        if project_spec.origin:
            default_spec = PathFinder.find_spec(name, path)
            return None if default_spec and default_spec.origin == project_spec.origin else project_spec
        directories = list(project_spec.submodule_search_locations or ())
        if not any(any(Path(directory).rglob("*.py")) for directory in directories):
            return None  # data, such as weights in models/
        sonarbench_spec = PathFinder.find_spec(name, [str(_ROOT.joinpath(*name.split(".")[:-1]))])
        if sonarbench_spec is None:
            return None
        merged_spec = ModuleSpec(name, _MergedPackageLoader(sonarbench_spec), is_package=True)
        merged_spec.submodule_search_locations = [
            *directories,
            *(sonarbench_spec.submodule_search_locations or ()),
        ]
        return merged_spec


class _MergedPackageLoader(Loader):
    """Loads a project's namespace package that falls back on sonarbench's package of the same name.

    A directory such as hil/ may equally hold tests that use sonarbench. So sonarbench's `__init__` does run,
    but only on the first access to an attribute that isn't a submodule.
    """

    def __init__(self, sonarbench_spec: ModuleSpec) -> None:
        self._sonarbench_spec = sonarbench_spec

    def exec_module(self, module: ModuleType) -> None:
        def get_attribute(name: str) -> Any:
            if name.startswith("__") or PathFinder.find_spec(f"{module.__name__}.{name}", module.__path__):
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            del vars(module)["__getattr__"]
            module.__file__ = self._sonarbench_spec.origin
            if self._sonarbench_spec.loader:
                self._sonarbench_spec.loader.exec_module(module)
            return getattr(module, name)

        vars(module)["__getattr__"] = get_attribute


def import_isolated(name: str) -> ModuleType:
    """Import the sonarbench module `name`, and leave `sys.modules` as it was for every name in `PACKAGES`."""
    saved_modules = _remove_modules()
    saved_path, saved_finders = sys.path[:], sys.meta_path[:]
    sys.path.insert(0, str(_ROOT))
    sys.meta_path[:] = [finder for finder in saved_finders if not isinstance(finder, ProjectFirstFinder)]
    try:
        return import_module(name)
    finally:
        sys.path[:], sys.meta_path[:] = saved_path, saved_finders
        _remove_modules()
        sys.modules.update(saved_modules)


@contextmanager
def explain_shadowed_packages() -> Iterator[None]:
    """Add a note to an ImportError for each package of the project that shadows one of sonarbench's."""
    try:
        yield
    except ImportError as error:
        for name in PACKAGES:
            if (spec := find_spec(name)) and spec.origin and not _is_sonarbench_path(spec.origin):
                error.add_note(f"{spec.origin} shadows sonarbench's `{name}`; rename it to use the bench")
        raise


def _find_project_spec(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    entries = [entry for entry in (sys.path if path is None else path) if not _is_sonarbench_path(entry)]
    if spec := PathFinder.find_spec(name, entries):
        return spec
    # setuptools appends a finder for an editable install of a flat layout.
    later_finders = sys.meta_path[sys.meta_path.index(PathFinder) + 1 :] if path is None else []
    return next(filter(None, (finder.find_spec(name, None) for finder in later_finders)), None)


def _is_sonarbench_path(entry: str) -> bool:
    """Whether `entry` is in one of `PACKAGES`, or is the root of an installation or checkout."""
    path = Path(entry).absolute()
    return (path / __package__).is_dir() or any(path.is_relative_to(_ROOT / name) for name in PACKAGES)


def _is_sonarbench_name(module_name: str) -> bool:
    return module_name.partition(".")[0] in PACKAGES


def _remove_modules() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if _is_sonarbench_name(name)}
