"""The HTML report of `famrisk evaluate`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from famrisk_cli.data.privacy import MIN_GROUP
from famrisk_cli.methods.evaluation.cohort import Evaluation, is_disease
from famrisk_cli.methods.evaluation.curves import HistoryCurves
from famrisk_cli.methods.evaluation.ranking import Ranked
from famrisk_cli.report import evaluation_plots as plots
from famrisk_cli.report.evaluation_tables import (
    MAX_PREDICTORS,
    TITLES,
    cautions,
    metrics_table,
    quantile_table,
    titled,
)
from famrisk_cli.report.page import Page
from famrisk_cli.report.plot import (
    Axis,
    Panel,
    Plot,
)
from famrisk_cli.resources import parallel_map

MAX_GROUPS = 9
MAX_PANELS = 12
ERRORS_CAPTION = (
    "RMSE and absolute error mean something only for predictions in the outcome's units."
)


class Report:
    """Tables hold everything. Plots hold the best predictors and the largest groups."""

    def __init__(
        self, page: Page, evaluations: Sequence[Evaluation], gains: Mapping[str, str]
    ) -> None:
        self.page, self.evaluations, self.gains = page, evaluations, gains
        self.everyone = evaluations[0]
        self.binary = is_disease(self.everyone.cohort.outcome)
        findings = self.everyone.findings
        measured = next(iter(findings.values())).estimates
        merit = next(name for name in ("c_index", "auc", "pearson_r") if name in measured)
        best = sorted(findings, key=lambda name: -findings[name].estimates[merit].value)
        self.names = [name for name in findings if name in best[:MAX_PREDICTORS]]
        self.calibrated = [
            n for n in self.names if findings[n].predictor.is_risk or not self.binary
        ]
        largest = sorted(evaluations, key=lambda each: -len(each.cohort))[:MAX_GROUPS]
        self.groups = [each for each in evaluations if each in largest]

    def table(self, columns: Mapping[str, str], caption: str, tested: Sequence[str] = ()) -> None:
        header, rows = metrics_table(self.evaluations, self.gains, columns, tested, limits=True)
        if rows:
            self.page.table(header, rows, caption, grouped=len(self.evaluations) > 1)

    def plot(self, name: str, caption: str, panels: Mapping[str, Panel], alike: bool) -> None:
        titled_panels = [replace(panel, title=title) for title, panel in panels.items()]
        size = (420, 340) if len(panels) == 1 else (230, 200)
        if panels:
            self.page.plot(Plot(name, caption, titled_panels, size, alike))

    def introduction(self) -> None:
        self.page.paragraph(
            "Brackets and error bars are 95% intervals, from a block jackknife that keeps families "
            "together."
        )
        for cohort in (each.cohort for each in self.evaluations if each.cohort.is_ascertained):
            self.page.paragraph(
                f"Group {cohort.name} is {cohort.outcome.values.mean():.1%} cases. Its figures are "
                f"for a population with a prevalence of {cohort.prevalence:.2%}."
            )
        if len(self.names) < len(self.everyone.findings):
            self.page.paragraph(f"Plots show the {len(self.names)} most accurate predictors.")
        if len(self.groups) < len(self.evaluations):
            self.page.paragraph(f"Plots show the {len(self.groups)} largest groups.")
        self.page.paragraph(
            f"Whatever would rest on under {MIN_GROUP} people is left out, or is NA."
        )
        for caution in cautions(self.evaluations):
            self.page.warning(caution)

    def accuracy_plot(self, metrics: Sequence[str]) -> None:
        groups = {
            each.cohort.name: {
                name: findings.estimates | each.gain(name, self.gains.get(name))
                for name, findings in each.findings.items()
            }
            for each in self.groups
        }
        rows = list(groups) if len(groups) > 1 else self.names
        x = Axis("", -0.5, len(rows) - 0.5, reverse=True, ticks=dict(enumerate(rows)))
        panels = [
            Panel(
                plots.accuracy(groups, self.names, metric),
                replace(x, ticks={}) if at else x,
                Axis(TITLES[metric], guides=[0.5 if metric in ("auc", "c_index") else 0]),
                sideways=True,
            )
            for at, metric in enumerate(metrics)
        ]
        height = (28 if len(groups) == 1 else 14) * len(groups) * (len(self.names) + 1)
        caption = "Accuracy of each predictor" + " in each group" * (len(groups) > 1) + "."
        self.page.plot(Plot("accuracy", caption, panels, (720 / len(panels), height)))

    def gains_table(self, gained: Sequence[str]) -> None:
        if self.gains:
            deltas = titled(*(f"delta_{metric}" for metric in gained))
            baseline = next(iter(self.gains.values()))
            self.table(deltas, f"Paired differences from {baseline}.", list(deltas))

    def quantiles(self, what: str, caption: str) -> None:
        header, rows = quantile_table(self.everyone, self.names, what)
        if rows:
            self.page.table(header, rows, caption)

    def benefit_table(self, thresholds: Sequence[float]) -> None:
        columns = {}
        for each in thresholds:
            columns[f"net_benefit_{each:g}"] = f"Risk of {100 * each:g}%"
            columns[f"net_benefit_treat_all_{each:g}"] = "Treat everyone"
        self.table(columns, "Net benefit at each threshold, beside that of treating everyone.")


def _sorted(evaluation: Evaluation, name: str) -> Ranked:
    """Asking for any share makes the sort and the running sums that the plots need."""
    ranked = evaluation.cohort.ranked(evaluation.findings[name].predictor)
    ranked.top(np.ones(1))
    return ranked


class _RankedReport(Report):
    """For a disease with no censoring, or a quantitative trait."""

    def __init__(
        self, page: Page, evaluations: Sequence[Evaluation], gains: Mapping[str, str]
    ) -> None:
        super().__init__(page, evaluations, gains)
        shown = [(each, name) for each in self.groups for name in self.names]
        shown = [(each, name) for each, name in shown if name in each.findings]
        found = parallel_map(lambda pair: _sorted(*pair), shown)
        # A curve needs two points.
        self.ranked = {
            pair: ranked
            for pair, ranked in zip(shown, found, strict=True)
            if ranked.min_people(0.5) >= MIN_GROUP
        }
        # A panel for each predictor, in each group while there is room.
        crowded = len(self.ranked) > MAX_PANELS
        in_groups = len(self.groups) > 1 and not crowded
        self.pairs = {
            f"{each.cohort.name}: " * in_groups + name: (ranked, each.findings[name])
            for (each, name), ranked in self.ranked.items()
            if in_groups or each is self.everyone
        }

    def by_group(
        self,
        name: str,
        caption: str,
        names: Sequence[str],
        panel: Callable[[plots.Predictors], Panel],
    ) -> None:
        panels = {}
        for each in self.groups:
            present = (name for name in names if (each, name) in self.ranked)
            predictors = [(n, self.names.index(n), self.ranked[each, n]) for n in present]
            if predictors:
                panels[each.cohort.name * (len(self.groups) > 1)] = panel(predictors)
        self.plot(name, caption, panels, alike=True)

    def accuracy(self) -> None:
        self.page.heading("Accuracy")
        if self.binary:
            plotted = gained = ["auc", "r2_liability"]
            columns = titled("auc", "r2_liability", "or_per_sd", "or_per_sd_adjusted")
            caption = "A risk's odds ratio is per SD of its log-odds."
        else:
            plotted, gained = ["pearson_r", "r2"], ["r2", "rmse"]
            columns, caption = titled("pearson_r", "r2", "rmse", "mae"), ERRORS_CAPTION
        self.accuracy_plot([*plotted, f"delta_{plotted[1]}"] if self.gains else plotted)
        self.table({"n": "People", "n_cases": "Cases", **columns}, caption)
        self.gains_table(gained)

    def discrimination(self) -> None:
        self.page.heading("Cases against controls")
        self.by_group("roc", "Receiver operating characteristic.", self.names, plots.roc)
        caption = "Cases and controls, each with its fitted Gaussian. Risks are shown as log-odds."
        panels = parallel_map(
            lambda pair: plots.distributions(pair[0], pair[1].predictor.is_risk),
            self.pairs.values(),
        )
        self.plot("distributions", caption, dict(zip(self.pairs, panels, strict=True)), alike=False)
        moments = ("mean_cases", "sd_cases", "mean_controls", "sd_controls")
        caption = "The two Gaussians, and the AUC that they predict beside the one observed."
        self.table(titled(*moments, "gaussian_auc", "auc"), caption)

    def calibration(self) -> None:
        self.page.heading("Calibration")
        columns = titled("calibration_slope", "calibration_intercept")
        columns |= titled("calibration_slope_logit", "observed_to_expected", "brier")
        self.table(columns, "A calibrated predictor has slope 1 and intercept 0.")
        if self.binary:
            caption = "Observed against predicted risk, in groups of equal size."
            draw = partial(plots.calibration, binary=True)
            self.by_group("calibration", caption, self.calibrated, draw)
            return
        # Scores for a trait come in any units, so each gets its own axes.
        caption = "The mean outcome against the mean prediction, in groups of equal size."
        panels = {
            title: plots.calibration([("", 0, ranked)], binary=False)
            for title, (ranked, _) in self.pairs.items()
        }
        self.plot("calibration", caption, panels, alike=False)

    def percentiles(self) -> None:
        self.page.heading("By percentile")
        what = "Prevalence" if self.binary else "Mean outcome"
        self.by_group(
            "percentiles",
            f"{what} along each predictor. Percentiles are pooled where people or cases are few.",
            self.names,
            partial(plots.by_percentile, binary=self.binary),
        )
        contrast = "odds_ratio" if self.binary else "difference"
        self.quantiles(
            contrast, f"{contrast.replace('_', ' ').capitalize()}s against the middle fifth."
        )

    def tails(self, percents: Sequence[float]) -> None:
        caption = "The odds of disease at or above a percentile, over the odds in everyone."
        panels = {title: plots.odds_ratios(*pair) for title, pair in self.pairs.items()}
        self.plot("odds_ratios", caption, panels, alike=True)
        for ratio in ("odds", "risk"):
            columns = {f"{ratio}_ratio_top_{each:g}": f"Top {each:g}%" for each in percents}
            caption = f"Observed {ratio} ratios of the highest values against everyone."
            self.table(columns, caption)
        columns = {f"gaussian_odds_ratio_top_{each:g}": f"Top {each:g}%" for each in percents}
        self.table(columns, "The odds ratios that two Gaussians predict.")

    def benefit(self, thresholds: Sequence[float]) -> None:
        self.page.heading("Net benefit")
        caption = (
            "Cases found per person, less false alarms weighted by the odds of the threshold, when "
            "everyone at or above the threshold is treated."
        )
        prevalence = max((ranked.prevalence[0] for ranked in self.ranked.values()), default=0.5)
        panel = partial(plots.decision_curve, prevalence=prevalence)
        self.by_group("net_benefit", caption, self.calibrated, panel)
        self.benefit_table(thresholds)


def write_report(
    path: Callable[[str], Path],
    evaluations: Sequence[Evaluation],
    gains: Mapping[str, str],
    tails: Sequence[float],
    thresholds: Sequence[float],
    history: HistoryCurves | None,
) -> None:
    page = Page(f"Prediction of {evaluations[0].cohort.outcome.name}", path)
    report = _RankedReport(page, evaluations, gains)
    report.introduction()
    report.accuracy()
    if report.binary:
        report.discrimination()
    if report.calibrated:
        report.calibration()
    report.percentiles()
    if report.binary:
        report.tails(tails)
    if report.binary and report.calibrated:
        report.benefit(thresholds)
    if history and history.strata:
        page.heading("Score and family history")
        caption = (
            "Observed risk along the score, by how many of mother, father and sibling are ill."
        )
        page.plot(Plot("history", caption, [plots.risk_by_history(history)]))
    page.write()
