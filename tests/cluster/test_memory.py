"""`--memory` is a promise, and input past a stated limit is refused without being read."""

import gzip
import os
import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import famrisk_cli
from famrisk_cli.cohort.cohort import Cohort
from famrisk_cli.errors import InputError
from famrisk_cli.options.commands import COMMANDS
from famrisk_cli.options.gwas import GwasOptions
from famrisk_cli.options.score import ScoreOptions
from famrisk_cli.resources import MEGABYTE, parse_size, require_memory
from famrisk_cli.runtime.sizing import estimated_rows, sizes_of

QUICKLY = {"method": "gzip", "compresslevel": 1}

# A child starts with its parent's peak, so the parent must be small.
MEASURE = """
import os, sys
command = [sys.executable, "-m", "famrisk_cli", *sys.argv[1:]]
_, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
unit = 1 if sys.platform == "darwin" else 1024
print(os.waitstatus_to_exitcode(status), unit * usage.ru_maxrss)
"""


def measured(job, cap, folder):
    threads = [] if "--threads" in job else ["--threads", "2"]
    options = ["--memory", cap, *threads, "--quiet", "--out", "out"]
    command = [sys.executable, "-S", "-c", MEASURE, *job.split(), *options]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    code, peak = map(int, done.stdout.split())
    return SimpleNamespace(code=code, peak=peak, message=done.stderr)


def with_more_columns(prefix, scores):
    """Ten covariates, ten outcomes with their own gaps, two categories, and many scores."""
    rng, people = np.random.default_rng(1), pd.read_csv(f"{prefix}.pheno.tsv", sep="\t")
    count = len(people)
    for number in range(1, 11):
        people[f"x{number}"] = rng.integers(1, 15, count)
        people[f"t{number}"] = pd.Series(rng.integers(0, 99, count), dtype="Int64")
        people.loc[rng.random(count) < 0.02, f"t{number}"] = pd.NA
    people["site"] = rng.choice(list("abcdefghijklmnopqrst"), count)
    people["arm"] = rng.choice(["a", "b"], count)
    people.to_csv(f"{prefix}.all.tsv", sep="\t", index=False, na_rep="NA")
    weights = pd.read_csv(f"{prefix}.weights.tsv", sep="\t").iloc[:, :5]
    weights = weights.assign(**{f"s{n}": rng.integers(1, 9, len(weights)) for n in range(scores)})
    weights.to_csv(f"{prefix}.many.tsv.gz", sep="\t", index=False, compression=QUICKLY)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Cohorts with many people, with many variants, and with enough of both for relatives."""
    folder = tmp_path_factory.mktemp("memory")
    shapes = {"tall": (50_000, 40, 40), "wide": (200, 60_000, 12), "square": (1500, 2000, 1)}
    for name, (people, variants, scores) in shapes.items():
        design = {"samples": people, "variants": variants, "causal": 10, "score_r2": 0.5}
        famrisk_cli.simulate(**design, truth_table=False, out=folder / name)
        with_more_columns(folder / name, scores)
    tall, square = folder / "tall", folder / "square"
    famrisk_cli.score(bfile=tall, weights=f"{tall}.weights.tsv", out=tall)
    famrisk_cli.fit_fh(pheno=f"{tall}.pheno.tsv", fh=f"{tall}.fh.tsv", folds=2, out=tall)
    famrisk_cli.gwas(bfile=square, pheno=f"{square}.pheno.tsv", plots=False, auto=False, out=square)
    return folder


def amounts(message):
    """What a refusal calls the least, and what it advises."""
    found = re.search(r"needs about (\w+) .* Run it with --memory (\w+)", message)
    assert found, message
    return [parse_size(amount) for amount in found.groups()]


COVARIATES = "--covar tall.all.tsv --covar-cols x{2:10},site"
JOBS = [
    "score --bfile tall --weights tall.many.tsv.gz --standardise",
    "score --bfile wide --weights wide.many.tsv.gz",
    "qc --bfile wide",
    f"gwas --bfile tall --pheno tall.all.tsv --pheno-col t{{1:5}} {COVARIATES}",
    "gwas --bfile wide --pheno wide.all.tsv --pheno-col t{1:10} --threads 16",
    "gwas --bfile square --pheno square.pheno.tsv --mixed",
    "pca --bfile tall --components 20",
    "kinship --bfile square",
    "ld --bfile square",
    "train --sumstats square.gwas.tsv --bfile square",
    f"train --bfile tall --pheno tall.all.tsv --pheno-col t1,t2 {COVARIATES} --folds 2",
    "train --bfile tall --pheno tall.pheno.tsv --method lasso --path 3",
    "train --bfile tall --pheno tall.all.tsv --pheno-col x1 --method fblmm --terms variants",
    f"fit-fh --pheno tall.all.tsv --fh tall.fh.tsv --scores tall.scores.tsv {COVARIATES} --folds 2",
    f"fit-fh --pheno tall.all.tsv --time-col x1 --fh tall.fh.tsv {COVARIATES} --folds 2",
    "fit-fh --pheno square.pheno.tsv --pedigree square.pedigree.tsv --folds 2",
    "predict --model tall.model.json --fh tall.fh.tsv --interval 0.9 --contributions",
    f"evaluate --pred tall.scores.tsv --pheno tall.all.tsv --by arm {COVARIATES}",
    "import-fh --pedigree tall.pedigree.tsv",
    "simulate --samples 50000 --variants 500",
]


@pytest.mark.parametrize("job", JOBS)
def test_a_run_stays_under_its_cap_or_is_refused_with_an_amount_that_works(folder, job):
    """The cap rises from nothing, each time to just above the least that the refusal names.

    So the run that passes has little to spare, and every refusal must have advised as much. A
    kernel that is not cached only adds a refusal.
    """
    cap, advice = MEGABYTE, []
    while (run := measured(job, f"{cap // MEGABYTE}M", folder)).code:
        assert run.code == 3 and (not advice or run.peak <= cap), run.message
        least, advised = amounts(run.message)
        advice.append(advised)
        assert cap < min(advice), run.message
        cap = min(least + 2 ** len(advice) * MEGABYTE, *advice)
    assert run.peak <= cap


def test_the_sweep_has_every_command():
    """`merge` takes the plan of its parts' command, and `model` reads no people or genotypes."""
    assert {job.split()[0] for job in JOBS} == COMMANDS.keys() - {"merge", "model"}


