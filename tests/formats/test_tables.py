"""However a table is saved, it gives the same values or a message that names the cause."""

import bz2
import gzip
import unicodedata
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from famrisk_cli.errors import FamriskError, InputError
from famrisk_cli.formats.covariates import describe_covariate, encode_covariate
from famrisk_cli.formats.outputs import write_table
from famrisk_cli.formats.people import read_id_list, read_people
from famrisk_cli.formats.tables import delimited
from famrisk_cli.formats.tables.plain import cut_plain
from famrisk_cli.formats.tables.rows import parse_at_once
from famrisk_cli.formats.tables.table import read_table
from famrisk_cli.formats.traits import read_outcomes
from famrisk_cli.messages import Listener, listening
from famrisk_cli.resources import resident_memory, spending
from famrisk_cli.runtime.run import Log

CLEAN = "IID\theight\tcentre\n007\t1.7\tZürich\n1e5\t-0.25\tLeeds\nNA12878\tNA\tLeeds\n"


def each_line(change, text=CLEAN):
    return "".join(change(line) + "\n" for line in text.splitlines())


FORMS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "bom": "\ufeff" + CLEAN,
    "no final newline": CLEAN.rstrip(),
    "commas": CLEAN.replace("\t", ","),
    "semicolons and decimal commas": CLEAN.replace("\t", ";").replace(".", ","),
    "excel's sep line": "sep=;\n" + CLEAN.replace("\t", ";"),
    "aligned": each_line(lambda line: "".join(f"{cell:>12}" for cell in line.split())),
    "padded": CLEAN.replace("\t", " , "),
    "quoted": each_line(lambda line: ",".join(f'"{cell}"' for cell in line.split())),
    "r row names": 'IID height centre\n"1" "007" 1.7 Zürich\n"2" 1e5 -0.25 Leeds\n'
    "3 NA12878 NA Leeds\n",
    "blank rows": CLEAN.replace("\n", "\n\n"),
    "rows of separators": CLEAN.replace("Leeds\nNA", "Leeds\n\t\t\nNA") + "\t\t\n",
    "titles": "Study IID list\t\t\n\t\t\n" + CLEAN,
    "comments": "# by IID, height\n" + CLEAN + "# end\n",
    "plink header": "#" + CLEAN,
    "header case": CLEAN.replace("IID\theight", "iid\t Height"),
    "trailing separators": each_line(lambda line: line + "\t"),
    "minus sign": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "invisible padding": CLEAN.replace("007", "007\u200b").replace("1.7", "\xa01.7"),
    "a note of two lines": 'IID,height,centre,note\n007,1.7,Zürich,"two\n\nlines"\n'
    "1e5,-0.25,Leeds,5'7\"\nNA12878,,Leeds,\n",
}


