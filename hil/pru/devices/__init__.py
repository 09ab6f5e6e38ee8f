"""Peripherals that are emulated in Python. Compiled code traps on an access to one of their registers."""
