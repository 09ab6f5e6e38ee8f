"""Training CMoDE's gate on cached expert outputs, against a plain loop that runs the frozen experts again.

    python -m benchmarks.gate_training WEIGHTS DATA [--plain-steps N]

Both loops draw the same examples and take the same steps. The cached time includes filling the cache.
Each of the plain loop's steps costs the same, so it is timed over a few and scaled to the whole training.
"""

from functools import partial
from pathlib import Path

import typer

from benchmarks.measure import measure_usage
from models.segmentation.data.dataset import load_frames, split_training_files
from models.segmentation.data.dataset_formats import find_layout
from models.segmentation.mixture_training import train_mixture
from models.segmentation.networks.expert_outputs import CachedMixtureExamples, MixtureExamples
from models.segmentation.segmenter import Segmenter
from models.segmentation.settings import MixtureSettings


def main(weights: Path, data: Path, plain_steps: int = 20) -> None:
    model, settings = Segmenter.load(weights, "cpu"), MixtureSettings()
    frames = load_frames(split_training_files(find_layout(data, model.task.modality_names))[0], model.task)
    source = frames, model.experts, 0, model.device
    train_uncached = partial(train_mixture, "CMoDE", MixtureExamples(*source), seed=0)
    train_uncached(settings._replace(steps=1))  # the first convolutions are slow
    uncached = measure_usage(partial(train_uncached, settings._replace(steps=plain_steps)))
    cached = measure_usage(lambda: train_mixture("CMoDE", CachedMixtureExamples(*source), settings, 0))
    uncached_seconds = uncached.cpu_seconds * settings.steps / plain_steps
    print(f"{len(frames)} frames, {settings.steps} steps, in CPU seconds")
    print(f"plain  {uncached_seconds:6.1f}  {uncached.peak_mb:5.0f} MB  (scaled from {plain_steps} steps)")
    print(f"cached {cached.cpu_seconds:6.1f}  {cached.peak_mb:5.0f} MB")
    print(f"{uncached_seconds / cached.cpu_seconds:.1f} times as fast")


if __name__ == "__main__":
    typer.run(main)
