"""The state of a training run between epochs, saved so that an interrupted run can resume."""

import json
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from models.training import get_checkpoint_path
from models.training.weights import load_state_dict_checked, load_weights, read_header, save_weights
from sonarbench_common.progress import print_status


class Checkpoint:
    """A checkpoint file, valid for one `run_identity`.

    `run_identity` is JSON-serializable and holds all that determines the result: settings, seed and a digest
    of the data. Only weights and optimizer state are saved, so derive the learning rate from the step index,
    and call `seed_torch(seed, "epoch", epoch)` at the start of each epoch.
    """

    def __init__(self, path: Path, run_identity: Mapping[str, Any], interval_s: float = 5.0) -> None:
        self.path = path
        self._run_identity = _normalize_identity(run_identity)
        self._interval_s = interval_s
        self._last_save_time = time.monotonic()

    @classmethod
    def from_weights_path(cls, weights_path: Path, run_identity: Mapping[str, Any]) -> "Checkpoint":
        return cls(get_checkpoint_path(weights_path), run_identity)

    def restore_state(self, network: nn.Module, optimizer: torch.optim.Optimizer) -> int:
        """Load the saved state if it matches `run_identity`, and return the number of completed epochs."""
        if not self.path.exists():
            return 0
        if _normalize_identity(read_header(self.path).config.get("run")) != self._run_identity:
            print_status(f"{self.path} is from other data or settings, so training restarts")
            return 0
        tensors, config = load_weights(self.path, "checkpoint")
        weights = {}
        moments: dict[int, dict[str, torch.Tensor]] = {}
        for key, tensor in tensors.items():
            prefix, name = key.split("/", 1)
            if prefix == "network":
                weights[name] = tensor
            else:
                moments.setdefault(int(prefix), {})[name] = tensor
        load_state_dict_checked(network, weights, self.path)
        optimizer.load_state_dict({**optimizer.state_dict(), "state": moments})
        for parameter, state in optimizer.state.items():
            # A fused optimizer requires each moment to have its parameter's memory layout.
            for name, value in state.items():
                if value.shape == parameter.shape:
                    state[name] = torch.empty_like(parameter).copy_(value)
        print_status(f"resuming from {self.path}, after epoch {config['epochs_done']}")
        return int(config["epochs_done"])

    def save(self, network: nn.Module, optimizer: torch.optim.Optimizer, completed_epoch_count: int) -> None:
        """Save the state after an epoch, unless the last save was less than `interval_s` ago."""
        if time.monotonic() - self._last_save_time < self._interval_s:
            return
        tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": value for name, value in state.items() if value is not None}
        save_weights(
            self.path,
            tensors,
            "checkpoint",
            {"run": self._run_identity, "epochs_done": completed_epoch_count},
        )
        self._last_save_time = time.monotonic()

    def delete_file(self) -> None:
        """Delete the checkpoint. Call this only after the final weights are written."""
        self.path.unlink(missing_ok=True)


def _normalize_identity(run_identity: object) -> Any:
    """In a network's `repr`, torch 2.13 gives batch normalization's bias and 2.11 doesn't."""
    return json.loads(re.sub(r"(affine=\w+), bias=True", r"\1", json.dumps(run_identity)))
