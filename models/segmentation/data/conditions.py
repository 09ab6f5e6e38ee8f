"""The disturbance kinds, and the modalities that each affects."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from hal.errors import BadInput, format_unknown_name

DisturbanceKind = Literal["shadow", "glare", "rain", "snow", "motion_blur", "low_light", "dead"]
DISTURBANCE_KINDS: tuple[DisturbanceKind, ...] = get_args(DisturbanceKind)
LIGHTING_KINDS: tuple[DisturbanceKind, ...] = ("shadow", "glare", "low_light")
LIGHT_INDEPENDENT_MODALITIES = ("depth", "disparity", "thermal", "lwir", "lidar", "range")


class Condition(NamedTuple):
    """One modality with one disturbance, while the others are clean."""

    modality: str
    kind: DisturbanceKind


def get_applicable_kinds(modality: str) -> tuple[DisturbanceKind, ...]:
    """Return the kinds that affect `modality`. Its name determines whether lighting affects it."""
    if any(word in modality.lower() for word in LIGHT_INDEPENDENT_MODALITIES):
        return tuple(kind for kind in DISTURBANCE_KINDS if kind not in LIGHTING_KINDS)
    return DISTURBANCE_KINDS


def select_conditions(modalities: Sequence[str], kind: str = "all", modality: str = "") -> list[Condition]:
    """Return the applicable conditions, filtered by `kind` and `modality`."""
    kind, modality = kind.strip().lower().replace("-", "_").replace(" ", "_"), modality.strip().lower()
    if kind not in (*DISTURBANCE_KINDS, "all"):
        raise BadInput(format_unknown_name("disturbance", kind, (*DISTURBANCE_KINDS, "all")))
    if modality and modality not in modalities:
        raise BadInput(format_unknown_name("modality", modality, modalities))
    selected_modalities = [modality] if modality else modalities
    conditions = [
        Condition(name, applicable_kind)
        for name in selected_modalities
        for applicable_kind in get_applicable_kinds(name)
        if kind in (applicable_kind, "all")
    ]
    if not conditions:
        raise BadInput(
            f"{kind} is a lighting effect, which doesn't affect {' or '.join(selected_modalities)} images"
        )
    return conditions
