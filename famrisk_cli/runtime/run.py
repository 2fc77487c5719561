"""What every command has around it: a budget, a log, and outputs that appear together."""

import shlex
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from threadpoolctl import threadpool_limits

from famrisk_cli.data.samples import Samples
from famrisk_cli.data.variants import chromosome_set
from famrisk_cli.errors import ConvergenceError, FamriskError, UsageError
from famrisk_cli.formats.outputs import Columns, Outputs, write_table
from famrisk_cli.formats.people import People, read_people
from famrisk_cli.jobs import Checkpoint, Shard, State
from famrisk_cli.messages import (
    WARNING,
    Advance,
    Listener,
    current_listener,
    listening,
    note,
    spelling_settings,
)
from famrisk_cli.options.common import RunOptions, ShardOptions
from famrisk_cli.options.declare import File, command_line, flag_of
from famrisk_cli.resources import format_size, peak_memory, return_memory, spending
from famrisk_cli.runtime.identity import Identity, input_files
from famrisk_cli.runtime.plans import plan_memory
from famrisk_cli.runtime.scratch import STREAM, Scratch
from famrisk_cli.version import __version__

if TYPE_CHECKING:
    from famrisk_cli.models.provenance import Origin

SHARDS_FOLDER, CHECKPOINT_FOLDER = "shards", "checkpoint"
RESUMABLE = ("train",)


