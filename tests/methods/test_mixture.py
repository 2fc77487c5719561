from dataclasses import replace

import numpy as np
import pytest

from famrisk_cli.data.outcomes import Quantitative
from famrisk_cli.data.traits import Covariate, Covariates
from famrisk_cli.formats.genotypes.bed import open_bed
from famrisk_cli.genotypes.dosages import DosageBlock
from famrisk_cli.genotypes.matrix import GenotypeMatrix, HeldSource
from famrisk_cli.jobs import Checkpoint
from famrisk_cli.kernels import sweep
from famrisk_cli.methods.mixture import blocks, memory, schedule, tuning
from famrisk_cli.methods.mixture.fit import MixtureSettings, fit_mixture
from famrisk_cli.methods.mixture.heritability import estimate_heritability
from famrisk_cli.methods.mixture.priors import BOLT_SHAPES, Grid, Prior
from famrisk_cli.methods.mixture.problem import pose_problems, split_traits
from famrisk_cli.methods.mixture.solver import Effort, Task, solve
from famrisk_cli.methods.mixture.sweeps import Allowance
from famrisk_cli.methods.training import Training, Trait
from famrisk_cli.resources import spending
from tests.reference.filesets import write_fileset
from tests.reference.mixture import (
    centred,
    haseman_elston,
    linked_calls,
    projected,
    variational_sweeps,
)

PEOPLE, VARIANTS = 501, 299
CALLS = linked_calls(PEOPLE, VARIANTS, seed=1)
RNG = np.random.default_rng(2)
# The first covariate follows the genotypes, as a principal component does.
COVARIATES = np.column_stack([centred(CALLS)[:, :40].sum(axis=1), RNG.normal(50, 9, PEOPLE)])
OUTCOME = centred(CALLS)[:, ::25] @ RNG.normal(0, 0.4, 12) + COVARIATES @ [0.1, 0.05]
OUTCOME += RNG.normal(size=PEOPLE)
SETTINGS = MixtureSettings(Grid(), folds=2, max_sweeps=None, seed=1)


@pytest.fixture(scope="module")
def matrix(tmp_path_factory):
    prefix = write_fileset(tmp_path_factory.mktemp("mixture") / "cohort", CALLS)
    return GenotypeMatrix.of([open_bed(prefix)])


@pytest.fixture(params=["few people", "many people"])
def either_way(request, monkeypatch):
    """Each way of updating a block, with several blocks."""
    monkeypatch.setattr(blocks, "MAX_DECODED_VARIANTS", 128)
    if request.param == "many people":
        monkeypatch.setattr(blocks, "FEW_PEOPLE", 0)
        monkeypatch.setattr(schedule, "MAX_TILE_PEOPLE", 128)
        monkeypatch.setattr(schedule, "MIN_TILE_PEOPLE", 128)


def training_on(matrix):
    everyone = np.arange(PEOPLE)
    outcome = Quantitative("y", OUTCOME)
    trait = Trait(outcome, OUTCOME, everyone, matrix.moments(), np.ones(VARIANTS, bool))
    covariates = Covariates((Covariate("pc"), Covariate("age")), COVARIATES)
    return Training(matrix, covariates, (trait,), everyone)


def posed(training, folds, allowance=0):
    return pose_problems(training, split_traits(training, folds, 1), Allowance(allowance))


def with_dosages(matrix, dosages):
    block = DosageBlock(np.ascontiguousarray(dosages.T, np.float32))
    return GenotypeMatrix.of([HeldSource(matrix.samples, matrix.sex, matrix.variants, block)])


def solved(matrix, priors, effort, in_fold, allowance=np.inf, start=0.0):
    (problem,) = posed(training_on(matrix), 3, allowance)
    design = problem.folds[0].fitted if in_fold else problem.everyone
    task = Task(problem, design, priors, np.full((VARIANTS, len(priors)), start, np.float32))
    return task, solve(matrix, [task], effort, Checkpoint(), "test")[0].effects


@pytest.mark.parametrize(("dosages", "cautious"), [(False, False), (False, True), (True, True)])
def test_block_sweeps_equal_updates_of_one_variant_at_a_time(matrix, dosages, cautious, either_way):
    calls = 0.1 + 0.9 * CALLS**1.05 if dosages else CALLS
    matrix = with_dosages(matrix, calls) if dosages else matrix
    priors = [Prior(0.02, 0.1, -1, 0.4), Prior(0.001, 0.01, -0.25, 0.7), Prior(0.9, 0.8, 0, 0.2)]
    task, effects = solved(matrix, priors, Effort(1e-30, 2, 1, cautious), in_fold=True)
    people = task.design.people
    x = projected(centred(calls)[people], COVARIATES[people])
    y = projected(task.problem.outcome[people], COVARIATES[people])
    for prior, found in zip(priors, effects.T, strict=True):
        expected = variational_sweeps(x, y, centred(calls).var(axis=0), prior, 2, cautious)
        np.testing.assert_allclose(found, expected, atol=3e-5)


