"""The compile cache under a job array's conditions."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import famrisk_cli
from famrisk_cli.kernels.jit import kernel
from tests.conftest import absent
from tests.reference.filesets import mean_imputed, random_calls, write_fileset
from tests.reference.scoring import save, weights_table

COUNT = """
import numpy as np
from famrisk_cli.genotypes.packed import PackedBlock
print(*PackedBlock.of(np.full((1, 100), 0b11101000, np.uint8), 399).counts()[0])
"""


def start(cache, **variables):
    environment = os.environ | {"FAMRISK_CACHE_DIR": str(cache)} | variables
    return subprocess.Popen(
        [sys.executable, "-c", COUNT], env=environment, stdout=subprocess.PIPE, text=True
    )


def answer(process):
    return process.communicate()[0].split()


RIGHT = ["100", "0", "200", "99"]


def test_simultaneous_cold_starts_on_mixed_cpus_then_a_damaged_cache(tmp_path):
    cpus = [{}, {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}]
    processes = [start(tmp_path, **cpus[task % 2]) for task in range(16)]
    assert [answer(process) for process in processes] == [RIGHT] * 16
    assert len(list(tmp_path.iterdir())) == 2
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:-100])
    assert answer(start(tmp_path)) == RIGHT


def test_no_writable_cache(tmp_path):
    (tmp_path / "file").touch()
    assert answer(start(tmp_path / "file/cache")) == RIGHT


# File modes do not bind root, but a read-only mount does.
READ_ONLY = 'mount --bind "$HOME" "$HOME" && mount -o remount,ro,bind "$HOME" && exec "$@"'


def test_a_read_only_install_in_an_unwritable_home(tmp_path):
    home, calls = tmp_path / "home", random_calls(50, 20)
    package = Path(famrisk_cli.__file__).parent
    shutil.copytree(package, home / package.name, ignore=shutil.ignore_patterns("__pycache__"))
    ours = ("FAMRISK_CACHE_DIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "MPLCONFIGDIR")
    environment = {name: value for name, value in os.environ.items() if name not in ours}
    environment |= {"HOME": str(home), "PYTHONPATH": str(home)}

    def run(*command):
        confined = ["unshare", "--map-root-user", "--mount", "sh", "-c", READ_ONLY, "sh", *command]
        return subprocess.run(
            confined, env=environment, cwd=tmp_path, capture_output=True, text=True
        )

    if not shutil.which("unshare") or run("true").returncode:
        absent("a mount namespace")
    assert "Read-only" in run("touch", home / "file").stderr
    found = run(sys.executable, "-c", "import famrisk_cli; print(famrisk_cli.__file__)").stdout
    assert found.startswith(str(home))
    write_fileset(tmp_path / "x", calls)
    save(weights_table(np.arange(20.0)), tmp_path / "w.tsv")
    job = ["score", "--bfile", "x", "--weights", "w.tsv", "--out", "out", "--quiet"]
    done = run(sys.executable, "-m", "famrisk_cli", *job)
    assert (done.returncode, done.stderr) == (0, "")
    scores = pd.read_csv(tmp_path / "out.scores.tsv", sep="\t").iloc[:, 2]
    np.testing.assert_allclose(scores, mean_imputed(calls) @ np.arange(20.0))


def test_a_kernel_that_would_need_numba_at_run_time_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("FAMRISK_CACHE_DIR", str(tmp_path))

    @kernel
    def raises(values):
        if values[0]:
            raise ValueError

    with pytest.raises(TypeError, match="may raise or allocate"):
        raises(np.zeros(1))
