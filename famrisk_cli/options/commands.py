"""The commands, and each one's options class, which is built only when it is asked for."""

from importlib import import_module

from famrisk_cli.options.common import RunOptions

COMMANDS = (
    *("score", "fit-fh", "predict", "evaluate", "train", "qc", "gwas", "pca"),
    *("import-fh", "simulate", "merge"),
)


def python_name(command: str) -> str:
    return command.replace("-", "_")


def options_of(command: str) -> type[RunOptions]:
    module = import_module(f"famrisk_cli.options.{python_name(command)}")
    return getattr(module, f"{command.title().replace('-', '')}Options")
