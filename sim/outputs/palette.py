"""Colours and labels shared by the plot, the report, the log and the window."""

from typing import Any

# "low" is an obstacle of any material that is below the sonars' beams.
MATERIALS = {"hard": "#475569", "rough": "#a07a52", "soft": "#cdb4db", "low": "#fdba74"}
MAP = "#cbd5e1"
# Red is reserved for contacts and failures. Any further states share the last colour.
STATES = ("#2563eb", "#f59e0b", "#0d9488", "#a855f7", "#84cc16", "#ec4899", "#06b6d4", "#92400e", "#64748b")
CAR, ECHO, GOAL, CONTACT, FAULT, TRUST = "#1e293b", "#0284c7", "#16a34a", "#dc2626", "#fee2e2", "#7c3aed"
TELEMETRY, ZONE, ZONE_FILL = "#0f766e", "#a16207", "#fef9c3"


def get_obstacle_colour(obstacle: dict[str, Any]) -> str:
    """Return the colour of one of a scene's `obstacles`."""
    return MATERIALS["low" if obstacle.get("is_low") else obstacle["material"]]


def format_board_name(kind: str) -> str:
    return f"{kind} board" if kind in ("virtual", "real") else kind


def parse_hex_colour(colour: str) -> tuple[float, float, float]:
    red, green, blue = (round(channel / 255, 3) for channel in bytes.fromhex(colour[1:]))
    return red, green, blue
