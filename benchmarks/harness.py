"""Whole-process timing, side by side, and the table of results."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

THREADS = 2
FAMRISK = str(Path(sys.executable).with_name("famrisk"))
# Peers that need an environment of their own; docs/benchmarks.md says how to install them.
PEER_PYTHON = os.environ.get("FAMRISK_PEER_PYTHON", sys.executable)
RSCRIPT = os.environ.get("FAMRISK_RSCRIPT", "Rscript")


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str


@dataclass(frozen=True)
class Row:
    """One measured figure. `met` is None where there is no target."""

    what: str
    measured: str
    target: str = ""
    met: bool | None = None


def _time_once(command: list[str], environment: dict[str, str]) -> Timing:
    # GNU time forks from a small process; a child of this one would inherit its peak memory.
    with tempfile.NamedTemporaryFile("r") as usage:
        timed = ["/usr/bin/time", "-f", "%U %S %M", "-o", usage.name, *command]
        started = time.perf_counter()
        done = subprocess.run(timed, env=environment, capture_output=True, text=True)
        seconds = time.perf_counter() - started
        if done.returncode:
            raise RuntimeError(f"{shlex.join(command)} failed:\n{done.stdout}{done.stderr}")
        user, system, kilobytes = map(float, usage.read().split())
    return Timing(seconds, user + system, kilobytes / 1024, done.stdout + done.stderr)


def measure(*command: object, repeats: int = 1, **variables: str) -> Timing:
    """The quickest of some runs of a command, with the OPENBLAS variables unset."""
    environment = {key: value for key, value in os.environ.items() if "OPENBLAS" not in key}
    words = [str(word) for word in command]
    runs = [_time_once(words, environment | variables) for _ in range(repeats)]
    return min(runs, key=lambda run: run.seconds)


def famrisk(*arguments: object, repeats: int = 2, **variables: str) -> Timing:
    """By default twice, so that one run finds the kernels compiled and the files cached."""
    return measure(FAMRISK, *arguments, "--threads", THREADS, repeats=repeats, **variables)


def faster(what: str, ours: float, peer: str, theirs: float, times: float) -> Row:
    measured = f"{ours:.2f} s; {peer} {theirs:.2f} s: {theirs / ours:.1f}x faster"
    return Row(what, measured, f"at least {times:g}x", theirs / ours >= times)


def within(what: str, ours: float, baseline: str, theirs: float, times: float) -> Row:
    measured = f"{ours:.2f} s; {baseline} {theirs:.2f} s: {ours / theirs:.2f}x the time"
    return Row(what, measured, f"at most {times:g}x", ours / theirs <= times)


def at_most(what: str, value: float, limit: float, unit: str) -> Row:
    return Row(what, f"{value:.4g} {unit}", f"at most {limit:.4g} {unit}", value <= limit)
