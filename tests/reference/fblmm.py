"""FBLMM with dense matrices: a cohort of tangled families, closed-form BLUP and Gibbs samplers."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, ndtri
from scipy.stats import beta

from tests.reference.filesets import write_fileset
from tests.reference.pedigrees import random_pedigree, relationships_of, written

REGIONS = [range(10), range(8, 18), range(20, 30), range(30, 36)]
COMMON = 0.05
WEIGHTS = {
    "wss": lambda minor: 1 / (minor * (1 - minor)),
    "beta": lambda minor: beta.pdf(minor, 1, 25) ** 2,
    "flat": np.ones_like,
}


def symmetric_root(covariance):
    """Unlike the eigenvectors it is unique, so a seed gives the same draws on every CPU."""
    values, axes = np.linalg.eigh(covariance)
    return axes * np.sqrt(values.clip(0)) @ axes.T


def tangled_cohort(folder, families=8, size=40, variants=40, seed=3):
    """Inbred families with twins, half siblings and absent rows. One family is wholly held out."""
    rng = np.random.default_rng(seed)
    parts = [random_pedigree(size, seed) for seed in range(families)]
    kinship = np.zeros((families * size, families * size))
    for number, part in enumerate(parts):
        own = slice(number * size, (number + 1) * size)
        kinship[own, own] = relationships_of(part)
    table = pd.concat([part.assign(FID=f"f{k}") for k, part in enumerate(parts)], ignore_index=True)
    table["household"] = table.FID + "_" + (table.IID // 5).astype(str)
    listed = (table.IID > 1).to_numpy()
    table, kinship = table[listed].reset_index(drop=True), kinship[np.ix_(listed, listed)]
    people, homes = len(table), pd.factorize(table.household)[0]
    frequency = np.where(np.arange(variants) % 3, rng.uniform(0.1, 0.9, variants), 0.02)
    calls = rng.binomial(2, frequency, (people, variants)).astype(float)
    genetic = calls[:, [19, 37]] @ [0.7, -0.6] + calls[:, REGIONS[2]] @ rng.normal(0, 0.3, 10)
    calls[rng.random(calls.shape) < 0.005] = np.nan
    table["age"] = rng.normal(50, 10, people)
    truth = 0.03 * table.age + genetic + 0.4 * rng.normal(size=people)[homes]
    truth += 0.6 * symmetric_root(kinship) @ rng.normal(size=people)
    truth += 0.7 * rng.normal(size=people)
    new = ((np.arange(people) % 5 == 0) | (table.FID == "f0")).to_numpy()
    table["trait"] = truth.mask(new)
    table["status"] = (truth > truth.quantile(0.7)).astype(float).mask(new)
    genes = [f"chr1\t{1000 * r.start}\t{1000 * r.stop}\tg{k}\n" for k, r in enumerate(REGIONS)]
    (folder / "genes.bed").write_text("".join(genes))
    return SimpleNamespace(
        folder=folder,
        table=table,
        people=written(folder, table),
        bfile=write_fileset(folder / "cohort", calls, fid=table.FID, iid=table.IID.astype(str)),
        regions=folder / "genes.bed",
        calls=calls,
        new=new,
        truth=truth.to_numpy(),
        covariates=np.column_stack([np.ones(people), table.age]),
        similarity={"kinship": kinship, "household": 1.0 * np.equal.outer(homes, homes)},
    )


def units(cohort, scheme="wss"):
    """For each variant and region, the columns Z whose Z Z' has a mean training diagonal of 1."""
    mean = np.nanmean(cohort.calls[~cohort.new], axis=0)
    counts = np.array([(cohort.calls[~cohort.new] == copies).sum(axis=0) for copies in range(3)])
    # A new person carries a variant with under 20 carriers only if they have a call.
    is_rare = counts.sum(axis=0) - counts.max(axis=0) < 20
    is_unseen = np.isnan(cohort.calls) & np.outer(cohort.new, is_rare)
    calls = np.where(is_unseen, 2 * np.round(mean / 2), cohort.calls)
    centred, minor = np.nan_to_num(calls - mean), np.minimum(mean, 2 - mean) / 2
    weighted = centred * np.sqrt(WEIGHTS[scheme](minor))
    found = {
        "variants": [centred[:, [column]] for column in np.flatnonzero(minor >= COMMON)],
        "regions": [weighted[:, members] for members in REGIONS],
    }
    return {
        term: [z / np.sqrt((z[~cohort.new] ** 2).sum(axis=1).mean()) for z in blocks]
        for term, blocks in found.items()
    }


