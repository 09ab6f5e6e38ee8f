"""Selects the controller for a replay, and detects that it has changed since the log."""

import hashlib
from functools import cache
from pathlib import Path

from hal.errors import BadInput
from hal.log import Log
from models.control.loader import ControllerSpec

# The files that determine each built-in controller's commands, as patterns in this directory.
_SOURCE_PATTERNS = {
    "fsm": ("fsm/*.py",),
    "argate": ("fsm/*.py", "argate/**/*.py", "argate/**/*.npz"),
    "thesis": ("thesis.py",),
    "parked": ("parked.py",),
}
_CHANGED_SINCE_FIRST_RELEASE = ("fsm", "argate")  # whose logs have no `controller_hash`


@cache
def compute_controller_hash(controller_name: str) -> str | None:
    """Return a hash of a built-in controller's source and default weights, or None for a custom one."""
    if controller_name not in _SOURCE_PATTERNS:
        return None
    directory, content_hash = Path(__file__).parent, hashlib.sha256()
    for pattern in _SOURCE_PATTERNS[controller_name]:
        for path in sorted(directory.glob(pattern)):
            content_hash.update(path.read_bytes())
    return content_hash.hexdigest()[:16]


def has_controller_changed(log: Log, controller_name: str) -> bool:
    """Return whether `controller_name` is the logged built-in controller, in another version."""
    header = log.header
    if controller_name != header.controller:
        return False
    if header.controller_hash is None:
        return controller_name in _CHANGED_SINCE_FIRST_RELEASE
    return header.controller_hash != compute_controller_hash(controller_name)


def resolve_replay_spec(log: Log, controller_name: str | None = None) -> ControllerSpec:
    """Return the spec of `controller_name` or, if that is None, of the logged built-in controller.

    The logged controller and custom controllers get the logged parameters; other built-in ones get defaults.
    """
    header = log.header
    logged_spec = ControllerSpec(header.controller, header.params, Path(header.folder))
    if controller_name is None:
        if logged_spec.source_path:
            raise BadInput(
                f"the controller was {header.controller!r}, but a log isn't trusted to select custom code; "
                "specify the controller with --controller FILE.py:Class",
                log.path,
            )
        return logged_spec
    controller_name = controller_name if ":" in controller_name else controller_name.strip().lower()
    if ":" not in controller_name and controller_name != logged_spec.use:
        return ControllerSpec(controller_name)
    weights_param = {"weights": str(logged_spec.weights_path)} if logged_spec.weights_path else {}
    return ControllerSpec(controller_name, {**logged_spec.params, **weights_param})
