"""`famrisk score`."""

from functools import partial, reduce

import numpy as np
import pyarrow as pa

from famrisk_cli.commands.scoring import Scored, Scorer, open_for_scoring
from famrisk_cli.data.arrays import Floats, take, text, word
from famrisk_cli.data.reference import MIN_OBSERVED, has_too_little_data
from famrisk_cli.data.samples import Samples
from famrisk_cli.data.variants import Variants
from famrisk_cli.data.weights import Reason
from famrisk_cli.errors import InputError, PartialFailure
from famrisk_cli.formats.documents import file_digest
from famrisk_cli.messages import note, some, warn
from famrisk_cli.methods.scoring.outcome import MatchReport
from famrisk_cli.models.codec import store
from famrisk_cli.models.provenance import SCORE, Origin
from famrisk_cli.models.references import ADJUSTED_ENDINGS, read_references
from famrisk_cli.models.withheld import withheld_columns
from famrisk_cli.options.score import ScoreOptions
from famrisk_cli.resources import run_each
from famrisk_cli.runtime.run import Run


def _match_row(score: Scored) -> dict[str, object]:
    report = score.report
    return {
        "score": score.name,
        "file": score.source,
        "status": "failed" if score.fault else "ok",
        "weights": report.used + len(report.dropped.reason) if report else 0,
        "used": report.used if report else 0,
        "overlap": report.overlap if report else np.nan,
        "weight_share": report.weight_share if report else np.nan,
        "flipped": np.count_nonzero(report.plan.flipped & report.kept) if report else 0,
        "ambiguous_kept": np.count_nonzero(report.plan.palindromic & report.kept) if report else 0,
        "not_used": (report and report.reasons()) or None,
        "largest_missing": (report and ", ".join(report.largest_missing())) or None,
        "message": score.fault,
        "variance_share": report.variance_share if report else np.nan,
    }


def _write_matching(run: Run, scores: list[Scored]) -> None:
    rows = [_match_row(score) for score in scores]
    run.write_table("match", {name: [row[name] for row in rows] for name in rows[0]})
    reports: list[MatchReport] = [score.report for score in scores if score.report]
    dropped = [report.dropped for report in reports]
    variants = Variants.concatenate([each.variants for each in dropped])
    reasons = text(reason.name.lower() for reason in Reason)
    names = [pa.repeat(word(each.plan.name), len(each.dropped.reason)) for each in reports]
    run.write_table(
        "dropped",
        {
            "score": pa.concat_arrays(names),
            **variants.columns(),
            "weight": np.concatenate([each.weight for each in dropped]),
            "reason": take(reasons, np.concatenate([each.reason for each in dropped])),
        },
    )


def _write_withheld(run: Run, samples: Samples, scores: list[Scored]) -> dict[str, Floats]:
    """List those with too little data, and return the sums to write."""
    sums = {each.name: each.sums for each in scores if each.sums is not None}
    observed = {each.name: each.observed for each in scores if each.observed is not None}
    run.write_table("withheld", withheld_columns(samples, sums, observed))
    lacking = {
        name: flags for name, own in observed.items() if (flags := has_too_little_data(own)).any()
    }
    if lacking:
        people = np.flatnonzero(reduce(np.logical_or, lacking.values()))
        warn(
            f"{len(people):,} people ({some(samples.labels(people[:3]))}) have calls for under "
            f"{MIN_OBSERVED:.0%} of the variance of {some([*lacking])}, so they get no z-score, "
            "percentile or risk from it."
        )
    if run.is_printed:
        # No list goes down a pipe with the sums.
        sums |= {name: np.where(flags, np.nan, sums[name]) for name, flags in lacking.items()}
    return sums


def _write_scores(run: Run, options: ScoreOptions, samples: Samples, scores: list[Scored]) -> None:
    tables = {"scores": _write_withheld(run, samples, scores)}
    has_scales = all(each.reference and each.reference.scale for each in scores)
    if options.standardise or options.pcs is not None or has_scales:
        from famrisk_cli.commands.z_scores import adjust

        scores, adjusted = adjust(run, options, samples, scores)
        tables["adjusted"] = dict(adjusted)
    references = {"references": [each.reference for each in scores]}

    def write_tables() -> None:
        for what, columns in tables.items():
            run.write_table(what, {**samples.columns(), **columns})

    # The files are listed in the order in which they are first named.
    for what in tables:
        run.outputs.path(f"{what}.{options.format}")
    _, path = run_each(
        write_tables, partial(store, run.outputs, "reference", "reference", references)
    )
    digest = file_digest(path)
    for what, columns in tables.items():
        origins = {
            each.name + ending: Origin(
                SCORE, each.training_ids, score=each.name, reference_sha256=digest
            )
            for each in scores
            for ending in (ADJUSTED_ENDINGS if what == "adjusted" else [""])
        }
        run.state_origins(what, samples, columns, origins)


def _sound(scores: list[Scored]) -> list[Scored]:
    sound = [score for score in scores if not score.fault]
    if not sound:
        others = f" The other {len(scores) - 1} scores failed too." if len(scores) > 1 else ""
        raise InputError(scores[0].message + others)
    return sound


def score(options: ScoreOptions, run: Run) -> None:
    references = None if options.reference is None else read_references(options.reference)
    matrix = open_for_scoring(options)
    scorer = Scorer(matrix, references, options.ambiguous, options.min_overlap, options.male_x)
    scores = scorer.match_files(options)
    if options.dry_run and any(each.report for each in scores):
        note("Dry run: no genotypes are read.")
        sound = [each for each in scores if not each.fault]
    else:
        _sound(scores)
        scores = scorer.sum(scores, run.parts)
        sound = _sound(scores)
        _write_scores(run, options, matrix.samples, sound)
    for each in sound:
        scorer.describe(each)
    _write_matching(run, scores)
    if failed := [each for each in scores if each.fault]:
        summary = f"{len(failed)} of {len(scores)} scores failed; the match table lists them."
        run.fail_after_writing(PartialFailure(f"{summary} {failed[0].message}"))
