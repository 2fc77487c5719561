"""Every command on one thread and two, and what `benchmarks.probe` projects for 64 cores."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import evaluate, gwas, gwas_mixed, pedigrees
from benchmarks.followed_cohort import simulate
from benchmarks.harness import FAMRISK, Row, famrisk, measure
from benchmarks.inputs import random_weights, square_fileset
from benchmarks.mixture import PEOPLE, cohort
from benchmarks.mosaics import Genome
from benchmarks.related_cohort import RelatedCohort
from benchmarks.sumstats import SEED
from benchmarks.sumstats_cohort import Study

LONG_SECONDS, TWO_OVER_ONE = 3, 1.8
MILLION = 1_000_000

Jobs = dict[str, tuple[object, ...]]


def _simulated(prefix: Path, *options: object) -> Path:
    if not Path(f"{prefix}.log").exists():
        famrisk("simulate", *options, "--out", prefix, repeats=1)
    return prefix


def genotype_jobs(work: Path) -> Jobs:
    square, traits, related = square_fileset(work), work / "gwas.traits.tsv", work / "related"
    if not traits.exists():
        gwas.write_traits(square, traits)
    if not Path(f"{related}.truth.csv").exists():
        gwas_mixed.write_cohort(related)
    linked, study = cohort(work, Genome(), PEOPLE), Study.of(work, SEED)
    train = ("train", "--bfile", linked, "--pheno", f"{linked}.tsv")
    families = _simulated(
        work / "cores" / "families",
        *("--design", "three-generation", "--outcome", "quantitative", "--ld", 0.8),
        *("--samples", 10_000, "--variants", 10_000, "--causal", 100, "--shared-env", 0.1),
    )
    return {
        "score, 32 scores, 100,000 x 100,000": (
            *("score", "--bfile", square, "--weights", random_weights(work, 100_000, 32)),
        ),
        "qc, 100,000 x 100,000": ("qc", "--bfile", square),
        "gwas, 10 covariates, 100,000 x 100,000": (
            *("gwas", "--bfile", square, "--pheno", traits, "--pheno-col", "trait"),
            *("--covar", traits, "--covar-cols", ",".join(gwas.COVARIATES)),
        ),
        "gwas, mixed model, 20,000 x 50,000": (
            *("gwas", "--bfile", related, "--pheno", f"{related}.pheno.tsv"),
        ),
        "kinship, 50,000 x 50,000": (
            *("kinship", "--bfile", RelatedCohort(50_000, 50_000).write(work)),
        ),
        "pca, 20,000 x 63,752": ("pca", "--bfile", linked),
        "train, mixture, 20,000 x 63,752": train,
        "train, LASSO, 20,000 x 63,752": (*train, "--method", "lasso"),
        "train, FBLMM, 10,000 x 10,000": (
            *("train", "--method", "fblmm", "--bfile", families),
            *("--pheno", f"{families}.pheno.tsv", "--pedigree", f"{families}.pedigree.tsv"),
        ),
        "train --sumstats, 4,000 x 63,752": (
            *("train", "--sumstats", study.gwas("sparse", "clean")),
            *("--bfile", study.panel("matched")),
        ),
        "ld, 20,000 x 63,752": ("ld", "--bfile", linked),
        "simulate, 100,000 x 20,000": (
            *("simulate", "--samples", 100_000, "--variants", 20_000, "--ld", 0.9),
        ),
    }


def table_jobs(work: Path) -> Jobs:
    folder = work / "cores"
    table, model = folder / "followed.tsv", folder / "fitted.model.json"
    if not table.exists():
        simulate(MILLION).round(4).to_csv(table, sep="\t", index=False)
    history = ("--fh", table, "--scores", table, "--covar", table)
    fit = ("fit-fh", *history, "--score-col", "prs", "--covar-cols", "age,sex")
    fit += ("--pheno", table, "--pheno-col", "status")
    if not model.exists():
        famrisk(*fit, "--out", folder / "fitted", repeats=1)
    prefix = work / f"pedigree-all-{pedigrees.PEOPLE}"
    families = pedigrees.simulate_families(prefix, pedigrees.PEOPLE, "all")
    risks, outcomes = evaluate.write_inputs(work, MILLION)
    return {
        "fit-fh, a million people": fit,
        "fit-fh --time-col, a million people": (*fit, "--time-col", "years"),
        "fit-fh --pedigree, 100,000 people": (
            *("fit-fh", *families, "--pheno", f"{prefix}.pheno.tsv"),
        ),
        "predict, a million people": ("predict", "--model", model, *history),
        "evaluate, 6 risks, a million people": ("evaluate", "--pred", risks, "--pheno", outcomes),
        "import-fh, 100,000 people": ("import-fh", *families[:2]),
    }


def biobank_jobs(work: Path) -> Jobs:
    """Iterative fits share out people, so these have as many as a biobank's fit would.

    The search for relatives is left out, since it grows with their square.
    """
    size = ("--samples", 500_000, "--variants", 4_000, "--causal", 200, "--ld", 0.9)
    tall = _simulated(work / "cores" / "tall", *size, "--outcome", "quantitative")
    train = ("train", "--bfile", tall, "--pheno", f"{tall}.pheno.tsv", "--no-auto")
    return {
        "pca, 100,000 x 22,730": (
            "pca",
            "--bfile",
            square_fileset(work),
            "--chr",
            "1-5",
            "--no-auto",
        ),
        "train, mixture, 500,000 x 4,000": train,
        "train, LASSO, 500,000 x 4,000": (*train, "--method", "lasso"),
    }


def _second_thread(what: str, one: float, two: float) -> Row:
    measured = f"{two:.2f} s; one thread {one:.2f} s: {one / two:.2f}x"
    target = (f"at least {TWO_OVER_ONE}x", one / two >= TWO_OVER_ONE) if two > LONG_SECONDS else ()
    return Row(f"{what}: two threads", measured, *target)


def _many_cores(what: str, one: float | None, *arguments: object) -> Row:
    """Without the time on `one` thread, the speed-up is over the probe's own CPU time."""
    lines = measure(sys.executable, "-m", "benchmarks.probe", *arguments).output.splitlines()
    found = json.loads(next(line for line in lines if line.startswith('{"total"')))
    return Row(
        f"{what}: 64 cores",
        f"serial share {found['serial'] / found['total']:.0%}; "
        f"{found['in_even_steps'] / found['in_steps']:.0%} of parallel work in 64 even pieces or "
        f"more; projected {(one or found['total']) / found['projected']:.1f}x",
    )


def run(work: Path) -> Iterator[Row]:
    (work / "cores").mkdir(exist_ok=True)
    out = ("--out", work / "cores" / "out")
    for what, arguments in (genotype_jobs(work) | table_jobs(work)).items():
        # The first of two runs compiles the kernels.
        two = famrisk(*arguments, *out).seconds
        one = measure(FAMRISK, *arguments, *out, "--threads", 1).seconds
        yield _second_thread(what, one, two)
        yield _many_cores(what, one, *arguments, *out)
    for what, arguments in biobank_jobs(work).items():
        yield _many_cores(what, None, *arguments, *out)