def test_equal_components_converge_to_ridge_regression_from_any_start(matrix, either_way):
    priors = [Prior(0.5, 0.5, -1, h2) for h2 in np.linspace(0.1, 0.6, 17)]
    task, effects = solved(matrix, priors, Effort(1e-10, 300), in_fold=False, start=0.01)
    x = projected(centred(CALLS), COVARIATES)
    for prior, found in zip(priors, effects.T, strict=True):
        penalty = VARIANTS * centred(CALLS).var(axis=0) * (1 - prior.h2) / prior.h2
        expected = np.linalg.solve(x.T @ x + np.diag(penalty), x.T @ task.problem.outcome)
        np.testing.assert_allclose(found, expected, atol=2e-5)


def test_a_fit_goes_on_from_its_residuals_as_from_its_effects_alone(matrix, either_way):
    task, _ = solved(matrix, [Prior(0.02, 0.1, -1, 0.4)] * 2, Effort(1e-30, 1), in_fold=True)
    (first,) = solve(matrix, [task], Effort(1e-30, 1), Checkpoint(), "first")
    tasks = [
        replace(task, start=first.effects.copy(), residuals=r) for r in (first.residuals, None)
    ]
    carried, afresh = solve(matrix, tasks, Effort(1e-30, 1), Checkpoint(), "second")
    np.testing.assert_allclose(carried.effects, afresh.effects, atol=1e-5)


def test_streaming_without_kept_grams_changes_no_bit(matrix, either_way):
    arguments = [Prior(0.02, 0.1, -1, 0.4)], Effort(1e-4, 20), True
    held = solved(matrix.hold(), *arguments)[1]
    for chunk_bytes in (6_000, 20_000):
        streamed = solved(replace(matrix, chunk_bytes=chunk_bytes), *arguments, allowance=0)[1]
        np.testing.assert_array_equal(streamed, held)


@pytest.mark.parametrize("threads", [2, 3, 64])
def test_threads_change_no_bit(matrix, either_way, threads):
    priors = [Prior(0.02, 0.1, -1, h2) for h2 in np.linspace(0.1, 0.6, 17)]
    alone = solved(matrix, priors, Effort(1e-4, 20), True)[1]
    with spending(threads):
        np.testing.assert_array_equal(solved(matrix, priors, Effort(1e-4, 20), True)[1], alone)


def test_a_biobank_has_even_pieces_for_64_threads():
    pieces = schedule._pieces(400_000, 128, 1, 64)
    for phase in (sweep.GRADIENT, sweep.SUBTRACT):
        own = pieces[pieces[:, sweep.PHASE] == phase]
        people = own[:, sweep.END_PERSON] - own[:, sweep.FIRST_PERSON]
        assert (len(own), people.sum()) == (64, 400_000)
        assert people.max() < 1.01 * people.mean()


def test_heritability_is_near_the_exact_haseman_elston_estimate(matrix):
    problems = posed(training_on(matrix), 2)
    alone = np.arange(matrix.shape[0])
    found = np.mean(
        [estimate_heritability(matrix, problems, alone, seed)[0, 0] for seed in range(25)]
    )
    exact = haseman_elston(centred(CALLS) / centred(CALLS).std(axis=0), OUTCOME, COVARIATES)
    assert found == pytest.approx(exact, rel=0.04)


def test_the_first_round_holds_the_whole_grid_of_bolt():
    assert len(BOLT_SHAPES) == 18
    assert {Prior(p, f2, -1, 0.3) for p, f2 in BOLT_SHAPES} < set(Grid().first_round(0.3))


class Killed(Exception):
    pass


class DyingCheckpoint(Checkpoint):
    """Keeps every state, and ends the run at each second save."""

    def __init__(self):
        self.states, self.saves = {}, 0

    def load(self, name):
        return {key: np.array(value) for key, value in self.states.get(name, {}).items()} or None

    def save(self, name, state):
        self.states[name] = {key: np.array(value) for key, value in state().items()}
        self.saves += 1
        if self.saves % 2 == 0:
            raise Killed

    def once(self, name, compute):
        if name not in self.states:
            self.save(name, compute)
        return self.load(name)


def outlasted(training, checkpoint):
    while True:
        try:
            return fit_mixture(training, SETTINGS, checkpoint)
        except Killed:
            assert checkpoint.saves < 200


def test_a_fit_killed_again_and_again_ends_with_the_same_bits(matrix, either_way):
    (expected,) = fit_mixture(training_on(matrix), SETTINGS, Checkpoint())
    (found,) = outlasted(training_on(matrix), checkpoint := DyingCheckpoint())
    assert checkpoint.saves > 10
    assert not found.is_null
    np.testing.assert_array_equal(found.weights, expected.weights)
    np.testing.assert_array_equal(found.held_out, expected.held_out)
    assert found.stopped == expected.stopped


