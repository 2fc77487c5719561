"""Random access to the text of a plain or BGZF-compressed file."""

import os
import struct
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import deflate
import numpy as np

from famrisk_cli.data.arrays import Integers
from famrisk_cli.errors import InputError
from famrisk_cli.formats.decoded import file_size, opened

# A block's header ends with its own size less one; its last four bytes are its text's size.
BLOCK_HEADER = struct.Struct("<4s6x6sH")
BGZF_MARKS = (b"\x1f\x8b\x08\x04", b"\x06\x00BC\x02\x00")


@dataclass(frozen=True, eq=False)
class SeekableText:
    """BGZF block b starts at byte `blocks[b]` of the file, and `starts[b]` of the text."""

    path: Path
    size: int
    blocks: Integers | None = None
    starts: Integers | None = None

    @staticmethod
    def open(path: Path) -> "SeekableText | None":
        """None for a file that is compressed in one piece."""
        size, blocks, sizes = file_size(path), [0], [0]
        with opened(path) as file:
            header = os.pread(file, BLOCK_HEADER.size, 0).ljust(BLOCK_HEADER.size)
            if BLOCK_HEADER.unpack(header)[:2] != BGZF_MARKS:
                return None if header.startswith(b"\x1f\x8b") else SeekableText(path, size)
            while (
                len(header) == BLOCK_HEADER.size and BLOCK_HEADER.unpack(header)[:2] == BGZF_MARKS
            ):
                blocks.append(blocks[-1] + BLOCK_HEADER.unpack(header)[2] + 1)
                joint = os.pread(file, 4 + BLOCK_HEADER.size, blocks[-1] - 4)
                sizes.append(min(int.from_bytes(joint[:4], "little"), 1 << 16))
                header = joint[4:]
        if blocks[-1] != size or sizes[-1]:
            raise InputError(f"{path} is truncated: it lacks BGZF's end marker. Copy it again.")
        return SeekableText(path, sum(sizes), np.array(blocks), np.cumsum(sizes))

    def read(self, file: int, start: int, stop: int, ending: bytes = b"") -> memoryview:
        """The text from `start` to `stop`, and then `ending`."""
        stop = min(stop, self.size)
        if self.blocks is None or self.starts is None:
            buffer = bytearray(stop - start + len(ending))
            os.preadv(file, [memoryview(buffer)[: stop - start]], start)
            buffer[stop - start :] = ending
            return memoryview(buffer)
        first = int(self.starts.searchsorted(start, "right")) - 1
        last = int(self.starts.searchsorted(stop))
        edges = (self.blocks[first : last + 1] - self.blocks[first]).tolist()
        packed = memoryview(os.pread(file, edges[-1], int(self.blocks[first])))
        try:
            pieces = [
                deflate.gzip_decompress(packed[a:b]) for a, b in pairwise(edges) if b - a > 28
            ]
        except (deflate.DeflateError, ValueError):
            raise InputError(
                f"{self.path} is damaged: it does not inflate. Copy it again."
            ) from None
        surplus = int(self.starts[last]) - stop
        if surplus:
            del pieces[-1][-surplus:]
        return memoryview(b"".join([*pieces, ending]))[start - int(self.starts[first]) :]
