"""pgen, BGEN, VCF and BCF against the values that were written, and against plink2's sums."""

import gzip
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bgen import BgenWriter
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import famrisk_cli
from famrisk_cli import InputError
from famrisk_cli.commands.genotypes import open_genotypes
from famrisk_cli.formats.genotypes import bcf, bgen, seekable, vcf
from famrisk_cli.formats.genotypes.decoded import DecodedSource, for_many_passes
from famrisk_cli.genotypes.coding import dosage_coding
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.options.common import GenotypeOptions
from famrisk_cli.resources import spending
from tests.reference.filesets import write_fileset
from tests.reference.scoring import run_score, save, sums, weights_table
from tests.reference.vcf import write_vcf

HEADER = (
    "##fileformat=VCFv4.2\n##contig=<ID=1>\n##contig=<ID=X>\n"
    '##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
    '##FORMAT=<ID=DP,Number=1,Type=Integer,Description="">\n'
    '##FORMAT=<ID=DS,Number=A,Type=Float,Description="">\n'
    '##FORMAT=<ID=GP,Number=G,Type=Float,Description="">\n'
    "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\ta\tb\tc\td\te\n"
)
CALLS = """
1 1000 rs1 G A . . . GT 0/0 0/1 1/1 ./. 1|0
1 2000 . G A,C . . . GT 0|2 1|2 2|2 0|0 ./1
1 3000 rs3 G . . . . GT:DP 0/0:3 0/0:12 .:. 0/0 0/0:1
X 9000000 rs4 G A . . . GT 1 0 0/1 . 1/1
"""
DOSAGES = """
1 1000 rs1 G A . . . GT:DP:DS 0/0:1:0.125 0/1:2:. ./.:.:1.75 ./. 1|0:3:1e-1
1 2000 . G A,C . . . DS 0,1 1,0.5 0.25,1.5 0,0 .
1 3000 rs3 G A . . . GT:GP 0/0:0.5,0.25,0.25 0/1:30,0,30 1/1:0,0,1 ./.:. 0/0:1,0,0
X 9000000 rs4 G A . . . GT:DS 1:0.875 0:0.125 0/1:0.875 .:. 1/1:2
"""
NA = np.nan
EXPECTED = {
    CALLS: [
        [0, 1, 2, NA, 1],
        [0, 1, 0, 0, NA],
        [1, 1, 2, 0, NA],
        [0, 0, NA, 0, 0],
        [2, 0, 1, NA, 2],
    ],
    DOSAGES: [
        [0.125, 1, 1.75, NA, 0.1],
        [0, 1, 0.25, 0, NA],
        [1, 0.5, 1.5, 0, NA],
        [0.75, 1, 2, NA, 0],
        [1.75, 0.25, 0.875, NA, 2],
    ],
}


def vcf_text(records):
    return HEADER + records.lstrip().replace(" ", "\t")


def values(**options):
    """Variants x people."""
    matrix = open_genotypes(GenotypeOptions(**options))
    return matrix.dense(np.tile([2, NA, 1, 0], (matrix.shape[1], 1))).T


@pytest.mark.parametrize("records", [CALLS, DOSAGES], ids=["calls", "dosages"])
@pytest.mark.parametrize("form", ["text", "windows", "gzip", "bgzip", "bcf", "plain bcf"])
def test_every_kind_of_vcf_cell(peer, tmp_path, monkeypatch, records, form):
    monkeypatch.setattr(vcf, "PIECE_BYTES", 37)
    monkeypatch.setattr(bcf, "PIECE_BYTES", 11)
    monkeypatch.setattr(seekable, "ENTRY_SPACING", 64)
    path, content = tmp_path / "x.vcf", vcf_text(records)
    path.write_bytes(
        (content.rstrip().replace("\n", "\r\n") if form == "windows" else content).encode()
    )
    if form == "gzip":
        members = [gzip.compress(part.encode()) for part in (content[:-90], content[-90:])]
        (path := tmp_path / "x.vcf.gz").write_bytes(b"".join(members))
    if form == "plain bcf":
        peer("bcftools", "view", "-o", tmp_path / "x.bcf", path)
        (path := tmp_path / "u.bcf").write_bytes(gzip.decompress((tmp_path / "x.bcf").read_bytes()))
    if form in ("bgzip", "bcf"):
        path = tmp_path / ("x.bcf" if form == "bcf" else "x.vcf.gz")
        peer("bcftools", "view", "-o", path, tmp_path / "x.vcf")
    assert_allclose(values(vcf=path), EXPECTED[records], atol=1e-7)


