"""Text that would be taken for a formula or a comment: written behind an apostrophe, read back."""

import numpy as np

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import Text, holds_any, text_bytes

# A sign needs a call, a link or a reference to do harm: -12 and - are an ID and an allele.
FORMULA = r"('*(?:[=@#]|[+-](?s:.*)[(|!]))"


def _any_starts_with(cells: Text, marks: bytes) -> bool:
    if not holds_any(cells, marks):
        return False
    offsets, characters = text_bytes(cells)
    initials = np.zeros(256, bool)
    initials[list(marks)] = True
    return bool(initials.take(characters.take(offsets[:-1], mode="clip")).any())


def disarmed(cells: Text) -> Text:
    if not _any_starts_with(cells, b"'=@#+-"):
        return cells
    return pc.replace_substring_regex(cells, f"^{FORMULA}", r"'\1")


def restored(cells: Text) -> Text:
    """The inverse of `disarmed`."""
    if not _any_starts_with(cells, b"'"):
        return cells
    return pc.replace_substring_regex(cells, f"^'{FORMULA}", r"\1")
