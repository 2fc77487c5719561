"""The FBLMM paper's simulations. `python -m benchmarks.reproduce_fblmm` prints the docs' table."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import famrisk_cli
from benchmarks.harness import THREADS, Row

DESIGNS, HERITABILITIES = ("twins", "trios", "nuclear", "three-generation"), (0.2, 0.4, 0.6)
PEOPLE, REPLICATES = 1000, 5
FAMILY_TERMS = ("FBLMM", {}), ("BLMM", {"terms": "variants,regions"})
RARE_WEIGHTS = ("WSS", {}), ("flat", {"region_weights": "flat"})
# What is simulated, and the two models that are compared on it.
SCENARIOS = {
    "Environment": ({"disease_model": "environment"}, FAMILY_TERMS),
    "Genes": ({"disease_model": "genetic", "unmeasured_regions": 1}, FAMILY_TERMS),
    "Both": ({"disease_model": "both", "unmeasured_regions": 1}, FAMILY_TERMS),
    "Rare variants": ({"disease_model": "genetic", "region_effects": "wss"}, RARE_WEIGHTS),
}


def replicate(design: str, h2: float, scenario: str, seed: int) -> list[float]:
    """Each model's correlation in a random fifth of a new cohort, the same for both."""
    simulated, models = SCENARIOS[scenario]
    with tempfile.TemporaryDirectory() as folder:
        cohort, held_out = Path(folder, "cohort"), Path(folder, "held_out.tsv")
        famrisk_cli.simulate(
            **simulated,
            design=design,
            h2=h2,
            outcome="quantitative",
            samples=PEOPLE,
            variants=600,
            regions=20,
            chromosomes=1,
            seed=seed,
            threads=1,
            out=cohort,
        )
        people = pd.read_csv(f"{cohort}.pheno.tsv", sep="\t")
        test = people.sample(frac=0.2, random_state=seed).sort_index()
        test.to_csv(held_out, sep="\t", index=False)
        common, found = {"bfile": cohort, "threads": 1, "out": Path(folder, "fit")}, []
        for _, options in models:
            inputs = {name: f"{cohort}.{name}.tsv" for name in ("pheno", "pedigree")}
            inputs |= {"regions": f"{cohort}.regions.bed", "remove": str(held_out)}
            fit = famrisk_cli.train(method="fblmm", plots=False, **inputs, **options, **common)
            new = famrisk_cli.predict(model=fit.files["model.json"], keep=held_out, **common)
            found.append(np.corrcoef(new.table("predictions").prediction, test.trait)[0, 1])
    return found


def correlations(replicates: int) -> np.ndarray:
    """Designs x heritabilities x scenarios x replicates x the two models."""
    cells = list(product(DESIGNS, HERITABILITIES, SCENARIOS, range(replicates)))
    with ProcessPoolExecutor(THREADS) as pool:
        found = list(pool.map(replicate, *[*zip(*cells, strict=True)][:3], range(len(cells))))
    return np.reshape(found, (len(DESIGNS), len(HERITABILITIES), len(SCENARIOS), replicates, 2))


def findings(found: np.ndarray) -> Iterator[Row]:
    gains = found[..., 0] - found[..., 1]
    for number, (scenario, (_, ((first, _), (second, _)))) in enumerate(SCENARIOS.items()):
        own = gains[:, :, number]
        error = np.sqrt(own.var(axis=-1, ddof=1).mean() / own.size)
        ahead = own.mean(axis=-1) > 0
        yield Row(
            f"FBLMM simulations, {scenario.lower()}: correlation of {first} less {second}",
            f"{own.mean():+.3f} (SE {error:.3f}); ahead in {ahead.sum()} of {ahead.size} settings",
            "above 0 by two SE",
            bool(own.mean() > 2 * error),
        )


def table(found: np.ndarray) -> str:
    names = [f"{name}: {one} / {other}" for name, (_, ((one, _), (other, _))) in SCENARIOS.items()]
    rows = [["Design", "h²", *names], ["---"] * (2 + len(names))]
    means = found.mean(axis=-2).reshape(-1, len(SCENARIOS), 2)
    for (design, h2), pairs in zip(product(DESIGNS, HERITABILITIES), means, strict=True):
        rows.append([design, f"{h2:.0%}", *(f"{one:.3f} / {other:.3f}" for one, other in pairs)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def run(work: Path) -> Iterator[Row]:
    found = correlations(REPLICATES)
    (work / "reproduce_fblmm.md").write_text(table(found) + "\n")
    yield from findings(found)


if __name__ == "__main__":
    found = correlations(REPLICATES)
    print(table(found), *(f"{row.what}: {row.measured}" for row in findings(found)), sep="\n")
