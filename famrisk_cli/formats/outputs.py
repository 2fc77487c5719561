"""Output files, which appear whole or not at all."""

import errno
import fcntl
import filecmp
import io
import os
import re
import shutil
import uuid
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
import pyarrow as pa

from famrisk_cli.data.arrays import (
    text,
    to_arrow,
)
from famrisk_cli.errors import UsageError
from famrisk_cli.formats.tables.formulas import FORMULA
from famrisk_cli.formats.tables.lines import as_cells, write_tsv_rows
from famrisk_cli.options.declare import File

if TYPE_CHECKING:
    import pandas as pd

TEXT_COLUMNS = (
    *("FID", "IID", "variant_id", "chrom", "effect_allele", "other_allele", "group"),
    "reason",
)

Columns = Mapping[str, Any]


def _arrow_column(values: Any) -> Any:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    return to_arrow(values if isinstance(values, np.ndarray) else np.array(values))


def arrow_table(columns: Columns) -> Any:
    """A table of Arrow arrays, NumPy arrays, or lists of numbers or of strings."""
    return pa.table({name: _arrow_column(values) for name, values in columns.items()})


def write_table(path: Path, columns: Columns) -> None:
    table = arrow_table(columns)
    if path.suffix == ".parquet":
        import pyarrow.parquet

        # Arrow itself opens only paths that are UTF-8.
        with path.open("wb") as file:
            pyarrow.parquet.write_table(table, file, use_dictionary=False)
        return
    with path.open("wb") as file:
        names = as_cells(text(table.column_names)).to_pylist()
        file.write(("\t".join(names) + "\n").encode())
        write_tsv_rows(file, table)


def read_output(path: Path, content: bytes | None = None) -> "pd.DataFrame":
    """An output table, from its file or from the `content` that the file had."""
    import pandas as pd

    source = io.BytesIO(path.read_bytes() if content is None else content)
    if path.suffix == ".parquet":
        import pyarrow.parquet

        # An Arrow thread that still holds a Python file when the program ends can abort it.
        stored = pyarrow.parquet.ParquetFile(source, pre_buffer=False)
        return stored.read(use_threads=False).to_pandas()
    table = pd.read_csv(
        source,
        sep="\t",
        dtype=dict.fromkeys(TEXT_COLUMNS, str),
        keep_default_na=False,
        na_values="NA",
    )
    disarming = re.compile(f"^'{FORMULA}")
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].replace(disarming, r"\1", regex=True)
    return table.rename(columns=lambda name: disarming.sub(r"\1", name))


def sibling(output: File, suffix: str) -> Path:
    """`PREFIX.suffix`, given another output of the same run, such as `PREFIX.scores.tsv`."""
    path = Path(os.fspath(output).removesuffix(".gz"))
    return path.with_name(f"{path.name.rsplit('.', 2)[0]}.{suffix}")


class Outputs:
    """Files are written in a hidden folder beside `prefix` and renamed once all are complete."""

    def __init__(self, out: File) -> None:
        if out == "":
            raise UsageError("--out is required: a prefix for the outputs, or - to print a table.")
        if os.path.basename(out) in ("", ".", ".."):
            example = os.path.join(out, "results")
            raise UsageError(f"--out {out} is a folder. Give a prefix, such as {example}.")
        self.prefix = prefix = Path(out)
        self.workspace = prefix.with_name(f".{prefix.name}.famrisk")
        self.published: dict[str, Path] = {}
        # A folder of its own keeps a run's files apart even where the file system has no locks.
        self._staging = self.workspace / f"outputs-{uuid.uuid4().hex}"
        self.staged: dict[str, Path] = {}
        self._label = ""

    def within(self, label: str) -> "Outputs":
        """A view whose suffixes start with `label`. Its files are published with the others."""
        view = copy(self)
        view._label = label
        return view

    def discard(self) -> None:
        """Leave this view's files unpublished."""
        for suffix in [suffix for suffix in self.staged if suffix.startswith(self._label)]:
            del self.staged[suffix]

    def path(self, suffix: str) -> Path:
        """Where to write what will become `PREFIX.suffix`."""
        return self.staged.setdefault(
            self._label + suffix, self._staging / self.final_path(suffix).name
        )

    def final_path(self, suffix: str) -> Path:
        return self.prefix.with_name(f"{self.prefix.name}.{self._label}{suffix}")

    def _lock(self) -> BinaryIO:
        path = self.workspace / "lock"
        while True:
            self.workspace.mkdir(parents=True, exist_ok=True)
            # A run that is just finishing may remove the folder or the lock under us.
            with suppress(FileNotFoundError):
                lock = path.open("ab")
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    lock.close()
                    raise UsageError(
                        f"Another run is writing to --out {self.prefix}. Wait for it to end, or "
                        "choose another prefix."
                    ) from None
                except OSError as error:
                    # Lustre and NFS can be mounted without locks.
                    if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                        raise
                if os.path.samestat(os.fstat(lock.fileno()), path.stat()):
                    return lock

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """Keep other runs off this prefix, and clear away whatever is not published."""
        with self._lock():
            try:
                for abandoned in self.workspace.glob("outputs-*"):
                    shutil.rmtree(abandoned, ignore_errors=True)
                self._staging.mkdir()
                yield
            finally:
                shutil.rmtree(self._staging, ignore_errors=True)
                (self.workspace / "lock").unlink(missing_ok=True)
                # Still there if it holds a checkpoint.
                with suppress(OSError):
                    self.workspace.rmdir()

    def _replace(self, final: Mapping[str, Path]) -> None:
        """Old files go first, so not even SIGKILL leaves two runs' files side by side.

        The last file staged, the log, is the first to go and the last to come.
        """
        for path in reversed(list(final.values())):
            path.unlink(missing_ok=True)
        for suffix, path in final.items():
            self.staged[suffix].replace(path)

    def publish(self, inputs: Collection[Path]) -> None:
        final = {suffix: self.final_path(suffix) for suffix in self.staged}
        protected = {path.resolve() for path in inputs}
        for suffix, path in final.items():
            # This raises, before anything is removed, if a staged file has gone.
            self.staged[suffix].stat()
            is_input = path.resolve() in protected and path.is_file()
            if path.is_dir() or (is_input and not filecmp.cmp(path, self.staged[suffix], False)):
                raise UsageError(
                    f"The output {path} would replace an input or a folder. Change --out."
                )
        # Signals interrupt only the main thread, which waits for this one before it unwinds.
        changed = {
            suffix: path for suffix, path in final.items() if path.resolve() not in protected
        }
        with ThreadPoolExecutor(1) as pool:
            pool.submit(self._replace, changed).result()
        self.published = final
