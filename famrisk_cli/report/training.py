"""The report of `train`: a summary, and for each trait its method's plots and its weights."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from famrisk_cli.data.arrays import Floats
from famrisk_cli.data.variants import Variants, chromosome_name
from famrisk_cli.methods.training import TrainedScore, Training, Trait
from famrisk_cli.report.page import Page
from famrisk_cli.report.style import BLUE, GUIDE, SKY

# draw(page, suffix for its plots' names, trait, score) adds a method's own sections.
Draw = Callable[[Page, str, Trait, TrainedScore], None]

NULL_MODEL = "no signal was found at these settings, so this is the null model: every weight is 0."
BARS = 1000


def summary_table(entries: Sequence[Mapping[str, Any]]) -> tuple[list[str], list[list[str]]]:
    def shown(value: float | None, form: str) -> str:
        return "" if value is None else format(value, form)

    header = ["Trait", "People", "Cases", "Weights", "Held out", "Held-out R²", "Held-out AUC"]
    return header, [
        [
            entry["name"],
            *(shown(entry[key], ",") for key in ("people", "cases", "variants")),
            shown(entry["held_out"].get("people"), ","),
            *(shown(entry["held_out"].get(key), ".4f") for key in ("r2", "auc")),
        ]
        for entry in entries
    ]


def draw_weights(page: Page, suffix: str, variants: Variants, per_sd: Floats) -> None:
    order = np.lexsort((variants.pos, variants.chrom))
    per_sd = per_sd[order]
    codes, firsts, sizes = np.unique(variants.chrom[order], return_index=True, return_counts=True)
    starts = np.union1d(firsts[:BARS], np.arange(0, len(order), -(-len(order) // BARS)))
    low, high = (extreme.reduceat(per_sd, starts) for extreme in (np.minimum, np.maximum))
    colours = np.where(np.searchsorted(firsts, starts, "right") % 2, BLUE, SKY)
    labelled = sizes > len(order) / 70
    caption = "The weights along the genome, per standard deviation of each variant."
    with page.plot(f"weights{suffix}", caption, width=7.5, height=2.6) as figure:
        axes = figure.subplots()
        axes.axhline(0, **GUIDE)
        axes.vlines(starts, np.minimum(low, 0), np.maximum(high, 0), list(colours), linewidth=0.8)
        names = [chromosome_name(code) for code in codes[labelled]]
        axes.set_xticks((firsts + sizes / 2)[labelled], names)
        axes.set(xlabel="Chromosome", ylabel="Weight per SD", xmargin=0.01)


def write_report(
    path: Callable[[str], Path],
    method: str,
    training: Training,
    scores: Sequence[TrainedScore],
    entries: Sequence[Mapping[str, Any]],
    draw: Draw,
) -> None:
    page = Page(f"Polygenic scores trained by the {method} method", path)
    page.table(
        *summary_table(entries),
        caption="R² is the squared correlation of score and outcome, both adjusted for covariates. "
        "The held-out people also chose the settings, so judge a score on new people.",
    )
    for number, (trait, score) in enumerate(zip(training.traits, scores, strict=True), 1):
        suffix = f"_{number}" if len(scores) > 1 else ""
        page.heading(trait.outcome.name)
        (page.paragraph if score.converged else page.warning)(score.stopped)
        if score.is_null:
            page.warning(NULL_MODEL.capitalize())
        draw(page, suffix, trait, score)
        if not score.is_null:
            draw_weights(page, suffix, training.matrix.variants, score.weights * trait.moments.sd)
    page.write()
