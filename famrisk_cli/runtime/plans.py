"""One plan of memory for each command. The costs are measured peaks, in bytes.

A plan has what the command is sure to need, and what its data may call for beyond that: relatives,
components, folds or long blocks of LD. The method that meets those checks them itself.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from famrisk_cli.options.common import RunOptions
from famrisk_cli.resources import MEGABYTE, budget, resident_memory
from famrisk_cli.runtime.sizing import Sizes, about, sizes_of

Given = Mapping[str, Any]
Need = tuple[float, float]

# Python and the libraries, which are only partly loaded when a command starts.
PROGRAM_BYTES, PLOTS_BYTES = 150 * MEGABYTE, 20 * MEGABYTE
# A person, a variant or a row, for being read, whether or not it is used.
LISTED_PERSON, LISTED_VARIANT, WEIGHT, RELATIVE = 200, 150, 220, 500
# What parsing leaves with the allocators, for each byte of text that is read at a time.
PARSING = 5
# Its buffers and its allocator's leftovers, for each thread past the two that the costs include.
THREAD_BYTES = 16 * MEGABYTE
MAX_COMPONENTS, MAX_WINDOW, MAX_PLOTTED = 20, 3072, 8


def _components(size: Sizes, count: int) -> float:
    """Pruning, and then the search."""
    variants = min(size.variants, 400_000)
    search = min(size.people, variants) * (12 * count + 930)
    return search + size.people * (32 * count + 130) + variants * (360 + 24 * count) + size.chunk


def _kinship(size: Sizes) -> float:
    """A quarter of the people are held at a time, at the variants that screen them."""
    held = min(size.people, max(2000, size.people // 4))
    return held * (min(size.variants, 65_536) / 4 + 200) + 300 * size.people + 16 * MEGABYTE


def _mixture(size: Sizes, terms: int, folds: int, traits: int) -> float:
    from famrisk_cli.methods.mixture.blocks import DECODED_CALLS, FEW_PEOPLE

    design = size.people * (16 * terms + 48)
    trait = folds * (260 * size.variants + 200 * size.people + design) + design
    together = min(traits * trait, max(trait, 150 * MEGABYTE + size.people * size.variants / 40))
    if size.people < FEW_PEOPLE:
        decoded = 4 * min(size.people * size.variants, DECODED_CALLS)
        together += decoded * (1 + min(budget().threads, 5))
    return together + 800 * size.people + size.chunk + (16 + 3 * budget().threads) * MEGABYTE


def _structure(size: Sizes, given: Given) -> tuple[float, int]:
    """For finding relatives and components, and the most terms that there may then be."""
    if not (given.get("auto") or given.get("mixed")) or not size.variants:
        return 0, size.terms
    test = size.people * (400 + 24 * size.terms + 48 * size.outcomes) + 16 * MEGABYTE
    return max(test, _kinship(size), _components(size, MAX_COMPONENTS)), size.terms + MAX_COMPONENTS


def _windows(variants: int) -> float:
    """The longest blocks of LD that there can be, one on each thread."""
    window = min(variants, MAX_WINDOW)
    return 24 * window**2 * min(budget().threads, 1 + variants // MAX_WINDOW * 2)


def _score(size: Sizes, given: Given) -> Need:
    per_score = 70 if given.get("standardise") or given.get("pcs") or given.get("reference") else 52
    components = 40 * MAX_COMPONENTS * bool(given.get("pcs"))
    return size.people * (30 + components + per_score * size.scores) + 55 * size.effects, 0


def _qc(size: Sizes, given: Given) -> Need:
    return 30 * size.people + 280 * size.variants, 0


def _gwas(size: Sizes, given: Given) -> Need:
    """At the most, every outcome is a disease that is known for its own people."""
    design = 8 * (size.terms + 8)
    person = 150 + 16 * size.terms + 5 * design + 80 * size.outcomes
    variant = 50 + (100 if given["plots"] else 60) * size.outcomes
    structure, terms = _structure(size, given)
    mixed = _mixture(size, terms, 3, 1) if structure or given["kinship"] else 0
    designs = size.people * 4 * design * size.outcomes
    return size.people * person + size.variants * variant, max(designs, structure, mixed)


def _pca(size: Sizes, given: Given) -> Need:
    count = given["components"] or (MAX_COMPONENTS if given["loadings"] else 10)
    search = _components(size, count) + 56 * count * size.people
    return (30 + 40 * count) * size.people, max(search, _kinship(size) * given["auto"])


def _ld(size: Sizes, given: Given) -> Need:
    return 30 * size.people + 150 * size.variants, _windows(size.variants) + 2 * size.chunk


def _from_sumstats(size: Sizes, given: Given) -> Need:
    variants = size.variants or size.statistics
    chains = 11 * min(40e6, variants * min(variants, MAX_WINDOW))
    sure = _ld(size, given)[0] + 450 * size.statistics
    return sure, _windows(variants) + chains + 2 * size.chunk + 120 * variants


def _train(size: Sizes, given: Given) -> Need:
    if given["sumstats"]:
        return _from_sumstats(size, given)
    people, variants, threads = size.people, size.variants, budget().threads
    sure = people * (170 + 32 * size.terms + 30 * size.outcomes)
    sure += variants * (100 + 50 * size.outcomes)
    structure, terms = _structure(size, given)
    if given["method"] == "lasso":
        fit = people * (840 + 40 * terms) + 480 * variants + 3000 * min(variants, people // 2)
        fit += 48 * MEGABYTE * threads
    elif given["method"] == "fblmm":
        pairs = variants * 12 * min(variants, given["region_size"])
        fit = people * (variants // 4 + 3200 + 64 * (terms + 2 * threads)) + 2000 * variants
        fit += pairs + 500 * size.relatives + 40 * MEGABYTE
    else:
        folds = given["folds"] or max(1, min(5, 2_000_000 // max(1, variants)))
        fit = int(_mixture(size, terms, folds, size.outcomes))
    return sure, max(structure, fit)


def _fit_fh(size: Sizes, given: Given) -> Need:
    """Each thread fits a fold, and copies the columns whose gaps it must fill."""
    columns, fits = size.terms + size.scores, min(budget().threads, given["folds"] + 1)
    sure = size.people * (400 + 44 * columns) + 140 * fits * size.relatives
    sure += 20 * MEGABYTE * bool(given["pedigree"] or given["time_col"])
    return sure, 8 * size.people * fits * (columns + 30)


def _predict(size: Sizes, given: Given) -> Need:
    """The model says which columns there are, and which it writes."""
    sure = size.people * (200 + 24 * size.terms) + _score(size, given)[0] * bool(size.weights)
    return sure, 400 * size.people + 200 * size.relatives + 16 * MEGABYTE * budget().threads


def _evaluate(size: Sizes, given: Given) -> Need:
    """In numbers per person: copies of the predictors, each thread's work, and the plots."""
    predictors = 2 * size.scores + 1 if given["covar"] else size.scores
    cohorts, busy = 2 if given["by"] else 1, min(budget().threads, predictors)
    numbers = 8 + size.scores + cohorts * (1.2 * predictors + 2) + 9 * busy + 6 * size.terms
    numbers += bool(given["time_col"]) * (8 * cohorts + 10 * busy)
    numbers += 4 * cohorts * min(MAX_PLOTTED, predictors) * given["plots"]
    return 8 * size.people * numbers, 0


