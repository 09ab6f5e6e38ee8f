import pytest
import torch
from torch import nn

from models.fusion.dataset import Batch
from models.fusion.family import MODEL_SPECS, build, get_loss_function
from models.fusion.fit import Recipe, fit_network
from models.fusion.layers import ByShape, SensorConvolution, Standardization
from models.fusion.scoring import compute_auroc

SHAPES = [(3, 20), (1, 1), (2, 7), (3, 20), (1, 70)]


def make_batch(shapes, count=5):
    torch.manual_seed(0)
    sensors = [torch.randn(count, *shape) for shape in shapes]
    return Batch(sensors, torch.arange(count) % 3, torch.zeros(count, len(shapes), dtype=torch.bool))


@pytest.mark.parametrize("name", MODEL_SPECS)
def test_fit_network_updates_all_parameters_with_mixed_shapes(name):
    examples = make_batch(SHAPES)
    network = build(name, SHAPES, 3)
    initial_weights = {key: value.clone() for key, value in network.named_parameters()}
    fit_network(network, get_loss_function(name), examples, Recipe(epochs=1))
    assert [
        key for key, value in network.named_parameters() if torch.equal(value, initial_weights[key])
    ] == []
    output = network(examples.sensors)
    assert output.prediction.shape == (5, 3)
    assert output.weights.sum(1).tolist() == pytest.approx([1] * 5)


@pytest.mark.parametrize("name", ["argate-f", "argate-plus"])
def test_fit_network_trains_custom_encoders(name):
    encoders = [nn.Sequential(nn.Flatten(), nn.Linear(rows * columns, 10)) for rows, columns in SHAPES]
    initial_weights = encoders[2][1].weight.clone()
    fit_network(
        build(name, SHAPES, 3, encoders=encoders, width=10),
        get_loss_function(name),
        make_batch(SHAPES),
        Recipe(epochs=1),
    )
    assert not torch.equal(initial_weights, encoders[2][1].weight)


def test_competitor_uses_only_selected_sensors():
    sensors = make_batch(SHAPES).sensors
    network = build("argate-aux", SHAPES, 3, competitor=[1, 2])
    paths = network(sensors).auxiliary
    assert paths.shape == (5, 1, 3)
    assert torch.equal(paths, network([-sensors[0], *sensors[1:]]).auxiliary)


def test_thesis_network_accepts_cad60_features():
    shapes = [(459, 1), (32, 1)]
    assert build("argate-ws", shapes, 14, data_set="cad60")(make_batch(shapes).sensors).auxiliary.shape == (
        5,
        2,
        14,
    )


@pytest.mark.parametrize("sample_count", [4, 9, 128])
@pytest.mark.parametrize("pool", [True, False])
def test_sensor_convolution_matches_torch_conv1d(sample_count, pool):
    torch.manual_seed(0)
    layer, readings = SensorConvolution(3, 2, 4, pool).double(), torch.randn(3, 2, sample_count, 5).double()
    reference_outputs = [
        nn.functional.conv1d(sensor_readings.permute(2, 0, 1), weight.view(4, 2, 3), bias[:, 0])
        for sensor_readings, weight, bias in zip(readings, layer.weight, layer.bias, strict=True)
    ]
    expected = torch.stack(
        [nn.functional.max_pool1d(output, 1 + pool).relu().permute(1, 2, 0) for output in reference_outputs]
    )
    torch.testing.assert_close(layer(readings), expected)
    actual_gradient, expected_gradient = (
        torch.autograd.grad(output.square().sum(), layer.weight) for output in (layer(readings), expected)
    )
    torch.testing.assert_close(actual_gradient, expected_gradient)


def test_by_shape_preserves_sensor_order():
    sensors = [torch.full((1, *shape), float(index)) for index, shape in enumerate(SHAPES)]
    encoder = ByShape(SHAPES, lambda count, shape: nn.Sequential(nn.Flatten(2), nn.AdaptiveMaxPool1d(1)))
    assert encoder(sensors).flatten().tolist() == [0, 1, 2, 3, 4]


def test_argate_plus_parameter_count_is_under_tenth_of_thesis():
    assert (
        sum(parameter.numel() for parameter in build("argate-plus", [(1, 128)] * 9, 6).parameters())
        <= 259_423
    )


def test_auroc_counts_pairs_and_halves_ties():
    weights, failure_mask = torch.tensor([[0.1, 0.4, 0.4, 0.9]]), torch.tensor([[True, True, False, False]])
    assert compute_auroc(weights, failure_mask) == 3.5 / 4
    assert compute_auroc(weights, failure_mask & False) is None


def test_standardization_preserves_failure_to_signal_ratio():
    sensors = [readings * 0.1 + 0.3 for readings in make_batch([(2, 50), (1, 9)]).sensors]
    layer = Standardization.from_readings(sensors)
    for original, scaled, biased in zip(
        sensors, layer(sensors), layer([x + 1 for x in sensors]), strict=True
    ):
        torch.testing.assert_close(scaled.std((0, 2)), torch.ones(original.shape[1]))
        torch.testing.assert_close(scaled.mean((0, 2)), torch.zeros(original.shape[1]))
        torch.testing.assert_close((biased - scaled).mean((0, 2)), 1 / original.std((0, 2)))


@pytest.mark.parametrize("sample_count", [1, 2, 3, 4, 6])
def test_plus_convolutions_pad_short_windows_explicitly(sample_count, monkeypatch):
    """oneDNN's own padding gives wrong bfloat16 gradients there, on the processors that have them."""
    network, sensors = build("argate-plus", [(1, sample_count)] * 2, 3), [torch.randn(8, 1, sample_count)] * 2
    convolve, has_short_padded_input = torch.nn.functional.conv2d, []

    def record_call(features, weight, bias=None, stride=1, padding=(0, 0), *arguments, **options):
        has_short_padded_input.append(padding[1] > 0 and features.shape[3] < weight.shape[3])
        return convolve(features, weight, bias, stride, padding, *arguments, **options)

    monkeypatch.setattr(torch.nn.functional, "conv2d", record_call)
    prediction = network(sensors).prediction
    assert has_short_padded_input == [False] * 4
    monkeypatch.setattr("models.fusion.plus_network.Conv2d.forward", torch.nn.Conv2d.forward)
    torch.testing.assert_close(prediction, network(sensors).prediction, atol=1e-4, rtol=0)
