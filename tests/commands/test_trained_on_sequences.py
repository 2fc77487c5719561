"""A trained model on a variants-only VCF or a gVCF predicts as it does from every call."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import famrisk_cli
from famrisk_cli import InputError
from tests.reference.filesets import write_fileset
from tests.reference.vcf import write_vcf

PEOPLE, VARIANTS, NEW = 400, 90, 3
POSITIONS = 10 * np.arange(1, VARIANTS + 1)
# The effect allele is A. The genome has it at every other site, so it may be REF, or REF be rare.
IS_REF = np.arange(VARIANTS) % 2 == 0


@pytest.fixture(scope="module", params=["fblmm", "mixture"])
def study(request, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("sequences"), np.random.default_rng(1)
    frequency = np.resize([0.01, 0.3, 0.99, 0.5, 0.15], VARIANTS)
    alt = rng.binomial(2, frequency, (PEOPLE + NEW, VARIANTS))
    calls = np.where(IS_REF, 2.0 - alt, alt)
    ids = [f"p{person}" for person in range(len(calls))]
    trait = calls @ rng.normal(size=VARIANTS) + rng.normal(size=len(calls))
    model = famrisk_cli.train(
        method=request.param,
        bfile=(prefix := write_fileset(folder / "all", calls, bp_position=POSITIONS)),
        pheno=pd.DataFrame({"IID": ids, "y": trait})[:PEOPLE],
        plots=False,
        out=folder / "fit",
    )
    genome = np.full(POSITIONS[-1] + 9, "C")
    genome[POSITIONS - 1] = np.where(IS_REF, "A", "G")
    (folder / "g.fa").write_text(f">1\n{''.join(genome)}\n")
    (folder / "g.fa.fai").write_text(f"1\t{len(genome)}\t3\t{len(genome)}\t{len(genome) + 1}\n")
    whole = famrisk_cli.predict(model=model, bfile=prefix, keep=pd.Series(ids[PEOPLE:]))
    expected = whole.table().prediction.to_numpy()
    assert np.ptp(expected) > 1
    return SimpleNamespace(model=model, fasta=folder / "g.fa", alt=alt[PEOPLE:], expected=expected)


def sequenced(path, alt, blocks=None):
    """The sites at which anyone has ALT. `blocks` is the call for the stretches between them."""
    lines, start = [], 1
    for at in np.flatnonzero(alt.any(axis=0)):
        if blocks:
            lines.append(f"1 {start} . C <*> . . END={POSITIONS[at] - 1} GT {blocks}")
        calls = " ".join(["0/0", "0/1", "1/1"][copies] for copies in alt[:, at])
        lines.append(f"1 {POSITIONS[at]} . {'A G' if IS_REF[at] else 'G A'} . . . GT {calls}")
        start = POSITIONS[at] + 1
    if blocks:
        lines.append(f"1 {start} . C <*> . . END={POSITIONS[-1] + 9} GT {blocks}")
    return write_vcf(path, "\n".join(lines), [f"new{person}" for person in range(len(alt))])


def predicted(study, path, **options):
    return famrisk_cli.predict(model=study.model, vcf=path, **options).table()


@pytest.mark.parametrize("people", [[0], [1], [0, 1, 2]])
def test_absent_sites_are_the_genomes_alone_or_in_a_batch(study, tmp_path, people):
    path = sequenced(tmp_path / "x.vcf", study.alt[people])
    found = predicted(study, path, absent_is_reference=True, fasta=study.fasta)
    assert_allclose(found.prediction, study.expected[people], atol=1e-5)


def test_a_gvcfs_blocks_are_the_genomes(study, tmp_path):
    path = sequenced(tmp_path / "x.vcf", study.alt[:1], "0/0")
    found = predicted(study, path, fasta=study.fasta)
    assert_allclose(found.prediction, study.expected[:1], atol=1e-5)


def test_uncalled_blocks_are_too_little_data(study, tmp_path):
    path = sequenced(tmp_path / "x.vcf", study.alt[:1], "./.")
    found = predicted(study, path, absent_is_reference=True, fasta=study.fasta)
    assert list(found.reason) == ["too_little_data"] and found.prediction.isna().all()


@pytest.mark.parametrize("blocks", [None, "0/0"])
def test_without_the_genome_it_is_asked_for(study, tmp_path, blocks):
    path = sequenced(tmp_path / "x.vcf", study.alt[:1], blocks)
    with pytest.raises(InputError, match="--fasta") as refusal:
        predicted(study, path, absent_is_reference=not blocks)
    assert "--min-overlap" not in str(refusal.value)
