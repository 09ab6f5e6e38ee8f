"""The public interface of a fusion model: training, saving, loading, prediction and scoring."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

import torch
from torch import nn

from hal.errors import BadInput
from models.fusion.agreement import AgreementCheck
from models.fusion.agreement_training import can_fit_agreement, fit_agreement
from models.fusion.custom_network import load_custom_network
from models.fusion.dataset import Batch, DataSet, Examples, Scaling
from models.fusion.failures import NO_FAILURES, Failures
from models.fusion.family import (
    CUSTOM_MODEL_NAME,
    ScalingName,
    build,
    get_default_scaling,
    get_loss_function,
    get_model_spec,
)
from models.fusion.fit import Recipe, fit_network
from models.fusion.gates import TrustGate
from models.fusion.layers import Standardization
from models.fusion.model_config import RECORD_PREFIX, ModelConfig
from models.fusion.network import FusionNetwork, Output
from models.fusion.options import find_name_indexes
from models.fusion.overlap import find_overlap, rebuild_missing_record
from models.fusion.readers import read_data
from models.fusion.scoring import Score, compute_accuracy, compute_gate_metrics, run_inference
from models.fusion.training_record import TrainingRecord, select_untrained
from models.training import INCLUDES_TRAINING_NOTE, NO_RECORD_NOTE
from models.training.checkpoint import Checkpoint
from models.training.runtime import seed_torch, select_device
from models.training.weights import load_state_dict_checked, load_weights, save_weights
from sonarbench_common.progress import print_status


@dataclass
class Model(ModelConfig):
    """A fusion network with the fields of `ModelConfig`. Create one with `untrained` or `load`.

    Attributes:
        network: The module that maps a list of scaled sensor readings to an `Output`.
    """

    network: nn.Module = field(init=False, repr=False)

    @classmethod
    def untrained(
        cls,
        name: str,
        data: DataSet,
        seed: int = 0,
        *,
        competitor: Sequence[str] = (),
        network: nn.Module | None = None,
        scaling: ScalingName | None = None,
    ) -> Self:
        """Create a model with random weights, and fit its input scaling to `data.train`.

        Args:
            name: A built-in model's name, or file.py:Class.
            data: Determines the sensors, the classes and the scaling.
            seed: Determines the initial weights.
            competitor: For argate-aux, the names of the competitor's sensors.
            network: Replaces the network of `name`, whose loss is still used.
            scaling: `standard` adds a layer that standardizes each channel. It is the default for the
                thesis's models on HAR and CAD-60, and `range` is otherwise.

        Returns:
            The untrained model.

        Raises:
            BadInput: An argument is invalid, or `data.train` has fewer than 2 labelled examples.
        """
        examples = data.train.select_labelled()
        if len(examples) < 2:
            raise BadInput("training needs at least two examples with a target", data.source_path)
        if competitor and name.lower() != "argate-aux":
            raise BadInput("only argate-aux has a competitor")
        model = cls(
            CUSTOM_MODEL_NAME if ":" in name else name.lower(),
            examples.shapes,
            examples.classes,
            Scaling.from_examples(examples),
            data.name,
            data.description,
            find_name_indexes("sensor", competitor, list(examples.sensors)),
        )
        seed_torch(seed, "start")
        model.network = model._build_network(name) if network is None else network
        if (scaling or get_default_scaling(model.name, data.name)) == "standard":
            if not isinstance(model.network, FusionNetwork) or get_model_spec(model.name).is_plus:
                raise BadInput(f"standard scaling is only for the thesis's models, not {name}")
            model.network.standardization = Standardization.from_readings(
                model._build_batch(examples).sensors
            )
        return model

    @classmethod
    def load(cls, path: Path, own: str | nn.Module = "", device: str = "auto") -> Self:
        """Load a model from a weights file. This never executes code that the file names.

        Args:
            path: A file written by `save` or `train`.
            own: For a custom network, its file.py:Class or an instance to load the weights into.
            device: A torch device name, or `auto` for a GPU if one is available.

        Returns:
            The model, on `device`.

        Raises:
            BadInput: `path` is missing or damaged, its weights don't match `own`, or `device` is unavailable.
        """
        tensors, config = load_weights(path, "fusion")
        record_tensors = {key: tensors.pop(key) for key in list(tensors) if key.startswith(RECORD_PREFIX)}
        try:
            model = cls.deserialize(record_tensors, config)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise BadInput(f"the configuration in these weights is damaged ({error!r})", path) from None
        if model.name == CUSTOM_MODEL_NAME and own == "":
            raise BadInput("these weights are for a custom network: add --model file.py:Class", path)
        if isinstance(own, str) and ":" not in own and own.lower() not in ("", model.name):
            raise BadInput(f"these weights are for {model.name}, not {own}", path)
        model.network = model._build_network(own) if isinstance(own, str) else own
        if isinstance(model.network, FusionNetwork):
            shapes, prefixes = list(model.shapes.values()), {key.partition(".")[0] for key in tensors}
            model.network.standardization = Standardization(shapes) if "standardization" in prefixes else None
            model.network.agreement = AgreementCheck(shapes) if "agreement" in prefixes else None
        load_state_dict_checked(model.network, tensors, path)
        model.network.to(select_device(device))
        return model

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.network.parameters())

    def train(
        self,
        examples: Examples,
        recipe: Recipe,
        device: str = "auto",
        out: Path | None = None,
        after_epoch: Callable[[int, float], None] | None = None,
        *,
        agreement: bool = True,
        **factors: float,
    ) -> None:
        """Train the network in place on the labelled `examples`, and record them as training data.

        Args:
            examples: Usually the `train` split of a data set.
            recipe: The hyperparameters and injected failures.
            device: A torch device name, or `auto` for a GPU if one is available.
            out: The weights file to write at the end. A checkpoint beside it lets an interrupted run resume.
            after_epoch: Called with the number of completed epochs and the last one's mean loss.
            agreement: Whether argate-plus then learns its agreement check, if `examples` is large enough.
            **factors: `alpha` and `beta`, which override the loss's defaults.

        Raises:
            BadInput: `examples` or `factors` doesn't match the model, or training diverged.
        """
        examples = examples.select_labelled()
        loss = get_loss_function(self.name, **factors)
        if isinstance(self.network, FusionNetwork):
            self.network.agreement = None
        training_settings = {"recipe": asdict(recipe), "factors": factors, "data": examples.compute_digest()}
        identity = {
            **training_settings,
            **asdict(self.scaling),
            "name": self.name,
            "network": repr(self.network),
        }
        checkpoint = (
            Checkpoint.from_weights_path(out, {**identity, "competitor": self.competitor}) if out else None
        )
        batch = self._build_batch(examples)
        self.training = training_settings
        if self.training_records is not None:
            self.training_records.append(TrainingRecord.build(examples, list(self.shapes)))
        fit_network(self.network, loss, batch, recipe, select_device(device), checkpoint, after_epoch)
        if (
            agreement
            and get_model_spec(self.name).has_agreement_check
            and isinstance(self.network, FusionNetwork)
            and isinstance(self.network.gate, TrustGate)
            and can_fit_agreement(batch)
        ):
            self.network.agreement = fit_agreement(batch, recipe, select_device(device))
        if out and checkpoint:
            self.save(out)
            checkpoint.delete_file()

    def save(self, path: Path) -> None:
        """Atomically write the weights, the configuration and the training records.

        Args:
            path: The safetensors file to create or replace.

        Raises:
            BadInput: A weight is NaN or infinite.
        """
        record_tensors, config = self.serialize()
        save_weights(path, {**self.network.state_dict(), **record_tensors}, "fusion", config)

    def read_data_set(self, path: Path) -> DataSet:
        """Like `read_data`, but a bare CSV or NPZ file is read as the training data was.

        If the weights have no training record and `path` is their training data, the record is rebuilt.
        """
        data = read_data(path, self.description)
        rebuild_missing_record(self, data)
        return data

    def predict(self, examples: Examples) -> Output:
        """Run the network on `examples`.

        Args:
            examples: The readings. Their targets may be unknown.

        Returns:
            `prediction` holds class probabilities or, for regression, values in the target's unit. `weights`
                holds the fusion weights and `trust` the probability that each sensor works, if the network
                has them.

        Raises:
            BadInput: `examples` doesn't match the model, or the output is NaN or infinite.
        """
        batch = self._build_batch(examples)
        output = run_inference(self.network, batch)
        if output.trust is not None:
            output = output._replace(trust=output.trust.masked_fill(batch.failure_mask, 0))
        if self.classes:
            return output._replace(prediction=output.prediction.softmax(1))
        scaled = output.prediction.double()
        return output._replace(prediction=scaled * self.scaling.target_spread + self.scaling.target_mean)

    def score(
        self,
        examples: Examples,
        failures: Failures = NO_FAILURES,
        seed: int = 0,
        *,
        include_training: bool = False,
    ) -> Score:
        """Score the model on the labelled `examples` that it wasn't trained on.

        Args:
            examples: Usually the `test` part of a data set.
            failures: The sensor failures to inject.
            seed: Determines the injected failures.
            include_training: Score training examples too. The result's `note` then says so.

        Returns:
            The number of examples scored, and the accuracy or the errors.

        Raises:
            BadInput: `examples` doesn't match the model, or none is labelled and known to be untrained.
        """
        examples = examples.select_labelled().renumber_classes(self.classes)
        if not len(examples):
            raise BadInput("none of these examples has a target, so there is nothing to score")
        note = NO_RECORD_NOTE if self.training_records is None else None
        if include_training:
            note = INCLUDES_TRAINING_NOTE
        else:
            total_count, examples = len(examples), select_untrained(examples, find_overlap(self, examples))
            if len(examples) < total_count:
                print_status(
                    f"{total_count - len(examples):,} of {total_count:,} examples "
                    "hold training rows, and aren't scored"
                )
        batch = failures.corrupt_batch(self._build_batch(examples), seed)
        if unknown_classes := examples.classes[len(self.classes) :]:
            print_status(
                f"the model has no class {', '.join(unknown_classes[:5])}, "
                "so those examples count as misclassified"
            )
        output = run_inference(self.network, batch)
        score = Score(len(batch), note=note, **compute_gate_metrics(output, batch.failure_mask))
        if self.classes:
            return score._replace(accuracy=compute_accuracy(output, batch))
        errors = (output.prediction[:, 0] - batch.target).double() * self.scaling.target_spread
        return score._replace(rmse=torch.sqrt(errors.square().mean()).item(), mae=errors.abs().mean().item())

    def _build_batch(self, examples: Examples) -> Batch:
        self.check_examples(examples)
        return self.scaling.scale_examples(examples)

    def _build_network(self, network_reference: str) -> nn.Module:
        output_count = len(self.classes) or 1
        if ":" in network_reference:
            return load_custom_network(network_reference, self.shapes, output_count)
        shapes = list(self.shapes.values())
        return build(self.name, shapes, output_count, data_set=self.data_set, competitor=self.competitor)
