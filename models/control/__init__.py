"""Controllers. They also run on the board, so NumPy is their only third-party dependency."""

from models.control.loader import BUILT_IN, ControllerSpec, load_controller

__all__ = ["BUILT_IN", "ControllerSpec", "load_controller"]
