"""Named arrays in one file, for parts and checkpoints. Nothing is pickled."""

import os
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from famrisk_cli.errors import InputError
from famrisk_cli.jobs import State


def write_arrays(path: Path, arrays: State) -> None:
    """The file appears only when it is complete and on disk."""
    unfinished = path.with_name(f"{path.name}.unfinished")
    with unfinished.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)
        file.flush()
        os.fsync(file.fileno())
    unfinished.replace(path)


def read_arrays(path: Path, names: Iterable[str] | None = None) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            return {name: stored[name] for name in names or stored.files}
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        raise InputError(f"{path} is missing or damaged. Run that part of the job again.") from None