PLANS: dict[str, Callable[[Sizes, Given], Need]] = {
    "score": _score,
    "qc": _qc,
    "gwas": _gwas,
    "pca": _pca,
    "kinship": lambda size, given: (100 * size.people, _kinship(size)),
    "train": _train,
    "ld": _ld,
    "fit-fh": _fit_fh,
    "predict": _predict,
    "evaluate": _evaluate,
    "import-fh": lambda size, given: (50 * size.people, 200 * size.relatives),
}


def memory_need(command: str, size: Sizes, given: Given) -> Need:
    sure, possible = PLANS[command](size, given)
    sure += LISTED_PERSON * max(size.listed_people, size.people)
    sure += LISTED_VARIANT * max(size.listed_variants, size.variants)
    sure += WEIGHT * size.weights + RELATIVE * size.relatives
    # A small job leaves most threads idle.
    sure += min(THREAD_BYTES * max(0, budget().threads - 2), 3 * sure)
    sure += max(2 * size.chunk, PARSING * size.text) + PLOTS_BYTES * bool(given.get("plots"))
    return sure, possible


def plan_memory(command: str, options: RunOptions) -> None:
    """Refuse a job that cannot fit: now, and whenever a reader reports one of its sizes."""
    if command not in PLANS:
        return
    (least, most), plan = sizes_of(options), budget().plan
    plan.program = max(PROGRAM_BYTES, resident_memory())

    def revise(found: Mapping[str, int]) -> None:
        nonlocal least, most
        least, most = replace(least, **found), replace(most, **found)
        counts = [(most.people, "people"), (most.variants, "variants")]
        shape = " and ".join(about(count, what) for count, what in counts if count)
        plan.most = sum(memory_need(command, most, vars(options)))
        sure = plan.program + memory_need(command, least, vars(options))[0]
        plan.require(sure, f"{command} on {shape}" if shape else command, plan.program)

    plan.revise = revise
    revise({})
