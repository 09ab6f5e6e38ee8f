"""The thesis's networks (section 4.3), built from the shared layers."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from models.fusion.dataset import SensorShape
from models.fusion.gates import JointGate, MeanGate
from models.fusion.layers import ByShape, SensorConvolution, build_dense_layers, build_sensor_dense_layers
from models.fusion.network import Competitor, FusionNetwork, OwnEncoders


@dataclass(frozen=True)
class LayerSizes:
    width: int  # of each sensor's features
    gate_width: int
    baseline_head_widths: tuple[int, ...]
    netgated_head_widths: tuple[int, ...]
    argate_head_widths: tuple[int, ...]  # also of each auxiliary path
    baseline_layer_count: int = 1  # fully connected layers in the baseline's encoder
    filter_counts: tuple[int, ...] = (16,)
    min_pooling_samples: int = 4  # shorter inputs are not pooled
    convolves_along_channels: bool = False  # convolve along a feature vector, as along time


LAYER_SIZES = {
    "har": LayerSizes(256, 256, (128, 64), (256,), (), baseline_layer_count=2),
    # The thesis gives neither CAD-60's filter counts nor the widths in its baseline's head.
    "cad60": LayerSizes(
        600, 3000, (1200, 600, 200), (1200,), (200,), 1, (16, 16, 16), 33, convolves_along_channels=True
    ),
    "cad60-skeletons": LayerSizes(60, 300, (120, 60, 20), (120,), (20,), filter_counts=()),
}


class ThesisEncoder(nn.Module):
    """Convolutions while at least 4 samples remain, followed by fully connected layers."""

    def __init__(self, sensor_count: int, shape: SensorShape, sizes: LayerSizes, layer_count: int) -> None:
        super().__init__()
        self.shape = (1, shape[0] * shape[1]) if sizes.convolves_along_channels else shape
        channels, samples = self.shape
        pool = samples >= sizes.min_pooling_samples
        self.convolutions = nn.Sequential()
        for filter_count in sizes.filter_counts:
            if samples >= 4:
                self.convolutions.append(SensorConvolution(sensor_count, channels, filter_count, pool))
                channels, samples = filter_count, (samples - 2) // (2 if pool else 1)
        self.dense = build_sensor_dense_layers(sensor_count, channels * samples, *[sizes.width] * layer_count)

    def forward(self, readings: Tensor) -> Tensor:
        batch_last = readings.reshape(*readings.shape[:2], *self.shape).permute(1, 2, 3, 0).contiguous()
        return self.dense(self.convolutions(batch_last).flatten(1, 2).permute(2, 0, 1)).relu()


def build_thesis_network(
    name: str,
    shapes: Sequence[SensorShape],
    output_count: int,
    sizes: LayerSizes = LAYER_SIZES["har"],
    encoders: Sequence[nn.Module] = (),
    competitor_sensors: Sequence[int] = (),
) -> FusionNetwork:
    """Build the thesis's network `name`.

    Each of `encoders`, if given, returns `sizes.width` features. `competitor_sensors` holds the indexes of
    the sensors of equation 2.
    """
    sensor_count, width = len(shapes), sizes.width

    def build_default_encoder(layer_count: int = 1) -> nn.Module:
        return ByShape(shapes, lambda count, shape: ThesisEncoder(count, shape, sizes, layer_count))

    def build_auxiliary_heads() -> nn.Module:
        return build_sensor_dense_layers(sensor_count, width, *sizes.argate_head_widths, output_count)

    layer_count = sizes.baseline_layer_count if name == "baseline" else 1
    encoder = OwnEncoders(encoders) if encoders else build_default_encoder(layer_count)
    if name == "baseline":
        return FusionNetwork(
            encoder, MeanGate(), build_dense_layers(width, *sizes.baseline_head_widths, output_count)
        )
    gate = JointGate(sensor_count, width, sizes.gate_width)
    if name not in ("netgated", "argate-aux"):
        return FusionNetwork(
            encoder,
            gate,
            build_dense_layers(width, *sizes.argate_head_widths, output_count),
            build_auxiliary_heads(),
        )
    network = FusionNetwork(
        encoder, gate, build_dense_layers(width, *sizes.netgated_head_widths, output_count)
    )
    if name == "argate-aux" and competitor_sensors:
        competitor_network = build_thesis_network(
            "netgated", [shapes[index] for index in competitor_sensors], output_count, sizes
        )
        network.competitor = Competitor(competitor_network, competitor_sensors)
    elif name == "argate-aux":
        network.competitor = nn.Sequential(build_default_encoder(), build_auxiliary_heads())
    return network
