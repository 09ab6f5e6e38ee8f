"""Compares scalings and schedules for a thesis model, on a held-out third of HAR's training subjects.

    python -m benchmarks.fusion_schedule HAR [--model NAME] [--device NAME]

The test subjects are not used.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from models.fusion.family import ScalingName
from models.fusion.fit import Recipe
from models.fusion.model import Model
from models.fusion.readers import read_data

CANDIDATES: list[tuple[ScalingName, Recipe]] = [
    ("range", Recipe(epochs=10, batch_size=64, anneal=True)),
    ("standard", Recipe(epochs=10, batch_size=64)),
    ("standard", Recipe(epochs=10, batch_size=64, anneal=True)),
]


def main(har: Path, model: str = "argate-ws-fwr", device: str = "auto") -> None:
    data = read_data(har)
    training, held_out = data.train.split_by_groups(np.unique(data.train.groups)[::3].tolist())
    for scaling, recipe in CANDIDATES:
        candidate = Model.untrained(model, replace(data, train=training), scaling=scaling)
        candidate.train(training, recipe, device)
        settings = f"{scaling}, {recipe.epochs} epochs, batch {recipe.batch_size}, anneal {recipe.anneal}"
        print(f"{settings}: {candidate.score(held_out)}", flush=True)


if __name__ == "__main__":
    typer.run(main)
