"""Loading a class that a user names as `file.py:Class`."""

import sys
import types
from pathlib import Path
from typing import Any

from hal.errors import InvalidValueError, format_unknown_name


class ClassNotFoundError(InvalidValueError):
    """The file or the class doesn't exist. Other exceptions of `load_class` come from the user's code."""


def split_class_reference(reference: str) -> tuple[str, str]:
    """Return the file name and the class name in `file.py:Class`."""
    file_name, _, class_name = reference.rpartition(":")
    return file_name.strip(), class_name.strip()


def load_class(file: Path, class_name: str, base_class: type = object) -> Any:
    """Execute `file` as a new module, and return its subclass of `base_class` named `class_name`.

    Raises ClassNotFoundError, or whatever the file's code raises.
    """
    if not file.is_file():
        raise ClassNotFoundError("this file is missing")
    # Last on the path: modules beside the file can be imported, but can't shadow sonarbench's packages.
    if (directory := str(file.resolve().parent)) not in sys.path:
        sys.path.append(directory)
    module = types.ModuleType(f"user_module_{file.stem}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module  # dataclasses and pickle look a class's module up by name
    # Compiled from source: cached bytecode misses an edit of the same size within one second.
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    classes = {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, base_class)
    }
    if class_name not in classes:
        defined_names = [name for name, value in classes.items() if value.__module__ == module.__name__]
        description = "class" if base_class is object else f"subclass of {base_class.__name__}"
        raise ClassNotFoundError(format_unknown_name(description, class_name, defined_names or classes))
    return classes[class_name]
