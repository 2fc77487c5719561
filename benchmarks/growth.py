"""Every command at the example's size, at a usual size and at ten times the people."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import THREADS, Row, Timing, famrisk, measure

EXAMPLE = Path(__file__).parent.parent / "example_data"
PEOPLE, VARIANTS = 10_000, 5_000
SIMULATED = {
    "cohort": {"causal": 200, "score_r2": 0.5, "prevalence": 0.1, "ld": 0.8},
    "families": {"causal": 200, "score_r2": 0.5, "design": "three-generation", "ages": True},
}


def jobs(data: Path, out: Path) -> dict[str, dict[str, object]]:
    """Each job's options. The first word is its command, and `out` is named by its place."""
    cohort, families, quiet = data / "cohort", data / "families", {"plots": False}
    outcome = {"pheno": f"{cohort}.pheno.tsv", "covar": f"{cohort}.covar.tsv"}
    risk = {"scores": f"{out}0.scores.tsv", "fh": f"{cohort}.fh.tsv", "covar": outcome["covar"]}
    related = {"pheno": f"{families}.pedigree.tsv", "pedigree": f"{families}.pedigree.tsv"}
    genotypes = {"bfile": cohort, **quiet}
    return {
        "score": {"bfile": cohort, "weights": f"{cohort}.weights.tsv"},
        "fit-fh": risk | outcome,
        "predict": {"model": f"{out}1.model.json", **risk},
        "evaluate": {"pred": f"{out}1.cv.tsv", "pheno": outcome["pheno"], **quiet},
        "qc": {"bfile": cohort},
        "gwas": genotypes | outcome,
        "pca": genotypes,
        "train mixture": genotypes | outcome,
        "train lasso": genotypes | outcome | {"method": "lasso"},
        "train fblmm": {"bfile": families, "method": "fblmm", **related, **quiet},
        "fit-fh --pedigree": related,
        "import-fh": related,
    }


def through_the_shell(name: str, options: dict[str, object], repeats: int) -> Timing:
    words: list[object] = []
    for key, value in options.items():
        flag = key.replace("_", "-")
        words += {True: [f"--{flag}"], False: [f"--no-{flag}"]}.get(value, [f"--{flag}", value])
    return famrisk(name.split()[0], *words, repeats=repeats)


def through_python(name: str, options: dict[str, object]) -> Timing:
    plain = {key: str(each) if isinstance(each, Path) else each for key, each in options.items()}
    function = name.split()[0].replace("-", "_")
    call = f"import famrisk_cli; famrisk_cli.{function}(**{plain!r}, threads={THREADS})"
    return measure(sys.executable, "-c", call)


def _timings(data: Path, out: Path, repeats: int) -> dict[str, Timing]:
    return {
        name: through_the_shell(name, options | {"out": f"{out}{place}"}, repeats)
        for place, (name, options) in enumerate(jobs(data, out).items())
    }


def _simulated(folder: Path, people: int) -> Timing:
    """Writes both cohorts, and gives the time of the second."""
    return [
        through_the_shell(
            "simulate", {"samples": people, "variants": VARIANTS, **own, "out": folder / name}, 1
        )
        for name, own in SIMULATED.items()
    ][-1]


def run(work: Path) -> Iterator[Row]:
    folder, out = work / "growth", work / "growth" / "out"
    sizes = [{"simulate": _simulated(folder / "small", 3_000)} | _timings(EXAMPLE, out, 2)]
    called = {
        name: through_python(name, options | {"out": f"{out}{place}"})
        for place, (name, options) in enumerate(jobs(EXAMPLE, out).items())
    }
    for people in (PEOPLE, 10 * PEOPLE):
        data = folder / str(people)
        sizes.append({"simulate": _simulated(data, people)} | _timings(data, out, 1))
    for name in sizes[0]:
        example, usual, large = (size[name] for size in sizes)
        python = f" (Python {called[name].seconds:.2f} s)" if name in called else ""
        measured = (
            f"example {example.seconds:.2f} s{python}; usual {usual.seconds:.2f} s, "
            f"{usual.megabytes:.0f} MB; tenfold {large.seconds:.2f} s, {large.megabytes:.0f} MB"
        )
        growth = max(large.seconds / usual.seconds, large.megabytes / usual.megabytes)
        target = "example at most 3 s; at most tenfold"
        yield Row(name, measured, target, example.seconds <= 3 and growth <= 10)
