"""Running a command from its words, without typer when it has nothing to explain."""

from typing import Any

from famrisk_cli.cli.terminal import Quiet, Terminal
from famrisk_cli.commands.dispatch import execute
from famrisk_cli.messages import listening
from famrisk_cli.options.commands import converted, options_of
from famrisk_cli.options.common import RunOptions
from famrisk_cli.options.declare import Declared, Option, declared

CONFIG = Declared(
    "config",
    Option("TOML file of options, such as threads = 4. The command line wins.", "FILE"),
    (str,),
    None,
    RunOptions.heading,
)


def plain_values(command: str, words: list[str]) -> dict[str, Any] | None:
    """What typer would make of `--switch` and `--option value`. None if there is any other word."""
    fields = [*declared(options_of(command)), CONFIG]
    by_flag = {field.flag: field for field in fields if not field.option.positional}
    values: dict[str, Any] = {}
    rest = iter(words)
    for word in rest:
        field = by_flag.get(word) or by_flag.get(word.replace("--no-", "--", 1))
        if field and field.kind is bool:
            values[field.name] = word == field.flag
        elif field and word == field.flag and (value := next(rest, None)) is not None:
            values.setdefault(field.name, []).append(value)
        else:
            return None
    return values


def run_with(command: str, values: dict[str, Any]) -> None:
    if "config" in values:
        from famrisk_cli.cli.config import read_config

        values = read_config(CONFIG.convert(values["config"]), command) | values
    options = options_of(command)(**converted(options_of(command), values))
    with listening(Quiet() if options.quiet else Terminal()):
        execute(command, options)
