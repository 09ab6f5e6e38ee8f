"""The fusion commands of `python -m models`. Slow imports are deferred until a command runs."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from models.training import list_training_outputs
from sonarbench_common.atomic_write import check_outputs
from sonarbench_common.local_imports import find_class_sources


def _make_option(help_text: str, panel: str = "Fusion", **limits: float) -> Any:
    return Option(help=help_text, rich_help_panel=panel, **limits)  # type: ignore[call-overload]


DataArgument = Annotated[
    Path, Argument(help="A published data set, or a YAML file that describes custom data.")
]
WeightsArgument = Annotated[Path, Argument(help="A file written by train.")]
SeedOption = Annotated[int, Option(min=0, max=2**32, help="The same seed gives the same result.")]
DeviceOption = Annotated[str, Option(help="cpu, cuda, ...; auto selects a GPU if one is available.")]
CustomModelOption = Annotated[
    str, _make_option("The file.py:Class that the weights were trained with, if any.")
]

_FAILURES_PANEL = "Sensor failures"
FailureOption = Annotated[
    str,
    _make_option(
        "zero, uniform, gaussian, stuck, bias, delay; a comma-separated list; or none.", _FAILURES_PANEL
    ),
]
CleanOption = Annotated[
    int | None, _make_option("Number of working sensors, sampled for each example.", _FAILURES_PANEL, min=0)
]
FailingOption = Annotated[
    str, _make_option("Or: number of failed sensors, such as 2 or 1-4.", _FAILURES_PANEL)
]
FixedOption = Annotated[
    str, _make_option("Or: comma-separated names of the failed sensors.", _FAILURES_PANEL)
]
CleanShareOption = Annotated[
    float | None,
    _make_option("Fraction of examples without failures. Default: 1/3.", _FAILURES_PANEL, min=0, max=1),
]


def train(
    data: DataArgument,
    out: Annotated[Path, Option(help="The weights file to write.")],
    model: Annotated[
        str,
        Option(
            help="baseline, netgated, argate-aux, argate-ws, argate-ws-fwr, argate-f, argate-plus, cmode, "
            "or a custom file.py:Class."
        ),
    ] = "argate-plus",
    epochs: Annotated[int | None, Option(min=1, help="Default: depends on the model.")] = None,
    seed: SeedOption = 0,
    batch_size: Annotated[int | None, Option(min=2, help="Default: depends on the model.")] = None,
    learning_rate: Annotated[float | None, Option(min=1e-9, help="Default: depends on the model.")] = None,
    device: DeviceOption = "auto",
    failure: FailureOption = "",
    clean: CleanOption = None,
    failing: FailingOption = "",
    fixed: FixedOption = "",
    clean_share: CleanShareOption = None,
    hold_out: Annotated[
        str, _make_option("Training groups to hold out, and to score after each epoch.")
    ] = "",
    augment: Annotated[
        bool | None, _make_option("Augment the windows. Default: for argate-plus on HAR.")
    ] = None,
    anneal: Annotated[
        bool | None,
        _make_option("Decay the learning rate on a cosine schedule. Default: depends on the model."),
    ] = None,
    alpha: Annotated[float | None, _make_option("The main loss's factor.", min=0)] = None,
    beta: Annotated[float | None, _make_option("The auxiliary losses' factor.", min=0)] = None,
    competitor: Annotated[str, _make_option("For argate-aux: one competing network on these sensors.")] = "",
    scaling: Annotated[
        Literal["range", "standard"] | None,
        _make_option("Input scaling. Default: standard for the thesis's models on HAR and CAD-60."),
    ] = None,
    agreement: Annotated[
        bool, _make_option("For argate-plus: learn to distrust a sensor that contradicts the others.")
    ] = True,
) -> None:
    from dataclasses import replace

    from models.fusion.augment import MILD_AUGMENTATION, Augmentation
    from models.fusion.family import get_default_recipe
    from models.fusion.model import Model
    from models.fusion.options import parse_failure_options, parse_name_list
    from models.fusion.readers import read_data
    from sonarbench_common.progress import print_status

    output_paths = list_training_outputs(out)
    check_outputs(output_paths, [data, *find_class_sources(model)])  # before the data, which is slow to read
    data_set = read_data(data)
    check_outputs(output_paths, data_set.find_files())
    training_examples, held_out_examples = (
        data_set.train.split_by_groups(parse_name_list(hold_out)) if hold_out else (data_set.train, None)
    )
    sensor_names = list(training_examples.sensors)
    fusion_model = Model.untrained(
        model,
        replace(data_set, train=training_examples),
        seed,
        competitor=parse_name_list(competitor),
        scaling=scaling,
    )
    recipe = get_default_recipe(fusion_model.name, len(sensor_names), data_set.name)
    recipe = replace(
        recipe,
        seed=seed,
        failures=parse_failure_options(
            sensor_names, failure, clean, failing, fixed, clean_share, recipe.failures
        ),
        **_drop_none_values(epochs=epochs, batch_size=batch_size, learning_rate=learning_rate, anneal=anneal),
    )
    if augment is not None:
        recipe = replace(recipe, augmentation=MILD_AUGMENTATION if augment else Augmentation())

    def report_epoch(epoch: int, loss: float) -> None:
        if held_out_examples is not None:
            score = fusion_model.score(held_out_examples, recipe.failures)
            print_status(f"epoch {epoch}: loss {loss:.3f}; held out: {score}")

    print_status(
        f"{fusion_model.name}: {fusion_model.parameter_count:,} parameters, "
        f"{len(training_examples):,} training examples"
    )
    fusion_model.train(
        training_examples,
        recipe,
        device,
        out,
        report_epoch,
        agreement=agreement,
        **_drop_none_values(alpha=alpha, beta=beta),
    )
    print(f"wrote {out}")


def evaluate(
    weights: WeightsArgument,
    data: DataArgument,
    as_json: Annotated[bool, Option("--json", help="Print one line of JSON.")] = False,
    seed: SeedOption = 0,
    device: DeviceOption = "auto",
    failure: FailureOption = "",
    clean: CleanOption = None,
    failing: FailingOption = "",
    fixed: FixedOption = "",
    clean_share: CleanShareOption = None,
    part: Annotated[
        Literal["test", "train", "all"], Option(help="Which samples to score. Only test gives a test score.")
    ] = "test",
    model: CustomModelOption = "",
) -> None:
    from models.fusion.model import Model
    from models.fusion.options import parse_failure_options
    from models.fusion.overlap import select_test_examples

    fusion_model = Model.load(weights, model, device)
    failures = parse_failure_options(list(fusion_model.shapes), failure, clean, failing, fixed, clean_share)
    data_set = fusion_model.read_data_set(data)
    examples = select_test_examples(fusion_model, data_set) if part == "test" else data_set.get_split(part)
    score = fusion_model.score(examples, failures, seed, include_training=part != "test")
    if as_json:
        print(
            json.dumps(
                {
                    "model": fusion_model.name,
                    "failures": str(failures),
                    **_drop_none_values(**score._asdict()),
                }
            )
        )
    else:
        print(f"{fusion_model.name}, {failures}: {score}")


def predict(
    weights: WeightsArgument,
    data: DataArgument,
    out: Annotated[Path | None, Option(help="A CSV file. Default: standard output.")] = None,
    device: DeviceOption = "auto",
    model: CustomModelOption = "",
) -> None:
    from models.fusion.model import Model
    from models.fusion.predictions import write_predictions

    if out:
        check_outputs([out], [weights, data, *find_class_sources(model)])
    fusion_model = Model.load(weights, model, device)
    data_set = fusion_model.read_data_set(data)
    if out:
        check_outputs([out], data_set.find_files())
    write_predictions(fusion_model, data_set, out)


def reproduce(
    data: Annotated[list[Path], Argument(help="UCI HAR, CAD-60, or both; for cmode, its data sets.")],
    out: Annotated[Path, Option(help="Output directory for the tables and for each run's scores.")] = Path(
        "tables"
    ),
    model: Annotated[str, Option(help="cmode; or comma-separated fusion models.")] = "",
    epochs: Annotated[int | None, Option(min=1, help="Default: depends on the model.")] = None,
    seeds: Annotated[int, Option(min=1, max=100, help="Number of seeds to average.")] = 3,
    device: DeviceOption = "auto",
    plus_epochs: Annotated[
        int | None, _make_option("Epochs for argate-plus and its ablation.", min=1)
    ] = None,
    tables: Annotated[str, _make_option("Comma-separated tables: 1 to 6, trust, unseen, ablation.")] = "",
    dry_run: Annotated[
        bool, _make_option("Write the tables from the completed runs, without training.")
    ] = False,
    jobs: Annotated[int, _make_option("Number of runs to train at once.", min=1, max=256)] = 1,
) -> None:
    from models.fusion.options import parse_name_list
    from models.fusion.readers import read_data
    from models.fusion.reproduce.runs import Study
    from models.fusion.reproduce.schedule import reproduce_tables

    output_paths = [out / "tables.md", out / "figure21.png"]
    check_outputs(output_paths, data)
    studies = [Study(read_data(path), out, epochs, plus_epochs, seeds) for path in data]
    check_outputs(output_paths, (file for study in studies for file in study.data.find_files()))
    print(
        reproduce_tables(studies, out, parse_name_list(tables), parse_name_list(model), device, dry_run, jobs)
    )


def _drop_none_values(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
