"""Plain command lines are read without typer, and as typer reads them."""

import numpy as np
import pytest

from famrisk_cli.cli import app
from famrisk_cli.cli.words import plain_values
from famrisk_cli.options.commands import COMMANDS, options_of
from famrisk_cli.options.declare import declared


@pytest.mark.parametrize("command", COMMANDS)
def test_plain_words_mean_what_they_do_to_typer(command, monkeypatch):
    rng, seen = np.random.default_rng(1), []
    monkeypatch.setattr(app, "run_with", lambda name, values: seen.append(values))
    fields = [field for field in declared(options_of(command)) if not field.option.positional]
    words = ["--config", "a.toml"]
    for field in rng.choice(fields, 3 * len(fields)):
        if field.kind is bool:
            words.append(str(rng.choice(["--", "--no-"])) + field.flag[2:])
        else:
            words += [field.flag, str(rng.choice(["a", "-", "-1", "", "--", "--help", "a=b"]))]
    with pytest.raises(SystemExit, match="0"):
        app.run_app([command, *words])
    assert [plain_values(command, words)] == seen


@pytest.mark.parametrize("words", ["--help", "--out", "--out=a", "--no-out a", "--", "a", "--ou a"])
def test_any_other_word_is_left_to_typer(words):
    assert plain_values("qc", ["--quiet", *words.split()]) is None
