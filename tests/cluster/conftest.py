from types import SimpleNamespace

import pandas as pd
import pytest

import famrisk_cli

AWKWARD = """it's a "$HOME" `id` #1;"""


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """Families with three traits, in a folder whose name a shell would maul."""
    folder = tmp_path_factory.mktemp("cluster") / AWKWARD
    prefix = folder / "my cohort"
    famrisk_cli.simulate(
        out=prefix,
        design="nuclear",
        samples=601,
        variants=330,
        chromosomes=5,
        causal=20,
        h2=0.7,
        h2_snp=0.6,
        prevalence=[0.3, 0.4, 0.2],
        missing_calls=0.01,
        score_r2=0.7,
    )
    files = {what: f"{prefix}.{what}.tsv" for what in ("pheno", "covar", "weights", "pedigree")}
    traits = list(pd.read_csv(files["pheno"], sep="\t").filter(like="status"))
    return SimpleNamespace(folder=folder, bfile=str(prefix), traits=traits, **files)
