"""Where compiled kernels are kept between runs."""

import hashlib
import os
import re
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from famrisk_cli.messages import warn

COMPILER = Path(__file__).parent
DIGEST_BYTES = 32
KERNEL_IMPORT = rb"\nfrom famrisk_cli\.kernels\.(?!compiler)(\w+) import"


def _is_private(status: os.stat_result) -> bool:
    """Whether nobody else, apart from root, can write to a file or folder."""
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


@cache
def _private_folder(chosen: Path) -> Path | None:
    """The chosen folder or, if others can write to it, one of our own inside it."""
    with suppress(OSError):
        for folder in (chosen, chosen / f"user-{os.geteuid()}"):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if _is_private(folder.stat()):
                return folder
        warn(
            f"Other users can write to {folder}, so compiled code is not kept there and every run "
            "compiles. Set FAMRISK_CACHE_DIR to a folder that only you can write to."
        )
    return None


def cache_folder() -> Path | None:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return _private_folder(Path(os.environ.get("FAMRISK_CACHE_DIR") or Path(caches, "famrisk")))


@cache
def _compiler_modules() -> list[Path]:
    return sorted(COMPILER.glob("*.py"))


@cache
def _source(module: Path) -> tuple[bytes, list[Path]]:
    """A module's hash, and the kernel modules that it imports."""
    source = module.read_bytes()
    names = dict.fromkeys(re.findall(KERNEL_IMPORT, source))
    return hashlib.sha256(source).digest(), [COMPILER.with_name(f"{n.decode()}.py") for n in names]


@cache
def _source_digest(module: Path) -> str:
    """A hash of a kernel's module, the compiler, and the kernel modules that these import."""
    paths = [module, *_compiler_modules()]
    for path in paths:
        paths += [imported for imported in _source(path)[1] if imported not in paths]
    return hashlib.sha256(b"".join(_source(path)[0] for path in paths)).hexdigest()


@cache
def installed_versions() -> list[str]:
    """The names of the compilers' metadata folders. `importlib.metadata` is slow to import."""
    specs = [find_spec("numba"), find_spec("llvmlite")]
    packages = [Path(spec.origin).parent for spec in specs if spec and spec.origin]
    return sorted(found.name for path in packages for found in path.parent.glob(f"{path.name}-*"))


def cache_key(function: Callable[..., None], *details: Any) -> str:
    """A file name that changes with anything that the machine code depends on."""
    source = _source_digest(Path(function.__code__.co_filename))
    everything = repr((source, installed_versions(), details))
    return f"{function.__name__}-{hashlib.sha256(everything.encode()).hexdigest()[:32]}"


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def read_code(key: str) -> bytes | None:
    """The stored code, if it is intact, was stored under this key and is safe from other users."""
    if folder := cache_folder():
        with suppress(OSError), open(folder / key, "rb") as file:
            if _is_private(os.fstat(file.fileno())):
                digest, code = file.read(DIGEST_BYTES), file.read()
                return code if digest == _digest(key, code) else None
    return None


def store_code(key: str, code: bytes) -> None:
    """Store by one rename, so that runs may race. With no writable cache, every run compiles."""
    if folder := cache_folder():
        with suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                unfinished = Path(scratch, key)
                unfinished.write_bytes(_digest(key, code) + code)
                unfinished.chmod(0o644)
                unfinished.replace(folder / key)
