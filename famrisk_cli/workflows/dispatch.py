"""Running a command. Its libraries are imported only then, which keeps `--help` quick."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from famrisk_cli.options.commands import python_name
from famrisk_cli.options.common import RunOptions


def workflow_of(name: str) -> Callable[..., None]:
    """The function `name` of the module `workflows/name.py`."""
    return getattr(import_module(f"famrisk_cli.workflows.{python_name(name)}"), python_name(name))


def execute(command: str, options: RunOptions) -> dict[str, Path]:
    """Returns the files written, by the part of each name after the prefix."""
    from famrisk_cli.workflows.run import running

    workflow = workflow_of(command)
    with running(command, options) as run:
        workflow(options, run)
    return run.outputs.published
