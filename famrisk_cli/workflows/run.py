"""What every command has around it: a budget, a log, and outputs that appear together."""

import os
import shlex
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from threadpoolctl import threadpool_limits

from famrisk_cli.errors import FamriskError, UsageError
from famrisk_cli.formats.documents import write_document
from famrisk_cli.formats.outputs import Columns, Outputs, write_table
from famrisk_cli.formats.people import People, read_people
from famrisk_cli.jobs import Checkpoint, Shard, State
from famrisk_cli.messages import Advance, Listener, current_listener, listening, note
from famrisk_cli.options.common import RunOptions
from famrisk_cli.options.declare import File, command_line, declared, listed
from famrisk_cli.resources import format_size, spending
from famrisk_cli.version import __version__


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


class Run:
    """A workflow's way to its files."""

    def __init__(self, command: str, options: RunOptions) -> None:
        prefix = os.fspath(options.out)
        if os.path.basename(prefix) in ("", ".", ".."):
            example = os.path.join(prefix, "results")
            raise UsageError(f"--out {prefix} is a folder. Give a prefix, such as {example}.")
        self.command = command
        self.options = options
        self.outputs = Outputs(Path(prefix))
        self.failure: FamriskError | None = None
        self.checkpoint = Checkpoint()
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
        return [compute(Shard())]

    def fail_after_writing(self, error: FamriskError) -> None:
        """Publish the outputs, and then end with this error."""
        self.failure = error

    def input_files(self) -> list[Path]:
        return [
            Path(file)
            for field in declared(type(self.options))
            if field.is_file and field.name != "out"
            for file in listed(getattr(self.options, field.name))
        ]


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
                f"Threads: {budget.threads}. Memory: {format_size(budget.memory)}. Seed: {options.seed}.",
            ]
            yield run
            log.lines += [f"Error: {run.failure}"] if run.failure else []
            log.lines.append(f"Finished in {time.perf_counter() - started:.1f} s.\n")
            run.outputs.path("log").write_text("\n".join(log.lines), errors="backslashreplace")
            run.outputs.publish(run.input_files())
            note(f"Wrote {run.outputs.prefix}.{{{','.join(run.outputs.published)}}}")
    except OSError as error:
        # Readers report their own failures, so this is the output's.
        raise FamriskError(
            f"Cannot write {run.outputs.prefix}.*: {error.strerror or error}. Nothing was written. "
            "Free some space, check the folder's permissions, or choose another --out."
        ) from error
    if run.failure:
        raise run.failure
