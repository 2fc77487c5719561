"""The commands. Each has a module of its name in `options/` and in `commands/`."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from famrisk_cli.errors import UsageError
from famrisk_cli.options.common import RunOptions
from famrisk_cli.options.declare import declared

# Each command's main table: what `--out -` prints, and what its result stands for in Python.
COMMANDS: dict[str, str | None] = {
    "score": "scores",
    "fit-fh": "cv",
    "model": None,
    "predict": "predictions",
    "evaluate": "metrics",
    "train": "weights",
    "ld": None,
    "qc": "variants",
    "gwas": "gwas",
    "pca": "pcs",
    "kinship": "kinship",
    "import-fh": "fh",
    "simulate": None,
    "merge": None,
}


def python_name(command: str) -> str:
    return command.replace("-", "_")


def options_of(command: str) -> type[RunOptions]:
    """Imported only when asked for, which keeps start-up quick."""
    module = import_module(f"famrisk_cli.options.{python_name(command)}")
    return getattr(module, f"{command.title().replace('-', '')}Options")


def unknown_option(name: str, options_class: type) -> str:
    """The end of a message about a misspelt option."""
    from difflib import get_close_matches

    close = get_close_matches(name, [field.name for field in declared(options_class)], 1)
    return f"has no option {name}." + (f" Did you mean {close[0]}?" if close else "")


def converted(options_class: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of an options class, from what a user gave. None leaves the default."""
    keywords = {}
    for field in declared(options_class):
        if values.get(field.name) is not None:
            keywords[field.name] = field.convert(values[field.name])
        elif field.required:
            raise UsageError(f"{field.flag} is required: {field.option.help}")
    return keywords
