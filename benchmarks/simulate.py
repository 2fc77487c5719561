"""`famrisk simulate` against `plink1.9 --simulate`, and its other designs alone."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import THREADS, Row, Timing, at_most, famrisk, faster, measure

PEOPLE, VARIANTS = 100_000, 100_000
OTHER_DESIGNS = {
    "with LD and 0.5% missing calls": ("--ld", 0.9, "--missing-calls", 0.005),
    "in three-generation families, with ages": ("--design", "three-generation", "--ages"),
}


def _plink(out: Path, people: int, variants: int) -> Timing:
    recipe = out.with_suffix(".sim")
    causal = variants // 10
    recipe.write_text(
        f"{variants - causal} null 0.01 0.5 1 1\n{causal} causal 0.01 0.5 1.02 mult\n"
    )
    cases = people // 20
    sizes = ("--simulate-ncases", cases, "--simulate-ncontrols", people - cases)
    options = ("--simulate-prevalence", 0.05, "--threads", THREADS, "--make-bed", "--out", out)
    return measure("plink1.9", "--simulate", recipe, *sizes, *options)


def run(work: Path, people: int = PEOPLE, variants: int = VARIANTS) -> Iterator[Row]:
    def ours(*options: object) -> Timing:
        # A new folder each time, so that no run pays for deleting another's gigabytes.
        with tempfile.TemporaryDirectory(dir=work) as folder:
            return famrisk("simulate", *options, "--out", Path(folder, "cohort"), repeats=1)

    ours("--samples", 100, "--variants", 100, "--design", "trios", "--missing-calls", 0.01)
    size, what = ("--samples", people, "--variants", variants), f"{people:,} x {variants:,}"
    unlinked = ours(*size)
    with tempfile.TemporaryDirectory(dir=work) as folder:
        theirs = _plink(Path(folder, "plink"), people, variants)
    yield faster(f"simulate, {what}, unlinked", unlinked.seconds, "plink1.9", theirs.seconds, 2)
    yield at_most(f"simulate, {what}, peak memory", unlinked.megabytes, 1000, "MB")
    fewer = variants // 5
    size, what = ("--samples", people, "--variants", fewer), f"{people:,} x {fewer:,}"
    for name, options in OTHER_DESIGNS.items():
        timing = ours(*size, *options)
        yield Row(f"simulate, {what}, {name}", f"{timing.seconds:.2f} s, {timing.megabytes:.0f} MB")
