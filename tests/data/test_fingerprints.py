import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from famrisk_cli.data.arrays import text
from famrisk_cli.data.fingerprints import all_differ, fingerprints, match_distinct

# Strings that differ only past their first 128 bytes share a fingerprint.
STRINGS = st.lists(
    st.tuples(st.sampled_from(["", "1234567", "x" * 130]), st.text("aé0", max_size=3)).map("".join)
)


@given(STRINGS, STRINGS)
def test_matching_is_exact(wanted, among):
    ours, theirs = text(["skipped", *wanted])[1:], text(among)
    found = match_distinct(ours, fingerprints(ours), theirs, fingerprints(theirs))
    assert found.tolist() == [among.index(each) if each in among else -1 for each in wanted]
    assert not all_differ(fingerprints(theirs)) or len(set(among)) == len(among)


def test_similar_ids_get_different_and_even_fingerprints():
    prints = fingerprints(text(f"participant_{number:07}" for number in range(20_000)))
    assert all_differ(prints)
    counts = np.bincount((prints >> np.uint64(60)).astype(int))
    assert abs(counts - 1250).max() < 5 * 1250**0.5