def test_the_plan_sees_into_compressed_files_and_categories(folder):
    options = GwasOptions(
        bfile=folder / "tall",
        pheno=folder / "tall.all.tsv",
        covar=folder / "tall.all.tsv",
        covar_cols="x1,x2,x3,site",
        categorical="x3",
    )
    least, most = sizes_of(options)
    assert (least.terms, most.terms) == (4, 2 + 14 + 20)
    _, most = sizes_of(ScoreOptions(bfile=folder / "wide", weights=folder / "wide.many.tsv.gz"))
    assert most.scores == 12 and most.weights == pytest.approx(60_000, rel=0.15)


def test_a_refusal_that_is_caught_as_bad_input_still_ends_the_run(folder, tmp_path, monkeypatch):
    """fit-fh goes on without sexes that it cannot read, which must not depend on the limit."""
    monkeypatch.setattr(Cohort, "sex", lambda *_: require_memory(2**50, "Reading the sexes"))
    tables = {name: folder / f"square.{name}.tsv" for name in ("pheno", "fh")}
    with pytest.raises(InputError, match="Reading the sexes needs"):
        famrisk_cli.fit_fh(**tables, out=tmp_path / "fit")
    assert not os.listdir(tmp_path)


def with_a_hole(path, line, rows):
    """A sparse file as long as that many lines, which are real where they are sampled."""
    block = line * 10_000
    with path.open("wb") as file:
        for start in (0, rows // 2 - 5000, rows - 10_000):
            file.seek(start * len(line))
            file.write(block)


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ("qc --bfile people", "about 60,0.* people .* limit is 50,000,000"),
        ("qc --bfile variants", "variants .* limit is 500,000,000"),
        ("qc --bfile large", "qc on about .* people and .* variants needs about .*G of memory"),
        ("evaluate --pred line.tsv.gz --pheno line.tsv.gz", "longer than the limit of 4 MB"),
        ("import-fh --pedigree deep.tsv", "20,00. generations deep.* limit is 200"),
        ("simulate --samples 10000001", "at most 10,000,000"),
        ("simulate --samples 10000000 --variants 50000000", "needs about .*G of memory"),
    ],
)
def test_limits_are_refused_under_a_cap(tmp_path, job, message):
    sizes = {"people": (6e7, 1e4), "variants": (1e4, 6e8), "large": (5e6, 9e7)}
    for name, (people, variants) in sizes.items():
        with_a_hole(tmp_path / f"{name}.fam", b"f p 0 0 1 2\n", int(people))
        with_a_hole(tmp_path / f"{name}.bim", b"1 v 0 1 A G\n", int(variants))
        (tmp_path / f"{name}.bed").touch()
    # 2 GB without a line end.
    (tmp_path / "line.tsv.gz").write_bytes(gzip.compress(b"x" * 2**21) * 1000)
    rows = (f"f\tp{n + 1}\tp{n}\t0\t1\t{n % 2}\n" for n in range(20_000))
    (tmp_path / "deep.tsv").write_text(
        "FID\tIID\tfather_id\tmother_id\tsex\tstatus\n" + "".join(rows)
    )
    run = measured(job, "250M", tmp_path)
    assert run.code in (2, 3) and re.search(message, run.message), run.message
    assert run.peak <= parse_size("250M") and len(run.message.splitlines()) == 1
    assert not [name for name in os.listdir(tmp_path) if "out" in name]


def test_memory_follows_the_columns_used_and_not_the_file(tmp_path):
    header = "IID\tstatus\tscore" + "".join(f"\tf{column}" for column in range(5000))
    unused = "\tNA\t2010-01-01" * 2500
    with gzip.open(tmp_path / "export.tsv.gz", "wt", compresslevel=1) as file:
        print(header, file=file)
        for row in range(15_000):  # 525 MB of text.
            print(f"p{row}\t{row % 2}\t{row % 7}{unused}", file=file)
    job = "evaluate --pred export.tsv.gz --pred-cols score --pheno export.tsv.gz --pheno-col status"
    run = measured(f"{job} --no-plots", "4G", tmp_path)
    assert run.code == 0 and run.peak < parse_size("320M"), run


def test_rows_are_estimated_closely(folder, tmp_path):
    assert estimated_rows(folder / "wide.bim") == pytest.approx(60_000, rel=0.05)
    (tmp_path / "small").write_text("a\r\n\r\nb\r\nc")
    assert estimated_rows(tmp_path / "small") == 3
