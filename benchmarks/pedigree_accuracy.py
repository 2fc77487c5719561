"""What whole pedigrees and ages add: in simulations, and in the Minnesota breast cancer families."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import famrisk_cli as famrisk
from benchmarks.harness import THREADS, Row

QUIETLY: dict[str, Any] = {"threads": THREADS, "quiet": True}
PUBLIC_DATA = Path(os.environ.get("FAMRISK_TEST_DATA", Path(__file__).parents[2] / "shared/data"))


def metrics(predictions: Path, pheno: Path, outcome: str, out: Path) -> pd.DataFrame:
    """Indexed by predictor and metric."""
    found = famrisk.evaluate(
        pred=predictions, pheno=pheno, pheno_col=outcome, plots=False, out=out, **QUIETLY
    )
    return found.table("metrics").set_index(["predictor", "metric"]).sort_index()


def aged_families(out: Path, people: int, genotyped: Any, seed: int) -> dict[str, Any]:
    """Three generations with a lifetime risk of 20%; a score explains a tenth of liability."""
    files = famrisk.simulate(
        design="three-generation",
        genotyped=genotyped,
        samples=people,
        variants=200,
        causal=100,
        h2=0.5,
        h2_snp=0.25,
        score_r2=0.4,
        ages=True,
        prevalence=0.2,
        seed=seed,
        out=out,
        **QUIETLY,
    ).files
    scored = famrisk.score(bfile=out, weights=files["weights.tsv"], out=out, **QUIETLY)
    return {name.removesuffix(".tsv"): path for name, path in (files | scored.files).items()}


def gain_over_three_answers(work: Path, people: int, genotyped: str) -> Iterator[Row]:
    files = aged_families(work / f"aged-{genotyped}", people, genotyped, seed=1)
    inputs = {name: files[name] for name in ("pheno", "fh", "pedigree", "scores", "covar")}
    out = work / f"aged-{genotyped}-fit"
    fit = famrisk.fit_fh(**inputs, covar_cols="age,sex", folds=5, out=out, **QUIETLY)
    found = metrics(fit.files["cv.tsv"], files["pheno"], "status", work / "aged-metrics").estimate
    simple, full = (
        found[method, "r2_liability"] - found["covariates", "r2_liability"]
        for method in ("prs_fh_log", "prs_fh_pedigree")
    )
    what = f"prs_fh_pedigree, {people:,} people in three generations, scores for {genotyped}"
    measured = f"{full:.3f}; prs_fh_log {simple:.3f}: {full / simple - 1:+.0%}"
    yield Row(f"{what}: gain in liability R²", measured, "at least +10%", full >= 1.1 * simple)
    slope = found["prs_fh_pedigree", "calibration_slope"]
    yield Row(f"{what}: calibration slope", f"{slope:.3f}", "0.9 to 1.1", abs(slope - 1) <= 0.1)


def follow_up(work: Path, people: int) -> Iterator[Row]:
    """The model of `gain_over_three_answers`, applied to new people who are well."""
    files = aged_families(work / "aged-new", people, "probands", seed=2)
    truth = pd.read_csv(files["truth"], sep="\t").merge(pd.read_csv(files["pheno"], sep="\t"))
    names = ("fh", "pedigree", "scores", "covar", "incidence", "mortality")
    for method in ("prs_fh_log", "prs_fh_liab", "prs_fh_pedigree"):
        risks = famrisk.predict(
            model=work / "aged-probands-fit.model.json",
            method=method,
            **{name: files[name] for name in names},
            allow_overlap=True,
            out=work / "aged-risks",
            **QUIETLY,
        ).table("predictions")
        well = truth.merge(risks).query("status == 0")
        ratio = well.absolute_risk.mean() / well.population_risk.mean()
        what = f"{method}, 10-year risk of {len(well):,} people"
        yield Row(
            f"{what}: mean over the population's",
            f"{ratio:.3f}",
            "0.98 to 1.02",
            abs(ratio - 1) <= 0.02,
        )
        well["struck"] = well.true_onset_age <= np.minimum(well.age + 10, well.death_age)
        fifths = well.groupby(pd.qcut(well.absolute_risk, 5))[["absolute_risk", "struck"]].mean()
        pairs = (f"{100 * risk:.1f}/{100 * seen:.1f}" for risk, seen in fifths.to_numpy())
        yield Row(f"{what}: predicted/observed % by fifth", ", ".join(pairs))


def training_on_history(work: Path, people: int, seeds: int) -> Iterator[Row]:
    """R² with the true genetic value of other people, which has less noise than their status."""
    found: dict[str, list[float]] = {"status": [], "fh": [], "pedigree": []}
    for seed in range(1, seeds + 1):
        out, fit = work / "history", work / "history-fit"
        size: dict[str, Any] = {"samples": 5000, "training_samples": people, "variants": 5000}
        famrisk.simulate(**size, h2=0.5, h2_snp=0.5, prevalence=0.05, seed=seed, out=out, **QUIETLY)
        truth = pd.read_csv(f"{out}.truth.tsv", sep="\t")
        for source, values in found.items():
            history = {} if source == "status" else {source: f"{out}.training.{source}.tsv"}
            inputs = {"bfile": f"{out}.training", "pheno": f"{out}.training.pheno.tsv", **history}
            weights = famrisk.train(**inputs, plots=False, out=fit, **QUIETLY).files["weights.tsv"]
            scores = famrisk.score(bfile=out, weights=weights, out=fit, **QUIETLY).table("scores")
            values.append(
                truth.merge(scores).pipe(lambda both: both.genetic.corr(both.iloc[:, -1])) ** 2
            )
    plain = np.mean(found.pop("status"))
    for source, values in found.items():
        gain = float(np.mean(values) / plain - 1)
        what = f"train --{source}, {people:,} people, mean of {seeds} seeds: held-out R²"
        measured = f"{np.mean(values):.3f}; on status alone {plain:.3f}: {gain:+.0%}"
        yield Row(what, measured, "at least +20%", gain >= 0.2)


def minnesota(work: Path) -> Iterator[Row]:
    """Birth years are left out, since whether one is recorded depends on the person's status."""
    table = pd.read_csv(PUBLIC_DATA / "family" / "minnbreast.tsv.gz", sep="\t").drop(columns="yob")
    pedigree, women = work / "minnesota.tsv", work / "minnesota-women.tsv"
    table.to_csv(pedigree, sep="\t", index=False, na_rep="NA")
    table.query("sex == 'F'").dropna(subset="endage")[["famid", "id"]].to_csv(
        women, sep="\t", index=False
    )
    fit = famrisk.fit_fh(
        pheno=pedigree,
        pheno_col="cancer",
        pedigree=pedigree,
        covar=pedigree,
        covar_cols="endage",
        only_sex="female",
        keep=women,
        out=work / "minnesota",
        **QUIETLY,
    )
    found = metrics(fit.files["cv.tsv"], pedigree, "cancer", work / "minnesota-metrics")
    for method in ("covariates", "fh_log", "fh_liab", "fh_pedigree"):
        auc, slope = (found.loc[method, name] for name in ("auc", "calibration_slope"))
        measured = (
            f"AUC {auc.estimate:.3f} ({auc.se:.3f}), slope {slope.estimate:.2f} ({slope.se:.2f})"
        )
        yield Row(f"Minnesota, {len(fit.table('cv')):,} women, {method}", measured)


def run(work: Path, scale: float = 1) -> Iterator[Row]:
    yield from gain_over_three_answers(work, int(30_000 * scale), "probands")
    yield from gain_over_three_answers(work, int(30_000 * scale), "all")
    yield from follow_up(work, int(50_000 * scale))
    yield from training_on_history(work, int(20_000 * scale), seeds=3)
    yield from minnesota(work)
