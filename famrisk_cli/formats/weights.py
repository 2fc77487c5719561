"""Weights files, in any layout of the registry."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, factorize
from famrisk_cli.data.weights import Reason, Weights
from famrisk_cli.errors import InputError
from famrisk_cli.formats.layouts import contents
from famrisk_cli.formats.layouts.columns import VariantTable
from famrisk_cli.formats.layouts.registry import SPELLINGS
from famrisk_cli.formats.layouts.weight_columns import WEIGHTS_ROLES, open_weights
from famrisk_cli.formats.tables.delimited import COMPRESSIONS, plain_name
from famrisk_cli.formats.tables.table import Table
from famrisk_cli.formats.traits import YES_NO, coded_numbers
from famrisk_cli.messages import note, some, warn
from famrisk_cli.resources import parallel_map

PER_GENOTYPE = ("dosage_0_weight", "dosage_1_weight", "dosage_2_weight")
RATIOS = (*map(plain_name, SPELLINGS["ratio"]),)
COMPLEX = ("is_haplotype", "is_diplotype", "is_interaction")
MODIFIERS = (*PER_GENOTYPE, *COMPLEX, "is_dominant", "is_recessive", "effect_type", "weight_type")
NAME_ENDINGS = {*COMPRESSIONS, ".txt", ".tsv", ".csv", ".parquet", ".weights", ".betas", ".snpres"}


def file_stem(path: Path) -> str:
    while path.suffix.lower() in NAME_ENDINGS:
        path = path.with_suffix("")
    return path.name


def _flags(table: Table, *names: str) -> Flags:
    found = [name for name in names if table.find(name)]
    columns = [coded_numbers(table, name, YES_NO, "Write True or False.") == 1 for name in found]
    return np.any(columns, axis=0) if columns else np.zeros(len(table), bool)


def _ratio_rows(table: Table, name: str) -> Flags:
    """Where the file says that a column holds odds or hazard ratios."""
    is_ratio = (*RATIOS, "hr", "or_hr").__contains__
    if plain_name(name) != "effect_weight":
        is_catalog = plain_name(name) == "hr" and bool(table.find("rsID", "chr_name"))
        return np.full(len(table), plain_name(name) in RATIOS or is_catalog)
    if not table.find("weight_type"):
        stated = contents.metadata(table).get("weight_type", "")
        return np.full(len(table), is_ratio(plain_name(stated)))
    codes, kinds = factorize(table.text("weight_type"))
    return np.array([*(is_ratio(plain_name(kind)) for kind in kinds), False])[codes]


def _is_logged_already(found: VariantTable, name: str, values: Floats, rows: Flags) -> bool:
    """Some Catalog files say OR of weights that are the logs of their own column of ratios."""
    if found.roles.get("ratio", name) == name:
        return False
    ratios = found.table.numbers_or_nan(found.roles["ratio"])
    rows = rows & (ratios > 0) & ~np.isnan(values)
    is_nearer_log = abs(values[rows] - np.log(ratios[rows])) < abs(values[rows] - ratios[rows])
    return bool(2 * is_nearer_log.sum() > rows.sum())


def _weight_values(found: VariantTable, name: str) -> Floats:
    table = found.table
    values, ratios = table.numbers(name), _ratio_rows(table, name)
    if ratios.any() and _is_logged_already(found, name, values, ratios):
        note(f"{table.path}: {name} is labelled a ratio, but is the log of {found.roles['ratio']}.")
        return values
    if not ratios.any():
        return values
    if (wrong := ratios & (values <= 0)).any():
        advice = "If the column holds logs already, call it beta and take out any weight_type."
        table.fail(name, wrong, f"is labelled a ratio but is not positive. {advice}")
    note(f"{table.path}: {name} holds ratios, so their logs are the weights.")
    return np.log(values, out=values.copy(), where=ratios)


def _gwas_effects(found: VariantTable) -> Floats:
    path, effects = found.table.path, contents.read_effects(found)
    if effects is None:
        raise InputError(
            f"{path} has the results of a GWAS, with no effects per allele. Learn weights from it "
            "with `famrisk train --sumstats`, or name a column with --weight-cols."
        )
    warn(
        f"{path} has the results of a GWAS, whose effects count linked variants several times. "
        "Unless these variants are independent, `famrisk train --sumstats` gives a better score."
    )
    return effects


def _zero_if_empty(values: Floats) -> Floats:
    return np.where(empty, 0, values) if (empty := np.isnan(values)).any() else values


def _scores(found: VariantTable, names: Sequence[str]) -> dict[str, Floats]:
    table, roles = found.table, found.roles
    if not names:
        values = _gwas_effects(found) if found.layout.is_gwas else np.full(len(table), np.nan)
        return {file_stem(table.path): values}
    columns = parallel_map(lambda name: _weight_values(found, name), names)
    if len(names) > 1:
        # In a table of several scores, an empty cell is a variant that a score leaves out.
        return dict(zip(names, map(_zero_if_empty, columns), strict=True))
    is_ours = plain_name(roles["effect_allele"]) == "effect_allele"
    is_ours &= not table.find("effect_weight", "rsID", "chr_name")
    return {names[0] if is_ours else file_stem(table.path): columns[0]}


def _non_additive(table: Table, scores: dict[str, Floats]) -> Floats | None:
    """Each row's factor for 0, 1 and 2 copies. Per-genotype weights go there, with weight 1."""
    dominant, recessive = _flags(table, "is_dominant"), _flags(table, "is_recessive")
    if (both := dominant & recessive).any():
        table.fail(
            "is_recessive", both, "marks a row that is dominant too. Mark it as one of them."
        )
    if table.find("effect_type"):
        codes, kinds = factorize(table.words("effect_type"))
        kinds = [kind.removeprefix("is_") for kind in kinds]
        for code, kind in enumerate(kinds):
            if kind not in ("additive", "dominant", "recessive"):
                problem = "is not additive, dominant or recessive. Write one of those."
                table.fail("effect_type", codes == code, problem)
        kind_of_row = np.array([*kinds, "additive"])[codes]
        dominant |= kind_of_row == "dominant"
        recessive |= kind_of_row == "recessive"
    has_per_genotype = table.find(*PER_GENOTYPE) and len(scores) == 1
    if not (dominant.any() or recessive.any() or has_per_genotype):
        return None
    per_copies = np.tile([0.0, 1.0, 2.0], (len(table), 1))
    per_copies[dominant], per_copies[recessive] = (0, 1, 1), (0, 0, 1)
    if has_per_genotype:
        given = np.stack([table.numbers(name) for name in PER_GENOTYPE], axis=1)
        complete = ~np.isnan(given).any(axis=1)
        per_copies[complete] = given[complete]
        scores.update({name: np.where(complete, 1.0, values) for name, values in scores.items()})
    return per_copies


