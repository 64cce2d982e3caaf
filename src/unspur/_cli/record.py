"""A command's options as its report's page records them."""

from pathlib import Path
from typing import Any

from .._shell import command_line

# These say where the work is done or where its results go.
_LEFT_OUT = ("output", "report", "as_json", "checkpoint", "scheduler", "image_root")
_MAY_BE_PATHS = ("model", "encoder", "fine_tune", "concept_model")


def as_typed(context: Any) -> str:
    """The command with the options that were given, and no folder."""
    words = ["unspur", context.command.name]
    for option in context.command.params:
        name, value = option.name, context.params.get(option.name)
        is_given = context.get_parameter_source(name).name == "COMMANDLINE"
        if option.param_type_name != "option" or not is_given or name in _LEFT_OUT:
            continue
        if isinstance(value, bool):
            words.append((option.opts if value else option.secondary_opts)[0])
            continue
        values = value if isinstance(value, list | tuple) else [value]
        values = [each for each in values if each or name != "concepts"]
        words += [option.opts[0], *(_without_folder(name, str(each)) for each in values)]
    return command_line(words)


def _without_folder(option: str, value: str) -> str:
    if option == "nuisance_from" and value.strip().lower().startswith("mask:"):
        return f"mask:{Path(value.partition(':')[2]).name}"
    return Path(value).name if option in _MAY_BE_PATHS else value