class Log(Listener):
    """Keeps every message for `PREFIX.log`, and passes it on."""

    def __init__(self, screen: Listener, relabel: Callable[[str], str] = str) -> None:
        self.lines: list[str] = []
        self._screen = screen
        self._relabel = relabel

    def note(self, text: str) -> None:
        self.lines.append(text)
        self._screen.note(self._relabel(text))

    def warn(self, text: str) -> None:
        self.lines.append(WARNING + text)
        self._screen.warn(self._relabel(text))

    def table(self, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        self.lines += ["\t".join(row) for row in (header, *rows)]
        self._screen.table(header, [[*map(self._relabel, row)] for row in rows])

    def progress(self, label: str, total: float | None) -> AbstractContextManager[Advance]:
        return self._screen.progress(label, total)


class _PartWritten(Exception):
    """Ends the workflow of a shard."""


def _is_split(options: Any, scratch: Scratch) -> bool:
    if options.shard is None and not options.slurm:
        return False
    if options.shard is not None:
        Shard.parse(options.shard)
        if options.slurm:
            raise UsageError("--slurm makes the shards itself. Leave out --shard or --slurm.")
    if scratch.is_used:
        raise UsageError("Shards share their inputs and outputs as files. Give a path for each.")
    for pipe in (path for path in input_files(options) if not path.is_file()):
        raise UsageError(f"{pipe} is a pipe, and shards read an input again. Save it as a file.")
    return True


class Run:
    """A workflow's way to its files."""

    def __init__(self, command: str, options: RunOptions, scratch: Scratch) -> None:
        self.command = command
        self.options = options
        self.outputs = Outputs(options.out)
        self._scratch = scratch
        self.failure: FamriskError | None = None
        self.checkpoint = Checkpoint()
        is_split = isinstance(options, ShardOptions) and _is_split(options, scratch)
        # Inputs are fingerprinted before they are read, and only where that is of use.
        self._identity = Identity.of(command, options) if is_split or command in RESUMABLE else None
        if self._identity:
            from famrisk_cli.runtime.checkpoints import SavedCheckpoint

            folder = self.outputs.workspace / CHECKPOINT_FOLDER
            self.checkpoint = SavedCheckpoint(
                folder, self._identity, getattr(options, "shard", None)
            )
        self.merging: list[State] | None = None
        self._people: dict[Path, People] = {}

    @property
    def is_printed(self) -> bool:
        """Whether only the main table is kept, and goes to standard output."""
        return self._scratch.relabelled(str(self.outputs.prefix)) == STREAM

    def people(self, file: File) -> People:
        """A table of people, read once though it may serve several options."""
        from famrisk_cli.runtime.columns import likely_columns

        path = Path(file).resolve()
        if path not in self._people:
            self._people[path] = read_people(file)
            self._people[path].table.want(likely_columns(self.options))
        return self._people[path]

    def forget_tables(self) -> None:
        """Free the tables of people, once all that is needed has been taken from them."""
        self._people.clear()
        return_memory()

    def write_table(self, what: str, columns: Columns) -> None:
        """Write `PREFIX.what.tsv` or `.parquet`."""
        # Lists are short, and may name the inputs.
        columns = {
            name: [self._scratch.relabelled(c) if isinstance(c, str) else c for c in cells]
            if isinstance(cells, list)
            else cells
            for name, cells in columns.items()
        }
        write_table(self.outputs.path(f"{what}.{self.options.format}"), columns)

    def write_with_origins(
        self, what: str, samples: Samples | None, columns: Columns, origins: Mapping[str, "Origin"]
    ) -> None:
        """Write a table, after the IDs of any `samples`, and state what its columns are."""
        self.write_table(what, {**samples.columns(), **columns} if samples else columns)
        self.state_origins(what, samples, columns, origins)

    def state_origins(
        self, what: str, samples: Samples | None, columns: Columns, origins: Mapping[str, "Origin"]
    ) -> None:
        from famrisk_cli.models.provenance import trained_on, write_origins

        passed = {
            each: each.passed_on(self.outputs, self._scratch.holds)
            for each in trained_on(origins.values())
        }
        origins = {
            name: replace(origin, training_ids=[passed[each] for each in trained_on([origin])])
            for name, origin in origins.items()
        }
        write_origins(self.outputs, what, samples, columns, origins)

    def parts(self, compute: Callable[[Shard], State]) -> list[State]:
        """The parts of the job, in order: computed here, by Slurm, or earlier, for `merge`.

        With `--shard`, this writes one part and ends the workflow.
        """
        options = self.options
        if self.merging is not None:
            return self.merging
        if not isinstance(options, ShardOptions) or not (options.shard or options.slurm):
            return [compute(Shard())]
        from famrisk_cli.runtime.parts import replay_messages, write_part

        assert self._identity
        if options.shard is None:
            from famrisk_cli.runtime.slurm import run_job_array

            parts = run_job_array(self._identity, options, self.outputs.workspace / SHARDS_FOLDER)
            replay_messages(parts)
            return list(parts)
        shard, log = Shard.parse(options.shard), Log(current_listener())
        with listening(log):
            state = compute(shard)
        write_part(self.outputs, self._identity, shard, state, log.lines)
        # The part is whole. `merge` meets any partial failure again, and reports it.
        self.failure = None
        raise _PartWritten

    def discard_saved_work(self) -> None:
        """Only a command that can resume does this, so `qc` spares a checkpoint of `train`."""
        for folder in (CHECKPOINT_FOLDER, SHARDS_FOLDER) if self._identity else ():
            shutil.rmtree(self.outputs.workspace / folder, ignore_errors=True)

    def fail_after_writing(self, error: FamriskError) -> None:
        """Publish the outputs, and then end with this error."""
        self.failure = error


@contextmanager
def _library_threads(threads: int) -> Iterator[None]:
    computing, reading = pa.cpu_count(), pa.io_thread_count()
    pa.set_cpu_count(threads)
    pa.set_io_thread_count(min(reading, max(2, threads)))
    try:
        with threadpool_limits(1, user_api="blas"):
            yield
    finally:
        pa.set_cpu_count(computing)
        pa.set_io_thread_count(reading)


@contextmanager
def running(command: str, options: RunOptions, scratch: Scratch) -> Iterator[Run]:
    started = time.perf_counter()
    run, log = Run(command, options, scratch), Log(current_listener(), scratch.relabelled)
    try:
        with (
            listening(log),
            spelling_settings(flag_of),
            chromosome_set(getattr(options, "chr_set", None)),
            run.outputs.reserved(),
            spending(options.threads, options.memory) as budget,
            _library_threads(budget.threads),
        ):
            log.lines += [
                f"famrisk {__version__}, started {time.strftime('%Y-%m-%d %H:%M:%S %z')}",
                shlex.join(["famrisk", command, *command_line(options)]),
                f"Threads: {budget.threads}. Memory: {format_size(budget.memory)}.",
            ]
            plan_memory(command, options)
            try:
                with suppress(_PartWritten):
                    yield run
            except ConvergenceError:
                # After any other error, such as too little memory, a checkpoint is still good.
                run.discard_saved_work()
                raise
            budget.plan.raise_any_refusal()
            log.lines += [f"Error: {run.failure}"] if run.failure else []
            wrote = f"Wrote {run.outputs.prefix}.{{{','.join([*run.outputs.staged, 'log'])}}}"
            seconds, peak = time.perf_counter() - started, format_size(peak_memory())
            log.lines += [wrote, f"Finished in {seconds:.1f} s. Peak memory: {peak}.\n"]
            text = scratch.relabelled("\n".join(log.lines))
            run.outputs.path("log").write_text(text, errors="backslashreplace")
            run.outputs.publish(input_files(run.options))
            run.discard_saved_work()
            if not scratch.holds(run.outputs.prefix):
                note(wrote)
    except OSError as error:
        if error.errno is None:
            raise
        # Readers report their own failures, so this is the output's.
        raise FamriskError(
            f"Cannot write {run.outputs.prefix}.*: {error.strerror or error}. Nothing was written. "
            "Free some space, check the folder's permissions, or choose another --out."
        ) from error
