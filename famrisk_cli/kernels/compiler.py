"""From a Python function to an object file with one symbol, `entry(words)`."""

import ctypes
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable
from numba.np.arrayobj import populate_array

from famrisk_cli.kernels.lowering import I64, LanesType

# Division by zero gives inf, not an exception; with no runtime, an allocation fails to compile.
FLAGS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}


def _numba_type(kind: str, size: int) -> Any:
    if kind == "lanes":
        return LanesType(size)
    scalars = {"int": types.int64, "float": types.float64}
    return scalars.get(kind) or types.Array(numba.from_dtype(np.dtype(kind)), size, "C")


def _unmarshaller(kinds: list[Any]) -> Any:
    """The inverse of `jit._marshal`, as an intrinsic that gives the tuple of arguments."""
    result = types.Tuple(kinds)

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        count = sum(1 + getattr(kind, "ndim", 0) for kind in kinds)
        words = (builder.load(builder.gep(args[0], [I64(at)]), align=1) for at in range(count))

        def argument(kind: Any) -> Any:
            word = next(words)
            if isinstance(kind, LanesType):
                return context.get_dummy_value()
            if not isinstance(kind, types.Array):
                return builder.bitcast(word, ir.DoubleType()) if kind == types.float64 else word
            array = context.make_array(kind)(context, builder)
            element = context.get_data_type(kind.dtype)
            shape = [next(words) for _ in range(kind.ndim)]
            strides = [I64(context.get_abi_sizeof(element))]
            for length in reversed(shape[1:]):
                strides.insert(0, builder.mul(strides[0], length))
            data = builder.inttoptr(word, element.as_pointer())
            populate_array(array, data, shape, strides, itemsize=strides[-1], meminfo=None)
            return array._getvalue()

        return context.make_tuple(builder, result, [argument(kind) for kind in kinds])

    return intrinsic(lambda typing_context, words: (result(words), generate))


@cache
def _register(helper: Callable[..., Any]) -> None:
    register_jitable(forceinline=True, **FLAGS)(helper)


def _require_self_contained(module: Any, name: str) -> None:
    """A symbol that only numba provides would crash the next run, which does not load numba."""
    process = ctypes.CDLL(None)
    for symbol in (*module.functions, *module.global_variables):
        is_external = symbol.is_declaration and not symbol.name.startswith("llvm.")
        if is_external and (symbol.name.startswith("Py") or not hasattr(process, symbol.name)):
            raise TypeError(f"Kernel {name} needs {symbol.name}: it may raise or allocate.")


def compile_kernel(
    function: Callable[..., None],
    signature: Iterable[tuple[str, int]],
    helpers: Iterable[Callable[..., Any]],
    machine: Any,
) -> bytes:
    for helper in (*helpers, function):
        _register(helper)
    unmarshal = _unmarshaller([_numba_type(*argument) for argument in signature])

    @numba.cfunc(types.void(types.CPointer(types.int64)), **FLAGS)
    def entry(words: Any) -> None:
        function(*unmarshal(words))

    module = llvm.parse_assembly(entry.inspect_llvm())
    module.get_function(entry.native_name).name = "entry"
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != "entry":
            symbol.linkage = "internal"
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=0))
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_strip_dead_prototype_pass()
    passes.run(module, builder)
    _require_self_contained(module, function.__name__)
    return machine.emit_object(module)
