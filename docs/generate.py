"""`make docs`: writes commands.md from the options classes, and draws the tutorial's plots."""

import inspect
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from docs.examples import DOCS, run_examples
from famrisk_cli.options.commands import COMMANDS, options_of
from famrisk_cli.options.common import RunOptions
from famrisk_cli.options.declare import Declared, declared, listed

PALETTE_COLOURS = 64
INTRODUCTION = """\
# Command reference

`make docs` writes this page from the program. `famrisk COMMAND --help` prints the same options, and
[in Python](python.md) each is a keyword: `--pheno-col` is `pheno_col`. `...` marks an option that
may be repeated.
"""
EXIT_CODES = """\
## Exit codes

| Code | Meaning |
|---|---|
| 0 | Done. |
| 1 | The machine failed the run, as when memory runs out. |
| 2 | Wrong usage. |
| 3 | Unusable input. |
| 4 | Partly done: some scores failed, and the rest were written. |
| 5 | A fit did not converge. |
| 130, 143 | Stopped by Ctrl-C or SIGTERM. |
"""


def _usage(field: Declared) -> str:
    kind, words = field.alternatives[0], [field.flag]
    if kind is bool:
        words += [f"/ --no-{field.flag[2:]}"] if field.default else []
    elif not field.option.positional:
        plain = "FILE" if field.is_file else {int: "N", float: "X"}.get(kind, "NAME")
        words.append("|".join(field.choices) or field.option.metavar or plain)
    return " ".join(words + ["..."] * field.repeatable)


def _default(field: Declared) -> str:
    if field.required:
        return "required"
    if isinstance(field.default, bool):
        return "on" if field.default else ""
    return ", ".join(map(str, listed(field.default)))


def _table(fields: list[Declared]) -> Iterator[str]:
    yield "| Option | Meaning | Default |\n|---|---|---|"
    for field in fields:
        cells = f"`{_usage(field)}`", field.option.help, _default(field)
        yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
    yield ""


def command_reference() -> str:
    shared = declared(RunOptions)
    lines = [INTRODUCTION, "| Command | What it does |\n|---|---|"]
    summaries = {name: inspect.getdoc(options_of(name)) or "" for name in COMMANDS}
    lines += [
        f"| [`{name}`](#{name}) | {text.splitlines()[0]} |" for name, text in summaries.items()
    ]
    lines += ["", "## Every command", "", *_table(shared)]
    for name in COMMANDS:
        own = [field for field in declared(options_of(name)) if field not in shared]
        lines += [f"## {name}", "", summaries[name], "", *_table(own)]
    return "\n".join([*lines, EXIT_CODES])


def draw_tutorial_plots() -> None:
    """Each image is the output of that name. A palette keeps the PNGs small."""
    page = DOCS / "tutorial.md"
    with tempfile.TemporaryDirectory() as folder:
        run_examples(page, "sh", Path(folder))
        for name in re.findall(r"\]\(images/(.*)\)", page.read_text(encoding="utf-8")):
            drawn, kept = Path(folder, "demo", name), DOCS / "images" / name
            if drawn.suffix == ".png":
                Image.open(drawn).quantize(PALETTE_COLOURS).save(kept, optimize=True)
            else:
                shutil.copy(drawn, kept)


if __name__ == "__main__":
    (DOCS / "commands.md").write_text(command_reference(), encoding="utf-8")
    draw_tutorial_plots()
