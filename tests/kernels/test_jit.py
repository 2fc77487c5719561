"""The compile cache under a job array's conditions."""

import os
import subprocess
import sys

import numpy as np
import pytest

from famrisk_cli.kernels.jit import kernel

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


def test_a_kernel_that_would_need_numba_at_run_time_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("FAMRISK_CACHE_DIR", str(tmp_path))

    @kernel
    def raises(values):
        if values[0]:
            raise ValueError

    with pytest.raises(TypeError, match="may raise or allocate"):
        raises(np.zeros(1))
