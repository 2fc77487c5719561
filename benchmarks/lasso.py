"""The LASSO on the cohort of `mixture`: tuned beside LDAK and bigstatsr, one path beside adelie.

A peer's fit is kept beside the cohort. Delete its log there to time it again.
"""

import re
import timeit
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import (
    PEER_PYTHON,
    RSCRIPT,
    THREADS,
    Row,
    at_most,
    faster,
    measure,
    within,
)
from benchmarks.inputs import square_fileset
from benchmarks.mixture import (
    PEOPLE,
    accuracy,
    cohort,
    ldak_elastic,
    new_scores,
    outcome_table,
    trained,
)
from benchmarks.mosaics import TRAITS, Genome
from famrisk_cli.formats.genotypes.bed import open_bed
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.genotypes.panels import Panels
from famrisk_cli.methods.lasso.store import Store
from famrisk_cli.resources import spending

PASS_VARIANTS = 8192
PEERS = {"bigstatsr": (RSCRIPT, "bigstatsr_lasso.R"), "adelie": (PEER_PYTHON, "adelie_path.py")}


def _peer(name: str, prefix: Path, trait: str) -> tuple[float, pd.Series]:
    """The seconds of its fit, without start-up or conversion, and its weights."""
    log, weights = (Path(f"{prefix}_{trait}_{name}.{ending}") for ending in ("log", "weights"))
    if not log.exists():
        program, script = PEERS[name]
        arguments = prefix, outcome_table(prefix, trait), THREADS, weights
        path = Path(__file__).with_name("peers") / script
        log.write_text(measure(program, path, *arguments, OPENBLAS_NUM_THREADS="1").output)
    (seconds,) = re.findall(r"Seconds of fitting: (\S+)", log.read_text())
    ids = pd.read_csv(f"{prefix}.bim", sep="\t", header=None)[1]
    return float(seconds), pd.Series(np.loadtxt(weights), ids)


def one_path(genome: Genome, prefix: Path) -> Iterator[Row]:
    what = "LASSO, one path of 50 penalties down to 0.05, sparse trait"
    timing, weights = trained(prefix, "sparse", "--method", "lasso", "--path", 50)
    seconds, theirs = _peer("adelie", prefix, "sparse")
    yield faster(what, timing.seconds, "adelie's fit", seconds, 3)
    agreement = np.corrcoef(new_scores(genome, weights), new_scores(genome, theirs))[0, 1]
    yield Row(f"{what}, test scores", f"correlation with adelie's {agreement:.5f}")


def tuned(genome: Genome, prefix: Path) -> Iterator[Row]:
    peak = 0.0
    for trait in TRAITS:
        what = f"LASSO with tuning, {trait} trait"
        timing, weights = trained(prefix, trait, "--method", "lasso")
        peers = {"ldak --elastic": ldak_elastic(prefix, trait)}
        if trait == "sparse":
            peers["bigstatsr's fit"] = _peer("bigstatsr", prefix, trait)
        for peer, (seconds, rival) in peers.items():
            yield faster(what, timing.seconds, peer, seconds, 10)
            ours, theirs = (accuracy(genome, trait, each) for each in (weights, rival))
            # LDAK's is another model, which suits dense traits better.
            target = () if "ldak" in peer else ("no lower", ours >= theirs)
            yield Row(f"{what}, test R²", f"{ours:.4f}; {peer} {theirs:.4f}", *target)
        peak = max(peak, timing.megabytes)
    packed = PEOPLE * genome.size / 2**22
    yield at_most("LASSO with tuning, peak memory", peak, 1.3 * packed + 500, "MB")


def _pass_seconds(fileset: Path, people: int) -> float:
    """The gradients of sixteen fits, at their quickest."""
    rows = np.arange(PASS_VARIANTS)
    matrix = GenotypeMatrix.of([open_bed(str(fileset))]).select_variants(rows)
    matrix = matrix.select_people(np.arange(people))
    store, coding = Store.of(matrix).holding(rows, 0), matrix.moments().standardised()
    residuals = Panels.of(np.random.default_rng(1).standard_normal((people, 16), np.float32))
    codings = [coding.astype(np.float32)] * 16
    return min(timeit.repeat(lambda: store.gradients(rows, codings, residuals), number=1, repeat=3))


def scaling(fileset: Path) -> Row:
    with spending(THREADS):
        tenth, whole = (_pass_seconds(fileset, people) for people in (10_000, 100_000))
    what = f"LASSO, one pass, 100,000 x {PASS_VARIANTS:,}"
    return within(what, whole, "a tenth of the people", tenth, 10)


def run(work: Path) -> Iterator[Row]:
    prefix = cohort(work, genome := Genome(), PEOPLE)
    yield from one_path(genome, prefix)
    yield from tuned(genome, prefix)
    yield scaling(square_fileset(work))
