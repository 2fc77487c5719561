"""The mixture model at scale: a pass over ten times the people, and 4 GB under a memory cap."""

import filecmp
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import THREADS, Row, Timing, at_most, famrisk, within
from famrisk_cli.data.traits import Covariates, Outcome
from famrisk_cli.formats.bed import open_bed
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.jobs import Checkpoint
from famrisk_cli.methods.mixture.priors import Grid
from famrisk_cli.methods.mixture.problem import pose_problems, split_traits
from famrisk_cli.methods.mixture.solver import Effort, Task, solve
from famrisk_cli.methods.mixture.sweeps import Allowance
from famrisk_cli.methods.training import Training, Trait
from famrisk_cli.resources import spending

PEOPLE, VARIANTS, PASS_VARIANTS = 172_000, 100_000, 4096


def _pass_seconds(cohort: Path, people: int) -> float:
    """One sweep of the first round's priors over the cohort's first people, at its quickest."""
    matrix = GenotypeMatrix.of([open_bed(str(cohort))]).select_variants(slice(PASS_VARIANTS))
    everyone = np.arange(people)
    matrix, values = matrix.select_people(everyone).hold(), np.random.default_rng(1).random(people)
    moments = matrix.moments()
    trait = Trait(Outcome("y", values, False), values, everyone, moments, moments.squares > 0)
    training = Training(matrix, Covariates((), np.empty((people, 0))), (trait,), everyone)
    (problem,) = pose_problems(training, split_traits(training, None, 1), Allowance(np.inf))
    priors, times = Grid().first_round(0.5), []
    for _ in range(3):
        start = np.zeros((matrix.shape[1], len(priors)), np.float32)
        task, started = Task(problem, problem.everyone, priors, start), time.perf_counter()
        solve(matrix, [task], Effort(1e-9, sweeps=1), Checkpoint(), "pass")
        times.append(time.perf_counter() - started)
    return min(times)


def run(work: Path, people: int = PEOPLE, variants: int = VARIANTS) -> Iterator[Row]:
    cohort = work / f"mixture_{people}_{variants}" / "cohort"
    if not cohort.with_suffix(".bed").exists():
        famrisk(
            *("simulate", "--samples", people, "--variants", variants, "--h2-snp", 0.25),
            *("--outcome", "quantitative", "--no-pedigree-table", "--out", cohort),
            repeats=1,
        )
    with spending(THREADS):
        tenth, whole = (_pass_seconds(cohort, count) for count in (people // 10, people))
    what = f"mixture, one pass of 32 priors, {people:,} x {min(PASS_VARIANTS, variants):,}"
    yield within(what, whole, "a tenth of the people", tenth, 10)

    def train(name: str, *options: object) -> Timing:
        return famrisk(
            *("train", "--bfile", cohort, "--pheno", f"{cohort}.pheno.tsv", "--no-plots"),
            *("--out", cohort.with_name(name), *options),
            repeats=1,
        )

    what, packed = f"mixture, {people:,} x {variants:,}", people * variants / 4 / 2**20
    held = train("held")
    yield at_most(f"{what}, peak memory", held.megabytes, 1.3 * packed + 500, "MB")
    cap = max(450, int(packed / 4))
    capped = train("capped", "--memory", f"{cap}M")
    what += f", --memory {cap}M"
    yield within(what, capped.seconds, "uncapped", held.seconds, 2)
    yield at_most(f"{what}, peak memory", capped.megabytes, cap, "MB")
    tables = (cohort.with_name(f"{name}.weights.tsv") for name in ("held", "capped"))
    same = filecmp.cmp(*tables, shallow=False)
    yield Row(f"{what}, weights", "identical" if same else "different", "as uncapped", same)
