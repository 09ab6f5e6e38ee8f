"""What a fusion weights file stores besides the network's tensors."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

import torch
from torch import Tensor

from hal.errors import BadInput
from models.fusion.dataset import Examples, Scaling, SensorShape
from models.fusion.training_record import TrainingRecord

RECORD_PREFIX = "training_record."


@dataclass
class ModelConfig:
    """A model's inputs, outputs and training history. The field names are keys in the weights file.

    Attributes:
        name: A key of `MODEL_SPECS`, or `CUSTOM_MODEL_NAME`.
        shapes: Each sensor's (channels, samples), by name, in the network's input order.
        classes: The class names; empty for regression.
        scaling: The input and target scaling, fitted to the training data.
        data_set: The training data set's name, which selects the thesis's layer sizes.
        description: The format of custom training data, for reading similar files.
        competitor: For argate-aux, the indexes of the competitor's sensors.
        training: The settings and data digest of the last call of `Model.train`.
        training_records: One for each call of `Model.train`. None for weights from 0.1.0, whose training
            examples are unknown.
    """

    name: str
    shapes: dict[str, SensorShape]
    classes: tuple[str, ...]
    scaling: Scaling
    data_set: str
    description: dict[str, Any] | None = None
    competitor: tuple[int, ...] = ()
    training: dict[str, Any] | None = None
    training_records: list[TrainingRecord] | None = field(default_factory=list, repr=False)

    def serialize(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Return the training records' tensors, and a JSON-serializable configuration."""
        tensors: dict[str, Tensor] = {}
        record_configs = []
        for index, record in enumerate(self.training_records or ()):
            arrays, record_config = record.serialize(f"{RECORD_PREFIX}{index}.")
            tensors |= {key: torch.from_numpy(array) for key, array in arrays.items()}
            record_configs.append(record_config)
        config = {entry.name: getattr(self, entry.name) for entry in fields(ModelConfig)}
        config["scaling"] = asdict(self.scaling)
        config["training_records"] = self.training_records and record_configs
        return tensors, config

    @classmethod
    def deserialize(cls, tensors: Mapping[str, Tensor], config: Mapping[str, Any]) -> Self:
        """Invert `serialize`."""
        arrays = {key: tensor.numpy() for key, tensor in tensors.items()}
        record_configs = config.get("training_records")
        records = record_configs and [
            TrainingRecord.deserialize(f"{RECORD_PREFIX}{index}.", arrays, record_config)
            for index, record_config in enumerate(record_configs)
        ]
        return cls(
            config["name"],
            {name: (channels, samples) for name, (channels, samples) in config["shapes"].items()},
            tuple(config["classes"]),
            Scaling(**config["scaling"]),
            config["data_set"],
            config["description"],
            tuple(config["competitor"]),
            config["training"],
            records,
        )

    def check_examples(self, examples: Examples) -> None:
        """Raise BadInput if the sensors or the target type of `examples` don't match the model."""
        for name, shape in self.shapes.items():
            if name not in examples.shapes:
                message = (
                    f"the model needs the sensor '{name}', and the data has {', '.join(examples.shapes)}"
                )
                raise BadInput(message)
            if examples.shapes[name] != shape:
                message = f"the model takes {shape} channels and samples from '{name}'"
                raise BadInput(f"{message}, and the data has {examples.shapes[name]}")
        if examples.target.is_floating_point() == bool(self.classes):
            expected, actual = ("a class", "a number") if self.classes else ("a number", "a class")
            raise BadInput(f"the model predicts {expected}, and the data's target is {actual}")
