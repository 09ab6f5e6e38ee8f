"""The forward pass is bit-identical in torch and NumPy, for any summation order."""

import numpy as np
import pytest
import torch

from models.control.argate import comparisons
from models.control.argate.format1.features import INPUT_COUNT
from models.control.argate.format1.network import (
    FEATURE_WIDTH,
    GATE_LAYERS,
    QuantizedNetwork,
    get_weight_shapes,
)
from models.control.argate.network import INPUT_SCALE, WEIGHT_SCALE, WEIGHT_SHAPES, AgreementNetwork
from models.driving.format1.training import TORCH_BACKEND
from models.fusion.gates import JointGate, TrustGate


def generate_weights(gate, max_weight):
    rng = np.random.default_rng(0)
    return {
        name: rng.integers(-max_weight, max_weight, shape) / WEIGHT_SCALE
        for name, shape in get_weight_shapes(gate).items()
    }


def generate_inputs():
    return np.random.default_rng(1).integers(-INPUT_SCALE, INPUT_SCALE, (6, 50, INPUT_COUNT)).astype(float)


def assert_outputs_equal(expected, actual):
    for expected_array, actual_array in zip(expected, actual, strict=True):
        assert (expected_array is None and actual_array is None) or np.array_equal(
            expected_array, actual_array
        )


class ReverseSumArray(np.ndarray):
    """Sums in reverse order, as another platform's BLAS might."""

    def __matmul__(self, weights):
        return sum(self[..., [k]] * weights[:, [k]] for k in reversed(range(self.shape[-1])))

    def sum(self, axis):
        return sum(reversed(list(np.moveaxis(self, axis, 0))))


@pytest.mark.parametrize("max_weight", [400, 32767])
@pytest.mark.parametrize("gate", GATE_LAYERS)
def test_network_is_bit_identical_across_backends(gate, max_weight):
    arrays, inputs = generate_weights(gate, max_weight), generate_inputs()
    output = QuantizedNetwork(arrays, gate)(inputs)
    assert len(np.unique(output.working_logits)) > 100
    assert np.allclose(output.fusion_weights.sum(0), 1, atol=0.004)
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    assert_outputs_equal(output, QuantizedNetwork(tensors, gate, TORCH_BACKEND)(torch.from_numpy(inputs)))
    assert_outputs_equal(output, QuantizedNetwork(arrays, gate)(inputs.view(ReverseSumArray)))
    assert np.array_equal(
        output.working_logits[:, 7:8], QuantizedNetwork(arrays, gate)(inputs[:, 7:8]).working_logits
    )


class ReverseDotArray(np.ndarray):
    def __matmul__(self, weights):
        return sum(self[:, [k]] * weights[k] for k in reversed(range(len(weights))))


@pytest.mark.parametrize("max_weight", [400, 32767])
def test_agreement_network_is_independent_of_summation_order(max_weight):
    rng = np.random.default_rng(0)
    network = AgreementNetwork(
        {
            name: rng.integers(-max_weight, max_weight, shape) / WEIGHT_SCALE
            for name, shape in WEIGHT_SHAPES.items()
        }
    )
    inputs = rng.integers(-INPUT_SCALE, INPUT_SCALE, (50, comparisons.INPUT_COUNT)) / INPUT_SCALE
    expected, actual = (
        network.compute_evidence(values, network.predict_outcomes(values))
        for values in (inputs, inputs.view(ReverseDotArray))
    )
    assert len(np.unique(expected)) > 100
    assert np.array_equal(expected, actual)
    assert np.array_equal(expected * 2**20, np.rint(expected * 2**20))


@pytest.mark.parametrize("gate", ["joint", "trust"])
def test_network_gates_match_fusion_gates(gate):
    if gate == "joint":
        reference_gate = JointGate(6, FEATURE_WIDTH, 16)
        layers = {"scores1": reference_gate.scores[0], "scores2": reference_gate.scores[2]}
    else:
        reference_gate = TrustGate(6, FEATURE_WIDTH, 16)
        layers = {"health1": reference_gate.health[0], "health2": reference_gate.health[2]}
        layers |= {name: getattr(reference_gate, name) for name in ("own", "others", "importance")}
    arrays = generate_weights(gate, 400)
    for name, layer in layers.items():
        layer.weight.data = torch.tensor(arrays[name]).mT.reshape(layer.weight.shape).float()
        if layer.bias is None:
            arrays[f"{name}_bias"] *= 0
        else:
            layer.bias.data = torch.tensor(arrays[f"{name}_bias"]).reshape(layer.bias.shape).float()
    output = QuantizedNetwork(arrays, gate)(generate_inputs())
    expected = reference_gate(torch.tensor(output.features).float().transpose(0, 1))[0].detach()
    assert expected.std() > 0.05
    assert np.allclose(output.fusion_weights[..., 0].T, expected, atol=0.005)
