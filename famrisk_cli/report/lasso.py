"""The LASSO's part of the training report: its path, and any learning curve."""

import numpy as np

from famrisk_cli.methods.training import Table, TrainedScore, Trait
from famrisk_cli.report.page import Page
from famrisk_cli.report.style import BLUE, GUIDE, VERMILION, colour

AXIS_LABELS = {
    "variants": "Variants with a weight",
    "correlation": "Held-out correlation",
    "auc": "Held-out AUC",
    "r2": "Held-out R²",
}


def _draw_path(page: Page, suffix: str, score: TrainedScore) -> None:
    tuning = score.tuning
    folds = tuning.get("fold", np.ones(len(tuning["penalty"]), int))
    accuracy = "auc" if "auc" in tuning and "protocol" in score.details else "correlation"
    shown = [column for column in (accuracy, "variants") if column in tuning]
    caption = "The path, from the largest penalty on the left"
    caption += ", with a line for each fold." if "fold" in tuning else "."
    caption += " The dashed line is the penalty of the score." if "penalty" in score.details else ""
    with page.plot(f"tuning{suffix}", caption, width=3.8 * len(shown), height=2.9) as figure:
        for axes, column in zip(
            figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True
        ):
            for index, fold in enumerate(np.unique(folds)):
                own = folds == fold
                axes.plot(tuning["penalty"][own], tuning[column][own], ".-", color=colour(index))
            if "penalty" in score.details:
                axes.axvline(score.details["penalty"], **GUIDE)
            axes.set(xscale="log", xlabel="Penalty λ", ylabel=AXIS_LABELS[column])
            axes.invert_xaxis()


def _draw_learning(page: Page, suffix: str, curve: Table) -> None:
    counted = "Cases" if "odds_ratio_top5" in curve else "People"
    order, accuracy = np.argsort(curve["size"]), AXIS_LABELS[str(curve["metric"][0])]
    caption = (
        "The learning curve, with one standard error over the folds. The projection assumes that "
        "accuracy stays linear in the logarithm of size; in truth the heritability bounds it."
    )
    with page.plot(f"learning{suffix}", caption, width=4.6, height=3.0) as figure:
        axes = figure.subplots()
        axes.plot(curve["size"][order], curve["trend"][order], **GUIDE)
        for kind, shade, shape in (("measured", BLUE, "o"), ("projected", VERMILION, "s")):
            size, estimate, se = (
                curve[key][curve["kind"] == kind] for key in ("size", "estimate", "se")
            )
            axes.errorbar(size, estimate, se, fmt=shape, color=shade, label=kind.capitalize())
        axes.set(xscale="log", xlabel=f"{counted} in training", ylabel=accuracy)
        axes.legend()
    columns = {
        counted: [f"{size:,}" for size in curve["size"]],
        "Kind": curve["kind"].tolist(),
        accuracy: [f"{value:.3f}" for value in curve["estimate"]],
    }
    if "odds_ratio_top5" in curve:
        columns["Odds ratio of the top 5%"] = [f"{ratio:.3g}" for ratio in curve["odds_ratio_top5"]]
    page.table(list(columns), list(zip(*columns.values(), strict=True)))


def draw_lasso(page: Page, suffix: str, trait: Trait, score: TrainedScore) -> None:
    if len(score.tuning["penalty"]) > 1:
        _draw_path(page, suffix, score)
    if accuracy := score.tables.get("accuracy"):
        rows = zip(accuracy["model"], accuracy["mean"], accuracy["sd"], strict=True)
        page.table(
            ["Model", AXIS_LABELS[str(accuracy["metric"][0])], "SD"],
            [[model.capitalize(), f"{mean:.3f}", f"{sd:.3f}"] for model, mean, sd in rows],
            caption="Over the hold-back sets, which also chose the penalty.",
        )
    if curve := score.tables.get("learning"):
        _draw_learning(page, suffix, curve)
