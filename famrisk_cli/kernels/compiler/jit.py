"""The decorators, and the way from a Python call to machine code."""

import os
import struct
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, TypeVar, cast

import numpy as np

from famrisk_cli.kernels.compiler.cache import cache_key, read_code, store_code
from famrisk_cli.kernels.compiler.loader import about_host, load_entry
from famrisk_cli.resources import require_compiler

Function = TypeVar("Function", bound=Callable[..., Any])
# For each argument: int, float, (Lanes, width), (dtype, dimensions) or, for a named tuple,
# (its class, its fields' names, their signature).
Signature = tuple[Any, ...]

CHECK_BOUNDS = os.environ.get("FAMRISK_CHECK_BOUNDS") == "1"
HELPERS: list[Callable[..., Any]] = []

_loading = threading.RLock()


class Lanes(int):
    """A vector width, fixed at compile time."""


def inline(function: Function) -> Function:
    """Let kernels call this function. It stays an ordinary Python function too."""
    HELPERS.append(function)
    return function


@cache
def _target_cpu() -> tuple[str, str]:
    """This CPU's name and features. NUMBA_CPU_NAME may ask for a plainer one that it can run."""
    features, asked = about_host("HostCPUFeatures"), os.environ.get("NUMBA_CPU_NAME")
    if asked == "generic" or (asked == "haswell" and "+avx2" in features.split(",")):
        return asked, ""
    return about_host("HostCPUName"), ",".join(sorted(features.split(","), key=lambda f: f[1:]))


def has_feature(name: str) -> bool:
    return f"+{name}" in _target_cpu()[1].split(",")


@contextmanager
def _compiler() -> Iterator[Any]:
    """The code generator, with our settings in place of the user's NUMBA_ variables."""
    if "numba" not in sys.modules:
        require_compiler()
    name, features = _target_cpu()
    ours = {
        "NUMBA_CPU_NAME": name,
        "NUMBA_CPU_FEATURES": features,
        "NUMBA_BOUNDSCHECK": str(int(CHECK_BOUNDS)),
        "NUMBA_OPT": "0" if CHECK_BOUNDS else "3",
        "NUMBA_DISABLE_JIT": "0",
        "NUMBA_DISABLE_INTEL_SVML": "1",
    }
    theirs = {key: os.environ.pop(key) for key in list(os.environ) if key.startswith("NUMBA_")}
    # numba refuses a change to this one once a calling program has started numba's threads.
    if (threads := theirs.get("NUMBA_NUM_THREADS", "")).isdecimal() and int(threads):
        ours["NUMBA_NUM_THREADS"] = threads
    os.environ.update(ours)
    try:
        from famrisk_cli.kernels.compiler import codegen

        yield codegen
    finally:
        for key in ours:
            del os.environ[key]
        os.environ.update(theirs)


def _load(function: Callable[..., None], signature: Signature) -> Callable[[bytes], None]:
    if CHECK_BOUNDS:
        with _compiler() as codegen:
            return codegen.compile_checked(function, signature)
    key = cache_key(function, signature, about_host("ProcessTriple"), _target_cpu())
    if (code := read_code(key)) is None:
        with _compiler() as codegen:
            code = codegen.compile_object(function, signature, _target_cpu(), key)
        store_code(key, code)
    return load_entry(code, key)


def _marshal(arguments: tuple[Any, ...], words: list[int]) -> Signature:
    """Add the arguments to `words`, 64 bits each, and give their types."""
    signature: list[Any] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            if not argument.flags.c_contiguous:
                raise TypeError("Kernels take C-contiguous arrays.")
            signature.append((argument.dtype, argument.ndim))
            words += (argument.ctypes.data, *argument.shape)
        elif isinstance(argument, tuple):
            kind: Any = type(argument)
            signature.append((kind, kind._fields, _marshal(argument, words)))
        elif isinstance(argument, Lanes):
            signature.append((Lanes, int(argument)))
        elif isinstance(argument, (float, np.floating)):
            signature.append(float)
            words += struct.unpack("q", struct.pack("d", argument))
        else:
            signature.append(int)
            words.append(int(argument))
    return tuple(signature)


def kernel(function: Function) -> Function:
    """Compile on first use. Other kernels cannot call the result."""
    compiled: dict[Signature, Callable[[bytes], None]] = {}

    @wraps(function)
    def call(*arguments: Any) -> None:
        words: list[int] = []
        signature = _marshal(arguments, words)
        if (entry := compiled.get(signature)) is None:
            with _loading:
                entry = compiled[signature] = compiled.get(signature) or _load(function, signature)
        entry(struct.pack(f"{len(words)}q", *words))

    return cast(Function, call)