def test_a_multi_allelic_site_scores_the_same_merged_and_split(peer, tmp_path):
    merged = tmp_path / "merged.vcf"
    merged.write_text(vcf_text("1 1000 rs1 G A,C . . . GT 0/2 1/2 2/2 0/0 0/1\n"))
    peer("bcftools", "norm", "-m-", "-o", tmp_path / "split.vcf", merged)
    peer("plink2", "--vcf", merged, "--make-pgen", "vzs", "--out", tmp_path / "merged")
    peer("plink2", "--vcf", tmp_path / "split.vcf", "--make-bed", "--out", tmp_path / "split")
    table = weights_table(
        [1.0, 10.0], variant_id="rs1", pos=1000, effect_allele=[*"GC"], other_allele=[*"AG"]
    )
    for option, name in (
        ("vcf", "merged.vcf"),
        ("vcf", "split.vcf"),
        ("pfile", "merged"),
        ("bfile", "split"),
    ):
        assert_array_equal(
            sums(run_score(tmp_path, table, **{option: tmp_path / name})), [11, 10, 20, 2, 1]
        )


def test_cineca_is_the_same_from_bed_pgen_and_vcf(public_data, tmp_path):
    prefix, weights = (
        public_data / "cineca/cineca_synthetic_subset",
        public_data / "pgs_catalog/PGS001229_22.txt",
    )
    bed, pgen, text = (
        run_score(tmp_path, weights, **genotypes).table("scores")
        for genotypes in (
            {"bfile": prefix},
            {"pfile": prefix},
            {"vcf": f"{prefix}.vcf.gz", "id_delim": "_"},
        )
    )
    pd.testing.assert_frame_equal(bed, pgen, atol=1e-12)
    pd.testing.assert_frame_equal(bed, text, atol=1e-12)


