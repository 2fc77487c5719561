"""`famrisk merge`: the sharded command again, with its heavy step taken from the parts."""

import os
from importlib import import_module

from famrisk_cli.errors import InputError
from famrisk_cli.formats.documents import interpreting
from famrisk_cli.messages import note
from famrisk_cli.options.common import RunOptions
from famrisk_cli.options.declare import declared, expand_range, listed
from famrisk_cli.options.gwas import GwasOptions
from famrisk_cli.options.merge import MergeOptions
from famrisk_cli.options.qc import QcOptions
from famrisk_cli.options.score import ScoreOptions
from famrisk_cli.options.simulate import SimulateOptions
from famrisk_cli.options.train import TrainOptions
from famrisk_cli.workflows.identity import Identity
from famrisk_cli.workflows.parts import Part, complete_set
from famrisk_cli.workflows.run import Run

SHARDED: dict[str, type[RunOptions]] = {
    "score": ScoreOptions,
    "qc": QcOptions,
    "gwas": GwasOptions,
    "train": TrainOptions,
    "simulate": SimulateOptions,
}


def _unsharded_options(job: Identity, options: MergeOptions) -> RunOptions:
    folder = "" if job.folder == os.getcwd() else job.folder
    given = dict(job.options)
    for field in declared(SHARDED[job.command]):
        if field.is_file and given.get(field.name):
            paths = [os.path.join(folder, path) for path in listed(given[field.name])]
            given[field.name] = paths if field.repeatable else paths[0]
    given |= {name: getattr(options, name) for name in ("out", "threads", "memory", "quiet")}
    return SHARDED[job.command](
        **given | ({"format": "parquet"} if options.format != "tsv" else {})
    )


def merge(options: MergeOptions, run: Run) -> None:
    prefixes = [name for given in listed(options.parts) for name in expand_range(os.fspath(given))]
    if not prefixes:
        raise InputError("No parts were given. Give every shard's --out.")
    parts = complete_set([Part.read(prefix) for prefix in prefixes])
    job = parts[0].identity
    with interpreting(f"{parts[0].prefix}.part.json"):
        run.command, run.options = job.command, _unsharded_options(job, options)
    now = Identity.of(job.command, run.options)
    if change := (job.version != now.version and "famrisk's version") or job.changed_input(now):
        raise InputError(
            f"Since the shards ran, {change} has changed. merge reads their inputs again, so leave "
            "those in place, or run the shards again."
        )
    note(f"Merging {len(parts)} parts of {job.command}.")
    run.merging = list(parts)
    getattr(import_module(f"famrisk_cli.workflows.{job.command}"), job.command)(run.options, run)
