"""`evaluate` of six risks in a million people, against the time pandas takes to read the tables."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.special import ndtr, ndtri

from benchmarks.harness import Row, famrisk, measure, within
from famrisk_cli.formats.outputs import write_table

PEOPLE = 1_000_000
PREVALENCE = 0.05
METHODS = ("covariates", "prs", "fh_log", "fh_liab", "prs_fh_log", "prs_fh_liab")
READ_WITH_PANDAS = """
import sys, time, pandas
started = time.perf_counter()
for path in sys.argv[1:]:
    pandas.read_csv(path, sep="\\t")
print(time.perf_counter() - started)
"""


def write_inputs(work: Path, people: int) -> tuple[Path, Path]:
    """Risks and outcomes. IDs are in no order, and in a different one in each table."""
    risks, outcomes = work / f"evaluate-{people}.cv.tsv", work / f"evaluate-{people}.pheno.tsv"
    if outcomes.exists():
        return risks, outcomes
    random = np.random.default_rng(1)
    iid = np.char.add("person", random.permutation(people).astype(str))
    parts = random.normal(0, 0.25, (len(METHODS), people)).cumsum(axis=0)
    unexplained = np.sqrt(1 - 0.25**2 * np.arange(1, len(METHODS) + 1))[:, None]
    status = parts[-1] + unexplained[-1] * random.normal(size=people) > -ndtri(PREVALENCE)
    columns = dict(zip(METHODS, ndtr((parts + ndtri(PREVALENCE)) / unexplained), strict=True))
    write_table(risks, {"FID": iid, "IID": iid, **columns})
    rows = random.permutation(people)
    write_table(outcomes, {"FID": iid[rows], "IID": iid[rows], "status": status[rows].astype(int)})
    return risks, outcomes


def run(work: Path, people: int = PEOPLE) -> Iterator[Row]:
    risks, outcomes = write_inputs(work, people)
    arguments = ["--pred", risks, "--pheno", outcomes, "--out", work / "evaluate", "--no-plots"]
    ours = famrisk("evaluate", *arguments, repeats=3)
    pandas = measure(sys.executable, "-c", READ_WITH_PANDAS, risks, outcomes, repeats=3)
    what = f"evaluate, 6 predictors, {people:,} people, no plots"
    yield within(f"{what}: whole processes", ours.seconds, "pandas' read", pandas.seconds, 3)
    reading = float(pandas.output)
    yield Row(f"{what}: whole process against read_csv alone", f"{ours.seconds / reading:.2f}x")
    yield Row(f"{what}: peak memory", f"{ours.megabytes:.0f} MB")
