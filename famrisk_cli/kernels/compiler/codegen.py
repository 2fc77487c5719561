"""From a Python function to machine code with one entry point, which takes words."""

import ctypes
import itertools
from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable

from famrisk_cli.kernels.compiler.jit import HELPERS, Lanes, Signature
from famrisk_cli.kernels.compiler.lowering import I64, LanesType

# Division by zero gives inf, not an exception; with no runtime, an allocation fails to compile.
FLAGS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}


def _numba_type(kind: Any) -> Any:
    if not isinstance(kind, tuple):
        return types.int64 if kind is int else types.float64
    if isinstance(kind[0], np.dtype):
        return types.Array(numba.from_dtype(kind[0]), kind[1], "C")
    if kind[0] is Lanes:
        return LanesType(kind[1])
    return types.BaseTuple.from_types([_numba_type(field) for field in kind[2]], kind[0])


def _array(context: Any, builder: Any, kind: Any, address: Any, shape: list[Any]) -> Any:
    array, element = context.make_array(kind)(context, builder), context.get_data_type(kind.dtype)
    array.data = builder.inttoptr(address, element.as_pointer())
    array.itemsize = I64(context.get_abi_sizeof(element))
    *counts, array.nitems = itertools.accumulate(reversed(shape), builder.mul, initial=I64(1))
    strides = [builder.mul(count, array.itemsize) for count in reversed(counts)]
    axes = types.UniTuple(types.intp, kind.ndim)
    array.shape = context.make_tuple(builder, axes, shape)
    array.strides = context.make_tuple(builder, axes, strides)
    return array._getvalue()


def _unmarshaller(signature: Signature) -> Any:
    """The inverse of `jit._marshal`, as an intrinsic from the words' address to the arguments."""
    arguments = types.Tuple([_numba_type(kind) for kind in signature])

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        first = builder.inttoptr(args[0], I64.as_pointer())
        words = (builder.load(builder.gep(first, [I64(at)]), align=1) for at in itertools.count())

        def value(kind: Any) -> Any:
            if isinstance(kind, LanesType):
                return context.get_dummy_value()
            if isinstance(kind, types.BaseTuple):
                return context.make_tuple(builder, kind, [value(field) for field in kind])
            word = next(words)
            if isinstance(kind, types.Array):
                return _array(context, builder, kind, word, [next(words) for _ in range(kind.ndim)])
            return builder.bitcast(word, ir.DoubleType()) if kind == types.float64 else word

        return value(arguments)

    return intrinsic(lambda typing_context, address: (arguments(address), generate))


@cache
def _register(helper: Callable[..., Any]) -> None:
    register_jitable(forceinline=True, **FLAGS)(helper)


def _entry_point(function: Callable[..., None], signature: Signature) -> Callable[[int], None]:
    numba.config.reload_config()
    for helper in (*HELPERS, function):
        _register(helper)
    unmarshal = _unmarshaller(signature)

    def entry(address: int) -> None:
        function(*unmarshal(address))

    return entry


def _require_self_contained(module: Any, name: str) -> None:
    """A symbol that only numba provides would crash the next run, which does not load numba."""
    process = ctypes.CDLL(None)
    for symbol in (*module.functions, *module.global_variables):
        is_external = symbol.is_declaration and not symbol.name.startswith("llvm.")
        if is_external and (symbol.name.startswith("Py") or not hasattr(process, symbol.name)):
            raise TypeError(f"Kernel {name} needs {symbol.name}: it may raise or allocate.")


def compile_checked(function: Callable[..., None], signature: Signature) -> Callable[[bytes], None]:
    """Code that stays with numba, which raises its IndexError. It cannot be cached."""
    jit = numba.njit(types.void(types.intp), nogil=True, no_cfunc_wrapper=True, **FLAGS)
    entry = jit(_entry_point(function, signature))
    return lambda words: entry(np.frombuffer(words, np.int64).ctypes.data)


def compile_object(
    function: Callable[..., None], signature: Signature, cpu: tuple[str, str], name: str
) -> bytes:
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(*cpu, opt=3, codemodel="jitdefault", jit=True)
    entry = numba.cfunc(types.void(types.intp), **FLAGS)(_entry_point(function, signature))
    module = llvm.parse_assembly(entry.inspect_llvm())
    module.get_function(entry.native_name).name = name
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != name:
            symbol.linkage = "internal"
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=0))
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_strip_dead_prototype_pass()
    passes.run(module, builder)
    _require_self_contained(module, function.__name__)
    return machine.emit_object(module)
