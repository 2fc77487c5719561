"""What weights and GWAS results both have: variants, effects, frequencies and a genome build."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import Flags, Floats, Integers, Text, factorize, text_bytes, to_numpy
from famrisk_cli.data.variants import Variants
from famrisk_cli.data.weights import Reason
from famrisk_cli.errors import InputError
from famrisk_cli.formats.genotypes.bed import read_positions
from famrisk_cli.formats.layouts.columns import VariantTable
from famrisk_cli.formats.tables.delimited import plain_name
from famrisk_cli.formats.tables.table import Table
from famrisk_cli.messages import note, some
from famrisk_cli.resources import parallel_map

# Read beside the columns that have a role.
FURTHER_COLUMNS = ("hm_rsID", "hm_inferOtherAllele", "REF", "ALT")
SITE_IN_ID = r"^(?P<chrom>(?:chr)?(?:\d{1,2}|X|Y|MT))[:_](?P<pos>\d{1,9})(?:[:_].*)?$"
MIN_ROWS_TO_JUDGE = 20


def read_used(found: VariantTable, *more: str) -> None:
    """Read the columns that have a role, and no others."""
    used = {*map(plain_name, (*found.roles.values(), *FURTHER_COLUMNS, *more))}
    found.table.read_only(used.__contains__)


def _holds(cells: Text, characters: bytes) -> bool:
    data = text_bytes(cells)[1]
    return any((data == character).any() for character in characters)


def one_allele(cells: Text) -> Text:
    """Several alleles, such as A/G, say no more than none."""
    if not _holds(cells, b"/,"):
        return cells
    return pc.if_else(pc.match_substring_regex(cells, "[/,]"), pa.nulls(1, pa.string())[0], cells)


def _other_alleles(found: VariantTable, effect: Text, other: Text) -> Text:
    table = found.table
    if table.find("hm_inferOtherAllele"):
        return pc.coalesce(other, one_allele(table.text("hm_inferOtherAllele")))
    if found.layout.is_gwas and other.null_count and table.find("REF") and table.find("ALT"):
        # plink2 tests the minor allele, whether that is REF or ALT.
        ref, alt = table.text("REF"), table.text("ALT")
        return pc.coalesce(other, pc.if_else(pc.equal(effect, ref), alt, ref))
    return other


def read_variants(found: VariantTable, advice: str) -> Variants:
    """The other allele is as written, and may list several."""
    table, roles = found.table, found.roles
    has_sites = "chrom" in roles and "pos" in roles
    if "id" not in roles and not has_sites:
        raise InputError(
            f"{table.path} has neither a column variant_id nor chrom and pos, among "
            f"{some(table.names, 30)}. {advice}"
        )

    def cells(role: str) -> Text:
        return table.text(roles[role]) if role in roles else pa.nulls(len(table), pa.string())

    ids, chrom, effect, other = parallel_map(
        cells, ("id", "chrom", "effect_allele", "other_allele")
    )
    pos = read_positions(table, roles["pos"]) if "pos" in roles else np.zeros(len(table), np.int32)
    if table.find("hm_rsID") and not found.layout.is_gwas:
        ids = pc.coalesce(table.text("hm_rsID"), ids)
    if found.layout.is_gwas and _holds(ids, b",;"):
        ids = pc.replace_substring_regex(ids, "[,;].*", "")
    if found.layout.is_gwas and not has_sites and _holds(ids, b":_"):
        chrom, digits = pc.extract_regex(ids, SITE_IN_ID).flatten()
        pos = to_numpy(pc.cast(digits, pa.int32()), 0).astype(np.int32)
    return Variants.of(ids, chrom, pos, effect, _other_alleles(found, effect, other))


def unusable_rows(variants: Variants) -> Integers:
    unusable = np.zeros(len(variants), np.int8)
    unusable[to_numpy(pc.is_null(variants.allele))] = Reason.NO_EFFECT_ALLELE
    return unusable


def statistic(found: VariantTable, role: str) -> Floats | None:
    """A column of a GWAS, in which a failed test may leave any word. None if it has no value."""
    if (name := found.roles.get(role)) is None:
        return None
    values = found.table.numbers_or_nan(name)
    return None if np.isnan(values).all() else values


def first_known(*columns: Floats | None) -> Floats | None:
    """In each row, the first of these that is not NaN."""
    values = None
    for column in (column for column in columns if column is not None):
        values = column if values is None else np.where(np.isnan(values), column, values)
    return values


def positive(values: Floats | None) -> Floats | None:
    return None if values is None else np.where(values > 0, values, np.nan)


def read_effects(found: VariantTable) -> Floats | None:
    """A GWAS's effect per allele, on the log scale for a ratio."""
    table, roles = found.table, found.roles
    beta, ratio = statistic(found, "beta"), statistic(found, "ratio")
    if beta is not None and len(beta) >= MIN_ROWS_TO_JUDGE and not (beta <= 0).any():
        low, high = np.nanquantile(beta, [0.25, 0.75])
        if 0.7 < low < 1 < high < 1.4:
            raise InputError(
                f"{table.path}, column {roles['beta']}, is never negative and lies around 1, so "
                "it holds odds ratios. Call the column OR."
            )
    if ratio is not None and (ratio < 0).any():
        problem = "is labelled a ratio but is negative. If the column holds logs, call it beta."
        table.fail(roles["ratio"], ratio < 0, problem)
    ratio = positive(ratio)
    return first_known(beta, None if ratio is None else np.log(ratio))


def read_frequency(found: VariantTable) -> Floats | None:
    """The effect allele's."""
    role = "freq" if "freq" in found.roles else "mean_count"
    if (name := found.roles.get(role)) is None:
        return None
    table, is_gwas = found.table, found.layout.is_gwas
    frequency = table.numbers_or_nan(name) if is_gwas else table.numbers(name)
    frequency = frequency if role == "freq" else frequency / 2
    wrong = (frequency < 0) | (frequency > 1)
    # A GWAS may mark an unknown frequency with -9 or -1, but percentages are an error.
    if (refused := wrong & (frequency > 1) if is_gwas else wrong).any():
        table.fail(name, refused, "is not a frequency. Write a number from 0 to 1, or NA.")
    return np.where(wrong, np.nan, frequency) if wrong.any() else frequency


def additive_rows(found: VariantTable) -> Flags | None:
    """The rows of the additive test, where other tests and covariates have rows too."""
    if "test" not in found.roles:
        return None
    table = found.table
    codes, tests = factorize(table.text(found.roles["test"]))
    test = "ADD" if "ADD" in tests else "ADD-CONDTL"
    if test not in tests:
        raise InputError(
            f"{table.path} has the tests {some(tests)}, and no effects per allele (ADD). Run the "
            "GWAS with the additive model."
        )
    if (rows := codes == tests.index(test)).all():
        return None
    note(f"{table.path}: {(~rows).sum():,} rows of other tests than {test} are left out.")
    return rows


def metadata(table: Table) -> Mapping[str, str]:
    """The PGS Catalog's `#key=value` lines, in formats 1 and 2."""
    pairs = (line.strip('\t,;" ').partition("=") for line in table.preamble)
    return {plain_name(key): value.strip() for key, equals, value in pairs if equals}


def genome_build(table: Table) -> str | None:
    stated = metadata(table)
    builds = [stated.get(key) for key in ("hmpos_build", "genome_build", "original_genome_build")]
    if assembly := re.search(r"assembly=([^,>]+)", stated.get("contig", "")):
        builds.append(assembly[1])
    return next((build for build in builds if build and build != "NR"), None)
