"""Every command through the shell and Python, in each genotype format, at three sizes.

A gap is Python over the shell, a format over bed by more than one pass of `qc` over that file, time
that grows faster than the number of people, or a file that plink2 imports and scores sooner.
"""

import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from bed_reader import open_bed
from pgenlib import PgenWriter

from benchmarks.harness import THREADS, Row, Timing, famrisk, faster, measure
from benchmarks.inputs import EXPORTS, exported, plink2, plink2_score, random_weights

EXAMPLE = Path(__file__).parent.parent / "example_data"
# People and variants of the large inputs. The small ones have a tenth of the people.
SIZES = {"cohort": (12_007, 9_001), "families": (12_007, 1_009), "tables": (200_003, 101)}
FEW_PEOPLE = 503, 200_003
DESIGNS = {
    "cohort": {"prevalence": 0.2, "ld": 0.8, "missing_calls": 0.003},
    "families": {"prevalence": 0.3, "design": "three-generation", "ages": True},
    "tables": {"prevalence": 0.1},
}
FORMATS = ("pgen", "BGEN dosages", "VCF calls", "BCF calls")
IN_EACH_FORMAT = ("qc", "score", "gwas", "pca", "kinship", "ld", "train", "train lasso")
# A difference of less than this many seconds is no gap.
NOISE = 0.2
# Reading the frames is the caller's work, and is not timed.
WITH_FRAMES = """
import json, sys, time, warnings
import pandas as pd
name, given = sys.argv[1], json.loads(sys.argv[2])
tables = {each for each in given.values() if str(each).endswith(".tsv")}
frames = {path: pd.read_csv(path, sep="\\t") for path in tables}
warnings.simplefilter("ignore")
started, used = time.perf_counter(), time.process_time()
import famrisk_cli
result = getattr(famrisk_cli, name)(**{key: frames.get(each, each) for key, each in given.items()})
found = [result.table(what) for what in result.tables]
print(time.perf_counter() - started, time.process_time() - used)
"""

Options = dict[str, object]


def jobs(data: Path, out: Path) -> dict[str, Options]:
    """Each job's options. Its first word is the command, and later jobs read its outputs."""
    cohort, families = data / "cohort", data / "families"
    tables = cohort if data == EXAMPLE else data / "tables"
    genotypes, quiet = {"bfile": cohort}, {"plots": False}
    studied = genotypes | quiet | {name: f"{cohort}.{name}.tsv" for name in ("pheno", "covar")}
    known = {name: f"{tables}.{name}.tsv" for name in ("fh", "covar")}
    known["scores"], outcome = f"{out}/score people.scores.tsv", {"pheno": f"{tables}.pheno.tsv"}
    related = dict.fromkeys(("pheno", "pedigree"), f"{families}.pedigree.tsv")
    rates = {name: f"{EXAMPLE}/families.{name}.tsv" for name in ("incidence", "mortality")}
    return {
        "qc": genotypes,
        "score": genotypes | {"weights": f"{cohort}.weights.tsv"},
        "gwas": studied,
        "pca": genotypes | quiet,
        "kinship": genotypes,
        "ld": genotypes,
        "train": studied,
        "train lasso": studied | {"method": "lasso"},
        "train sumstats": {"sumstats": f"{out}/gwas.gwas.tsv", "ld": f"{out}/ld.ld.json", **quiet},
        "train fblmm": {"bfile": families, "method": "fblmm", **related, **quiet},
        "score people": {"bfile": tables, "weights": f"{tables}.weights.tsv"},
        "fit-fh": known | outcome,
        "predict": known | {"model": f"{out}/fit-fh.model.json"},
        "evaluate": {"pred": f"{out}/fit-fh.cv.tsv", **outcome, **quiet},
        "fit-fh pedigree": related,
        "import-fh": related,
        "model": rates | {"or_per_sd": 1.6, "family_rr": 1.8},
        "predict published": {"model": f"{out}/model.model.json", "pedigree": related["pedigree"]},
    }


def through_the_shell(name: str, options: Options, repeats: int = 1) -> Timing:
    words: list[object] = []
    for key, value in options.items():
        flag = key.replace("_", "-")
        words += {True: [f"--{flag}"], False: [f"--no-{flag}"]}.get(value, [f"--{flag}", value])
    return famrisk(name.split()[0], *words, repeats=repeats)


def through_python(name: str, options: Options) -> Timing:
    """From the import to the last data frame."""
    given = json.dumps(options | {"threads": THREADS}, default=str)
    run = measure(sys.executable, "-c", WITH_FRAMES, name.split()[0].replace("-", "_"), given)
    seconds, cpu_seconds = map(float, run.output.split()[:2])
    return replace(run, seconds=seconds, cpu_seconds=cpu_seconds)


