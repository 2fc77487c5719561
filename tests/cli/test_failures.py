"""Bad input and bad luck give one paragraph, an exit code and no partial output."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from famrisk_cli import InputError, UsageError
from famrisk_cli.formats.outputs import Outputs
from tests.reference.filesets import random_calls, write_fileset
from tests.reference.scoring import run_score, save, weights_table


@pytest.fixture
def job(tmp_path):
    prefix = write_fileset(tmp_path / "x", random_calls(403, 100))
    weights = save(weights_table(np.ones(100)), tmp_path / "w.tsv")
    (tmp_path / "results").mkdir()
    return [
        "score",
        "--bfile",
        prefix,
        "--weights",
        weights,
        "--out",
        tmp_path / "results/a.b",
        "--quiet",
    ]


def edit(path, change):
    path.write_bytes(change(path.read_bytes()))


def without_last_lines(count):
    return lambda data: b"".join(data.splitlines(keepends=True)[:-count])


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("x.bed", lambda data: data[:-5], "truncated"),
        ("x.bed", lambda data: data[:2] + b"\0" + data[3:], "sample-major"),
        ("x.bed", lambda data: b"", "not a PLINK"),
        ("x.fam", without_last_lines(9), "wrong length"),
        ("x.fam", without_last_lines(1), "wrong length"),
        ("x.fam", lambda data: data + b"q q 0 0 0 0\n", "wrong length"),
        ("x.fam", lambda data: data.replace(b"p1 p1 ", b"p0 p0 "), "duplicate IDs: p0 p0"),
        ("x.bim", lambda data: data.replace(b"\t3000", b"\t3 000\t"), "line 3"),
        ("w.tsv", lambda data: data.replace(b"\tA\tG", b"\tAT\tG"), "no variants match"),
        ("w.tsv", lambda data: data.replace(b"effect_allele", b"x"), "effect_allele"),
    ],
)
def test_bad_input_names_the_cause(tmp_path, job, file, change, message):
    edit(tmp_path / file, change)
    with pytest.raises(InputError, match=message):
        run_score(tmp_path, tmp_path / "w.tsv", "results/a", bfile=tmp_path / "x")
    assert not os.listdir(tmp_path / "results")


def test_a_failed_run_leaves_the_earlier_result(tmp_path, job, famrisk):
    done = famrisk(*job)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    before = {path.name: path.read_bytes() for path in (tmp_path / "results").iterdir()}
    assert {"a.b.scores.tsv", "a.b.log"} <= before.keys()
    (tmp_path / "keep.txt").write_text("someone else\n")
    strangers = famrisk(*job, "--keep", tmp_path / "keep.txt")
    assert strangers.returncode == 3
    assert "no IDs in common" in strangers.stderr and "someone else" in strangers.stderr
    full_disk = famrisk(
        *job, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99))
    )
    assert full_disk.returncode == 1 and "Cannot write" in full_disk.stderr
    assert [len(run.stderr.splitlines()) for run in (strangers, full_disk)] == [1, 1]
    assert {path.name: path.read_bytes() for path in (tmp_path / "results").iterdir()} == before


def test_sigterm(tmp_path, job):
    pipe = tmp_path / "keep.txt"
    os.mkfifo(pipe)
    command = [sys.executable, "-m", "famrisk_cli", *map(str, job), "--keep", pipe]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process, pipe.open("w"):
        process.send_signal(signal.SIGTERM)
        message = process.communicate()[1]
    assert process.returncode == 143
    assert message.startswith("Error: Stopped by SIGTERM") and len(message.splitlines()) == 1
    assert not os.listdir(tmp_path / "results")


def test_wrong_usage_exits_2(job, famrisk):
    done = famrisk(*job, "--min-overlap", 2)
    assert (done.returncode, done.stderr) == (
        2,
        "Error: --min-overlap is 2.0; it must be at most 1.\n",
    )


def test_two_runs_cannot_share_a_prefix(tmp_path, job):
    with Outputs(tmp_path / "out").reserved(), pytest.raises(UsageError, match="Another run"):
        run_score(tmp_path, tmp_path / "w.tsv", bfile=tmp_path / "x")


def test_an_output_never_replaces_an_input(tmp_path, job):
    weights = Path(tmp_path / "w.tsv").rename(tmp_path / "out.match.tsv")
    with pytest.raises(UsageError, match="would replace an input"):
        run_score(tmp_path, weights, bfile=tmp_path / "x")


def test_help_loads_no_numerical_library():
    program = (
        "import sys; from famrisk_cli.cli.main import run_words\n"
        "try: run_words(['train', '--help'])\n"
        "finally: sys.exit(bool({'numpy', 'pyarrow', 'pydantic', 'rich'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0 and "--pheno-col" in done.stdout
