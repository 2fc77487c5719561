"""`score` on pgen, BGEN and VCF files, and on many or very long weights files."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import THREADS, Row, at_most, famrisk, faster, measure, within
from benchmarks.inputs import (
    EXPORTS,
    exported,
    plink2,
    plink2_score,
    random_fileset,
    random_weights,
    square_fileset,
    variant_table,
)

PEOPLE, VARIANTS = 20_000, 20_000
READ_BOTH = f"""
import sys, pyarrow, pyarrow.csv as csv
pyarrow.set_cpu_count({THREADS})
for path, headless in zip(sys.argv[1:], (False, True)):
    names = csv.ReadOptions(autogenerate_column_names=headless)
    csv.read_csv(path, names, csv.ParseOptions(delimiter="\\t"))
"""


def _pgen(work: Path) -> Iterator[Row]:
    prefix, weights, out = work / "square", random_weights(work, 100_000), work / "formats"
    if not prefix.with_suffix(".psam").exists():
        plink2("--bfile", square_fileset(work), "--make-pgen", "--out", prefix)
    ours = famrisk("score", "--pfile", prefix, "--weights", weights, "--out", out)
    theirs = plink2("--pfile", prefix, *plink2_score(weights), "--out", out)
    yield faster("score, pgen, 100,000 x 100,000", ours.seconds, "plink2", theirs.seconds, 3)


def _imported(work: Path) -> Iterator[Row]:
    out = work / "formats"
    for name in EXPORTS:
        for_us, for_plink2 = exported(work, name, PEOPLE, VARIANTS)
        for share, used, times in (("a tenth of", VARIANTS // 10, 2), ("all", None, 1)):
            weights = random_weights(work, VARIANTS, used=used)
            ours = famrisk("score", *for_us, "--weights", weights, "--out", out)
            theirs = plink2(*for_plink2, *plink2_score(weights), "--out", out)
            what = f"score, {name}, {PEOPLE:,} x {VARIANTS:,}, {share} the variants"
            yield faster(what, ours.seconds, "plink2's import and score", theirs.seconds, times)


def _many_files(work: Path) -> Iterator[Row]:
    folder, variants, rng = work / "many_weights", 500_000, np.random.default_rng(1)
    if not (folder / "w200.tsv").exists():
        folder.mkdir(exist_ok=True)
        table = variant_table(variants)
        for number in range(1, 201):
            rows = table.iloc[np.sort(rng.permutation(variants)[:50_000])]
            rows = rows.assign(**{f"w{number}": rng.normal(0, 0.01, len(rows)).round(7)})
            rows.to_csv(folder / f"w{number}.tsv", sep="\t", index=False)
    prefix = random_fileset(work, 10_000, variants)
    run = famrisk("score", "--bfile", prefix, "--weights", folder, "--out", work / "formats")
    what = f"score, 200 files of 50,000 weights, 10,000 x 500,000 ({run.seconds:.1f} s), memory"
    yield at_most(what, run.megabytes, 2048, "MB")


def _long_file(work: Path) -> Iterator[Row]:
    prefix, weights = random_fileset(work, 60, 7_000_000), random_weights(work, 7_000_000)
    arguments = ("--bfile", prefix, "--weights", weights, "--out", work / "formats")
    ours = famrisk("score", *arguments, "--dry-run", repeats=5)
    theirs = measure(sys.executable, "-c", READ_BOTH, weights, f"{prefix}.bim", repeats=5)
    yield within("matching 7 million weights", ours.seconds, "pyarrow's read", theirs.seconds, 3)


def run(work: Path) -> Iterator[Row]:
    for part in (_pgen, _imported, _many_files, _long_file):
        yield from part(work)
