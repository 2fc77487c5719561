"""Small weights files, and scoring them."""

import pandas as pd

import famrisk_cli


def weights_table(weights, **columns):
    """Weights on the variants of `write_fileset`; a column set to None is left out."""
    count = len(weights)
    defaults = {
        "variant_id": [f"rs{variant + 1}" for variant in range(count)],
        "chrom": "1",
        "pos": [1000 * (variant + 1) for variant in range(count)],
        "effect_allele": "A",
        "other_allele": "G",
        "prs": weights,
    }
    return pd.DataFrame({k: v for k, v in (defaults | columns).items() if v is not None})


def save(table, path):
    table.to_csv(path, sep="\t", index=False, na_rep="NA")
    return path


def run_score(folder, weights, out="out", **options):
    if isinstance(weights, pd.DataFrame):
        weights = save(weights, folder / f"{out}_weights.tsv")
    return famrisk_cli.score(weights=weights, out=folder / out, **options)


def sums(result):
    """The only score's sums."""
    (column,) = result.table("scores").columns[2:]
    return result.table("scores")[column].to_numpy()


def reasons(result):
    dropped = result.table("dropped")
    return dict(zip(dropped.variant_id, dropped.reason, strict=True))
