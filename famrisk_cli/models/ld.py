"""A panel's saved LD: `PREFIX.ld.json`, a table of its variants, and the windows' correlations."""

import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet

from famrisk_cli.data.arrays import Integers, to_numpy, whole
from famrisk_cli.data.privacy import MIN_GROUP
from famrisk_cli.data.variants import Variants
from famrisk_cli.errors import InputError
from famrisk_cli.formats.documents import file_digest, interpreting
from famrisk_cli.formats.outputs import Outputs, write_table
from famrisk_cli.genotypes.ld import LdPanel
from famrisk_cli.genotypes.ld_blocks import LdBlocks
from famrisk_cli.models.codec import Codec, load, store
from famrisk_cli.models.schema import COUNT, FLAG, TEXT, array, record
from famrisk_cli.options.declare import File
from famrisk_cli.resources import parallel_map, require_memory

STORED = np.dtype("<i2")
# A window has about as many correlations as this many people have calls in it, or more.
MIN_PEOPLE_TO_SHARE = 10_000
BYTES_PER_VARIANT = 120

CODEC = Codec(
    record(
        dict,
        people=COUNT,
        personal=FLAG,
        variants_sha256=TEXT,
        edges=array(1, int),
        windows=array(2, int),
        crc32=array(1, int),
    )
)


def is_personal(panel: LdPanel) -> bool:
    copies = np.rint(2 * panel.people * np.minimum(panel.frequency, 1 - panel.frequency))
    return panel.people < MIN_PEOPLE_TO_SHARE or bool(copies.min() < MIN_GROUP)


def append_triangles(path: Path, triangles: Sequence[Integers]) -> list[int]:
    """Gives their checksums."""
    starts = np.cumsum([path.stat().st_size, *(STORED.itemsize * len(each) for each in triangles)])

    def write(at: int) -> int:
        with path.open("r+b") as file:
            file.seek(starts[at])
            file.write(triangles[at].astype(STORED, copy=False).data)
        return zlib.crc32(triangles[at].data)

    return parallel_map(write, range(len(triangles)))


def store_ld(outputs: Outputs, panel: LdPanel, checksums: Integers) -> None:
    """Everything but `PREFIX.ld.bin`, which `append_triangles` has filled."""
    path, blocks = outputs.path("ld.variants.parquet"), panel.blocks
    numbers = {"effect_freq": panel.frequency, "variance": panel.variance}
    write_table(path, panel.variants.columns() | numbers | {"crossing": blocks.crossing})
    about = {"people": panel.people, "personal": is_personal(panel)}
    layout = {"edges": blocks.edges, "windows": blocks.windows, "crc32": checksums}
    store(outputs, "ld", "ld", about | {"variants_sha256": file_digest(path)} | layout)


def _damaged(file: File, path: Path) -> InputError:
    return InputError(
        f"{file} needs {path}, which is missing, unreadable, damaged or from another run. Copy "
        "all the files of famrisk ld together, or run it again."
    )


def _read_variants(file: File, path: Path, stored: dict[str, Any]) -> tuple[Variants, list[Any]]:
    if not os.access(path, os.R_OK) or file_digest(path) != stored["variants_sha256"]:
        raise _damaged(file, path)
    with pyarrow.OSFile(os.fsencode(path)) as opened, pyarrow.parquet.ParquetFile(opened) as table:
        require_memory(BYTES_PER_VARIANT * table.metadata.num_rows, f"Reading {file}")
        id, chrom, pos, allele, other, *numbers = map(whole, table.read().columns)
    return Variants.of(id, chrom, to_numpy(pos), allele, other), [*map(to_numpy, numbers)]


def load_ld(file: File) -> LdPanel:
    stored, document = load(file, "ld"), Path(os.fspath(file))
    table, path = document.with_suffix(".variants.parquet"), document.with_suffix(".bin")
    variants, (frequency, variance, crossing) = _read_variants(file, table, stored)
    with interpreting(file):
        blocks = LdBlocks(stored["edges"], stored["windows"], crossing)
        if not blocks.cover(len(variants)) or len(stored["crc32"]) != len(blocks):
            raise ValueError("the blocks do not cover the variants")
        if not stored["people"]:
            raise ValueError("people is 0")
    starts = np.append(0, np.cumsum(blocks.pairs))
    if not os.access(path, os.R_OK) or path.stat().st_size != STORED.itemsize * starts[-1]:
        raise _damaged(file, path)

    def triangles(numbers: Integers) -> list[Integers]:
        # Mapped anew each time, so that the pages are given back with the batch.
        mapped = np.asarray(np.memmap(path, STORED, "r")) if starts[-1] else np.empty(0, STORED)
        found = [mapped[starts[number] : starts[number + 1]] for number in numbers]
        if parallel_map(lambda each: zlib.crc32(each.data), found) != [*stored["crc32"][numbers]]:
            raise _damaged(file, path)
        return found

    return LdPanel(str(file), variants, stored["people"], frequency, variance, blocks, triangles)
