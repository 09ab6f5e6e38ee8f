"""Training ARGate-WS-FWR at HAR's size and batch 16: stacked layers, against one module per sensor.

    python -m benchmarks.fusion_training

Both start from the same weights and see the same batches. Exits 1 if their outputs differ.
"""

import statistics
import sys
import time

import torch
from torch import Tensor, nn

from models.fusion.dataset import Batch
from models.fusion.family import build, get_loss_function
from models.fusion.fit import Recipe, fit_network
from models.fusion.network import FusionNetwork
from models.training.runtime import seed_torch

MODEL_NAME = "argate-ws-fwr"
SENSOR_COUNT, SAMPLE_COUNT, CLASS_COUNT, BATCH_SIZE = 9, 128, 6, 16
STEP_COUNT, ROUND_COUNT = 60, 5


def normalize_scores(scores: Tensor) -> Tensor:
    return ((nn.functional.normalize(scores) + 1) * 2).softmax(1)


class ReferenceNetwork(nn.Module):
    """The thesis's section 4.3, in plain PyTorch."""

    def __init__(self) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(1, 16, 3), nn.MaxPool1d(2), nn.ReLU(), nn.Flatten(), nn.Linear(1008, 256), nn.ReLU()
            )
            for _ in range(SENSOR_COUNT)
        )
        self.gate = nn.Sequential(nn.Linear(SENSOR_COUNT * 256, 256), nn.ReLU(), nn.Linear(256, SENSOR_COUNT))
        self.head = nn.Sequential(nn.Linear(256, CLASS_COUNT))
        self.auxiliary = nn.ModuleList(nn.Linear(256, CLASS_COUNT) for _ in range(SENSOR_COUNT))

    def forward(self, sensors: list[Tensor]) -> tuple[Tensor, Tensor, list[Tensor]]:
        features = [encode(readings) for encode, readings in zip(self.encoders, sensors, strict=True)]
        weights = normalize_scores(self.gate(torch.cat(features, 1)))
        fused = (torch.stack(features, 1) * weights[..., None]).sum(1)
        return self.head(fused), weights, [head(x) for head, x in zip(self.auxiliary, features, strict=True)]


def build_reference_network(network: FusionNetwork) -> ReferenceNetwork:
    reference_network, source = ReferenceNetwork(), network.state_dict()
    state = {name.replace("gate.scores", "gate"): value for name, value in source.items()}
    for name, value in reference_network.state_dict().items():
        part, sensor, *_, kind = name.split(".")
        if part in ("encoders", "auxiliary"):
            layer = "convolutions" if f".0.{kind}" in name else "dense"
            stacked = "auxiliary.0" if part == "auxiliary" else f"encoder.encoders.0.{layer}.0"
            state[name] = source[f"{stacked}.{kind}"][int(sensor)].view_as(value)
    reference_network.load_state_dict({name: state[name] for name in reference_network.state_dict()})
    return reference_network


def fit_reference_network(network: ReferenceNetwork, examples: Batch) -> None:
    optimizer = torch.optim.Adam(network.parameters())
    seed_torch(0, "epoch", 0)
    for index in torch.randperm(len(examples)).split(BATCH_SIZE):
        batch = examples[index]
        prediction, weights, paths = network(batch.sensors)
        main_loss, *auxiliary_losses = (
            nn.functional.cross_entropy(x, batch.target, reduction="none") for x in (prediction, *paths)
        )
        auxiliary = torch.stack(auxiliary_losses, 1)
        penalty = (weights - normalize_scores(torch.exp(-(auxiliary.detach() ** 2)))) ** 2
        optimizer.zero_grad()
        (main_loss / 9 + 5 / 9 * auxiliary.sum(1) + penalty.sum(1)).mean().backward()
        optimizer.step()


def main() -> int:
    torch.set_num_threads(1)
    seed_torch(0)
    count = STEP_COUNT * BATCH_SIZE
    examples = Batch(
        [torch.rand(count, 1, SAMPLE_COUNT) * 2 - 1 for _ in range(SENSOR_COUNT)],
        torch.randint(CLASS_COUNT, (count,)),
        torch.zeros(count, SENSOR_COUNT, dtype=torch.bool),
    )
    stacked_network = build(MODEL_NAME, [(1, SAMPLE_COUNT)] * SENSOR_COUNT, CLASS_COUNT)
    reference_network = build_reference_network(stacked_network)

    def measure_training_seconds(batch: Batch) -> tuple[float, float]:
        start = time.process_time()
        fit_network(stacked_network, get_loss_function(MODEL_NAME), batch, Recipe(epochs=1))
        middle = time.process_time()
        fit_reference_network(reference_network, batch)
        return middle - start, time.process_time() - middle

    def compute_max_difference() -> float:
        probe = examples[-BATCH_SIZE:].sensors
        pairs = zip(stacked_network(probe)[:2], reference_network(probe)[:2], strict=True)
        return max((actual - expected).abs().max().item() for actual, expected in pairs)

    untrained = compute_max_difference()
    measure_training_seconds(examples[: 5 * BATCH_SIZE])
    trained = compute_max_difference()
    print(f"largest difference in outputs: {untrained:.1e} at the start, {trained:.1e} after 5 steps")
    rounds = [measure_training_seconds(examples) for _ in range(ROUND_COUNT)]
    for name, seconds in zip(("stacked", "plain"), zip(*rounds, strict=True), strict=True):
        print(f"{name:8}{1000 * statistics.median(seconds) / STEP_COUNT:6.1f} ms of CPU a step")
    ratios = sorted(reference_seconds / stacked_seconds for stacked_seconds, reference_seconds in rounds)
    print(f"stacked is {statistics.median(ratios):.2f} times as fast ({ratios[0]:.2f} to {ratios[-1]:.2f})")
    return int(untrained > 1e-5 or trained > 1e-3)


if __name__ == "__main__":
    sys.exit(main())
