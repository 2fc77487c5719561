"""What every command has around it: a budget, a log, and outputs that appear together."""

import os
import shlex
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
from threadpoolctl import threadpool_limits

from famrisk_cli.errors import ConvergenceError, FamriskError, InputError, UsageError
from famrisk_cli.formats.documents import write_document
from famrisk_cli.formats.outputs import Columns, Outputs, write_table
from famrisk_cli.formats.people import People, read_people
from famrisk_cli.jobs import Shard, State
from famrisk_cli.messages import Advance, Listener, current_listener, listening, note
from famrisk_cli.options.common import RunOptions, ShardOptions
from famrisk_cli.options.declare import File, command_line
from famrisk_cli.resources import format_size, spending
from famrisk_cli.version import __version__
from famrisk_cli.workflows.checkpoints import SavedCheckpoint
from famrisk_cli.workflows.identity import Identity, input_files
from famrisk_cli.workflows.parts import write_part

SHARDS_FOLDER = "shards"


class Log(Listener):
    """Keeps every message for `PREFIX.log`, and passes it on."""

    def __init__(self, screen: Listener) -> None:
        self.lines: list[str] = []
        self._screen = screen

    def note(self, text: str) -> None:
        self.lines.append(text)
        self._screen.note(text)

    def table(self, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        self.lines += ["\t".join(row) for row in (header, *rows)]
        self._screen.table(header, rows)

    def progress(self, label: str, total: float | None) -> AbstractContextManager[Advance]:
        return self._screen.progress(label, total)


class _PartWritten(Exception):
    """Ends the workflow of a shard."""


class Run:
    """A workflow's way to its files."""

    def __init__(self, command: str, options: RunOptions) -> None:
        prefix = os.fspath(options.out)
        if os.path.basename(prefix) in ("", ".", ".."):
            example = os.path.join(prefix, "results")
            raise UsageError(f"--out {prefix} is a folder. Give a prefix, such as {example}.")
        if isinstance(options, ShardOptions) and options.shard is not None:
            Shard.parse(options.shard)
            if options.slurm:
                raise UsageError("--slurm makes the shards itself. Leave out --shard or --slurm.")
        self.command = command
        self.options = options
        self.outputs = Outputs(Path(prefix))
        self._identity = Identity.of(command, options)
        self.failure: FamriskError | None = None
        self.checkpoint = SavedCheckpoint(
            self.outputs.workspace / "checkpoint", self._identity, getattr(options, "shard", None)
        )
        self.merging: list[State] | None = None
        self._people: dict[Path, People] = {}

    def people(self, file: File) -> People:
        """A table of people, read once though it may serve several options."""
        path = Path(file).resolve()
        if path not in self._people:
            self._people[path] = read_people(file)
        return self._people[path]

    def write_table(self, what: str, columns: Columns) -> None:
        """Write `PREFIX.what.tsv` or `.parquet`."""
        write_table(self.outputs.path(f"{what}.{self.options.format}"), columns)

    def write_document(self, what: str, kind: str, content: Mapping[str, Any]) -> None:
        write_document(self.outputs, what, kind, content)

    def parts(self, compute: Callable[[Shard], State]) -> list[State]:
        """The parts of the job, in order: computed here, by Slurm, or earlier, for `merge`.

        With `--shard`, this writes one part and ends the workflow.
        """
        options = self.options
        if self.merging is not None:
            return self.merging
        if not isinstance(options, ShardOptions) or not (options.shard or options.slurm):
            return [compute(Shard())]
        if options.shard is None:
            from famrisk_cli.workflows.slurm import run_job_array

            return run_job_array(self._identity, options, self.outputs.workspace / SHARDS_FOLDER)
        shard = Shard.parse(options.shard)
        write_part(self.outputs, self._identity, shard, compute(shard))
        raise _PartWritten

    def fail_after_writing(self, error: FamriskError) -> None:
        """Publish the outputs, and then end with this error."""
        self.failure = error


@contextmanager
def _library_threads(threads: int) -> Iterator[None]:
    before = pa.cpu_count()
    pa.set_cpu_count(threads)
    try:
        with threadpool_limits(1, user_api="blas"):
            yield
    finally:
        pa.set_cpu_count(before)


@contextmanager
def running(command: str, options: RunOptions) -> Iterator[Run]:
    started = time.perf_counter()
    run, log = Run(command, options), Log(current_listener())
    try:
        with (
            listening(log),
            run.outputs.reserved(),
            spending(options.threads, options.memory) as budget,
            _library_threads(budget.threads),
        ):
            log.lines += [
                f"famrisk {__version__}, started {time.strftime('%Y-%m-%d %H:%M:%S %z')}",
                shlex.join(["famrisk", command, *command_line(options)]),
                f"Threads: {budget.threads}. Memory: {format_size(budget.memory)}.",
            ]
            try:
                with suppress(_PartWritten):
                    yield run
            except (InputError, UsageError, ConvergenceError):
                run.checkpoint.discard()
                raise
            log.lines += [f"Error: {run.failure}"] if run.failure else []
            log.lines.append(f"Finished in {time.perf_counter() - started:.1f} s.\n")
            run.outputs.path("log").write_text("\n".join(log.lines), errors="backslashreplace")
            run.outputs.publish(input_files(run.options))
            run.checkpoint.discard()
            shutil.rmtree(run.outputs.workspace / SHARDS_FOLDER, ignore_errors=True)
            note(f"Wrote {run.outputs.prefix}.{{{','.join(run.outputs.published)}}}")
    except OSError as error:
        # Readers report their own failures, so this is the output's.
        raise FamriskError(
            f"Cannot write {run.outputs.prefix}.*: {error.strerror or error}. Nothing was written. "
            "Free some space, check the folder's permissions, or choose another --out."
        ) from error
    if run.failure:
        raise run.failure
