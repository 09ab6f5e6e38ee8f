import numpy as np
import pytest

from models.segmentation.data.conditions import DISTURBANCE_KINDS
from models.segmentation.data.disturbances import apply_disturbance

IMAGE = np.random.default_rng(0).integers(60, 160, (48, 64, 3), np.uint8)


@pytest.mark.parametrize("kind", [kind for kind in DISTURBANCE_KINDS if kind != "dead"])
def test_disturbance_is_seeded_and_increases_with_strength(kind):
    assert np.array_equal(apply_disturbance(IMAGE, kind, 1), apply_disturbance(IMAGE, kind, 1))
    assert not np.array_equal(apply_disturbance(IMAGE, kind, 1), apply_disturbance(IMAGE, kind, 2))
    zero_change, weak_change, full_change = (
        np.abs(apply_disturbance(IMAGE, kind, 1, strength) - IMAGE.astype(int)).mean()
        for strength in (0, 0.2, 1)
    )
    assert 0 == zero_change < weak_change < full_change


def test_disturbance_kinds_have_expected_statistics():
    disturbed = {kind: apply_disturbance(IMAGE, kind, 3, 1) for kind in DISTURBANCE_KINDS}
    assert disturbed["dead"].max() == 0
    assert disturbed["low_light"].mean() < 10 < disturbed["shadow"].mean() < 80
    assert disturbed["glare"].min() > IMAGE.min() and disturbed["glare"].max() == 255
    assert disturbed["motion_blur"].std() < 0.6 * IMAGE.std()
    assert disturbed["motion_blur"].mean() == pytest.approx(IMAGE.mean(), abs=1)