def _split_by_score(found: VariantTable, weights: Weights, names: Sequence[str]) -> list[Weights]:
    """A long table, as pgsc_calc combines them, has each score's rows under its accession."""
    table, column = found.table, found.roles.get("score")
    if column is None or column in names:
        return [weights]
    codes, scores = factorize(table.text(column))
    if not scores:
        return [weights]
    if (codes < 0).any():
        table.fail(column, codes < 0, "names no score. Fill it in or remove the row.")
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    parts = []
    for score, part in zip(scores, map(weights.take, groups), strict=True):
        own = [f"{score}_{name}" for name in names] if len(names) > 1 else [score]
        parts.append(replace(part, scores=dict(zip(own, part.scores.values(), strict=True))))
    return parts


def _describe(found: VariantTable, names: Sequence[str]) -> None:
    roles = [*WEIGHTS_ROLES, "mean_count", "score"]
    if found.layout.is_gwas and not names:
        names = [found.roles[role] for role in ("beta", "ratio") if role in found.roles]
    used = {*names, *map(found.roles.get, roles), *map(found.table.find, MODIFIERS)}
    unused = [name for name in found.table.names if name and name not in used]
    note(
        f"{found.describe(*roles)}. Weights: {some(names or PER_GENOTYPE, 10)}."
        + (f" Not taken as weights: {some(unused, 10)}." if unused else "")
    )


def read_weight_sets(
    path: Path, named: Mapping[str, str] | None = None, weight_columns: Sequence[str] = ()
) -> list[Weights]:
    """A file's scores: in one set, or in a set for each if they do not share their rows.

    `named` names (or numbers) the column of any role that the header leaves in doubt.
    """
    found, names = open_weights(path, named or {}, weight_columns)
    table = found.table
    contents.read_used(found, *names, *MODIFIERS)
    _describe(found, names)
    written = contents.read_variants(
        found, "Name them with --id-col, or --chrom-col and --pos-col."
    )
    variants = replace(written, other_allele=contents.one_allele(written.other_allele))
    scores = _scores(found, names)
    per_copies, unusable = _non_additive(table, scores), contents.unusable_rows(variants)
    unusable[_flags(table, *COMPLEX)] = Reason.HAPLOTYPE_OR_INTERACTION
    weights = Weights(
        str(path),
        variants,
        scores,
        unusable,
        contents.read_frequency(found),
        per_copies,
        table.text("REF") if table.find("REF") else None,
        contents.genome_build(table),
        # The Catalog's rsIDs come from other dbSNP releases than the genotypes' do.
        ids_may_be_renamed=bool(table.find("effect_weight", "hm_pos")),
        other_as_written=None
        if variants.other_allele is written.other_allele
        else written.other_allele,
    )
    if (rows := contents.additive_rows(found)) is not None:
        return [weights.take(rows)]
    return _split_by_score(found, weights, names)


def read_weights(path: Path, weight_columns: Sequence[str] = ()) -> Weights:
    """A table whose scores share their rows, as famrisk writes them."""
    weights, *others = read_weight_sets(path, None, weight_columns)
    if others:
        raise InputError(
            f"{path} has a row per score and variant. Give the table that famrisk wrote."
        )
    return weights
