"""The one way to compile: `@kernel` for entry points, `@inline` for their helpers.

numba compiles a kernel once for each combination of argument types. The machine code is kept as
an object file and loaded by llvmlite, so a warm run never imports numba. A kernel therefore stands
alone: it is serial, runs without the GIL, takes C-contiguous arrays, ints, floats and `Lanes`,
returns nothing, and neither allocates nor raises (so no slice assignment or array expressions).
"""

import ctypes
import hashlib
import os
import re
import struct
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np

from famrisk_cli.resources import COMPILER_BYTES, require_memory

Arguments = ParamSpec("Arguments")
Function = TypeVar("Function", bound=Callable[..., Any])
Signature = tuple[tuple[str, int], ...]

HELPERS: list[Callable[..., Any]] = []
DIGEST_BYTES = 32

_loading = threading.RLock()


class Lanes(int):
    """A vector width, fixed at compile time."""


def inline(function: Function) -> Function:
    """Let kernels call this function. It stays an ordinary Python function too."""
    HELPERS.append(function)
    return function


def cache_folder() -> Path:
    if chosen := os.environ.get("FAMRISK_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "famrisk")


@cache
def target_cpu() -> tuple[str, str]:
    """The CPU's name and features, which numba's variables override."""
    import llvmlite.binding as llvm

    if name := os.environ.get("NUMBA_CPU_NAME"):
        return name, os.environ.get("NUMBA_CPU_FEATURES", "")
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def target_machine() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name, features = target_cpu()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(name, features, opt=3, codemodel="jitdefault", jit=True)


@cache
def _source_digest(path: Path) -> str:
    """A hash of a kernel's module and of the kernel modules that it imports, however deep."""
    paths, digest = [path], hashlib.sha256()
    for each in paths:
        source = each.read_text()
        digest.update(source.encode())
        for name in re.findall(r"from famrisk_cli\.kernels\.(\w+) import", source):
            if (imported := Path(__file__).with_name(f"{name}.py")) not in paths:
                paths.append(imported)
    return digest.hexdigest()


def _cache_path(function: Callable[..., None], signature: Signature) -> Path:
    import llvmlite

    source = _source_digest(Path(function.__code__.co_filename))
    key = repr((source, signature, target_cpu(), llvmlite.__version__, os.uname().sysname))
    return cache_folder() / f"{function.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"


def _machine_code(function: Callable[..., None], signature: Signature) -> bytes:
    """From the cache if it is there and intact. One rename stores it, so runs may race."""
    path = _cache_path(function, signature)
    with suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[DIGEST_BYTES:]).digest() == stored[:DIGEST_BYTES]:
            return stored[DIGEST_BYTES:]
    if "numba" not in sys.modules:
        require_memory(COMPILER_BYTES, "A first run, which compiles its kernels,")
    from famrisk_cli.kernels.compiler import compile_kernel

    code = compile_kernel(function, signature, HELPERS, target_machine())
    # With no writable cache, every run compiles.
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            unfinished = Path(folder, path.name)
            unfinished.write_bytes(hashlib.sha256(code).digest() + code)
            unfinished.replace(path)
    return code


def _load(code: bytes) -> Any:
    import llvmlite.binding as llvm

    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    entry: Any = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(engine.get_function_address("entry"))
    entry.engine = engine  # The code lives as long as its engine.
    return entry


def _marshal(arguments: tuple[Any, ...]) -> tuple[Signature, bytes]:
    """Each argument's type, and all of them as 64-bit words: an array is an address and a shape."""
    signature, layout, words = [], "", []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            if not argument.flags.c_contiguous:
                raise TypeError("Kernels take C-contiguous arrays.")
            signature.append((argument.dtype.char, argument.ndim))
            words += [argument.ctypes.data, *argument.shape]
            layout += "q" * (1 + argument.ndim)
            continue
        is_float = isinstance(argument, float | np.floating)
        kind = ("float" if is_float else "int", 0)
        signature.append(("lanes", int(argument)) if isinstance(argument, Lanes) else kind)
        words.append(argument if is_float else int(argument))
        layout += "d" if is_float else "q"
    return tuple(signature), struct.pack(layout, *words)


def kernel(function: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """Compile on first use. Pass arguments by position; other kernels cannot call the result."""
    entries: dict[Signature, Any] = {}

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        signature, words = _marshal(args)
        if signature not in entries:
            with _loading:
                if signature not in entries:
                    entries[signature] = _load(_machine_code(function, signature))
        entries[signature](words)

    return call
