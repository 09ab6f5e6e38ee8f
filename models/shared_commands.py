"""Commands shared by several model families, each of which declares only its own options."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import typer

from hal.errors import BadInput
from models.training import require_torch

Command = Callable[..., None]


def build_shared_command(
    commands_by_family: Mapping[str, Command], select_family: Callable[[dict[str, Any]], str]
) -> Command:
    """Return a command that has every family's options and dispatches on `select_family(arguments)`.

    An option that two families declare uses the first declaration. An omitted option takes the default of the
    selected family.
    """
    parameters_by_family = {
        family: inspect.signature(family_command, eval_str=True).parameters
        for family, family_command in commands_by_family.items()
    }
    merged_parameters: dict[str, inspect.Parameter] = {}
    for parameters in parameters_by_family.values():
        for name, parameter in parameters.items():
            merged_parameters.setdefault(name, parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))

    def dispatch_command(context: typer.Context, **arguments: Any) -> None:
        require_torch()
        family = select_family(arguments)
        if family not in commands_by_family:
            raise BadInput(f"{context.command.name} is not for a {family} model")
        flags = {option.name: option.opts[0] for option in context.command.params}
        sources = {name: context.get_parameter_source(name) for name in arguments}
        explicit_arguments = {
            name: arguments[name] for name, source in sources.items() if source and source.name != "DEFAULT"
        }
        if unsupported_flags := [
            flags[name] for name in explicit_arguments if name not in parameters_by_family[family]
        ]:
            raise BadInput(f"a {family} model takes no {', '.join(unsupported_flags)}")
        commands_by_family[family](**explicit_arguments)

    context = inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)
    dispatch_command.__signature__ = inspect.Signature([context, *merged_parameters.values()])  # type: ignore[attr-defined]
    dispatch_command.__annotations__ = {
        option.name: option.annotation for option in (context, *merged_parameters.values())
    }
    return dispatch_command
