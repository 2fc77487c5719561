"""Pipes, configuration files, help and completion."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import famrisk_cli
from famrisk_cli import InputError, UsageError
from famrisk_cli.cli.main import run_words
from famrisk_cli.options.commands import COMMANDS, options_of
from famrisk_cli.options.declare import declared
from tests.reference.filesets import random_calls, write_fileset

DATA = Path(__file__).parents[2] / "example_data" / "cohort"
SCORE = ["score", "--bfile", DATA, "--weights", f"{DATA}.weights.tsv"]


@pytest.fixture
def shell(capsys, monkeypatch, tmp_path):
    """Runs the command line in this process and an empty folder; gives stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(*words, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit, match="0"):
            run_words([*map(str, words)])
        return capsys.readouterr()

    return run


def test_a_pipeline_gives_what_files_give(shell):
    weights = Path(f"{DATA}.weights.tsv").read_bytes()
    piped = shell(*SCORE[:-1], "-", "--out", "-", stdin=weights)
    assert not os.listdir() and "Wrote" not in piped.err
    shell(*SCORE, "--out", "s")
    assert piped.out == Path("s.scores.tsv").read_text()
    table = pd.read_csv("s.scores.tsv", sep="\t").merge(pd.read_csv(f"{DATA}.pheno.tsv", sep="\t"))
    table.to_csv("both.csv", index=False)
    evaluate = ["evaluate", "--pred-cols", "prs", "--pheno-col", "status", "--out", "-"]
    twice = shell(*evaluate, "--pred", "-", "--pheno", "-", stdin=Path("both.csv").read_bytes())
    assert twice.out == shell(*evaluate, "--pred", "both.csv", "--pheno", "both.csv").out
    assert "\tauc\t" in twice.out


def test_messages_call_standard_input_by_name(shell):
    with pytest.raises(InputError, match="<standard input>") as error:
        shell(*SCORE, "--keep", "-", "--out", "-", stdin=b"IID\nnobody\n")
    assert "famrisk-" not in str(error.value)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([*SCORE, "--out", "a", "--out", "b"], "--out takes one value, and was given 2: a, b"),
        (SCORE, "--out is required"),
        ([*SCORE, "--out", "a", "--seed", "x"], "--seed is x; it must be a whole number"),
        (["qc", "--bfile", "-", "--out", "a"], "cannot be -"),
        (["simulate", "--out", "-"], "no main table"),
        (["gwas", "--pheno-col", "a,b", "--out", "-"], "writes one table"),
        ([*SCORE, "--shard", "1/2", "--out", "-"], "Give a path"),
        (["predict", "--out", "a"], "--model is required"),
    ],
)
def test_wrong_usage(shell, words, message):
    with pytest.raises(UsageError, match=message):
        shell(*words)
    assert not os.listdir()


def test_the_command_line_wins_over_a_section_and_that_over_the_top(shell):
    Path("run.toml").write_text(
        f'\ufeffbfile = ["{DATA}"]\nseed = 5\nthreads = 2\nquiet = true\nchr = 3\nout = "a"\n'
        "[qc]\nmaf = 0.2\nthreads = 1\n[score]\nmin-overlap = 0.5\n"
    )
    assert shell("qc", "--config", "run.toml", "--maf", 0.3, "--no-quiet").err
    command = Path("a.log").read_text().splitlines()[1]
    assert command == f"famrisk qc --bfile {DATA} --chr 3 --maf 0.3 --out a --threads 1 --seed 5"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mfa = 0.1", "run.toml: qc has no option mfa. Did you mean maf?"),
        ("[score]\nmaf = 0.1", r"run.toml, \[score\]: score has no option maf"),
        ("[cq]\nmaf = 0.1", r"\[cq\] is no command"),
        ('quiet = "no"', "run.toml: --quiet is no; it must be true or false"),
        ("seed = true", "a whole number"),
        ("keep = a.txt", "not TOML.*line 1"),
    ],
)
def test_a_wrong_configuration(shell, text, message):
    Path("run.toml").write_text(text + "\n")
    with pytest.raises(UsageError, match=message):
        shell("qc", "--bfile", DATA, "--out", "a", "--config", "run.toml")


def test_quiet_prints_warnings_alone(shell):
    write_fileset(Path("chr1"), random_calls(30, 20))
    lenient = ["qc", "--bfile", "chr{1:2}", "--mind", 1, "--geno", 1, "--quiet", "--out", "a"]
    assert shell(*lenient) == ("", "Warning: chr{1:2}: there is no chr2.\n")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_every_option_under_its_heading(shell, command):
    sections = {text.partition(":\n")[0]: text for text in shell(command, "-h").out.split("\n\n")}
    for field in declared(options_of(command)):
        assert f"\n  {field.usage}" in sections[field.heading]
    assert callable(getattr(famrisk_cli, command.replace("-", "_")))


def test_completion(famrisk):
    def complete(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        done = famrisk(env=os.environ | words | {"_FAMRISK_COMPLETE": "complete_bash"})
        return done.stdout.split()

    assert complete("famrisk score --bfile a --min-o") == ["--min-overlap"]
    assert complete("famrisk train --method l") == ["lasso"]


@pytest.mark.parametrize("out", ["-", "a"])
def test_a_closed_pipe_is_no_failure(tmp_path, out):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "famrisk_cli", *map(str, SCORE), "--out", out]
    done = subprocess.run(command, stdout=writer, stderr=writer, cwd=tmp_path)
    os.close(writer)
    assert done.returncode == 0 and (tmp_path / "a.scores.tsv").exists() == (out == "a")
