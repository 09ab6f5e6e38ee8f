"""Each loss against a value computed from its equation with `math`."""

from math import exp, hypot, log

import pytest
import torch

from models.fusion import family
from models.fusion.gates import normalize_gate_scores
from models.fusion.losses import compute_loss_terms
from models.fusion.network import Output

MAIN_LOSS, PATH_LOSSES, WEIGHTS = (
    log(2),
    (log(4 / 3), log(4)),
    (0.7, 0.3),
)  # the true class gets 1/2, 3/4 and 1/4


def build_loss(model, **factors):
    """Return the model's objective as a function of precomputed `LossTerms`."""
    return lambda terms: family.get_loss_function(model, lambda *_: terms, **factors)(None, None, None)


def make_loss_terms(main=(0.5, 0.5), paths=((0.75, 0.25), (0.25, 0.75)), health=None, failed=(False, False)):
    output = Output(torch.tensor([main]).log(), torch.tensor([WEIGHTS]), torch.tensor([paths]).log(), health)
    return compute_loss_terms(output, torch.tensor([0]), torch.tensor([failed]))


def normalize_scores(scores):
    exponentials = [exp((score / hypot(*scores) + 1) * 2) for score in scores]
    return [value / sum(exponentials) for value in exponentials]


TARGET_WEIGHTS = normalize_scores([exp(-(loss**2)) for loss in PATH_LOSSES])
PENALTY = (WEIGHTS[0] - TARGET_WEIGHTS[0]) ** 2 + (WEIGHTS[1] - TARGET_WEIGHTS[1]) ** 2


def test_normalize_gate_scores_matches_equations_6_and_7():
    # (3, -4) has length 5, so it is scaled to (3.2, 0.4).
    first_weight = 1 / (1 + exp(0.4 - 3.2))
    assert normalize_gate_scores(torch.tensor([[3.0, -4.0]]))[0].tolist() == pytest.approx(
        [first_weight, 1 - first_weight]
    )


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("baseline", MAIN_LOSS),
        ("netgated", MAIN_LOSS),
        ("argate-aux", 5 * MAIN_LOSS + sum(PATH_LOSSES)),
        ("argate-ws", 5 * MAIN_LOSS + sum(PATH_LOSSES)),
        ("argate-ws-fwr", MAIN_LOSS / 9 + 5 / 9 * sum(PATH_LOSSES) + PENALTY),
        ("argate-f", MAIN_LOSS / 9 + 5 / 9 * (0.7 * PATH_LOSSES[0] + 0.3 * PATH_LOSSES[1]) + PENALTY),
    ],
)
def test_loss_matches_equations_1_3_4_and_5(model, expected):
    assert build_loss(model)(make_loss_terms()).item() == pytest.approx(expected)


def test_competition_loss_omits_alpha_when_main_loss_is_lowest():
    assert build_loss("argate-aux")(make_loss_terms(main=(0.9, 0.1))).item() == pytest.approx(
        -log(0.9) + sum(PATH_LOSSES)
    )


@pytest.mark.parametrize(("competitor_probability", "alpha"), [(0.75, 5), (0.25, 1)])
def test_competition_loss_matches_equation_2(competitor_probability, alpha):
    loss = build_loss("argate-aux")(
        make_loss_terms(paths=((competitor_probability, 1 - competitor_probability),))
    )
    assert loss.item() == pytest.approx(alpha * MAIN_LOSS - log(competitor_probability))


def test_loss_accepts_alpha_and_beta_overrides():
    loss = build_loss("argate-ws-fwr", alpha=5 / 9, beta=1 / 9)(make_loss_terms())
    assert loss.item() == pytest.approx(5 / 9 * MAIN_LOSS + sum(PATH_LOSSES) / 9 + PENALTY)


def test_argate_plus_loss_masks_failed_path_and_supervises_gate():
    health = torch.tensor([[0.8, 0.4]]).logit()
    loss = build_loss("argate-plus")(make_loss_terms(health=health, failed=(False, True)))
    assert loss.item() == pytest.approx(MAIN_LOSS + PATH_LOSSES[0] - (log(0.8) + log(0.6)) / 2)


def test_regression_loss_is_squared_error():
    terms = compute_loss_terms(
        Output(torch.tensor([[1.0], [5.0]])), torch.tensor([2.0, 2.0]), torch.zeros(2, 1) > 0
    )
    assert terms.main_loss.item() == (1 + 9) / 2
