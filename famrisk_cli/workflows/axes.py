"""Telling whether two tables of principal components lie on the same axes.

Components found anew have other signs and scales, under the same names. So `pca` writes a signature
of each one's loadings beside its table, and a frozen scale remembers those it was fitted on.
"""

from dataclasses import replace

import numpy as np

from famrisk_cli.errors import InputError
from famrisk_cli.formats.documents import interpreting, read_document
from famrisk_cli.formats.outputs import sibling
from famrisk_cli.methods.ancestry import ScoreScale
from famrisk_cli.options.declare import File

# Loadings saved again with fewer digits still give the same signature.
SAME_SIGNATURE = 1e-4


def _signatures_beside(pcs: File) -> dict[str, float]:
    """Empty for a table that another program wrote."""
    path = sibling(pcs, "axes.json")
    if not path.is_file():
        return {}
    with interpreting(path):
        signatures = read_document(path, "axes")["signatures"]
        return {name.upper(): float(value) for name, value in signatures.items()}


def on_same_axes(scale: ScoreScale, pcs: File | None, reference: File | None) -> ScoreScale:
    """A new scale with its axes noted; or the scale of a reference, if `pcs` lies on its axes."""
    found = {} if pcs is None else _signatures_beside(pcs)
    axes = {name: found[name.upper()] for name in scale.components if name.upper() in found}
    if reference is None:
        return replace(scale, axes=axes)
    for name in scale.components:
        if abs(axes.get(name, np.nan) - scale.axes.get(name, np.nan)) > SAME_SIGNATURE:
            raise InputError(
                f"{name} of {pcs} is not the {name} that {reference} was fitted on: it comes from "
                "other loadings. Project these people with famrisk pca --loadings, giving the "
                ".loadings.tsv of the reference cohort."
            )
    return scale