def saved(folder, content, name="table.txt"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def assert_clean(path):
    table = read_table(path, ["IID"])
    assert table.text("IID").to_pylist() == ["007", "1e5", "NA12878"]
    np.testing.assert_array_equal(table.numbers("height"), [1.7, -0.25, np.nan])
    assert table.text("centre").to_pylist() == ["Zürich", "Leeds", "Leeds"]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_values(tmp_path, form):
    assert_clean(saved(tmp_path, FORMS[form]))


def test_compressed_and_parquet(tmp_path):
    data = CLEAN.encode()
    assert_clean(saved(tmp_path, gzip.compress(data[:30]) + gzip.compress(data[30:]), "t.gz"))
    assert_clean(saved(tmp_path, bz2.compress(data), "t.bz2"))
    assert_clean(saved(tmp_path, pa.compress(data, "zstd", asbytes=True), "t.zst"))
    centre = pa.array(["Zürich", "Leeds", "Leeds"]).dictionary_encode()
    columns = {"IID": ["007", "1e5", "NA12878"], "height": [1.7, -0.25, None], "centre": centre}
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "t.parquet")
    assert_clean(tmp_path / "t.parquet")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "line 2, column centre.*not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8.*CSV UTF-8"),
        (gzip.compress(CLEAN.encode()), r"end its name in \.gz"),
        ("", "no rows"),
        ("IID\theight\n", "no rows"),
        (CLEAN.replace("IID", "who"), "no header with a column IID"),
        (CLEAN.replace("centre", "height"), "2 columns named height"),
        (CLEAN.replace("\tLeeds\nNA", "\nNA"), "line 3, has 2 cells"),
        (CLEAN.replace("-0.25", '"-0.25'), "line 3, has a quotation mark"),
        (CLEAN.replace("NA\tLeeds", 'NA\t"Leeds'), "line 4, has a quotation mark"),
        (CLEAN.replace("Zürich", '"').replace("5\tLeeds", '5\t"'), "line 2, has a quotation mark"),
        (CLEAN.replace("\n", "\n\n").replace("-0.25", "tall"), "line 5, column height: 'tall'"),
        (CLEAN.replace("1.7", "inf"), "line 2, column height.*not finite"),
        ("IID\theight\na\t1,725\nb\t900\n", "line 2.*decimals or thousands"),
        ("IID;bmi;height\na;22,5;1.725\nb;20,25;900\n", "line 2.*in a file with decimal commas"),
        ("IID" + ",x" * delimited.MAX_COLUMNS + "\n", "limit of 100,000 columns"),
        ("x" * (delimited.LONGEST_LINE + 1), "limit of 4 MB"),
        (
            CLEAN + "x" * (3 * delimited.LONGEST_LINE) + "\t1\t1\n",
            "limit of 4 MB, which starts 'xxx",
        ),
        (CLEAN + "x" * delimited.LONGEST_LINE + "\t1\t1\n", "limit of 4 MB"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_a_fault_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        table = read_table(saved(tmp_path, content), ["IID"])
        table.numbers("height"), table.text("centre")


def test_a_genome_browsers_export_needs_no_header(tmp_path):
    content = "browser position chr1:1-9\ntrack name=genes\nchr1\t1\t5\tgene A\nchr1\t6\t9\tB\n"
    table = read_table(saved(tmp_path, content), ["chrom"], name_headerless=lambda row: ["chrom"])
    assert table.text("4").to_pylist() == ["gene A", "B"]
    assert table.place_of(1) == "line 4"


def test_another_column_settles_what_a_comma_means(tmp_path):
    table = read_table(saved(tmp_path, "IID;bmi;height\na;22,5;1,725\nb;20;1,810\n"), ["IID"])
    assert table.numbers("height").tolist() == [1.725, 1.81]


def test_a_row_taken_for_a_comment_is_reported(tmp_path):
    with listening(log := Log(Listener())):
        assert len(read_table(saved(tmp_path, CLEAN.replace("1e5", "#15")), ["IID"])) == 2
    assert "skipped (line 3)" in log.lines[0]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("chunk", [31, 32, 33, 64])
def test_pieces_keep_rows_and_line_numbers(tmp_path, monkeypatch, ending, chunk):
    monkeypatch.setattr(delimited, "CHUNK", chunk)
    rows = ["title", "IID,x", *(f"p{row},{row}" for row in range(40)), *[""] * 70, "last,bad"]
    table = read_table(saved(tmp_path, ending.join(rows)), ["IID"])
    assert table.text("x").to_pylist() == [*map(str, range(40)), "bad"]
    assert [*map(table.place_of, range(41))] == [f"line {line}" for line in (*range(3, 43), 113)]


LONG = {"age": "41", "code": "07", "height": "1.50", "late": "2"}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("last", ["3", "NA", "three", "inf"])
def test_a_long_table_keeps_the_text_of_its_numbers(tmp_path, monkeypatch, threads, last):
    monkeypatch.setattr(delimited, "CHUNK", 512)
    rows = [["IID", *LONG], *([f"{row:02}", *LONG.values()] for row in range(200))]
    rows[150:150] = [["# a comment"], [""] * 5]
    rows[-1][-1] = last
    with spending(threads):
        table = read_people(saved(tmp_path, "\n".join(map(",".join, rows)))).table
    assert table.cells[3].type == pa.float64()
    assert table.numbers("height").tolist() == [1.5] * 200
    assert table.ids("IID")[7].as_py() == "07"
    assert set(table.text("code").to_pylist()) == {"07"}
    if last in ("three", "inf"):
        with pytest.raises(InputError, match=f"line 203, column late: '{last}'"):
            table.numbers("late")
    else:
        np.testing.assert_equal(table.numbers("late")[-2:], [2, 3 if last == "3" else np.nan])


@pytest.mark.parametrize("name", ["people.tsv", "people.parquet"])
def test_more_people_than_the_limit_are_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr("famrisk_cli.formats.people.MAX_PEOPLE", 2)
    write_table(tmp_path / name, {"IID": ["a", "b", "c"]})
    with pytest.raises(InputError, match="limit of 2 rows"):
        read_people(tmp_path / name)


def test_an_endless_line_is_refused_before_it_is_read(tmp_path):
    # A gigabyte of text in 1 MB.
    path = saved(tmp_path, gzip.compress(b"x" * (1 << 20)) * 1024, "table.gz")
    with spending(1, f"{(resident_memory() >> 20) + 64}M"), pytest.raises(InputError, match="4 MB"):
        read_people(path)


def test_a_table_too_large_for_the_memory_limit_is_refused(tmp_path):
    with spending(1, "1M"), pytest.raises(InputError, match="--memory"):
        read_table(saved(tmp_path, CLEAN), ["IID"])


DAMAGE = st.one_of(
    st.sampled_from(
        [*(bytes([byte]) for byte in b'\t\n\r ,;|"#.-\0\xff\xc3'), b"", b"NA", b"1e999"]
    ),
    st.binary(max_size=4),
)


def damaged(data, changes):
    for place, length, insert in changes:
        place %= len(data) + 1
        data = data[:place] + insert + data[place + length :]
    return data


CHANGES = st.lists(st.tuples(st.integers(0, 2000), st.integers(0, 6), DAMAGE), max_size=5)


@pytest.mark.filterwarnings("error")
@settings(max_examples=100)
@given(st.sampled_from(sorted(FORMS)), CHANGES, st.sampled_from(["txt", "txt", "gz", "parquet"]))
def test_damage_gives_values_or_a_clean_error(tmp_path_factory, form, changes, suffix):
    path = tmp_path_factory.getbasetemp() / f"damaged.{suffix}"
    data = FORMS[form].encode()
    if suffix == "parquet":
        pyarrow.parquet.write_table(pa.table({"IID": ["a", "b"], "height": [1.0, 2.0]}), path)
        data = path.read_bytes()
    path.write_bytes(damaged(gzip.compress(data, mtime=0) if suffix == "gz" else data, changes))
    with suppress(FamriskError):
        assert read_id_list(path).iid.null_count == 0
    with suppress(FamriskError):
        people = read_people(path)
        for name in people.value_columns:
            terms = encode_covariate(people.table, describe_covariate(people.table, name))
            assert all(len(term) == len(people.samples) for term in terms)
            assert not np.isinf(read_outcomes(people.table, [name])[0].values).any()


def read_or_refuse(path):
    try:
        people = read_people(path)
        columns = [people.table.numbers(name) for name in people.value_columns]
    except InputError:
        return None
    lines = list(map(people.table.place_of, range(len(people.table))))
    return people.samples.iid.to_pylist(), lines, columns


@given(CHANGES)
def test_a_damaged_table_reads_the_same_in_pieces(tmp_path_factory, changes):
    rows = "".join(f"p{row},{row % 9},{row / 8}\n" for row in range(150))
    path = saved(tmp_path_factory.getbasetemp(), b"IID,x,y\n" + damaged(rows.encode(), changes))
    at_once = read_or_refuse(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "CHUNK", 256)
        in_pieces = read_or_refuse(path)
    if at_once and in_pieces:
        np.testing.assert_equal(in_pieces, at_once)
    else:
        # Only the first piece is searched for the NUL bytes of a workbook.
        assert in_pieces is at_once or b"\0" in path.read_bytes()


CELLS = [*delimited.MISSING_CELLS, "N", "NAN", "A", "é", "a b", "x" * 16, "y" * 17, "z" * 200]
DECIMALS = ["0", "-0", "-0.0", "007", "5.", ".5", "-.5", "1e-05", "9.5e-22", "0." + "3" * 14]
OTHERS = ["NA", "", "-", ".", "+1", "1e5", "1e-5", "1e-23", "1e-0x", "1e-xx", "9" * 16, "1.2.3"]


@pytest.mark.parametrize("separator", delimited.SEPARATORS)
def test_the_kernels_cut_plain_rows_as_arrow_does(separator):
    rng, cut = np.random.default_rng(1), 0
    layout = delimited.Layout(separator, [*"abcd"], 0, 1, [])
    types = {0: pa.string(), 2: pa.float64(), 3: pa.string()}
    for trial in range(200):
        numbers = [f"{x:.{rng.integers(9)}f}" for x in rng.normal(0, 10 ** rng.uniform(-3, 6), 9)]
        numbers += DECIMALS + [rng.choice(OTHERS)] * (trial % 2)
        cells = CELLS if trial % 3 else ["1", "2"]
        rows = [[f"p{k}", rng.choice(cells), x, rng.choice(cells)] for k, x in enumerate(numbers)]
        if trial % 10 == 0:
            rows[3].append(rows[5].pop())
        data = "".join(separator.join(row) + "\n" for row in rows).encode()
        ours, arrows = (parse_at_once(data, layout, types, True, long) for long in (True, False))
        assert repr(ours and ours.table.to_pydict()) == repr(arrows and arrows.table.to_pydict())
        cut += bool(cut_plain(np.frombuffer(data, np.uint8), len(rows), separator, 4, types))
    assert cut > 30
