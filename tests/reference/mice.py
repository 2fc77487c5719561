"""The mice of gemma-doc as a fileset that plink2 reads too."""

import gzip

import numpy as np
import pandas as pd


def unpack_mice(source, folder):
    """The prefix, and a table of their six traits. plink2 skips negative positions."""
    prefix = folder / "mice"
    (folder / "mice.bed").write_bytes(
        gzip.decompress((source / "mouse_hs1940.bed.gz").read_bytes())
    )
    bim, fam = (
        pd.read_csv(source / f"mouse_hs1940.{kind}.gz", sep=r"\s+", header=None, dtype=str)
        for kind in ("bim", "fam")
    )
    bim[3] = np.arange(1, len(bim) + 1)
    bim.to_csv(f"{prefix}.bim", sep="\t", header=False, index=False)
    fam.iloc[:, :5].assign(status=-9).to_csv(f"{prefix}.fam", sep="\t", header=False, index=False)
    traits = fam.drop(columns=[2, 3]).set_axis(["FID", "IID", "sex", *"abcdef"], axis=1)
    traits.to_csv(f"{prefix}.tsv", sep="\t", index=False, na_rep="NA")
    return prefix, folder / "mice.tsv"
