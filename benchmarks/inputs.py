"""Random genotypes and weights for the benchmarks, made by plink2 and kept between runs."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import THREADS, Timing, measure

# plink2's --export, the file's ending, and plink2's flag and modifiers to read it.
EXPORTS = {
    "BGEN dosages": (["bgen-1.2", "bits=8"], "bgen", "--bgen", ["ref-last"]),
    "VCF calls": (["vcf", "bgz"], "vcf.gz", "--vcf", []),
    "VCF dosages": (["vcf", "bgz", "vcf-dosage=DS-force"], "vcf.gz", "--vcf", ["dosage=DS"]),
    "BCF calls": (["bcf"], "bcf", "--bcf", []),
    "BCF dosages": (["bcf", "vcf-dosage=DS-force"], "bcf", "--bcf", ["dosage=DS"]),
}


def plink2(*arguments: object, repeats: int = 1) -> Timing:
    return measure("plink2", *arguments, "--threads", THREADS, "--memory", 8000, repeats=repeats)


def variant_table(count: int) -> pd.DataFrame:
    """The variants of `random_fileset`, spread over 22 chromosomes, as a weights table has them."""
    index, per_chromosome = np.arange(count), -(-count // 22)
    return pd.DataFrame(
        {
            "variant_id": np.char.add("rs", (index + 1).astype(str)),
            "chrom": 1 + index // per_chromosome,
            "pos": 1 + index % per_chromosome * (150_000_000 // per_chromosome),
            "effect_allele": "A",
            "other_allele": "G",
        }
    )


def random_fileset(work: Path, people: int, variants: int, missing: float = 0.005) -> Path:
    prefix = work / f"random_{people}x{variants}_{round(1000 * missing)}"
    if not prefix.with_suffix(".done").exists():
        plink2("--dummy", people, variants, missing, "--seed", 1, "--make-bed", "--out", prefix)
        table = variant_table(variants).assign(centimorgans=0)
        columns = ["chrom", "variant_id", "centimorgans", "pos", "effect_allele", "other_allele"]
        table[columns].to_csv(f"{prefix}.bim", sep="\t", header=False, index=False)
        prefix.with_suffix(".done").touch()
    return prefix


def exported(work: Path, name: str, people: int, variants: int) -> tuple[list, list]:
    """A random file in one of the EXPORTS: famrisk's arguments to read it, and plink2's."""
    export, ending, flag, modifiers = EXPORTS[name]
    has_dosages = "dosages" in name
    prefix = work / f"{'dosages' if has_dosages else 'calls'}_{people}x{variants}"
    if not prefix.with_suffix(".done").exists():
        dosages = ["dosage-freq=0.2"] if has_dosages else []
        plink2("--dummy", people, variants, 0.005, *dosages, "--seed", 1, "--out", prefix)
        names = {"chrom": "#CHROM", "pos": "POS", "variant_id": "ID"}
        names |= {"other_allele": "REF", "effect_allele": "ALT"}
        table = variant_table(variants)[[*names]].rename(columns=names)
        table.to_csv(f"{prefix}.pvar", sep="\t", index=False)
        prefix.with_suffix(".done").touch()
    file = Path(f"{prefix}.{ending}")
    if not file.exists():
        plink2("--pfile", prefix, "--export", *export, "--out", prefix)
    sample = ["--sample", f"{prefix}.sample"] if flag == "--bgen" else []
    return [flag.replace("bcf", "vcf"), file, *sample], [flag, file, *modifiers, *sample]


def square_fileset(work: Path) -> Path:
    return random_fileset(work, 100_000, 100_000)


def random_weights(work: Path, variants: int, scores: int = 1, used: int | None = None) -> Path:
    """Weights for `used` of the variants, or for all."""
    path = work / f"weights_{variants}_{scores}_{used or variants}.tsv"
    if not path.exists():
        rng = np.random.default_rng(scores)
        table = variant_table(variants).iloc[np.sort(rng.permutation(variants)[:used])]
        weights = {f"s{k + 1}": rng.normal(0, 0.01, len(table)).round(7) for k in range(scores)}
        table.assign(**weights).to_csv(path, sep="\t", index=False)
    return path


def plink2_score(weights: Path, scores: int = 1, *modifiers: str) -> list[object]:
    columns = "6" if scores == 1 else f"6-{5 + scores}"
    layout = [1, 4, "header", "cols=scoresums", *modifiers]
    return ["--score", weights, *layout, "--score-col-nums", columns]
