import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from famrisk_cli.genotypes.dosages import DosageBlock
from famrisk_cli.genotypes.gram import centred_gram
from famrisk_cli.genotypes.packed import PackedBlock


@given(st.integers(1, 700), st.integers(1, 40), st.sampled_from([0, 0.002, 0.3, 1]))
def test_gram_is_that_of_the_dense_matrix(people, variants, missing):
    rng = np.random.default_rng(people)
    # The codes past the last person are arbitrary, as they may be in a mapped file.
    codes = rng.choice([0, 2, 3], (variants, -(-people // 4) * 4)).astype(np.uint8)
    codes[rng.random(codes.shape) < missing] = 1
    rows = (codes.reshape(variants, -1, 4) << np.array([0, 2, 4, 6])).sum(axis=2)
    copies = np.array([2, np.nan, 1, 0], np.float32)[codes[:, :people]]
    mean = rng.uniform(0, 2, variants)
    dense = np.nan_to_num(copies - mean[:, None])
    for block in (PackedBlock.of(rows.astype(np.uint8), people), DosageBlock(copies)):
        np.testing.assert_allclose(centred_gram(block, mean), dense @ dense.T, atol=1e-9)
