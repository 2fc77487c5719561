"""`predict` on many families against reading their tables, and on one connected pedigree."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.evaluate import READ_WITH_PANDAS
from benchmarks.harness import Row, at_most, famrisk, measure, within
from famrisk_cli.data.arrays import text
from famrisk_cli.formats.outputs import write_table

PEOPLE = 100_000
# With 4.3 siblings on average, a three-generation family has 21 members.
FAMILIES = ("--design", "three-generation", "--siblings", 4.3, "--ages", "--prevalence", 0.2)
GENERATIONS = 10


def simulate_families(prefix: Path, people: int, genotyped: str) -> list[str]:
    """The arguments that name the families' pedigree and scores."""
    if not Path(f"{prefix}.scores.tsv").exists():
        size = ("--samples", people, "--variants", 100, "--genotyped", genotyped)
        famrisk("simulate", *FAMILIES, *size, "--score-r2", 0.4, "--out", prefix, repeats=1)
        weights = f"{prefix}.weights.tsv"
        famrisk("score", "--bfile", prefix, "--weights", weights, "--out", prefix, repeats=1)
    return ["--pedigree", f"{prefix}.pedigree.tsv", "--scores", f"{prefix}.scores.tsv"]


def write_connected(path: Path, people: int) -> None:
    """Generations of equal size, in which couples form at random; heritability 0.5."""
    random, size = np.random.default_rng(1), people // GENERATIONS // 2 * 2
    parents, genes = np.zeros((2, GENERATIONS, size), int), np.empty((GENERATIONS, size))
    genes[0] = random.normal(size=size)
    for step in range(1, GENERATIONS):
        couple = random.integers(size // 2, size=size)
        pairs = np.array([2 * couple, 2 * random.permutation(size // 2)[couple] + 1])
        parents[:, step] = pairs + (step - 1) * size + 1
        genes[step] = genes[step - 1, pairs].mean(axis=0) + random.normal(0, 0.5**0.5, size)
    liability = 0.5**0.5 * (genes.ravel() + random.normal(size=genes.size))
    columns = {
        "IID": text(str(person + 1) for person in range(genes.size)),
        "father_id": parents[0].ravel(),
        "mother_id": parents[1].ravel(),
        "sex": 1 + np.arange(genes.size) % 2,
        "status": (liability > 1.28).astype(int),
    }
    write_table(path, columns)


def run(work: Path, people: int = PEOPLE) -> Iterator[Row]:
    model, out = work / "pedigree-model", ("--out", work / "pedigree-out")
    inputs = simulate_families(model, min(people, 10_000), "all")
    pheno = ("--pheno", f"{model}.pheno.tsv")
    famrisk("fit-fh", *pheno, *inputs, "--folds", 2, "--out", model, repeats=1)
    predict = ("predict", "--model", f"{model}.model.json", "--method", "prs_fh_pedigree", *out)
    for genotyped, layout in (
        ("probands", "each with 20 relatives of their own"),
        ("all", "in families of 21 who all have scores"),
    ):
        inputs = simulate_families(work / f"pedigree-{genotyped}-{people}", people, genotyped)
        ours = famrisk(*predict, *inputs).seconds
        pandas = measure(sys.executable, "-c", READ_WITH_PANDAS, *inputs[1::2], repeats=2)
        what = f"predict, prs_fh_pedigree, {people:,} people {layout}"
        yield within(what, ours, "a process that reads with pandas", pandas.seconds, 5)
        reading = float(pandas.output)
        yield Row(f"{what}: whole process against read_csv alone", f"{ours / reading:.1f}x")
    connected = work / f"pedigree-connected-{people}.tsv"
    write_connected(connected, people)
    fit = famrisk("fit-fh", "--pedigree", connected, "--folds", 2, *out, repeats=1)
    what = f"fit-fh, 2 folds, one connected pedigree of {people:,}"
    yield Row(what, f"{fit.seconds:.1f} s")
    yield at_most(f"{what}: memory", fit.megabytes, 1000, "MB")
