"""The virtual board: the real agent and drivers on the emulator, behind a pseudo-terminal."""

from hil.virtual.process import VirtualBoard, virtual_board

__all__ = ["VirtualBoard", "virtual_board"]
