"""The registry of models: each name has a network, a loss and a default recipe."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from torch import nn

from hal.errors import BadInput, format_unknown_name
from models.fusion import losses
from models.fusion.augment import MILD_AUGMENTATION, Augmentation
from models.fusion.dataset import SensorShape
from models.fusion.failures import THESIS_FAILURE_KINDS, Failures
from models.fusion.fit import Recipe
from models.fusion.network import FusionNetwork
from models.fusion.plus_network import FEATURE_WIDTH, build_plus_network
from models.fusion.thesis_networks import LAYER_SIZES, build_thesis_network

ScalingName = Literal["range", "standard"]


@dataclass(frozen=True)
class ModelSpec:
    loss: losses.LossFunction
    factor_names: tuple[str, ...] = ()  # the factors that `loss` accepts: alpha, beta
    is_plus: bool = False
    has_gate: bool = True
    has_auxiliary_paths: bool = True
    has_agreement_check: bool = False


MODEL_SPECS = {
    "baseline": ModelSpec(losses.get_main_loss),
    "netgated": ModelSpec(losses.get_main_loss),
    "argate-aux": ModelSpec(losses.compute_competition_loss, ("alpha",)),
    "argate-ws": ModelSpec(losses.compute_weight_sharing_loss, ("alpha",)),
    "argate-ws-fwr": ModelSpec(losses.compute_regularized_loss, ("alpha", "beta")),
    "argate-f": ModelSpec(losses.compute_weighted_auxiliary_loss, ("alpha", "beta")),
    "argate-plus": ModelSpec(
        losses.compute_supervised_trust_loss, ("alpha", "beta"), is_plus=True, has_agreement_check=True
    ),
    # argate-plus with components removed, for the ablation
    "plus-mean": ModelSpec(losses.get_main_loss, is_plus=True, has_gate=False, has_auxiliary_paths=False),
    "plus-gate": ModelSpec(losses.get_main_loss, is_plus=True, has_auxiliary_paths=False),
    "plus-trust": ModelSpec(losses.compute_supervised_trust_loss, is_plus=True, has_auxiliary_paths=False),
}
CUSTOM_MODEL_NAME = "own"  # a user-defined network; argate-plus's loss is applied to the outputs it has


def get_model_spec(name: str) -> ModelSpec:
    if name == CUSTOM_MODEL_NAME:
        return ModelSpec(losses.compute_supervised_trust_loss, ("alpha", "beta"))
    if name not in MODEL_SPECS:
        raise BadInput(format_unknown_name("model", name, [*MODEL_SPECS, "cmode", "file.py:Class"]))
    return MODEL_SPECS[name]


def build(
    name: str,
    shapes: Sequence[SensorShape],
    outputs: int,
    *,
    encoders: Sequence[nn.Module] = (),
    width: int | None = None,
    data_set: str = "har",
    competitor: Sequence[int] = (),
) -> FusionNetwork:
    """Build an untrained fusion network.

    Args:
        name: A key of `MODEL_SPECS`, such as `argate-plus`.
        shapes: Each sensor's (channels, samples).
        outputs: The number of classes, or 1 for regression.
        encoders: Replace the built-in encoders: one for each sensor, each returning `width` features.
        width: The number of features for each sensor. The default depends on the model.
        data_set: Selects the thesis's layer sizes. An unknown name selects those of `har`.
        competitor: Indexes of the competitor's sensors. With any, argate-aux follows equation 2, not 1.

    Returns:
        The network, with random weights.

    Raises:
        BadInput: `name` is unknown.
    """
    spec = get_model_spec(name)
    if spec.is_plus:
        return build_plus_network(
            shapes, outputs, encoders, width or FEATURE_WIDTH, spec.has_gate, spec.has_auxiliary_paths
        )
    sizes = LAYER_SIZES.get(data_set, LAYER_SIZES["har"])
    return build_thesis_network(
        name, shapes, outputs, replace(sizes, width=width or sizes.width), encoders, competitor
    )


def get_loss_function(
    name: str, loss_terms_function: losses.LossTermsFunction | None = None, /, **factors: float
) -> losses.Objective:
    """Return the model's objective. `loss_terms_function` and `factors` override its defaults."""
    for factor in factors:
        if factor not in get_model_spec(name).factor_names:
            raise BadInput(f"{name}'s loss has no {factor}")
    loss = partial(get_model_spec(name).loss, **factors)
    compute_terms = loss_terms_function or partial(
        losses.compute_loss_terms, label_smoothing=0.1 if get_model_spec(name).is_plus else 0.0
    )
    return lambda output, target, failure_mask: loss(compute_terms(output, target, failure_mask))


def get_default_scaling(name: str, data_set_name: str) -> ScalingName:
    is_thesis_model = name in MODEL_SPECS and not MODEL_SPECS[name].is_plus
    return "standard" if is_thesis_model and data_set_name in LAYER_SIZES else "range"


def get_default_recipe(name: str, sensor_count: int, data_set_name: str = "har") -> Recipe:
    if get_model_spec(name).is_plus:
        return Recipe(
            epochs=40,
            batch_size=64,
            learning_rate=0.005,
            weight_decay=0.05,
            anneal=True,
            failures=Failures(THESIS_FAILURE_KINDS, (1, sensor_count - 1))
            if sensor_count > 1
            else Failures(),
            # On other data, augmentation may not preserve the target.
            augmentation=MILD_AUGMENTATION if data_set_name == "har" else Augmentation(),
            bfloat16=True,
        )
    if data_set_name.startswith("cad60"):
        return Recipe(epochs=100, batch_size=128)
    return Recipe(anneal=data_set_name == "har")  # the thesis's constant rate is worse on held-out subjects
