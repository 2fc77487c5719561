"""The results of a GWAS, in any layout of the registry."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import Flags, Floats, take
from famrisk_cli.data.sumstats import SummaryStatistics
from famrisk_cli.errors import InputError
from famrisk_cli.formats.layouts import contents
from famrisk_cli.formats.layouts.columns import (
    VariantTable,
    find_column,
    open_variant_table,
    recognise,
)
from famrisk_cli.formats.layouts.contents import first_known, positive, statistic
from famrisk_cli.formats.layouts.registry import GWAS_LAYOUTS, OTHER_GWAS, SPELLINGS
from famrisk_cli.formats.tables.numbers import numbers_or_nan
from famrisk_cli.messages import note, setting, some
from famrisk_cli.options.declare import File
from famrisk_cli.resources import require_memory

Z_OF_95_PERCENT = 1.959964
SMALLEST_P = 1e-300
# With no more decimals than this, rounding shows in beta / se.
COARSE_DECIMALS = 4
SAMPLED_ROWS = 1000
BYTES_PER_ROW = 100


def _advice(example: str) -> str:
    return f"Name the columns, as in {setting('sumstats_cols')} {example}."


def _recognised(path: Path, named: Mapping[str, str]) -> VariantTable:
    advice = _advice("effect_allele=A1,other_allele=A2")
    table = open_variant_table(path, named, (), advice)
    found = recognise(table, GWAS_LAYOUTS, named) or VariantTable.of(table, OTHER_GWAS, named)
    if "effect_allele" not in found.roles:
        raise InputError(
            f"{path} has no known layout, and programs differ in which allele they count. Its "
            f"columns are {some(table.names, 30)}. Look up which is the effect allele. {advice}"
        )
    return found


def _log_p(found: VariantTable, rows: Flags) -> Floats | None:
    """The natural log of these rows' p-values."""
    table, name = found.table, found.roles.get("p", "")
    if (log10_p := statistic(found, "log10_p")) is not None:
        return -np.log(10) * np.abs(log10_p[rows])
    if (p := statistic(found, "p")) is None:
        return None
    if np.mean(p > 1) > 0.01:
        table.fail(name, p > 1, f"is no p-value. {_advice(f'log10_p={name}')}")
    with np.errstate(divide="ignore", invalid="ignore"):
        log_p = np.log(np.where(p > 1, np.nan, p))
        if (tiny := rows & (p < SMALLEST_P) & (p >= 0)).any():
            # Below the smallest double, only the text has the value.
            written = take(table.text(name), tiny)
            parts = pc.extract_regex(written, r"^(?P<digits>[\d.]+)[eE](?P<power>-\d+)$")
            digits, power = map(numbers_or_nan, parts.flatten())
            log_p[tiny] = np.log(digits) + np.log(10) * power
    return np.where(np.isfinite(log_p[rows]), log_p[rows], np.nan)


def _size_of_z(found: VariantTable, rows: Flags) -> Floats | None:
    """|z| in these rows, from the two-sided p-value."""
    if not rows.any() or (log_p := _log_p(found, rows)) is None:
        return None
    from scipy.special import ndtri_exp

    return np.abs(ndtri_exp(log_p - np.log(2)))


