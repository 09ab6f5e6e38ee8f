"""Adapters, which connect any PRU sonar firmware to the simulated world on the emulator."""

from hil.adapter.base import NO_ECHO, Adapter
from hil.adapter.host import Host

__all__ = ["NO_ECHO", "Adapter", "Host"]
