"""Loading a user-defined network from a file.py:Class reference."""

import traceback
from pathlib import Path

import torch
from torch import nn

from hal.errors import BadInput
from models.fusion.dataset import SensorShape
from models.fusion.network import run_network
from sonarbench_common.class_loader import ClassNotFoundError, load_class, split_class_reference


def load_custom_network(class_reference: str, shapes: dict[str, SensorShape], output_count: int) -> nn.Module:
    """Return `Class(shapes, output_count)`, after a trial forward pass that reports errors early."""
    file_name, class_name = split_class_reference(class_reference)
    path = Path(file_name)
    try:
        network = load_class(path, class_name, nn.Module)(dict(shapes), output_count).eval()
        with torch.no_grad():
            output_shape = tuple(
                run_network(network, [torch.zeros(2, *shape) for shape in shapes.values()]).prediction.shape
            )
    except BadInput:
        raise
    except ClassNotFoundError as error:
        raise BadInput(error.message, path) from None
    except SyntaxError as error:
        raise BadInput(error.msg, error.filename, error.lineno) from None
    except (Exception, SystemExit) as error:
        line_numbers = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        hint = "" if line_numbers else f"; {class_name}(shapes, outputs) is called with a list of tensors"
        raise BadInput(f"{type(error).__name__}: {error}{hint}", path, *line_numbers[-1:]) from None
    if output_shape != (2, output_count):
        raise BadInput(
            f"for a batch of 2, {class_name} must return the shape {(2, output_count)}, not {output_shape}",
            path,
        )
    if not list(network.parameters()):
        raise BadInput(f"{class_name} has no parameters to train", path)
    return network
