"""A run's outputs: console text, files and the window."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

# The module and the context manager of each output that observes a run, by option name.
_OBSERVER_REGISTRY = {
    "gui": ("sim.outputs.gui", "open_gui"),
    "log": ("sim.outputs.log", "open_log"),
    "plot": ("sim.outputs.plot", "open_plot"),
    "trace": ("sim.outputs.trace", "open_trace"),
}


def import_output(kind: str) -> Callable[..., Any]:
    """Return the context manager of the output `kind`, importing only its module and libraries."""
    module_name, function_name = _OBSERVER_REGISTRY[kind]
    return getattr(import_module(module_name), function_name)
