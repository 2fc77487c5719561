import csv

import numpy as np
import pytest

from famrisk_cli.formats.files import files_beside, one_version_of_each_input
from famrisk_cli.formats.outputs import write_table
from famrisk_cli.formats.tables import lines
from famrisk_cli.resources import spending


@pytest.mark.parametrize("threads", [1, 3])
def test_a_wide_table_reads_back_exactly_with_quotes_only_where_needed(tmp_path, threads):
    values = np.random.default_rng(0).normal(size=(400, 700))
    values[3, 5] = values[3, 400] = np.nan
    # Only the second piece has a cell that needs quotation marks.
    ids = ["=1", "a,b", *map(str, range(400)), 'x\t"y"', *map(str, range(400, 697))]
    columns = {"IID": ids, **{f"s\t{k}" if k else "@s": own for k, own in enumerate(values)}}
    with spending(threads):
        write_table(tmp_path / "t.tsv", columns)
    written = (tmp_path / "t.tsv").read_text().splitlines()
    header, *rows = csv.reader(written, delimiter="\t")
    assert header[:3] == ["IID", "'@s", "s\t1"]
    assert [row[0] for row in rows] == ["'=1", *ids[1:]]
    assert [number for number, line in enumerate(written) if '"' in line] == [0, 403]
    assert rows[5][4] == rows[400][4] == "NA"
    found = [[np.nan if cell == "NA" else float(cell) for cell in row[1:]] for row in rows]
    np.testing.assert_array_equal(found, values.T)


def test_each_run_lists_a_folder_anew(tmp_path):
    for name in ("a.x", "b.x", "b.y", "d.x", "e.x"):
        (tmp_path / name).touch()
    for expected in (["b.x", "d.x"], ["b.x", "c.x"]):
        with one_version_of_each_input():
            assert [path.name for path in files_beside(tmp_path / "c.tsv", ".x", 1)] == expected
        (tmp_path / "c.x").touch()


def test_many_doubles_are_written_as_arrow_writes_few(tmp_path, monkeypatch):
    rng, count = np.random.default_rng(0), 20_000
    round_ones = np.array([*(float(f"1e{k}") for k in range(-5, 10)), *2.0 ** np.arange(-19, 33)])
    edges = [np.nextafter(round_ones, to) for to in (0, round_ones, np.inf)]
    edges += [[0, -0.0, np.nan, 1e-6, np.nextafter(1e10, 0)], np.arange(3000) * 1000.0]
    columns = {
        "edges": np.resize(np.concatenate(edges), count),
        "any": 10 ** rng.uniform(-6, 10, count),
        "some with exponents": np.resize([1, 9e-7, np.nan, 1e10, np.inf], count),
        "text": np.full(count, "a"),
        "singles": -(10 ** rng.uniform(-5, 9, count)).astype(np.float32).astype(float),
        "ties": rng.integers(1, 2**30, count) / 2.0 ** rng.integers(0, 19, count),
        "whole": rng.integers(-(2**63), 2**63, count) >> rng.integers(0, 64, count),
        "round": np.resize([0, -(2**63), *10 ** np.arange(19), *10 ** np.arange(19) - 1], count),
        "small": rng.integers(-128, 128, count, np.int8),
        "flags": rng.random(count) < 0.5,
        "cells": np.resize(np.array(["", None, "=1", 'a"b', "long" * 30], object), count),
        "short": rng.normal(size=count).round(4),
    }
    write_table(tmp_path / "few.tsv", columns)
    monkeypatch.setattr(lines, "MANY_CELLS", 1)
    write_table(tmp_path / "many.tsv", columns)
    assert (tmp_path / "many.tsv").read_bytes() == (tmp_path / "few.tsv").read_bytes()
