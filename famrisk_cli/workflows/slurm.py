"""`--slurm N`: the shards of a job as a Slurm job array."""

import getpass
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from famrisk_cli.errors import FamriskError, InputError, UsageError
from famrisk_cli.jobs import Shard, State
from famrisk_cli.messages import note, some, warn
from famrisk_cli.options.declare import command_line, listed
from famrisk_cli.resources import MEGABYTE, parse_size
from famrisk_cli.workflows.identity import Identity
from famrisk_cli.workflows.parts import Part

ATTEMPTS = 3
LONGEST_POLL_SECONDS = 30


def _executor(options: Any, identity: Identity, folder: Path) -> Any:
    try:
        import submitit
    except ImportError:
        raise UsageError(
            "--slurm needs submitit. Install famrisk with its [slurm] extra."
        ) from None
    if not shutil.which("sbatch"):
        raise UsageError("--slurm found no sbatch on the PATH. Run it on a Slurm cluster.")
    # Slurm and submitit both read these in the path of a job's log.
    if set("%\\\n") & set(str(folder)):
        raise UsageError(
            f"Slurm cannot log to {folder}, which has a % or \\. Choose another --out."
        )
    extra: dict[str, str | bool] = {}
    for setting in listed(options.sbatch):
        key, equals, value = setting.lstrip("-").partition("=")
        if not key.replace("-", "").isalpha() or not value.isprintable():
            raise UsageError(f"--sbatch {setting!r} is not KEY=VALUE, such as partition=short.")
        extra[key] = value if equals else True
    executor = submitit.SlurmExecutor(folder / "slurm")
    executor.update_parameters(
        job_name=f"famrisk-{identity.command}",
        time=None,
        wckey=None,
        use_srun=False,
        cpus_per_task=options.threads,
        mem=options.memory and f"{parse_size(options.memory) // MEGABYTE}M",
        additional_parameters=extra,
    )
    return executor


def _wait(array: str) -> None:
    """Until the array has left the queue. submitit asks sacct, which not every cluster has."""
    pause = 0.5
    while True:
        command = ["squeue", "--noheader", f"--user={getpass.getuser()}", "--format=%F"]
        queue = subprocess.run(command, capture_output=True, text=True)
        if queue.returncode == 0 and array not in queue.stdout.split():
            return
        time.sleep(pause)
        pause = min(1.1 * pause, LONGEST_POLL_SECONDS)


def _submit_and_wait(executor: Any, commands: list[list[str]]) -> list[Any]:
    from submitit.core.utils import FailedJobError
    from submitit.helpers import CommandFunction

    tasks = [CommandFunction(command, verbose=False, cwd=os.getcwd()) for command in commands]
    try:
        jobs = executor.submit_array(tasks)
    except FailedJobError as error:
        reason = " ".join(str(error).split())
        raise UsageError(f"Slurm refused the job: {reason} Check --sbatch and --slurm.") from None
    array = jobs[0].job_id.partition("_")[0]
    note(f"Submitted {len(jobs)} shard(s) as Slurm job {array}.")
    try:
        _wait(array)
    except BaseException:
        subprocess.run(["scancel", array], capture_output=True)
        raise
    return jobs


def run_job_array(identity: Identity, options: Any, folder: Path) -> list[State]:
    """Each shard's part. Those that an interrupted run finished are not run again."""
    folder = folder.resolve()
    executor, count = _executor(options, identity, folder), options.slurm
    parts: dict[int, State] = {}

    def unfinished() -> list[int]:
        for index in set(range(1, count + 1)) - parts.keys():
            with suppress(InputError):
                part = Part.read(str(folder / str(index)))
                if part.shard == Shard(index, count) and not identity.difference(part.identity):
                    parts[index] = part
        return [index for index in range(1, count + 1) if index not in parts]

    def command(index: int) -> list[str]:
        changes = {"shard": f"{index}/{count}", "slurm": None, "sbatch": None, "quiet": True}
        shard = replace(options, out=folder / str(index), **changes)
        return [sys.executable, "-m", "famrisk_cli", identity.command, *command_line(shard)]

    jobs: list[Any] = []
    for attempt in range(ATTEMPTS + 1):
        if not (waiting := unfinished()):
            return [parts[index] for index in sorted(parts)]
        if attempt < ATTEMPTS:
            if jobs:
                warn(f"These shards failed, and are submitted again: {some(waiting)}.")
            jobs, submitted = _submit_and_wait(executor, [*map(command, waiting)]), waiting
    log = jobs[submitted.index(waiting[0])].paths.stderr
    raise FamriskError(
        f"These shards failed {ATTEMPTS} times: {some(waiting)}. See {log}. Mend the cause, such as "
        "--sbatch time=... or --memory, and run the command again: finished shards are kept."
    )