def covariance(cohort, variances, scheme="wss"):
    similarity = cohort.similarity | {"residual": np.eye(len(cohort.new))}
    for term, blocks in units(cohort, scheme).items():
        similarity[term] = sum(z @ z.T for z in blocks) / len(blocks)
    return sum(variance * similarity[term] for term, variance in variances.items())


def smoother(cohort, total):
    """The matrices that take training outcomes to everyone's BLUP, and to P y."""
    old, design = ~cohort.new, cohort.covariates
    inverse = np.linalg.inv(total[np.ix_(old, old)])
    gls = np.linalg.solve(design[old].T @ inverse @ design[old], design[old].T @ inverse)
    projection = inverse - inverse @ design[old] @ gls
    return design @ gls + total[:, old] @ projection, projection


def blup(cohort, variances, scheme="wss"):
    hat = smoother(cohort, covariance(cohort, variances, scheme))[0]
    return hat[cohort.new] @ cohort.truth[~cohort.new]


def restricted_likelihood(cohort, variances):
    old, total = ~cohort.new, covariance(cohort, variances)
    own, design, y = total[np.ix_(old, old)], cohort.covariates[old], cohort.truth[old]
    logs = [np.linalg.slogdet(m)[1] for m in (own, design.T @ np.linalg.solve(own, design))]
    return -(sum(logs) + y @ smoother(cohort, total)[1] @ y) / 2


def gibbs(cohort, variances, inclusion, draws=1500):
    """Spike and slab. Gives the new people's posterior means and each unit's inclusion."""
    rng, old = np.random.default_rng(0), ~cohort.new
    family = {term: variances[term] for term in ("kinship", "household", "residual")}
    hat, projection = smoother(cohort, covariance(cohort, family))
    blocks = [
        z * np.sqrt(variances[term] / len(own) / inclusion)
        for term, own in units(cohort).items()
        if term in variances
        for z in own
    ]
    columns, ends = np.hstack(blocks), np.cumsum([z.shape[1] for z in blocks])
    gram = columns[old].T @ projection @ columns[old]
    scores = columns[old].T @ projection @ cohort.truth[old]
    spans = [slice(end - z.shape[1], end) for z, end in zip(blocks, ends, strict=True)]
    roots = [np.linalg.inv(np.linalg.cholesky(gram[s, s] + np.eye(len(gram[s])))) for s in spans]
    odds = [np.log(inclusion / (1 - inclusion) * np.prod(np.diag(root))) for root in roots]
    effects, mean, chosen = np.zeros(len(gram)), np.zeros(len(gram)), np.zeros(len(spans))
    for draw in range(-100, draws):
        for unit, (span, root) in enumerate(zip(spans, roots, strict=True)):
            effects[span] = 0
            white = root @ (scores[span] - gram[span] @ effects)
            if rng.random() < expit(odds[unit] + white @ white / 2):
                effects[span] = root.T @ (white + rng.normal(size=len(white)))
                chosen[unit] += (draw >= 0) / draws
        mean += (draw >= 0) * effects / draws
    genetic = columns @ mean
    return (genetic + hat @ (cohort.truth - genetic)[old])[cohort.new], chosen


def probit_gibbs(cohort, variances, draws=4000):
    """Albert and Chib's sampler. Gives the new people's risks."""
    rng, old, new = np.random.default_rng(0), ~cohort.new, cohort.new
    prior = covariance(cohort, variances) + 100 * cohort.covariates @ cohort.covariates.T
    gain = np.linalg.solve(prior[np.ix_(old, old)] + np.eye(old.sum()), prior[old]).T
    root = symmetric_root(prior - gain @ prior[old])
    sign = 2 * cohort.table.status[old].to_numpy() - 1
    effects, risk = np.zeros(len(old)), np.zeros(new.sum())
    for draw in range(-200, draws):
        own = -sign * ndtri(rng.random(len(sign)) * ndtr(sign * effects[old]))
        effects = gain @ (effects[old] + own) + root @ rng.normal(size=len(old))
        risk += (draw >= 0) * ndtr(effects[new]) / draws
    return risk