def simulation(name: str, share: int) -> Options:
    people, variants = SIZES[name]
    sizes = {"samples": people // share, "variants": variants, "causal": variants // 30}
    return sizes | DESIGNS[name] | {"score_r2": 0.5}


def _imputed(bed: Path, prefix: Path) -> None:
    """A pgen in which a fifth of the calls are uncertain."""
    plink2("--bfile", bed, "--make-just-pvar", "--make-just-psam", "--out", prefix)
    calls, rng = open_bed(f"{bed}.bed"), np.random.default_rng(1)
    with PgenWriter(bytes(prefix) + b".pgen", *calls.shape, False, dosage_present=True) as writer:
        for row in calls.read().T:
            doubt = np.maximum(rng.random(len(row), np.float32) - 0.8, 0)
            writer.append_dosages(np.nan_to_num(row + doubt * np.where(row, -1, 1), nan=-9))


def in_format(bed: Path, name: str) -> Options:
    """The options that read a copy of the fileset."""
    prefix = bed.with_name(name.replace(" ", "_"))
    if name == "pgen":
        if not prefix.with_suffix(".psam").exists():
            plink2("--bfile", bed, "--make-pgen", "--out", prefix)
        return {"pfile": prefix}
    export, ending, *_ = EXPORTS[name]
    file = Path(f"{prefix}.{ending}")
    if not file.exists():
        if "dosages" in name:
            _imputed(bed, prefix)
        source = ("--pfile", prefix) if "dosages" in name else ("--bfile", bed)
        plink2(*source, "--export", *export, "id-delim=:", "--out", prefix)
    return {"bgen" if ending == "bgen" else "vcf": file, "id_delim": ":"}


def _at_each_size(folder: Path) -> dict[str, list[tuple[Timing, Timing]]]:
    """Through the shell and Python: on the example, the small input and the large one."""
    found: dict[str, list[tuple[Timing, Timing]]] = {}
    for size, share in (("example", 4), ("small", 10), ("large", 1)):
        data, out = folder / size, folder / size / "out"
        for name in SIZES:
            through_the_shell("simulate", simulation(name, share) | {"out": data / name})
        every = jobs(EXAMPLE if size == "example" else data, out)
        for name, options in ({"simulate": simulation("cohort", share)} | every).items():
            # The first run on the example compiles the kernels.
            shell = through_the_shell(name, options | {"out": out / name}, 1 + (size == "example"))
            found.setdefault(name, []).append((shell, through_python(name, options)))
    return found


def _interfaces(name: str, sizes: list[tuple[Timing, Timing]]) -> Row:
    (example, _), (small, _), (large, _) = sizes
    measured = ", ".join(f"{shell.seconds:.2f} ({python.seconds:.2f})" for shell, python in sizes)
    growth = max(large.seconds / small.seconds, large.megabytes / small.megabytes)
    is_level = all(python.seconds <= 1.25 * shell.seconds + NOISE for shell, python in sizes)
    return Row(
        f"{name}: example, small, tenfold (in Python)",
        f"{measured} s; {large.megabytes:.0f} MB",
        "example 3 s, growth tenfold, Python 1.25x",
        example.seconds <= 3 and growth <= 10 and is_level,
    )


def _in_each_format(data: Path, name: str) -> dict[str, float]:
    options = jobs(data, data / "out")[name] | {"out": data / "out" / "format"}
    bed = data / "cohort"
    del options["bfile"]
    return {own: through_the_shell(name, options | in_format(bed, own)).seconds for own in FORMATS}


def _formats(folder: Path, from_bed: dict[str, Timing]) -> Iterator[Row]:
    decoding: dict[str, float] = {}
    for name in IN_EACH_FORMAT:
        # The small input compiles the kernels.
        _in_each_format(folder / "small", name)
        found, bed = _in_each_format(folder / "large", name), from_bed[name].seconds
        # `qc` comes first, and reads each file once.
        decoding = decoding or {own: seconds - bed for own, seconds in found.items()}
        measured = ", ".join(f"{own.split()[0]} {seconds:.2f}" for own, seconds in found.items())
        yield Row(
            f"{name}, {SIZES['cohort'][0]:,} x {SIZES['cohort'][1]:,}",
            f"bed {bed:.2f}, {measured} s",
            "1.25x bed and one decoding",
            all(found[own] <= 1.25 * (bed + decoding[own]) + NOISE for own in FORMATS),
        )


def _few_people(work: Path) -> Iterator[Row]:
    """Here the cost of each record counts for more than that of each call."""
    (people, variants), out = FEW_PEOPLE, ("--out", work / "interfaces" / "few")
    weights = random_weights(work, variants)
    for name in EXPORTS:
        for_us, for_plink2 = exported(work, name, people, variants)
        ours = famrisk("score", *for_us, "--weights", weights, *out).seconds
        theirs = plink2(*for_plink2, *plink2_score(weights), *out).seconds
        yield faster(f"score, {name}, {people} x {variants:,}", ours, "plink2", theirs, 1)


def run(work: Path) -> Iterator[Row]:
    found = _at_each_size(folder := work / "interfaces")
    for name, sizes in found.items():
        yield _interfaces(name, sizes)
    yield from _formats(folder, {name: own[-1][0] for name, own in found.items()})
    yield from _few_people(work)
