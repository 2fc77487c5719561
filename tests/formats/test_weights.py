"""Every layout of weights, by arithmetic."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from famrisk_cli import InputError
from famrisk_cli.formats.weights import read_weights
from tests.reference.filesets import random_calls, write_fileset
from tests.reference.scoring import run_score, sums

CALLS = np.array([[0, 1], [1, 2], [2, 0]])
LAYOUTS = {
    "bolt": (
        "SNP\tCHR\tBP\tGENPOS\tALLELE1\tALLELE0\tBETA\n"
        "rs1\t1\t1000\t0.1\tA\tG\t0.5\nrs2\t1\t2000\t0.2\tG\tA\t-2\n"
    ),
    "prs_cs": "1\trs1\t1000\tA\tG\t5.0e-01\n1\trs2\t2000\tG\tA\t-2.0e+00\n",
    "sbayesr": (
        "    Id   Name  Chrom  Position  A1  A2   A1Frq  A1Effect    SE   PIP  LastSampleEff\n"
        "     1    rs1      1      1000   A   G    0.30      0.50  0.01  0.10           0.00\n"
        "     2    rs2      1      2000   G   A    0.40     -2.00  0.01  0.10           0.70\n"
    ),
    "ldak": "Predictor A1 A2 Centre Model1\nrs1 A G 1.2 0.5\nrs2 G A NA -2\n",
    "ldpred2": (
        '"","chr","pos","a0","a1","rsid","beta"\n'
        '"1",1,1000,"G","A","rs1",0.5\n"2",1,2000,"A","G","rs2",-2\n'
    ),
    "ratios": f"rsID\teffect_allele\tOR\nrs1\tA\t{np.exp(0.5)}\nrs2\tG\t{np.exp(-2)}\n",
    "typed_ratios": (
        "#weight_type=OR\nrsID\teffect_allele\teffect_weight\n"
        f"rs1\tA\t{np.exp(0.5)}\nrs2\tG\t{np.exp(-2)}\n"
    ),
    "logs": (
        "#weight_type=log(OR)\nrsID\teffect_allele\teffect_weight\tOR\n"
        "rs1\tA\t0.5\t1.6\nrs2\tG\t-2\t0.1\n"
    ),
    "spreadsheet": (
        "\ufeffMy score;;\r\n\r\nVariant ID;Effect Allele;w\r\nrs1;A;0,5\r\n;;\r\nrs2;G;-2"
    ),
}


def score_text(folder, content, **options):
    (folder / "w.txt").write_text(content, newline="")
    return run_score(folder, folder / "w.txt", bfile=write_fileset(folder / "x", CALLS), **options)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tmp_path, layout):
    assert_allclose(sums(score_text(tmp_path, LAYOUTS[layout])), [-2, 0.5, -3])


@pytest.mark.parametrize(("header", "names"), [("m x y z\n", "mxz"), ("", "124")])
def test_flags_name_the_columns_of_anything_else(tmp_path, header, names):
    flags = dict(zip(("id_col", "effect_allele_col", "weight_cols"), names, strict=True))
    result = score_text(tmp_path, header + "rs1 A 7 0.5\nrs2 G 7 -2\n", **flags)
    assert_allclose(sums(result), [-2, 0.5, -3])


def test_a_negative_ratio_stops_the_score(tmp_path):
    with pytest.raises(InputError, match=r"line 3, column OR.*not positive"):
        score_text(tmp_path, "rsID\teffect_allele\tOR\nrs1\tA\t1.2\nrs2\tG\t-0.1\n")


def contributions(table, copies):
    """The Catalog's rules, a row at a time."""
    for row, count in zip(table.to_dict("records"), copies.T, strict=True):
        if "dosage_0_weight" in row:
            yield np.array([row[f"dosage_{n}_weight"] for n in range(3)])[count.astype(int)]
            continue
        weight = row.get("effect_weight", row.get("WEIGHT", row.get("BETA")))
        count = (
            count > 0
            if row.get("is_dominant")
            else count == 2
            if row.get("is_recessive")
            else count
        )
        yield weight * count


def test_every_public_file_by_arithmetic(public_data, tmp_path):
    paths = [*(public_data / "pgs_catalog").iterdir(), *(public_data / "weights").iterdir()]
    assert len(paths) == 11
    for path in paths:
        table = pd.read_csv(path, sep="\t", comment="#")
        is_complex = table.filter(["is_haplotype", "is_diplotype"]).any(axis=1)
        table = table[~is_complex]

        def first(*names, default, table=table):
            return next((table[name] for name in names if name in table), [default] * len(table))

        effect = first("effect_allele", "EA", "ALLELE1", default=None)
        other = first("other_allele", "reference_allele", "OA", "ALLELE0", default="N")
        calls = random_calls(7, len(table), missing=0)
        prefix = write_fileset(
            tmp_path / "x",
            2 - calls,
            sid=first("rsID", "SNP", default="."),
            chromosome=np.array(first("hm_chr", "chr_name", "CHROM", "CHR", default=1), str),
            bp_position=first("hm_pos", "chr_position", "POS", "BP", default=0),
            allele_1=other,
            allele_2=effect,
        )
        result = run_score(tmp_path, path, bfile=prefix, min_overlap=0.5)
        assert_allclose(sums(result), sum(contributions(table, calls)), err_msg=path.name)
        assert (
            list(result.table("dropped").reason) == ["haplotype_or_interaction"] * is_complex.sum()
        )


@given(
    layout=st.sampled_from(sorted(LAYOUTS)),
    edits=st.lists(
        st.tuples(st.integers(0, 300), st.integers(0, 9), st.binary(max_size=3)), max_size=4
    ),
)
def test_damaged_files_are_read_or_refused_cleanly(tmp_path_factory, layout, edits):
    data = LAYOUTS[layout].encode()
    for at, cut, insert in edits:
        data = data[: at % len(data)] + insert + data[at % len(data) + cut :] or b"x"
    path = tmp_path_factory.mktemp("damaged") / "w.txt"
    path.write_bytes(data)
    try:
        weights = read_weights(path)
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert all(len(values) == len(weights.variants) for values in weights.scores.values())
