"""The mixture model's part of the training report."""

from typing import Any

import numpy as np

from famrisk_cli.methods.training import Table, TrainedScore, Trait
from famrisk_cli.report.page import Page
from famrisk_cli.report.style import BLACK, GREY, colour, marker


def _draw_grid(axes: Any, tuning: Table) -> None:
    first = tuning["round"] == 1
    for index, f2 in enumerate(np.unique(tuning["f2"][first])[::-1]):
        rows = first & (tuning["f2"] == f2)
        shares = np.unique(tuning["p"][rows])
        best = [tuning["r2"][rows & (tuning["p"] == p)].max() for p in shares]
        axes.plot(shares, best, color=colour(index), marker=marker(index), label=f"f2 = {f2:g}")
    axes.set(xscale="log", xlabel="Share of variants with large effects, p", ylabel="Held-out R²")
    axes.set_title("First round")
    axes.legend()


def _draw_alphas(axes: Any, tuning: Table) -> None:
    rounds, chosen = tuning["round"], tuning["share"] > 0
    later = rounds >= min(2, rounds.max())
    axes.plot(tuning["alpha"][later], tuning["r2"][later], ".", color=GREY, label="tried")
    if chosen.any():
        style = {"color": BLACK, "fillstyle": "none", "markersize": 8, "label": "averaged"}
        axes.plot(tuning["alpha"][chosen], tuning["r2"][chosen], "o", **style)
    axes.set(xlabel="Dependence on frequency, alpha", ylabel="Held-out R²")
    axes.set_title("Later rounds")
    axes.legend()


def draw_tuning(page: Page, suffix: str, trait: Trait, score: TrainedScore) -> None:
    h2 = score.details["heritability"]["estimate"]
    page.paragraph(f"SNP heritability by Haseman-Elston regression, observed scale: {h2:.3f}.")
    caption = (
        "The share of the held-out variance that each prior predicts. f2 is the share of "
        "heritability in small effects; at alpha = -1 rare and common variants explain as much."
    )
    with page.plot(f"tuning{suffix}", caption, width=7.5, height=3.2) as figure:
        left, right = figure.subplots(1, 2)
        _draw_grid(left, score.tuning)
        _draw_alphas(right, score.tuning)
    if priors := score.details.get("priors"):
        rows = [[f"{value:.3g}" for value in prior.values()] for prior in priors]
        page.table(
            list(priors[0]), rows, "The priors whose weights are averaged, and their shares."
        )
