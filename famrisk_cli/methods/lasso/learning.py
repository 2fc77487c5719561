"""Learning curves, and their log-linear projection (Lello et al. 2019, figure 11)."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from famrisk_cli.data.arrays import Floats
from famrisk_cli.methods.lasso.curves import Curves
from famrisk_cli.stats.metrics import TwoGaussians

TOP_SHARE = 0.05
DEFAULT_MULTIPLES = (2, 5)


@dataclass(frozen=True)
class LearningCurve:
    """Numbers of cases (or of people) to train on, and to project to."""

    sizes: tuple[int, ...] = ()
    projected: tuple[int, ...] = ()


def top_odds_ratio(auc: Floats, case_share: float) -> Floats:
    """Of the top 5% against everyone, if cases and controls are normal with one variance."""
    shift, ones = np.sqrt(2) * ndtri(np.clip(auc, 1e-6, 1 - 1e-6)), np.ones(len(auc))
    scores = TwoGaussians(shift, ones, 0 * ones, ones, case_share * ones)
    return scores.odds_ratio(scores.threshold(TOP_SHARE))


def learning_table(
    curves: Mapping[int, Curves], projected: tuple[int, ...], case_share: float | None
) -> dict[str, np.ndarray]:
    """A row for each size, measured or projected. `case_share` is None for a quantitative trait."""
    sizes = np.array(sorted(curves))
    measure = "correlation" if case_share is None else "auc"
    found = np.array([curves[size].unbiased(measure) for size in sizes])
    found = np.maximum(found, 0) ** 2 if case_share is None else found
    wanted = np.array(projected or [sizes[-1] * multiple for multiple in DEFAULT_MULTIPLES])
    # A line through each fold's points: their mean is the projection, and their spread its error.
    slopes, intercepts = np.polyfit(np.log(sizes), found, 1)
    lines = np.clip(intercepts + slopes * np.log([*sizes, *wanted])[:, None], 0, 1)
    values = np.vstack([found, lines[len(sizes) :]])
    means = values.mean(axis=1)
    table = {
        "size": np.concatenate([sizes, wanted]),
        "kind": np.repeat(["measured", "projected"], [len(sizes), len(wanted)]),
        "metric": np.full(len(means), "r2" if case_share is None else "auc"),
        "estimate": means,
        "se": values.std(axis=1, ddof=1) / np.sqrt(values.shape[1]),
        "trend": lines.mean(axis=1),
    }
    if case_share is not None:
        table["odds_ratio_top5"] = top_odds_ratio(means, case_share)
    return table
