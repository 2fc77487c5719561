"""The mixture model on 4 GB of genotypes: under a memory cap, and against a tenth of the people."""

import filecmp
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, Timing, at_most, famrisk, within

PEOPLE, VARIANTS = 172_000, 100_000


def run(work: Path, people: int = PEOPLE, variants: int = VARIANTS) -> Iterator[Row]:
    folder = work / f"mixture_{people}_{variants}"

    def train(count: int, name: str, *options: object) -> Timing:
        cohort = folder / str(count)
        if not cohort.with_suffix(".log").exists():
            famrisk(
                *("simulate", "--samples", count, "--variants", variants, "--h2-snp", 0.5),
                *("--outcome", "quantitative", "--out", cohort),
                repeats=1,
            )
        return famrisk(
            *("train", "--bfile", cohort, "--pheno", f"{cohort}.pheno.tsv", "--no-plots"),
            *("--out", folder / name, *options),
            repeats=1,
        )

    what, packed = f"mixture, {people:,} x {variants:,}", people * variants / 4 / 2**20
    tenth, held = train(people // 10, "tenth"), train(people, "held")
    yield within(what, held.seconds, "a tenth of the people", tenth.seconds, 10)
    yield at_most(f"{what}, peak memory", held.megabytes, 1.3 * packed + 500, "MB")
    cap = max(400, int(packed / 4))
    capped = train(people, "capped", "--memory", f"{cap}M")
    what += f", --memory {cap}M"
    yield within(what, capped.seconds, "uncapped", held.seconds, 2)
    yield at_most(f"{what}, peak memory", capped.megabytes, cap, "MB")
    same = filecmp.cmp(folder / "held.weights.tsv", folder / "capped.weights.tsv", shallow=False)
    yield Row(f"{what}, weights", "identical" if same else "different", "as uncapped", same)
