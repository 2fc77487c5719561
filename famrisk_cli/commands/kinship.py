"""`famrisk kinship`: pairs of relatives, their families, and a largest unrelated set."""

import numpy as np

from famrisk_cli.commands.genotypes import open_genotypes
from famrisk_cli.data.arrays import Integers, take, text
from famrisk_cli.data.related import RelatedPairs, min_kinship
from famrisk_cli.errors import InputError
from famrisk_cli.formats.genotypes.decoded import for_many_passes
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.kernels.king import CALLED, OPPOSITE
from famrisk_cli.messages import note, show_table, some, warn
from famrisk_cli.methods.kinship.search import RELATIONSHIPS, KinshipSearch, Sharing, autosomal
from famrisk_cli.options.kinship import KinshipOptions
from famrisk_cli.runtime.run import Run
from famrisk_cli.stats.families import families_of, unrelated_set

# More relatives than any family gives, and many times what others in the cohort have.
MANY_RELATIVES, MANY_TIMES = 200, 10


def _autosomes(matrix: GenotypeMatrix) -> GenotypeMatrix:
    autosomes = autosomal(matrix)
    if not autosomes.shape[1]:
        raise InputError(
            "Kinship needs autosomes, and every variant is on X, Y or MT. Check the genotypes, "
            "--chr and --extract."
        )
    if others := matrix.shape[1] - autosomes.shape[1]:
        note(f"{others:,} variants on chromosomes X, Y and MT are left out.")
    return autosomes


def _describe_search(search: KinshipSearch, degree: int) -> None:
    survey, source = search.survey, search.matrix.samples.source
    if not survey.hets.any():
        raise InputError(
            f"No autosomal variant varies among the people of {source}. Check the genotypes, "
            "--keep and --extract."
        )
    if survey.inbred_hets:
        warn(
            f"{source} has hardly any heterozygous calls, as in inbred lines, where KING-robust "
            "fails. Kinship is scaled so that two of one line have 0.5, and two at random 0."
        )
    note(f"The kinship of unrelated people varies by chance with an SD of {survey.noise:.2g}.")
    if survey.noise_ceiling > min_kinship(degree):
        is_listed = search.cut_off < survey.noise_ceiling
        fate = "are listed as uncertain, and join no family" if is_listed else "are not listed"
        warn(
            f"With these {search.matrix.shape[1]:,} variants, chance gives kinships of up to "
            f"{survey.noise_ceiling:.3f}. Pairs below that {fate}. Give more variants, from all "
            "over the genome."
        )


def _write_pairs(run: Run, related: RelatedPairs, counts: Integers, places: Integers) -> None:
    ids = {
        f"{name}{side + 1}": column
        for side in (0, 1)
        for name, column in related.samples.take(related.pairs[:, 1 - side]).columns().items()
    }
    measures = {
        "kinship": related.kinship,
        "relationship": take(text(RELATIONSHIPS), places),
        "ibs0": counts[:, OPPOSITE] / counts[:, CALLED],
        "n_variants": counts[:, CALLED],
    }
    run.write_table("kinship", ids | measures)
    found = zip(RELATIONSHIPS, np.bincount(places), strict=False)
    if rows := [[name, f"{count:,}"] for name, count in found if count]:
        show_table(["relationship", "pairs"], rows)


def _write_families(run: Run, related: RelatedPairs) -> None:
    samples, families, unrelated = related.samples, families_of(related), unrelated_set(related)
    run.write_table("families", samples.columns() | {"family": families + 1})
    run.write_table("unrelated", samples.take(unrelated).columns())
    sizes, relatives = np.bincount(families), np.bincount(related.pairs.ravel())
    note(
        f"{np.count_nonzero(relatives):,} of {len(samples):,} people have a relative, in "
        f"{(sizes > 1).sum():,} families{f' of up to {sizes.max():,}' * bool(len(related))}. "
        f"{unrelated.sum():,} people are in the unrelated set."
    )
    most = max(MANY_RELATIVES, MANY_TIMES * relatives.sum() / len(samples))
    if len(odd := np.flatnonzero(relatives > most)):
        warn(
            f"{len(odd):,} people ({some(samples.labels(odd), 3)}) have over {most:,.0f} relatives "
            "each, as a contaminated sample does. Check them, and leave them out with --remove."
        )


def kinship(options: KinshipOptions, run: Run) -> None:
    matrix = for_many_passes(_autosomes(open_genotypes(options)))
    search = KinshipSearch.of(matrix, options.degree, True)
    _describe_search(search, options.degree)
    parts = run.parts(lambda shard: vars(search.run(search.rows_of(shard))))
    found = Sharing(
        *(np.concatenate([part[name] for part in parts]) for name in ("pairs", "counts"))
    )
    related = search.related(found)
    _write_pairs(run, related, found.counts, search.relationships(found))
    _write_families(run, related.take(search.is_certain(found)))
