"""What makes two runs the same job, so that one may resume the other or share its work."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from famrisk_cli.options.common import RunOptions
from famrisk_cli.options.declare import declared, expand_range, listed
from famrisk_cli.version import __version__

FILESET_ENDINGS = ("", ".bed", ".bim", ".fam", ".pgen", ".pvar", ".pvar.zst", ".psam")
# These say where and how a job runs, not what it computes.
INCIDENTAL = ("out", "threads", "memory", "quiet", "shard", "slurm", "sbatch")


def input_files(options: RunOptions) -> list[Path]:
    """The files that the options name, directly or by a prefix, a range or a folder."""
    fields = [field for field in declared(type(options)) if field.is_file and field.name != "out"]
    files = []
    for field in fields:
        endings = FILESET_ENDINGS if field.option.metavar == "PREFIX" else ("",)
        for pattern in listed(getattr(options, field.name)):
            for name in expand_range(os.fspath(pattern)):
                is_folder = os.path.isdir(name) and len(endings) == 1
                inside = sorted(Path(name).iterdir()) if is_folder else []
                files += [*inside, *(Path(name + ending) for ending in endings)]
    return [file for file in files if os.path.isfile(file)]


@dataclass(frozen=True)
class Identity:
    """`inputs` holds each file's size and time of change; `folder` is where the job ran."""

    command: str
    version: str
    options: dict[str, Any]
    inputs: dict[str, list[int]]
    folder: str

    @staticmethod
    def of(command: str, options: RunOptions) -> "Identity":
        chosen = {name: value for name, value in vars(options).items() if name not in INCIDENTAL}
        for field in declared(type(options)):
            if field.repeatable and field.name in chosen:
                chosen[field.name] = listed(chosen[field.name]) or None
        stats = {os.path.abspath(path): path.stat() for path in input_files(options)}
        inputs = {path: [stat.st_size, stat.st_mtime_ns] for path, stat in stats.items()}
        plain = json.loads(json.dumps(chosen, default=str))
        return Identity(command, __version__, plain, inputs, os.getcwd())

    def difference(self, other: "Identity") -> str | None:
        if (self.command, self.version) != (other.command, other.version):
            return f"the command: {self.command} {self.version} and {other.command} {other.version}"
        for name, value in self.options.items():
            if other.options.get(name) != value:
                return f"--{name.replace('_', '-')}: {value} and {other.options.get(name)}"
        return self.changed_input(other)

    def changed_input(self, other: "Identity") -> str | None:
        paths = self.inputs | other.inputs
        changed = (path for path in paths if self.inputs.get(path) != other.inputs.get(path))
        return next((f"the size or date of {path}" for path in changed), None)