@pytest.fixture(scope="module")
def imputed(peer, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("imputed") / "x"
    peer(
        "plink2",
        "--dummy",
        301,
        400,
        0.001,
        "acgt",
        "dosage-freq=0.4",
        "--seed",
        1,
        "--out",
        prefix,
    )
    variants = pd.read_csv(f"{prefix}.pvar", sep="\t")
    weights = np.random.default_rng(0).normal(size=400)
    table = pd.DataFrame({"variant_id": variants.ID, "effect_allele": variants.ALT, "w": weights})
    return prefix, save(table, prefix.with_name("w.tsv"))


@pytest.mark.parametrize(
    ("export", "read"),
    [
        (["--make-pgen"], ["--pfile", "{}"]),
        (["--make-pgen", "erase-dosage"], ["--pfile", "{}"]),
        (
            ["--export", "bgen-1.2", "bits=8"],
            ["--bgen", "{}.bgen", "ref-last", "--sample", "{}.sample"],
        ),
        (["--export", "bgen-1.3", "bits=13"], ["--bgen", "{}.bgen", "ref-last"]),
        (["--export", "vcf", "bgz", "vcf-dosage=DS"], ["--vcf", "{}.vcf.gz", "dosage=DS"]),
        (["--export", "vcf", "bgz"], ["--vcf", "{}.vcf.gz"]),
        (["--export", "bcf"], ["--bcf", "{}.bcf"]),
        (["--export", "bcf", "vcf-dosage=DS"], ["--bcf", "{}.bcf", "dosage=DS"]),
    ],
)
def test_plink2s_exports_give_plink2s_sums(peer, imputed, tmp_path, export, read):
    prefix, weights = imputed
    peer("plink2", "--pfile", prefix, *export, "--out", tmp_path / "x")
    read = [word.format(tmp_path / "x") for word in read]
    peer("plink2", *read, "--score", weights, "header", "cols=scoresums", "--out", tmp_path / "p")
    read = [word.replace("--bcf", "--vcf") for word in read]
    options = {flag[2:]: read[at + 1] for at, flag in enumerate(read) if flag.startswith("--")}
    ours = sums(run_score(tmp_path, weights, **options, threads=2))
    # plink2 rounds dosages to 1/16384.
    assert_allclose(ours, pd.read_csv(tmp_path / "p.sscore", sep="\t").SCORE1_SUM, atol=2e-3)


def test_other_commands_take_every_format(peer, imputed, tmp_path):
    prefix = imputed[0]
    for export in (["bgen-1.2", "ref-first"], ["vcf", "bgz", "vcf-dosage=DS"]):
        peer("plink2", "--pfile", prefix, "--export", *export, "--out", tmp_path / "x")
    people = pd.read_csv(f"{prefix}.psam", sep="\t")[["#IID"]]
    pheno = save(people.assign(y=values(pfile=prefix)[:5].sum(axis=0)), tmp_path / "pheno.tsv")
    results = []
    for genotypes in (
        {"pfile": prefix},
        {"bgen": tmp_path / "x.bgen", "sample": tmp_path / "x.sample"},
        {"vcf": tmp_path / "x.vcf.gz"},
    ):
        common = {**genotypes, "out": tmp_path / "o", "plots": False}
        # plink2's random dosages leave a fifth of the calls missing.
        lenient = {"mind": 1, "geno": 1}
        famrisk_cli.qc(**genotypes, **lenient, out=tmp_path / "o")
        results.append(
            [
                famrisk_cli.gwas(**common, pheno=pheno).table("gwas").p,
                famrisk_cli.pca(**common).table("pcs").PC1.abs(),
                famrisk_cli.train(**common, **lenient, pheno=pheno).table("weights").y,
            ]
        )
    for other in results[1:]:
        for ours, theirs in zip(results[0], other, strict=True):
            assert_allclose(ours, theirs, atol=0.01 * ours.abs().max())


@pytest.mark.parametrize("dosages", [[], ["vcf-dosage=DS"]], ids=["calls", "dosages"])
def test_many_passes_decode_each_row_once(peer, imputed, tmp_path, monkeypatch, dosages):
    peer("plink2", "--pfile", imputed[0], "--export", "vcf", *dosages, "--out", tmp_path / "x")
    whole = open_genotypes(GenotypeOptions(vcf=tmp_path / "x.vcf"))
    coding, filled, fill = dosage_coding(400), [], DecodedSource._fill
    expected = whole.dense(coding)
    monkeypatch.setattr(
        DecodedSource, "_fill", lambda *given: (filled.extend(given[1]), fill(*given))
    )
    kept = for_many_passes(whole.select_variants(slice(300)))
    for rows in (np.arange(7, 300, 9), np.arange(300), np.arange(20, 40)):
        assert_array_equal(kept.select_variants(rows).dense(coding[rows]), expected[:, rows])
    assert sorted(filled) == list(range(300))
    # Rows for which there is no room are still read.
    assert_array_equal(GenotypeMatrix.of([kept.parts[0].source]).dense(coding), expected)
    with spending(1, "1M"):
        assert for_many_passes(whole) is whole


def write_bgen(path, names=("a", "b", "c"), **options):
    with BgenWriter(path, 3, samples=list(names), **options) as file:
        pairs = np.array([[1, 0, 0], [0.2, 0.2, 0.6], [NA] * 3])
        file.add_variant("v1", "rs1", "1", 1000, ["G", "A"], pairs)
        three = np.array([[0, 0, 0, 1, 0, 0], [0, 0, 0, 0, 1, 0], [0, 0, 0.2, 0, 0, 0.8]])
        file.add_variant("v2", "rs2", "1", 2000, ["G", "A", "C"], three, bit_depth=16)
        phased = np.array([[1, 0, 0, 1], [0.2, 0.8, 0, 1], [1, 0, 1, 0]])
        file.add_variant("v3", "rs3", "1", 3000, ["G", "A"], phased, phased=True)
        mixed = np.array([[0.2, 0.8, NA], [0, 1, 0], [1, 0, NA]])
        file.add_variant(
            "v4", "rs4", "X", 4000, ["G", "A"], mixed, ploidy=np.array([1, 2, 1], np.uint8)
        )
    return path


@pytest.mark.parametrize("compression", [None, "zlib", "zstd"])
def test_every_kind_of_bgen_record(tmp_path, compression):
    expected = [[0, 1.4, NA], [0, 1, 0.4], [1, 1, 1.6], [1, 1.8, 0], [1.6, 1, 0]]
    assert_allclose(
        values(bgen=write_bgen(tmp_path / "x.bgen", compression=compression)), expected, atol=1e-6
    )


def test_a_bgen_with_no_ids_needs_its_sample_file(tmp_path):
    path = write_bgen(tmp_path / "x.bgen", names=())
    with pytest.raises(InputError, match="--sample"):
        values(bgen=path)
    (tmp_path / "x.sample").write_text("ID_1 ID_2 missing\n0 0 0\nf 007 0\nf b 0\n")
    with pytest.raises(InputError, match="has 2 people"):
        values(bgen=path, sample=tmp_path / "x.sample")


@pytest.mark.parametrize("name", ["x.vcf.gz", "x.bcf"])
def test_an_index_finds_a_small_scores_sites(peer, tmp_path, name):
    lines = [f"1 {1000 * n} rs{n} G A . . . GT 0/0 0/1 1/1 0/{n % 2} 0/0\n" for n in range(1, 700)]
    (tmp_path / "x.vcf").write_text(vcf_text("".join(lines)))
    peer("bcftools", "view", "-o", tmp_path / name, tmp_path / "x.vcf")
    peer("bcftools", "index", tmp_path / name)
    table = weights_table([1.0, 10.0, 0.0], variant_id=None, pos=[301_000, 600_000, 900_000])
    result = run_score(tmp_path, table, vcf=tmp_path / name)
    assert_array_equal(sums(result), [0, 11, 22, 1, 0])
    assert "through the index" in result.log


@pytest.fixture(scope="module")
def intact(peer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("intact")
    (folder / "x.vcf").write_text(vcf_text(CALLS))
    (folder / "d.vcf").write_text(vcf_text(DOSAGES))
    peer("bcftools", "view", "-o", folder / "x.vcf.gz", folder / "x.vcf")
    (folder / "g.vcf.gz").write_bytes(gzip.compress(vcf_text(CALLS).encode()))
    for name in "xd":
        peer("bcftools", "view", "-o", folder / f"{name}.bcf", folder / f"{name}.vcf")
        (folder / f"{name}.bcf").write_bytes(gzip.decompress((folder / f"{name}.bcf").read_bytes()))
    write_bgen(folder / "x.bgen", compression=None)
    peer("plink2", "--dummy", 9, 5, "--seed", 1, "--make-bed", "--out", folder / "x")
    return folder


@pytest.mark.parametrize(
    "name", ["x.vcf", "d.vcf", "x.vcf.gz", "g.vcf.gz", "x.bcf", "d.bcf", "x.bgen", "x.bim", "x.fam"]
)
@given(
    edits=st.lists(
        st.tuples(st.integers(1, 220), st.integers(0, 3), st.binary(max_size=3)),
        min_size=1,
        max_size=3,
    )
)
def test_damaged_files_are_read_or_refused_cleanly(intact, name, edits):
    path = intact / name
    original = data = path.read_bytes()
    for back, cut, insert in edits:
        at = -back % len(data)
        data = data[:at] + insert + data[at + cut :]
    option = {".bgen": "bgen", ".bim": "bfile", ".fam": "bfile"}.get(Path(name).suffix, "vcf")
    path.write_bytes(data)
    try:
        with spending(1):
            read = values(**{option: intact / "x" if option == "bfile" else path})
        assert not ((read < 0) | (read > 2)).any()
    except InputError as error:
        assert str(intact) in str(error)
    finally:
        path.write_bytes(original)


@pytest.mark.parametrize("name", ["x.vcf", "x.bcf"])
@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ("1 5 . G A . . . HDS 0.25,1 0.5 .", [1.25, 1, NA]),
        ("1 5 . G A . . . GT:HDS 0|1:0.25,1 0|0:. 0|0", [1.25, 0, 0]),
        ("1 5 . G A . . . GT:DS:GP 0/1:.:0,0.5,0.5 0/1:0.25:0,1,0 .:0.75", [1.5, 0.25, 0.75]),
        ("X 5 . G A . . . GT:DS .:0.75 ./.:0.75 .:1.5", [1.5, 0.75, 1.5]),
        ("X 5 . G A . . . GT:DS:HDS .:0.75:0.25,0.5 .:0.75:0.75 1:1", [0.75, 1.5, 2]),
        ("X 5 . G A . . . DS:GP 0.75:0.25,0.75 0.75:0.25,0.75,0 .", [1.5, 0.75, NA]),
        ("1 5 . G A . . . GT 0/2 0/0 0/0", None),
        ("1 5 . G . . . . GT 0/0 0/0 0/1", None),
        ("1 5 . G A,C . . . GT:DS 0/0:0,0 3/3:0,0 0/0:0,0", None),
        ("1 5 . G A . . . HDS 0,0 1.5,0 0,0", None),
    ],
)
def test_dosages_ploidy_and_impossible_values(peer, tmp_path, name, record, expected):
    path = write_vcf(tmp_path / "x.vcf", record, "abc")
    if name == "x.bcf":
        peer("bcftools", "view", "-o", path := tmp_path / name, tmp_path / "x.vcf")
    if expected:
        assert_allclose(values(vcf=path), [expected])
        return
    with pytest.raises(InputError, match="at 1:5"):
        values(vcf=path)


