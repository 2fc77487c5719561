"""The `famrisk` program: signals, errors and exit codes."""

import atexit
import gc
import os
import resource
import signal
import sys
from types import FrameType
from typing import NoReturn

from famrisk_cli.cli.terminal import say
from famrisk_cli.cli.words import plain_values, run_with
from famrisk_cli.errors import FamriskError
from famrisk_cli.options.commands import COMMANDS

M_ARENA_MAX = -8
CLOUD_STORES = ("pyarrow._azurefs", "pyarrow._gcsfs", "pyarrow._hdfs", "pyarrow._s3fs")


class Stopped(BaseException):
    """A signal, raised so that unfinished outputs are cleared away."""


def _stop(number: int, frame: FrameType | None) -> NoReturn:
    raise Stopped(number)


def _fail(message: str, code: int) -> NoReturn:
    say(f"Error: {message}")
    sys.exit(code)


def _spare_address_space() -> None:
    """glibc's allocator reserves 64 MB for each thread, and Arrow's 1 GB when it is first used."""
    import ctypes

    os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "64MiB")
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_ARENA_MAX, 2)


def run_words(words: list[str]) -> None:
    command = words[0] if words else ""
    if command in COMMANDS and (values := plain_values(command, words[1:])) is not None:
        run_with(command, values)
        sys.exit(0)
    from famrisk_cli.cli.app import run_app

    run_app(words)


def _run() -> None:
    # Runs hold BLAS to one thread; saying so before it loads saves starting the others.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Arrow's own allocator reserves 1 GB, and keeps freed memory that NumPy could use again.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # The default thresholds make imports spend a tenth of their time looking for cycles.
    gc.set_threshold(100_000)
    # Files are local, and Arrow's parquet does without its cloud stores if they cannot be imported.
    sys.modules.update(dict.fromkeys(CLOUD_STORES))  # type: ignore[arg-type]
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, _stop)
    address_limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    if is_limited := address_limit != resource.RLIM_INFINITY:
        _spare_address_space()
    try:
        run_words(sys.argv[1:])
    except FamriskError as error:
        _fail(str(error), error.exit_code)
    except MemoryError:
        _fail("Out of memory; nothing was written. Give the job more, or lower --memory.", 1)
    except (ImportError, OSError, RuntimeError) as error:
        # How a library or a thread fails to start when it has no room.
        if not is_limited:
            raise
        cause = str(error).strip().partition("\n")[0].partition(". ")[0]
        _fail(
            f"{cause}. `ulimit -v` allows {address_limit >> 20}M: raise it or lower --threads.",
            1,
        )
    except Stopped as stop:
        name = signal.Signals(stop.args[0]).name
        _fail(
            f"Stopped by {name}; no unfinished output was kept. Run the same command again.",
            128 + stop.args[0],
        )


def _leave(codes: list[int]) -> None:
    """Spare the interpreter taking every module apart, which is a twentieth of a short run."""
    for code in codes:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(code)


def main() -> None:
    codes: list[int] = []
    # The first to be registered is the last to run, once threads and libraries have tidied up.
    atexit.register(_leave, codes)
    try:
        _run()
    except SystemExit as ending:
        codes += [ending.code] if isinstance(ending.code, int) else []
        raise
