"""`famrisk qc`: people first, and then the variants among the people who pass, as in PLINK."""

from collections.abc import Callable, Mapping
from functools import partial, reduce

import numpy as np
import pyarrow as pa

from famrisk_cli.commands.genotypes import open_genotypes
from famrisk_cli.data.arrays import Flags, Text, take, text
from famrisk_cli.data.samples import UNKNOWN_SEX
from famrisk_cli.data.variants import Variants, X, Y
from famrisk_cli.errors import InputError
from famrisk_cli.genotypes.coding import MISSING, ONE, TWO, ZERO
from famrisk_cli.genotypes.keys import listed_too
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.jobs import Shard, State
from famrisk_cli.messages import note, warn
from famrisk_cli.methods import wahlund
from famrisk_cli.methods.qc import (
    DIPLOID,
    MAX_PIECE,
    Tally,
    missing_calls,
    person_failures,
    ratio,
    survivors,
    tally,
    variant_failures,
)
from famrisk_cli.options.qc import QcOptions
from famrisk_cli.resources import parallel_map, spans
from famrisk_cli.runtime.run import Run

# Genotyping faults touch fewer variants than this share.
SUSPICIOUS_SHARE = 0.05
FILTERS = ("geno", "maf", "mac", "hwe")


def _in_pieces(work: Callable[[slice], Text], count: int) -> Text:
    return pa.chunked_array(parallel_map(work, spans(count, MAX_PIECE)), pa.string())


def _verdicts(failures: Mapping[str, Flags]) -> Text:
    """`pass`, or the filters that each one fails."""
    bits = [
        fails.view(np.uint8) * np.uint8(1 << bit) for bit, fails in enumerate(failures.values())
    ]
    combination = reduce(np.bitwise_or, bits)
    spellings = text(
        ",".join(name for bit, name in enumerate(failures) if number >> bit & 1) or "pass"
        for number in range(2 ** len(failures))
    )
    passes = pa.repeat(spellings[0], min(len(combination), MAX_PIECE))

    def spell(rows: slice) -> Text:
        own = combination[rows]
        return take(spellings, own) if own.any() else passes[: len(own)]

    return _in_pieces(spell, len(combination))


def _listable(variants: Variants, passing: Flags) -> Text:
    """The IDs that make `--extract` choose passing variants and no others."""
    names = variants.names()
    if passing.all():
        return names
    ambiguous = listed_too(names, ~passing)
    if ambiguous.any():
        warn(
            f"{ambiguous.sum():,} variants pass, but share their ID with one that fails, so the "
            "--extract list leaves them out. Give each variant its own ID, as with plink2 "
            "--set-all-var-ids."
        )
    listed = passing & ~ambiguous
    return _in_pieces(lambda rows: take(names[rows], listed[rows]), len(names))


def _filter_people(options: QcOptions, run: Run, matrix: GenotypeMatrix, calls: State) -> Flags:
    missing_rate = ratio(calls["missing"], calls["possible"])
    failures = person_failures(missing_rate, options.mind)
    passing = survivors(failures, "people")
    if not passing.any():
        raise InputError(
            f"Everyone in {matrix.samples.source} lacks more than --mind {options.mind:g} of the "
            f"calls; the fewest is {np.nanmin(missing_rate):.3g}. Raise --mind, or first drop the "
            "incomplete variants: run with --mind 1, and give its list to --extract."
        )
    columns = {"n_missing": calls["missing"], "call_rate": 1 - missing_rate}
    ids = matrix.samples.columns()
    run.write_table("people", ids | columns | {"qc": _verdicts(failures)})
    run.write_table("keep", ids if passing.all() else matrix.samples.take(passing).columns())
    return passing


def _variant_columns(options: QcOptions, counted: Tally) -> dict[str, np.ndarray]:
    """The table's figures, and then who fails each of the FILTERS."""
    return {
        "effect_freq": counted.frequency,
        "call_rate": 1 - counted.missing_rate,
        "n_hom_effect": counted.counts[TWO],
        "n_het": counted.counts[ONE],
        "n_hom_other": counted.counts[ZERO],
        "n_missing": counted.counts[MISSING],
        "hwe_p": (hwe_p := counted.hardy_weinberg()),
        **variant_failures(counted, options.geno, options.maf, options.mac),
        "hwe": hwe_p < (wahlund.DEFAULT_P if options.hwe is None else options.hwe),
    }


def _allow_for_inbreeding(fails: Flags, counted: Tally) -> None:
    if not len(rows := np.flatnonzero(fails)):
        return
    genotypes = counted.sums[DIPLOID, [TWO, ONE, ZERO]].astype(float)
    inbreeding = wahlund.median_inbreeding(genotypes)
    fails[rows] = ~wahlund.explained(genotypes[:, rows], inbreeding)
    if kept := len(rows) - fails.sum():
        note(
            f"The cohort lacks heterozygotes throughout (median F {inbreeding:.2g}), as mixed "
            f"ancestries and inbreeding do. That explains the low hwe_p of {kept:,} variants."
        )


def _filter_variants(options: QcOptions, run: Run, variants: Variants, counted: Tally) -> None:
    columns = counted.in_pieces(partial(_variant_columns, options))
    failures = {name: columns.pop(name) for name in FILTERS}
    if options.hwe is None:
        _allow_for_inbreeding(failures["hwe"], counted)
    passing = survivors(failures, "variants")
    if failures["hwe"].mean() > SUSPICIOUS_SHARE:
        warn(
            f"{failures['hwe'].mean():.0%} of the variants fail --hwe. For a cross between "
            "lines, give --hwe 0. For mixed ancestries or inbreeding, leave --hwe out."
        )
    if not passing.any():
        warn("No variant passes, so the --extract list is empty.")
    run.write_table("variants", variants.columns() | columns | {"qc": _verdicts(failures)})
    # Their memory serves the list.
    columns.clear()
    run.write_table("extract", {"variant_id": _listable(variants, passing)})


def qc(options: QcOptions, run: Run) -> None:
    matrix = open_genotypes(options)
    variants = matrix.shape[1]
    unknown = (matrix.sex == UNKNOWN_SEX).sum()
    if unknown and np.isin(matrix.variants.chrom, (X, Y)).any():
        warn(f"{unknown:,} people of unknown sex count as female on X and Y.")

    def compute(shard: Shard) -> State:
        share = matrix.select_variants(shard.span(variants)) if shard.count > 1 else matrix
        counted, everywhere = tally(share)
        missing, possible = missing_calls(share, everywhere)
        return {"missing": missing, "possible": possible, "tally": counted.sums}

    parts = run.parts(compute)
    calls = {
        name: reduce(np.add, (part[name] for part in parts)) for name in ("missing", "possible")
    }
    passing = _filter_people(options, run, matrix, calls)
    tallies = [part["tally"] for part in parts]
    sums = np.concatenate(tallies, axis=2) if len(parts) > 1 else tallies[0]
    if not passing.all():
        # Who fails is known only once every shard is in, so their calls are taken back out.
        sums = sums - tally(matrix.select_people(~passing))[0].sums
    _filter_variants(options, run, matrix.variants, Tally(sums))
