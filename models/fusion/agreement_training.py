"""Trains an `AgreementCheck` on clean examples. A negative has some sensors replaced from other examples."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from models.fusion.agreement import AgreementCheck, TimingNetwork
from models.fusion.dataset import Batch
from models.fusion.failures import Failures
from models.fusion.fit import Recipe, split_into_batches
from models.training.runtime import seed_torch

MIN_EXAMPLE_COUNT = 1000
MAX_SENSOR_COUNT = 32  # the timing network's size is quadratic in it
_MAX_EXAMPLE_COUNT = 20_000
_CALIBRATION_FRACTION = 0.2
_MIN_CALIBRATION_SLOPE = 0.25  # replacing an independent sensor has no effect, which would give a slope of 0
_BATCH_SIZE = 64


def can_fit_agreement(training_batch: Batch) -> bool:
    """Return whether the sensor count and the number of examples without missing sensors are sufficient."""
    clean_count = int((~training_batch.failure_mask.any(1)).sum())
    return 2 <= len(training_batch.sensors) <= MAX_SENSOR_COUNT and clean_count >= MIN_EXAMPLE_COUNT


def fit_agreement(training_batch: Batch, recipe: Recipe, device: torch.device) -> AgreementCheck:
    """Return a check on `device`, using only the seed and the epoch count of `recipe`.

    The last examples are held out for calibration. In data ordered by group, they are other groups.
    """
    indexes = (~training_batch.failure_mask.any(1)).nonzero()[:, 0]
    clean_batch = training_batch[indexes[:: -(-len(indexes) // _MAX_EXAMPLE_COUNT)]]
    split_index = round(len(clean_batch) * (1 - _CALIBRATION_FRACTION))
    seed_torch(recipe.seed, "agreement")
    check = AgreementCheck([(readings.shape[1], readings.shape[2]) for readings in clean_batch.sensors])
    check.statistics.fit_components(clean_batch[:split_index].sensors)
    if check.timing is not None:
        _fit_timing(check.timing.to(device), clean_batch[:split_index].to(device).sensors, recipe)
    seed_torch(recipe.seed, "agreement", "calibration")
    _calibrate_check(check.cpu().eval(), clean_batch[split_index:].sensors)
    return check.to(device)


def _sample_mask(sensors: Sequence[Tensor], max_count: int, clean_share: float) -> Tensor:
    failures = Failures(count=(1, max_count), clean_share=clean_share)
    return failures.sample_failure_mask(len(sensors[0]), len(sensors), torch.default_generator)


def _replace_sensors(sensors: Sequence[Tensor]) -> tuple[list[Tensor], Tensor, Tensor]:
    """Shuffle the examples, and replace up to half of the sensors in two thirds of them.

    Returns the readings, the index of the example that each came from, and the mask of replaced sensors.
    Replaced sensors usually share a source, because sensors with a common fault agree with each other.
    """
    example_count, sensor_count = len(sensors[0]), len(sensors)
    is_replaced = _sample_mask(sensors, sensor_count // 2, 1 / 3)
    donors = torch.randint(example_count, (example_count, sensor_count))
    donors = torch.where(torch.rand(example_count, 1) < 0.75, donors[:, :1], donors)
    sources = torch.where(is_replaced, donors, torch.randperm(example_count)[:, None]).to(sensors[0].device)
    replaced = [readings[indexes] for readings, indexes in zip(sensors, sources.T, strict=True)]
    return replaced, sources, is_replaced.to(sources.device)


def _fit_timing(network: TimingNetwork, sensors: Sequence[Tensor], recipe: Recipe) -> None:
    schedule = Recipe(epochs=recipe.epochs, learning_rate=0.005, weight_decay=0.05, anneal=True)
    step_count = len(sensors[0]) // _BATCH_SIZE

    def generate_batches(epoch: int) -> Iterator[Sequence[Tensor]]:
        seed_torch(recipe.seed, "agreement", "epoch", epoch)
        replaced, sources, is_replaced = _replace_sensors(sensors)
        visibility = (~_sample_mask(sensors, len(sensors) - 1, 2 / 3)).float().to(sources.device)
        return split_into_batches([sources, is_replaced, visibility, *replaced], step_count)

    def compute_loss(sources: Tensor, is_replaced: Tensor, visibility: Tensor, *readings: Tensor) -> Tensor:
        logits, pair_logits = network(readings, visibility)
        is_same_source = sources[:, None] == sources[..., None]
        return binary_cross_entropy_with_logits(
            logits, (~is_replaced).float(), visibility
        ) + binary_cross_entropy_with_logits(pair_logits, is_same_source.float())

    schedule.optimize_network(
        network,
        step_count,
        title="agreement check",
        generate_batches=generate_batches,
        compute_loss=compute_loss,
    )


def _calibrate_check(check: AgreementCheck, sensors: Sequence[Tensor]) -> None:
    replaced, _, is_replaced = _replace_sensors(sensors)
    with torch.no_grad():
        batches = list(split_into_batches(replaced, len(is_replaced) // _BATCH_SIZE))
        logits = [torch.cat([check.statistics(batch) for batch in batches])]
        if (timing := check.timing) is not None:
            logits.append(
                torch.cat([timing(batch, torch.ones(len(batch[0]), len(batch)))[0] for batch in batches])
            )
    for index, values in enumerate(logits):
        check.calibration[index] = _fit_platt_scaling(values, (~is_replaced).float())
    check.calibration[:, 1] += math.log(len(logits))  # the factors share the prior odds of a failure


def _fit_platt_scaling(logits: Tensor, target: Tensor) -> Tensor:
    """Return the slope and the offset that minimize the cross-entropy of `logits`."""
    parameters = nn.Parameter(torch.tensor([1.0, 0.0]))
    optimizer = torch.optim.Adam([parameters], lr=0.05)
    for _ in range(200):
        optimizer.zero_grad()
        binary_cross_entropy_with_logits(parameters[0] * logits + parameters[1], target).backward()
        optimizer.step()
        parameters.data[0].clamp_(min=_MIN_CALIBRATION_SLOPE)
    return parameters.detach()
