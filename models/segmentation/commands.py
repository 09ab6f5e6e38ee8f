"""The segmentation commands of `python -m models`. Slow imports are deferred until a command runs."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from models.segmentation.settings import DEFAULT_MAX_SIDE_PX, ExpertSettings, MixtureSettings
from models.training import require_torch

_EXPERT_DEFAULTS, _MIXTURE_DEFAULTS = ExpertSettings(), MixtureSettings()


def _make_option(help_text: str, **limits: int) -> object:
    return Option(help=help_text, rich_help_panel="Segmentation", **limits)  # type: ignore[call-overload]


ModalitiesOption = Annotated[
    str, _make_option("The modalities to use, such as rgb,depth. Default: all in the data.")
]
EncoderOption = Annotated[str, _make_option("ResNet-18 weights: a Hugging Face repository, a file, or none.")]
SizeOption = Annotated[
    int, _make_option("Maximum image side in pixels. Larger images are downscaled.", min=32, max=2048)
]
GateStepsOption = Annotated[
    int, _make_option("Training steps for the gate, after the experts' --epochs.", min=1)
]
DisturbanceOption = Annotated[
    str, _make_option("shadow, glare, rain, snow, motion_blur, low_light, dead, or all.")
]
DisturbedModalityOption = Annotated[str, _make_option("The modality to disturb. Default: each in turn.")]
ValidationOption = Annotated[
    bool,
    Option("--validation", help="Score the frames held out of training.", rich_help_panel="Segmentation"),
]


def train(
    data: Path,
    model: str,
    out: Path,
    epochs: int | None = None,
    seed: int = 0,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    device: str = "auto",
    modalities: ModalitiesOption = "",
    encoder: EncoderOption = _EXPERT_DEFAULTS.encoder,
    size: SizeOption = DEFAULT_MAX_SIDE_PX,
    gate: Annotated[
        Literal["expert", "class"], _make_option("A weight for each expert, or each class too.")
    ] = "expert",
    gate_steps: GateStepsOption = _MIXTURE_DEFAULTS.steps,
) -> None:
    from models.fusion.options import parse_name_list
    from models.segmentation.train_command import train_cmode

    settings = ExpertSettings(
        encoder,
        epochs,
        batch_size or _EXPERT_DEFAULTS.batch_size,
        learning_rate or _EXPERT_DEFAULTS.learning_rate,
        seed,
    )
    train_cmode(
        data,
        out,
        parse_name_list(modalities),
        size,
        settings,
        MixtureSettings(gate_steps),
        gate == "class",
        device,
    )


def evaluate(
    weights: Path,
    data: Path,
    seed: int = 0,
    device: str = "auto",
    as_json: Annotated[bool, Option("--json")] = False,
    disturbance: DisturbanceOption = "",
    modality: DisturbedModalityOption = "",
    validation: ValidationOption = False,
) -> None:
    from models.segmentation.evaluate_command import evaluate_weights, print_evaluation

    print_evaluation(
        evaluate_weights(weights, data, disturbance, modality, validation, seed, device), as_json
    )


def reproduce(
    data: list[Path],
    out: Path = Path("tables"),
    model: str = "cmode",
    epochs: int | None = None,
    seeds: int = 3,
    device: str = "auto",
    modalities: ModalitiesOption = "",
    encoder: EncoderOption = _EXPERT_DEFAULTS.encoder,
    size: SizeOption = DEFAULT_MAX_SIDE_PX,
    gate_steps: GateStepsOption = _MIXTURE_DEFAULTS.steps,
    validation: ValidationOption = False,
) -> None:
    from models.fusion.options import parse_name_list
    from models.segmentation.reproduce_command import reproduce_table

    settings = ExpertSettings(encoder, epochs)
    for number, data_directory in enumerate(data, 1):
        output_directory = out / f"{number}-{data_directory.resolve().name}" if len(data) > 1 else out
        mixture_settings = MixtureSettings(gate_steps)
        print(
            reproduce_table(
                data_directory,
                output_directory,
                parse_name_list(modalities),
                size,
                settings,
                mixture_settings,
                seeds,
                validation,
                device,
            )
        )


def segment(
    weights: Annotated[Path, Argument(help="Weights from `train --model cmode`.")],
    inputs: Annotated[
        list[Path], Argument(help="An image for each modality, MFNet images, a data set directory, or a log.")
    ],
    out: Annotated[Path, Option(help="Output directory; or, for one frame, a .png file.")] = Path(
        "segmented"
    ),
    disturbance: Annotated[str, Option(help="Disturb the images first, such as with glare or dead.")] = "",
    modality: Annotated[str, Option(help="The modality to disturb. Default: the first.")] = "",
    seed: Annotated[int, Option(help="The disturbance's seed.")] = 0,
    device: Annotated[str, Option(help="auto, cpu, cuda, ...")] = "auto",
    as_json: Annotated[bool, Option("--json", help="Print a line of JSON for each frame.")] = False,
) -> None:
    """Draw the segmentation of images, or of a log's camera frames, with the gate's weights."""
    require_torch()
    from models.segmentation.segment_command import segment_inputs

    segment_inputs(weights, inputs, out, disturbance, modality, seed, device, as_json)
