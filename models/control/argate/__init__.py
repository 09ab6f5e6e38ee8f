"""`argate`, the learned controller. docs/argate.md describes its components."""

from models.control.argate.controller import Argate

__all__ = ["Argate"]