def _rounding(values: Floats | None) -> float:
    """Half of the last decimal place, if it is a coarse one; else 0."""
    sample = np.empty(0) if values is None else values[:: 1 + len(values) // SAMPLED_ROWS]
    if len(sample := sample[~np.isnan(sample)]) < contents.MIN_ROWS_TO_JUDGE:
        return 0
    places = range(1, COARSE_DECIMALS + 1)
    return next((0.5 / 10**d for d in places if abs(sample - sample.round(d)).max() < 1e-10), 0)


def _wald_z(found: VariantTable, beta: Floats, se: Floats) -> Floats:
    """beta / se. Where both were rounded, the p-value chooses among the ratios that they allow."""
    z = beta / se
    if not (se_error := _rounding(se)) or (size := _size_of_z(found, se > 0)) is None:
        return z
    rows = se > 0
    beta_error = _rounding(beta) or _rounding(statistic(found, "ratio"))
    low = (abs(beta[rows]) - beta_error) / (se[rows] + se_error)
    high = (abs(beta[rows]) + beta_error) / (se[rows] - se_error)
    z[rows] = np.where(np.isnan(size), z[rows], np.sign(beta[rows]) * size.clip(low, high))
    return z


def _standard_errors(found: VariantTable) -> Floats | None:
    lower, upper = (statistic(found, role) for role in ("ci_lower", "ci_upper"))
    se = positive(statistic(found, "se"))
    if lower is None or upper is None:
        return se
    with np.errstate(divide="ignore", invalid="ignore"):
        width = upper - lower if statistic(found, "ratio") is None else np.log(upper / lower)
    return first_known(se, positive(np.where(np.isinf(width), 0, width) / (2 * Z_OF_95_PERCENT)))


def _z_and_se(found: VariantTable) -> tuple[Floats, Floats | None]:
    beta, se, z = contents.read_effects(found), _standard_errors(found), statistic(found, "z")
    path = found.table.path
    if beta is None and z is not None:
        if len(z) >= contents.MIN_ROWS_TO_JUDGE and not (z < 0).any() and np.nanmin(z) < 1:
            raise InputError(
                f"{path}, column {found.roles['z']}, is never negative, so it may have lost its "
                f"signs. Give the effects too. {_advice('beta=EFFECT')}"
            )
        return z, se
    if beta is None:
        raise InputError(
            f"{path} has no beta, odds ratio or z among {some(found.table.names, 30)}. "
            + _advice("beta=EFFECT,se=SE")
        )
    # A beta that was rounded to 0 has no sign to give.
    signed = None if z is None else np.where(abs(beta) > 0, np.copysign(z, beta), z)
    z = first_known(None if se is None else _wald_z(found, beta, se), signed)
    z = np.full(len(beta), np.nan) if z is None else z
    gaps = np.isnan(z) & ~np.isnan(beta)
    if (size := _size_of_z(found, gaps)) is not None:
        z[gaps] = np.sign(beta[gaps]) * size
    if np.isnan(z).all():
        raise InputError(
            f"{path} has effects but no standard errors or p-values, so it may hold a score's "
            f"weights and not a GWAS. Its columns are {some(found.table.names, 30)}. "
            + _advice("se=SE")
        )
    # Where only the sign was given, as 1 or -1, there is no scale.
    if (abs(beta[~np.isnan(beta)]) == 1).all():
        return z, se
    with np.errstate(divide="ignore", invalid="ignore"):
        return z, first_known(se, positive(np.where(z == 0, np.nan, beta / z)))


def _daner_totals(found: VariantTable) -> Floats | None:
    """The effective size that a header's FRQ_A_cases and FRQ_U_controls give."""
    names = [find_column(found.table, rf"frq_{group}_\d+") for group in "au"]
    counts = [float(name[6:]) for name in names if name and name[6:].isdecimal()]
    if len(counts) < 2 or not all(counts):
        return None
    return np.full(len(found.table), 4 / sum(1 / count for count in counts))


def _sample_sizes(found: VariantTable) -> Floats | None:
    """Effective sizes where there are any. They are never mixed with counts of people."""
    cases, controls, total, effective, half = (
        positive(statistic(found, role))
        for role in ("cases", "controls", "n", "n_effective", "half_n_effective")
    )
    if cases is not None and controls is None and total is not None:
        controls = positive(total - cases)
    counted = None if cases is None or controls is None else 4 / (1 / cases + 1 / controls)
    # A meta-analysis sums its studies' effective sizes, which is less than that of the totals.
    sizes = first_known(None if half is None else 2 * half, counted, effective)
    if sizes is not None:
        return sizes
    return total if (sizes := _daner_totals(found)) is None else sizes


def read_sumstats(file: File, named: Mapping[str, str] | None = None) -> SummaryStatistics:
    """`named` names (or numbers) the column of any role that the header leaves in doubt."""
    found = _recognised(Path(file), named or {})
    table, layout = found.table, found.layout
    contents.read_used(found)
    require_memory(BYTES_PER_ROW * len(table), f"Reading {table.path}")
    variants = contents.read_variants(found, _advice("id=SNP"))
    variants = replace(variants, other_allele=contents.one_allele(variants.other_allele))
    z, se = _z_and_se(found)
    columns = [
        z,
        se,
        _sample_sizes(found),
        contents.read_frequency(found),
        statistic(found, "info"),
    ]
    if (rows := contents.additive_rows(found)) is not None:
        variants, columns = variants.take(rows), [c if c is None else c[rows] for c in columns]
        z = z[rows]
    se, n, frequency, info = (c if c is None or (c == c).any() else None for c in columns[1:])
    is_binary = bool(find_column(table, *layout.disease_marks.split())) or any(
        statistic(found, role) is not None for role in ("ratio", "cases")
    )
    note(f"{found.describe(*SPELLINGS)}: {len(variants):,} variants.")
    unusable, build = contents.unusable_rows(variants), contents.genome_build(table)
    return SummaryStatistics(
        str(table.path),
        layout.name,
        variants,
        unusable,
        z,
        se,
        n,
        frequency,
        info,
        is_binary,
        build,
    )
