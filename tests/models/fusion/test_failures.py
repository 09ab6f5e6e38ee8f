import pytest
import torch

from models.fusion.augment import MILD_AUGMENTATION, Augmentation
from models.fusion.dataset import Batch
from models.fusion.failures import Failures

RAMP = torch.linspace(0.1, 0.9, 40)
CLEAN_BATCH = Batch([RAMP.repeat(600, 1, 1) for _ in range(5)], torch.zeros(600), torch.zeros(600, 5) > 0)


def get_failed_readings(kind):
    corrupted = Failures((kind,), (2, 2)).corrupt_batch(CLEAN_BATCH, 0)
    return torch.cat(corrupted.sensors, 1)[corrupted.failure_mask]


def test_corrupt_batch_matches_failure_mask_and_clean_fraction():
    corrupted = Failures(count=(3, 3)).corrupt_batch(CLEAN_BATCH, 0)
    assert corrupted.failure_mask.sum(1).bincount().tolist() == [200, 0, 0, 400]
    assert torch.equal((torch.cat(corrupted.sensors, 1) != RAMP).any(2), corrupted.failure_mask)
    assert corrupted.failure_mask.sum(0).tolist() == pytest.approx([240] * 5, abs=35)
    assert (torch.cat(CLEAN_BATCH.sensors) == RAMP).all()


def test_failure_mask_follows_fixed_sensors_and_count_range():
    assert Failures(fixed=(0, 3)).corrupt_batch(CLEAN_BATCH, 0).failure_mask.sum(0).tolist() == [
        400,
        0,
        0,
        400,
        0,
    ]
    counts = Failures(count=(2, 4)).corrupt_batch(CLEAN_BATCH, 0).failure_mask.sum(1).bincount()
    assert counts.tolist() == pytest.approx([200, 0, 133, 133, 133], abs=30)


def test_corrupt_batch_depends_only_on_seed():
    def corrupt_readings(seed):
        torch.rand(3)  # advances the global generator
        return torch.cat(Failures(count=(1, 4)).corrupt_batch(CLEAN_BATCH, seed).sensors)

    assert torch.equal(corrupt_readings(1), corrupt_readings(1))
    assert not torch.equal(corrupt_readings(1), corrupt_readings(2))


@pytest.mark.parametrize(("kind", "expected_std"), [("zero", 0), ("uniform", 3**-0.5), ("gaussian", 1)])
def test_thesis_failure_kinds_have_expected_distribution(kind, expected_std):
    readings = get_failed_readings(kind)
    assert (readings.mean().item(), readings.std().item()) == pytest.approx((0, expected_std), abs=0.02)


def test_stuck_bias_and_delay_produce_expected_readings():
    assert (get_failed_readings("stuck") == RAMP[0]).all()
    assert (get_failed_readings("delay")[:, 10:] == RAMP[:30]).all()
    offsets = get_failed_readings("bias") - RAMP
    assert offsets.std(1).max() < 1e-6
    assert 0.249 < offsets.abs().min() < offsets.abs().max() < 0.501


def test_augmentation_shift_reuses_window_samples():
    torch.manual_seed(0)
    shifted = Augmentation(shift=0.25)(CLEAN_BATCH).sensors[0]
    assert (shifted[..., None] - RAMP).abs().amin(-1).max() < 1e-6
    assert shifted[:, 0, 20].min().item() == pytest.approx(RAMP[10].item())
    assert shifted[:, 0, 20].max().item() == pytest.approx(RAMP[30].item())


def test_augmentation_keeps_missing_sensor_at_zero():
    torch.manual_seed(0)
    missing = Failures(("zero",), (2, 2)).corrupt_batch(CLEAN_BATCH, 0)
    assert torch.equal((torch.cat(MILD_AUGMENTATION(missing).sensors, 1) == 0).all(2), missing.failure_mask)
