"""`fsm`, the default controller. docs/controllers.md describes its components."""

from models.control.fsm.state_machine import STOP_STATES, TRANSITIONS, Fsm

__all__ = ["STOP_STATES", "TRANSITIONS", "Fsm"]
