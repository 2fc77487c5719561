"""Loading an object file with llvmlite's library.

Its Python bindings take a tenth of a short run to import, so the few functions that a warm run
needs are called directly. llvmlite is capped at the version whose signatures these are.
"""

import ctypes
import os
import sys
from collections.abc import Callable
from ctypes import byref, c_bool, c_char_p, c_size_t, c_void_p
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

# Optimisation level, relocation, code model, whether to print, whether for a JIT, and ABI.
MACHINE = (3, b"default", b"jitdefault", 0, 1, b"")


@cache
def _library() -> ctypes.PyDLL:
    """Calls keep the GIL, so no two run at once."""
    spec, ending = find_spec("llvmlite"), "dylib" if sys.platform == "darwin" else "so"
    assert spec and spec.origin
    library = ctypes.PyDLL(str(Path(spec.origin).parent / "binding" / f"libllvmlite.{ending}"))
    library.LLVMPY_InitializeNativeTarget()
    library.LLVMPY_InitializeNativeAsmPrinter()
    return library


def _make(name: str, *arguments: Any) -> c_void_p:
    function = _library()[f"LLVMPY_{name}"]
    function.restype = c_void_p
    if not (address := function(*arguments)):
        raise RuntimeError(f"LLVM's {name} failed.")
    return c_void_p(address)


@cache
def about_host(what: str) -> str:
    """Its ProcessTriple, HostCPUName or HostCPUFeatures."""
    _library()[f"LLVMPY_Get{what}"](byref(answer := c_char_p()))
    return (answer.value or b"").decode()


@cache
def _engine() -> c_void_p:
    """One for all kernels: making it takes longer than loading one."""
    triple, error = about_host("ProcessTriple").encode(), byref(c_char_p())
    target = _make("GetTargetFromTriple", triple, error)
    machine = _make("CreateTargetMachine", target, triple, b"", b"", *MACHINE)
    module = _make("ParseAssembly", _make("ContextCreate"), b"", error)
    # On ARM, code and data must lie close together, which llvmlite's memory manager sees to.
    is_arm = c_bool(os.uname().machine in ("arm64", "aarch64"))
    return _make("CreateMCJITCompiler", module, machine, is_arm, error)


def load_entry(code: bytes, name: str) -> Callable[[bytes], None]:
    """A function of the object file, which stays loaded for good. No other may have its name."""
    engine, object_file = _engine(), _make("CreateObjectFile", code, c_size_t(len(code)))
    _library().LLVMPY_MCJITAddObjectFile(engine, object_file)
    _library().LLVMPY_FinalizeObject(engine)
    address = _make("GetFunctionAddress", engine, name.encode()).value
    return ctypes.CFUNCTYPE(None, c_char_p)(address)
