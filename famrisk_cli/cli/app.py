"""The typer commands, derived from the options classes."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from famrisk_cli.cli.words import CONFIG, run_with
from famrisk_cli.options.commands import COMMANDS, options_of
from famrisk_cli.options.declare import Declared, declared, grouped
from famrisk_cli.version import __version__

HELP_FLAGS = ["-h", "--help"]
SETTINGS: dict[str, Any] = {
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
    "context_settings": {"help_option_names": HELP_FLAGS, "max_content_width": 100},
}


def _parameter(field: Declared) -> inspect.Parameter:
    """Every value is collected as a list of text, so that an option given twice is noticed."""
    kind: Any = list[str] | None
    if field.option.positional:
        info = typer.Argument(metavar=field.metavar)
    elif field.kind is bool:
        kind = bool
        info = typer.Option(f"{field.flag}/--no-{field.flag[2:]}", help=field.option.help)
    else:
        complete = (lambda: list(field.choices)) if field.choices else None
        info = typer.Option(field.flag, help=field.option.help, autocompletion=complete)
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, info]
    )


def _help_row(field: Declared) -> tuple[str, str]:
    default = field.shown_default
    shown = f" [{default}]" if field.required else f" Default: {default}." if default else ""
    return field.usage, field.option.help + shown


class Command(TyperCommand):
    """typer splits the words. Its own checks are not used: they import pydantic, which is slow."""

    def parse_args(self, context: Any, args: list[str]) -> list[str]:
        context.params, context.args, _ = self.make_parser(context).parse_args(args)
        if not context.resilient_parsing:
            if context.params.get("help"):
                typer.echo(context.get_help())
                context.exit()
            if context.args:
                context.fail(
                    f"Unexpected argument {context.args[0]}. Repeat an option for each of several "
                    "files, and join names with commas."
                )
        return context.args

    def format_options(self, context: Any, formatter: Any) -> None:
        for heading, fields in grouped(options_of(str(self.name))).items():
            with formatter.section(heading):
                formatter.write_dl(
                    [*map(_help_row, fields + [CONFIG] * (heading == CONFIG.heading))]
                )

    def invoke(self, context: Any) -> None:
        values = {key: value for key, value in context.params.items() if value not in (None, ())}
        run_with(str(self.name), values)


class Program(TyperGroup):
    def parse_args(self, context: Any, args: list[str]) -> list[str]:
        # Answered here for the same reason as in `Command`.
        if args[:1] in (["-h"], ["--help"], ["--version"]) and not context.resilient_parsing:
            typer.echo(f"famrisk {__version__}" if args[0] == "--version" else context.get_help())
            context.exit()
        return super().parse_args(context, args)


def _signature_of(fields: list[Declared]) -> Callable[..., None]:
    def function() -> None:
        """typer reads the options from this function's signature, and `Command` runs them."""

    parameters = [*map(_parameter, fields)]
    function.__dict__["__signature__"] = inspect.Signature(parameters)
    function.__annotations__ = {each.name: each.annotation for each in parameters}
    return function


def _program(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Calibrated disease risk from genotypes and family history."""


def _register(app: typer.Typer, name: str, with_options: bool) -> None:
    fields = [*declared(options_of(name)), CONFIG] if with_options else []
    app.command(name, cls=Command, help=inspect.getdoc(options_of(name)))(_signature_of(fields))


def run_app(words: list[str]) -> None:
    """Only what these words need is built. Shell completion runs the program with none."""
    if words and words[0] in COMMANDS:
        app = typer.Typer(add_completion=False, **SETTINGS)
        _register(app, words[0], with_options=True)
        app(words[1:], prog_name=f"famrisk {words[0]}")
    app = typer.Typer(cls=Program, callback=_program, no_args_is_help=True, **SETTINGS)
    for name in COMMANDS:
        _register(app, name, with_options=words[:1] not in (["-h"], ["--help"], ["--version"]))
    app(words, prog_name="famrisk")
