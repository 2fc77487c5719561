"""Versioned JSON documents (models, references), with their large arrays in parquet beside them."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from famrisk_cli.data.arrays import to_arrow, to_numpy, whole
from famrisk_cli.errors import InputError
from famrisk_cli.formats.files import InputFile
from famrisk_cli.formats.outputs import Outputs
from famrisk_cli.options.declare import File
from famrisk_cli.resources import run_each
from famrisk_cli.version import __version__

ALWAYS_INLINE, MAX_INLINE = 1_100, 40_000
STORED = "stored_array"

Document = dict[str, Any]
# The arrays are measurements and hashes, which neither repeat nor compress.
PLAIN_PARQUET = {"use_dictionary": False, "compression": "none", "write_statistics": False}


def file_digest(path: Path) -> str:
    with InputFile(path).stream() as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def _array_key(values: np.ndarray) -> str:
    """Arrays are named by content: equal ones are stored once, and a wrong file is noticed."""
    return hashlib.sha256(np.ascontiguousarray(values).data).hexdigest()[:20]


def _is_whole(values: np.ndarray, key: str) -> bool:
    """Parquet stores NaN as null and so loses its sign, which 0/0 sets on some processors."""
    signed = (np.where(values != values, nan, values) for nan in (np.nan, -np.nan))
    return _array_key(values) == key or any(_array_key(each) == key for each in signed)


def _plain(value: Any, stored: list[tuple[Document, np.ndarray]], room: list[int]) -> Any:
    """`room` holds how many more numbers of long arrays may be written into the JSON itself."""
    if isinstance(value, np.ndarray) and value.size > ALWAYS_INLINE and value.dtype.kind in "fiub":
        room[0] -= value.size
        if room[0] < 0:
            stored.append((entry := {STORED: None, "shape": value.shape}, value))
            return entry
    if isinstance(value, np.ndarray | np.generic):
        return np.where(value != value, np.array(None), value).tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item, stored, room) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, stored, room) for item in value]
    return None if isinstance(value, float) and value != value else value


def _keyed(values: np.ndarray) -> tuple[str, np.ndarray]:
    if values.dtype.kind == "f" and (unknown := np.isnan(values)).any():
        values = np.where(unknown, np.nan, values)
    return _array_key(values), values.ravel()


def write_document(
    outputs: Outputs, what: str, kind: str, content: Mapping[str, Any], version: int = 1
) -> Path:
    """Write `PREFIX.what.json`. Content may hold arrays; NaN becomes null."""
    stored: list[tuple[Document, np.ndarray]] = []
    document = {"kind": kind, "format_version": version, "famrisk_version": __version__}
    document |= _plain(content, stored, [MAX_INLINE])
    path = outputs.path(f"{what}.json")
    if stored:
        # The scores of one table share their rows, which are hashed once.
        distinct = {id(values): values for _, values in stored}
        hashing = [partial(_keyed, values) for values in distinct.values()]
        parquet, *keyed = run_each(partial(import_module, "pyarrow.parquet"), *hashing)
        keys = {identity: key for identity, (key, _) in zip(distinct, keyed, strict=True)}
        for entry, values in stored:
            entry[STORED] = keys[id(values)]
        one_row = {
            key: pa.LargeListArray.from_arrays(to_arrow(np.array([0, len(flat)])), to_arrow(flat))
            for key, flat in keyed
        }
        with outputs.path(f"{what}.parquet").open("wb") as file:
            parquet.write_table(pa.table(one_row), file, **PLAIN_PARQUET)
    path.write_text(json.dumps(document, indent=1, allow_nan=False) + "\n")
    return path


def _stored_array(path: Path, entry: dict[str, Any]) -> np.ndarray:
    import pyarrow.parquet

    beside = path.with_suffix(".parquet")
    with suppress(OSError, KeyError, ValueError, TypeError, AttributeError, pa.ArrowException):
        with pa.OSFile(os.fsencode(beside)) as opened, pyarrow.parquet.ParquetFile(opened) as file:
            values = to_numpy(whole(file.read([entry[STORED]]).column(0)).values)
        if _is_whole(values, entry[STORED]):
            return values.reshape(entry["shape"])
    raise InputError(
        f"{path} keeps its large arrays in {beside}, which is missing, damaged or from another "
        "run. Copy the two files together."
    )


def read_document(
    file: File, kinds: Sequence[str], newest: Callable[[str], int] | None = None
) -> tuple[str, int, Document]:
    """The kind, the version (up to that kind's `newest`) and the other entries of a document.

    Small arrays come back as lists.
    """
    path = Path(os.fspath(file))
    with InputFile(path).stream() as stream:
        content = stream.read()
    try:
        document = json.loads(
            content,
            object_hook=lambda entry: _stored_array(path, entry) if STORED in entry else entry,
        )
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}. Mend it or write it again.") from None
    kind = document.pop("kind", None) if isinstance(document, dict) else None
    if kind is None or kind not in kinds:
        raise InputError(
            f"{path} is of kind {kind!r}, where {' or '.join(map(repr, kinds))} is needed. Check "
            "which file was given."
        )
    version = document.pop("format_version", None)
    if newest and not (isinstance(version, int) and 1 <= version <= newest(kind)):
        raise InputError(
            f"{path} has format_version {version!r}, and famrisk {__version__} reads up to "
            f"version {newest(kind)}. Upgrade famrisk, or mend the entry."
        )
    document.pop("famrisk_version", None)
    return kind, version, document


@contextmanager
def interpreting(file: File) -> Iterator[None]:
    """Turn the faults of a damaged or hand-written document into a message."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{file} lacks the entry {error}. See docs/formats.md.") from None
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        raise InputError(f"{file} has a malformed entry: {error}. See docs/formats.md.") from None
