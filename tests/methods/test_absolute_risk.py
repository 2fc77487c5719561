import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm

from famrisk_cli.methods.absolute_risk import (
    EXCESSES,
    Demographics,
    LifeTable,
    RiskProfile,
    personal_risks,
)

YEARS = np.arange(126)
RATES = 2e-4 * np.exp(0.06 * YEARS[:-1]) * (YEARS[:-1] >= 20)
DEATHS = np.minimum(5e-5 * np.exp(0.09 * YEARS[:-1]), 1)
PEOPLE = 300_000


def age_when(rates, accrued):
    return np.interp(accrued, np.append(0, np.cumsum(rates)), YEARS, right=np.inf)


def lives(method, rng):
    """Each person's true risk by 70, and their age at onset, in a population with these RATES."""
    known = rng.normal(size=PEOPLE)
    by_70 = 1 - np.exp(-RATES[:70].sum())
    if method == "prs_fh_liab":
        liability = 0.5 * known + np.sqrt(0.75) * rng.normal(size=PEOPLE)
        risk = norm.sf(norm.isf(by_70), 0.5 * known, np.sqrt(0.75))
        return risk, age_when(RATES, -norm.logcdf(liability))
    latent = 0.7 * known + rng.logistic(size=PEOPLE)
    rank = (latent.argsort().argsort() + 0.5) / PEOPLE
    return expit(0.7 * known - np.quantile(latent, 1 - by_70)), age_when(RATES, -np.log(rank))


def projected(profile, risk, age, end):
    found = np.empty(len(age))
    for band in np.unique(profile.bands(age)):
        at = profile.bands(age) == band
        table = LifeTable(profile.hazards(EXCESSES, profile.baseline(None, band, RATES)), DEATHS)
        found[at] = personal_risks(table, profile.excess(risk[at], age[at]), age[at], end[at])
    return found


@pytest.mark.parametrize("method", ["prs_fh_log", "prs_fh_liab"])
def test_risks_match_follow_up_with_competing_death_and_average_to_the_incidence(method):
    rng = np.random.default_rng(1)
    risk, onset = lives(method, rng)
    death, age = age_when(DEATHS, rng.exponential(size=PEOPLE)), rng.uniform(30, 75, PEOPLE)
    profile = RiskProfile.fit(method, risk, Demographics(age, np.zeros(PEOPLE, int), age * np.nan))
    well = (onset > age) & (death > age)
    risk, onset, death, age = (values[well] for values in (risk, onset, death, age))
    population = LifeTable(RATES[None], DEATHS)
    for end in (age + 10, np.full(len(age), 90.0)):
        found = projected(profile, risk, age, end)
        average = population.risk(np.zeros(len(age), int), age, end)
        assert found.mean() == pytest.approx(average.mean(), rel=0.005)
        struck = onset <= np.minimum(end, death)
        for fifth in np.array_split(np.argsort(found), 5):
            expected = found[fifth].mean()
            assert abs(struck[fifth].mean() - expected) < 3.5 * np.sqrt(expected / len(fifth))


def test_a_models_own_rise_with_age_is_not_counted_again():
    rng = np.random.default_rng(2)
    age, known = rng.uniform(30, 80, 50_000), 0.6 * rng.normal(size=50_000)
    who = Demographics(age, np.zeros(50_000, int), age * np.nan)
    found = []
    for slope in (0, 0.05):
        risk = expit(-3 + known + slope * (age - 50))
        found.append(projected(RiskProfile.fit("prs", risk, who), risk, age, age + 10))
    assert np.allclose(*found, rtol=2e-3)


def test_constant_rates_have_a_closed_form():
    table = LifeTable(np.full((1, 125), 0.01), np.full(125, 0.03))
    found = table.risk(np.zeros(3, int), np.array([40.25, 120, 90]), np.array([50.25, 130, 80]))
    assert found == pytest.approx([0.25 * -np.expm1(-0.4), 0.25 * -np.expm1(-0.2), 0])
