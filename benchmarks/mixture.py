"""The mixture on real linkage beside `ldak --elastic`, and on few people.

The cohort is 20,000 mosaics of four copies of chromosome 22. R² is with the outcome of 20,000
others. LDAK's time and weights are kept beside the cohort: delete them to time it again.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Row, Timing, at_most, famrisk, faster, within
from benchmarks.mosaics import TRAITS, Genome, People
from benchmarks.sumstats_peers import ldak

PEOPLE, FEW_PEOPLE = 20_000, 500


def _outcome(people: People, trait: str) -> np.ndarray:
    genetic = people.scores(TRAITS[trait].effects(people.genome, 1))
    return TRAITS[trait].outcome(genetic, people.seed)


def outcome_table(prefix: Path, trait: str) -> Path:
    return Path(f"{prefix}.tsv" if trait == "sparse" else f"{prefix}_{trait}.tsv")


def cohort(work: Path, genome: Genome, count: int) -> Path:
    prefix, people = work / "mosaic_training" / f"people_{count}", People(genome, count, 1)
    if not Path(f"{prefix}.fam").exists():
        prefix.parent.mkdir(exist_ok=True)
        people.write(prefix)
    for trait in TRAITS:
        if not (path := outcome_table(prefix, trait)).exists():
            table = {"FID": people.ids, "IID": people.ids, "y": _outcome(people, trait)}
            pd.DataFrame(table).to_csv(path, sep="\t", index=False, float_format="%.10g")
    return prefix


def new_scores(genome: Genome, weights: pd.Series) -> np.ndarray:
    """From weights for A1, by variant ID."""
    aligned = weights.reindex(genome.table.SNP, fill_value=0).to_numpy()
    return People(genome, PEOPLE, 2).scores(aligned)


def accuracy(genome: Genome, trait: str, weights: pd.Series) -> float:
    outcome = _outcome(People(genome, PEOPLE, 2), trait)
    return np.corrcoef(new_scores(genome, weights), outcome)[0, 1] ** 2


def trained(prefix: Path, trait: str, *options: object) -> tuple[Timing, pd.Series]:
    inputs, out = ("--bfile", prefix, "--pheno", outcome_table(prefix, trait)), f"{prefix}_out"
    timing = famrisk("train", *inputs, *options, "--out", out)
    return timing, pd.read_csv(f"{out}.weights.tsv", sep="\t", index_col="variant_id").y


def ldak_elastic(prefix: Path, trait: str) -> tuple[float, pd.Series]:
    out = f"{prefix}_{trait}_ldak"
    if not (seconds := Path(f"{out}.seconds")).exists():
        inputs = ("--bfile", prefix, "--pheno", outcome_table(prefix, trait), "--LOCO", "NO")
        seconds.write_text(str(ldak("--elastic", out, *inputs).seconds))
    effects = pd.read_csv(f"{out}.effects", sep=r"\s+", index_col=0)
    return float(seconds.read_text()), effects.iloc[:, 3]


def run(work: Path) -> Iterator[Row]:
    genome, timings = Genome(), {}
    many, few = (cohort(work, genome, count) for count in (PEOPLE, FEW_PEOPLE))
    for trait in TRAITS:
        what = f"mixture, {PEOPLE:,} x {genome.size:,}, {trait} trait"
        timings[trait], weights = trained(many, trait)
        seconds, rival = ldak_elastic(many, trait)
        yield faster(what, timings[trait].seconds, "ldak --elastic", seconds, 15)
        r2, theirs = accuracy(genome, trait, weights), accuracy(genome, trait, rival)
        yield Row(f"{what}, test R²", f"{r2:.4f}; LDAK {theirs:.4f}", "no lower", r2 >= theirs)
    peak, packed = max(each.megabytes for each in timings.values()), PEOPLE * genome.size / 2**22
    yield at_most("mixture, peak memory", peak, 1.3 * packed + 500, "MB")
    small, large = trained(few, "sparse")[0].seconds, timings["sparse"].seconds
    yield within(f"mixture, {FEW_PEOPLE} people", small, f"{PEOPLE:,} people", large, 0.5)
