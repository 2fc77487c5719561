"""From genotype files to a matrix of the chosen people and variants."""

import os
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from famrisk_cli.cohort.chosen import chosen_people
from famrisk_cli.cohort.species import require_human_numbering
from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import Flags, holds_any, positions, to_numpy
from famrisk_cli.data.samples import Samples
from famrisk_cli.data.variants import Variants, chromosome_code, chromosome_numbers
from famrisk_cli.errors import InputError, UsageError
from famrisk_cli.formats.genotypes import FORMATS, Request, open_sources
from famrisk_cli.formats.tables.delimited import NoRowsError
from famrisk_cli.formats.tables.table import read_table
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.genotypes.source import Source
from famrisk_cli.messages import Listener, listening, note, warn
from famrisk_cli.options.declare import (
    File,
    Files,
    Names,
    expand_names,
    expand_range,
    flag_of,
    listed,
)


def _expanded(patterns: Files | None, suffix: str) -> list[str]:
    """The files of an option. Some of those in a range may be absent."""
    found = []
    for pattern in listed(patterns):
        names = expand_range(os.fspath(pattern))
        present = [name for name in names if os.path.exists(name + suffix)]
        if present and (absent := [name for name in names if name not in present]):
            warn(f"{pattern}: there is no {', '.join(absent)}.")
        found += present or names[:1]
    return list(dict.fromkeys(found))


def _open_sources(files: Mapping[str, Files | None], request: Request) -> list[Source]:
    sources: list[Source] = []
    for option, format in FORMATS.items():
        if names := _expanded(files.get(option), "".join(format.endings[:1])):
            sources += open_sources(option, names, request)
    if not sources:
        *others, last = map(flag_of, FORMATS)
        raise UsageError(f"No genotypes were given. Give {', '.join(others)} or {last}.")
    return sources


def _listed_variants(file: File, variants: Variants) -> Flags:
    names = ("variant_id", "ID", "SNP", "rsID")
    try:
        table = read_table(file, names, name_headerless=lambda row: names[:1])
        listed_names = table.text(table.require(*names))
    except NoRowsError:
        return np.zeros(len(variants), bool)
    return positions(variants.names(), listed_names) >= 0


def _chromosomes(names: Names) -> list[int]:
    codes: list[int] = []
    for name in expand_names(names):
        first, _, last = name.partition("-")
        ends = np.array([chromosome_code(first), chromosome_code(last or first)])
        low, high = chromosome_numbers(ends).tolist()
        if not 0 <= high - low < 1000:
            raise UsageError(f"--chr {name} is not a range of chromosomes. Write it as 1-22,X.")
        codes += range(low, high + 1)
    return codes


def chosen_variants(
    variants: Variants, chr: Names | None, extract: File | None, exclude: File | None
) -> Flags:
    filters = {}
    if chr:
        filters["--chr"] = np.isin(chromosome_numbers(variants.chrom), _chromosomes(chr))
    if extract is not None:
        filters["--extract"] = _listed_variants(extract, variants)
    if exclude is not None:
        filters["--exclude"] = ~_listed_variants(exclude, variants)
    chosen = np.ones(len(variants), bool)
    for flag, passes in filters.items():
        note(f"{flag} leaves {(chosen & passes).sum():,} of {chosen.sum():,} variants.")
        chosen &= passes
        if not chosen.any():
            raise InputError(
                f"{flag} leaves no variants. The genotypes have variants such as "
                f"{', '.join(variants.labels())}: check that the names agree."
            )
    return chosen


def _withdrawn(samples: Samples) -> Flags:
    """UK Biobank, whose IDs have seven digits, gives negative ones to people who have withdrawn."""
    if not holds_any(samples.iid, b"-"):
        return np.zeros(len(samples), bool)
    negative = to_numpy(pc.starts_with(samples.iid, "-"))
    if not negative.any() or negative.all():
        return np.zeros(len(samples), bool)
    if not pc.all(pc.match_substring_regex(samples.iid, r"^(-\d+|\d{7})$")).as_py():
        return np.zeros(len(samples), bool)
    note(f"Left out: {negative.sum():,} people whose negative IDs mark them as withdrawn.")
    return negative


def whole_files(matrix: GenotypeMatrix, with_variants: bool) -> GenotypeMatrix:
    """The matrix with all the people of its files and, if asked, all their variants."""
    whole = GenotypeMatrix.of([part.source for part in matrix.parts])
    if not with_variants:
        pairs = zip(whole.parts, matrix.parts, strict=True)
        whole = replace(whole, parts=tuple(replace(part, rows=own.rows) for part, own in pairs))
    with listening(Listener()):
        return whole.select_people(~_withdrawn(whole.samples))


def open_matrix(
    files: Mapping[str, Files | None],
    *,
    sample: Files | None = None,
    id_delim: str | None = None,
    keep: File | None = None,
    remove: File | None = None,
    chr: Names | None = None,
    extract: File | None = None,
    exclude: File | None = None,
    sites: Variants | None = None,
) -> GenotypeMatrix:
    """`files` has the paths of each of the `FORMATS`. The keywords mean what the options do."""
    sources = _open_sources(files, Request(_expanded(sample, ""), id_delim, sites))
    matrix = GenotypeMatrix.of(sources)
    people, variants = matrix.shape
    note(f"Genotypes: {people:,} people and {variants:,} variants in {len(sources)} file(s).")
    for samples in dict.fromkeys(source.samples for source in sources):
        if (lost := len(samples) - people) > 0:
            warn(f"Left out: {lost:,} people of {samples.source} who are not in every file.")
    chosen = chosen_people(matrix.samples, keep, remove) & ~_withdrawn(matrix.samples)
    matrix = matrix if chosen.all() else matrix.select_people(chosen)
    chosen = chosen_variants(matrix.variants, chr, extract, exclude)
    require_human_numbering(matrix.variants, chosen)
    return matrix if chosen.all() else matrix.select_variants(chosen)