def test_traits_in_batches_resume_to_the_weights_that_they_get_together(matrix, monkeypatch):
    training = training_on(matrix)
    other = OUTCOME + 2 * centred(CALLS)[:, 7]
    second = replace(training.traits[0], outcome=Quantitative("z", other), target=other)
    training = replace(training, traits=(*training.traits, second))
    together = fit_mixture(training, SETTINGS, Checkpoint())
    monkeypatch.setattr(memory, "BATCH_BYTES", 0)
    checkpoint = DyingCheckpoint()
    apart = outlasted(training, checkpoint)
    assert {name.partition(":")[0] for name in checkpoint.states} == {
        "Traits 0 to 1",
        "Traits 1 to 2",
    }
    assert together[1].weights[7] > together[0].weights[7] + 1
    for one, same in zip(together, apart, strict=True):
        np.testing.assert_array_equal(one.weights, same.weights)


def test_the_single_sweeps_of_a_large_cohort_tune_as_well(matrix, monkeypatch):
    monkeypatch.setattr(blocks, "FEW_PEOPLE", 0)
    (thorough,) = fit_mixture(training_on(matrix), SETTINGS, Checkpoint())
    monkeypatch.setattr(tuning, "MANY_CALLS", 0)
    (quick,) = fit_mixture(training_on(matrix), SETTINGS, Checkpoint())
    assert set(quick.tuning["sweeps"]) == {1}
    scores = centred(CALLS) @ np.column_stack([thorough.weights, quick.weights])
    assert np.corrcoef(scores.T)[0, 1] > 0.99


def test_a_strong_signal_goes_to_its_own_variant_and_not_the_first_linked_one(tmp_path):
    rng = np.random.default_rng(4)
    calls = rng.binomial(2, 0.4, (250, 2000)).astype(float)
    copied = rng.random((250, 100)) < 0.85
    calls[:, 900:1000] = np.where(copied, calls[:, [1000]], calls[:, 900:1000])
    y, everyone = 2 * calls[:, 1000] + rng.normal(size=250), np.arange(250)
    matrix = GenotypeMatrix.of([open_bed(write_fileset(tmp_path / "cohort", calls))])
    trait = Trait(Quantitative("y", y), y, everyone, matrix.moments(), np.ones(2000, bool))
    training = Training(matrix, Covariates((), np.empty((250, 0))), (trait,), everyone)
    (score,) = fit_mixture(training, SETTINGS, Checkpoint())
    assert score.weights[1000] > 2 * np.abs(score.weights[900:1000]).sum()


def test_tuning_finds_how_effects_depend_on_frequency(tmp_path):
    rng = np.random.default_rng(3)
    frequency = np.tile([0.01, 0.5], 400)
    calls = rng.binomial(2, frequency, (1500, 800)).astype(float)
    matrix = GenotypeMatrix.of([open_bed(write_fileset(tmp_path / "cohort", calls))])
    everyone, traits = np.arange(len(calls)), []
    for alpha in (-1, 0):
        genetic = calls @ (rng.normal(size=800) * (frequency * (1 - frequency)) ** (alpha / 2))
        y = genetic / genetic.std() + rng.normal(size=len(calls))
        traits.append(Trait(Quantitative("y", y), y, everyone, matrix.moments(), frequency > 0))
    training = Training(matrix, Covariates((), np.empty((len(calls), 0))), (*traits,), everyone)
    bolts, flat = (
        each.tuning["alpha"] @ each.tuning["share"]
        for each in fit_mixture(training, replace(SETTINGS, folds=3), Checkpoint())
    )
    assert bolts < -0.75
    assert flat > -0.4


def test_folds_keep_families_together(matrix):
    families = np.arange(PEOPLE) // 7
    (problem,) = posed(replace(training_on(matrix), families=families), 4)
    assert sorted(problem.held_out) == list(range(PEOPLE))
    for fold in problem.folds:
        assert not set(families[fold.fitted.people]) & set(families[fold.held_out.people])


def test_a_fixed_heritability_is_a_share_of_the_total_variance_of_reml(matrix):
    prior = Prior(0.02, 0.1, -1, 0.9)
    settings = replace(SETTINGS, grid=Grid(*([value] for value in prior)), max_sweeps=2)
    (found,) = fit_mixture(training_on(matrix), settings, Checkpoint())
    x, y = projected(centred(CALLS), COVARIATES), projected(OUTCOME, COVARIATES)
    variances = centred(CALLS).var(axis=0)
    covariance = prior.h2 * (x / variances) @ x.T / VARIANTS + (1 - prior.h2) * np.eye(PEOPLE)
    scale = np.sqrt(y @ np.linalg.solve(covariance, y) / (PEOPLE - 3))
    expected = scale * variational_sweeps(x, y / scale, variances, prior, 2)
    assert abs(scale / y.std() - 1) > 0.1
    np.testing.assert_allclose(found.weights, expected, atol=0.01)
