"""The host side of the bench."""

DEFAULT_ALLOWANCE_PERCENT = 1.0  # missed deadlines allowed in a real-time run, as a percentage of its ticks
RECENT_EDGE_COUNT = 2000  # in the VCD file of a failure
MAX_VCD_EDGES = 1_000_000  # in the VCD file of a whole run