def test_a_call_may_start_with_its_phase(tmp_path):
    path = write_vcf(
        tmp_path / "x.vcf", "1 5 . G A . . . GT /0/1 |1|1 |1 /./.", "abcd", version=4.4
    )
    assert_allclose(values(vcf=path), [[1, 2, 2, NA]])


@pytest.mark.parametrize("checked", [1, 64])
def test_a_stale_bgen_index_changes_nothing(tmp_path, monkeypatch, checked):
    monkeypatch.setattr(bgen, "CHECKED_IF_OLDER", checked)
    people = [f"person{number}" for number in range(100)]
    for name, alleles in (("old", "GA"), ("x", "AG")):
        with BgenWriter(tmp_path / f"{name}.bgen", 100, people, compression=None) as file:
            file.add_variant("v", "rs1", "1", 1000, [*"GA"], np.eye(3)[[0] * 100])
            file.add_variant("v", "rs2", "1", 2000, [*alleles], np.eye(3)[[0] * 100])
    os.utime(index := tmp_path / "old.bgen.bgi", (0, 0))
    index.replace(tmp_path / "x.bgen.bgi")
    given = {"weights": weights_table([1.0, 10.0]), "bgen": tmp_path / "x.bgen"}
    if checked > 1:
        assert_allclose(sums(run_score(tmp_path, **given)), 20)
        return
    with pytest.raises(InputError, match="delete the index"):
        run_score(tmp_path, **given)


def test_plinks_optional_columns(peer, tmp_path):
    prefix = write_fileset(tmp_path / "x", np.array([[0], [1], [2]]))
    peer("plink2", "--bfile", prefix, "--make-pgen", "--out", tmp_path / "y")
    (tmp_path / "x.bim").write_text("1\trs1\t1000\tA\tG\n")
    (tmp_path / "y.psam").write_text("#IID\tSID\tSEX\na\tblood\t1\na\tsaliva\t1\nb\tblood\t2\n")
    table = weights_table([1.0], variant_id=None)
    assert_allclose(sums(run_score(tmp_path, table, bfile=prefix)), [0, 1, 2])
    scores = run_score(tmp_path, table, pfile=tmp_path / "y").table("scores")
    assert dict(zip(scores.IID, scores.prs, strict=True)) == {"a_blood": 0, "a_saliva": 1, "b": 2}
    with pytest.raises(InputError, match="Give it with --pfile"):
        values(bfile=tmp_path / "y")
    with pytest.raises(InputError, match="Give it with --bfile"):
        values(pfile=tmp_path / "x.bed")
