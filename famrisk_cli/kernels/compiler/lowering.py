"""The numba types and LLVM instructions behind `vectors.py`. Imported only to compile."""

import operator
from collections.abc import Callable
from functools import wraps
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.imputils import lower_constant
from numba.extending import lower_builtin, models, register_model, type_callable, typeof_impl

from famrisk_cli.kernels.compiler.jit import CHECK_BOUNDS, Lanes
from famrisk_cli.kernels.compiler.vectors import (
    count_up,
    doubles,
    equal_lanes,
    load,
    load_word,
    load_words,
    pick,
    picks_quickly,
    popcount,
    prefetch,
    read_count,
    store,
    total,
    trailing_zeros,
    up_to,
    width,
    yield_core,
    zeros,
)

I32, I64 = ir.IntType(32), ir.IntType(64)


class LanesType(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Lanes({count})")


class VectorType(types.Type):
    def __init__(self, element: Any, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(f"Vector({element}, {count})")


register_model(LanesType)(models.OpaqueModel)
typeof_impl.register(Lanes)(lambda lanes, context: LanesType(int(lanes)))
lower_constant(LanesType)(lambda context, builder, kind, lanes: context.get_dummy_value())


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        element = manager.lookup(kind.element).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def _define(name: Any, result: Callable[..., Any], first: Any = types.Any) -> Callable[..., Any]:
    """Give `name` its result type, a function of its arguments' types, and the decorated code."""

    @wraps(result)
    def typer(*args: Any) -> Any:
        return result(*args) if first is types.Any or isinstance(args[0], first) else None

    type_callable(name)(lambda context: typer)
    return lower_builtin(name, first, types.VarArg(types.Any))


def _address(
    context: Any, builder: Any, sig: Any, args: Any, pointee: Any, check: bool = CHECK_BOUNDS
) -> Any:
    array = context.make_array(sig.args[0])(context, builder, args[0])
    at = context.cast(builder, args[1], sig.args[1], types.intp)
    if check:
        start, size = builder.mul(at, array.itemsize), builder.mul(array.nitems, array.itemsize)
        last_start = builder.sub(size, I64(context.get_abi_sizeof(pointee)))
        outside = builder.icmp_signed("<", at, I64(0)), builder.icmp_signed(">", start, last_start)
        with builder.if_then(builder.or_(*outside)):
            context.call_conv.return_user_exc(builder, IndexError, ("vector is out of bounds",))
    return builder.bitcast(builder.gep(array.data, [at]), pointee.as_pointer())


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(builder.module.declare_intrinsic(name, fnty=kind), values)


def _suffix(kind: Any) -> str:
    """How LLVM spells a type in the name of an intrinsic."""
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{kind.element.intrinsic_name}"
    return kind.intrinsic_name


@_define(width, lambda lanes: types.int64)
def _width(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return I64(sig.args[0].count)


@_define(load, lambda array, at, lanes: VectorType(array.dtype, lanes.count))
@_define(load_words, lambda array, at, lanes: VectorType(types.uint64, lanes.count))
@_define(load_word, lambda array, at: types.uint64)
def _load(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    kind = context.get_value_type(sig.return_type)
    return builder.load(_address(context, builder, sig, args, kind), align=1, typ=kind)


@_define(store, lambda array, at, value: types.none)
def _store(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    builder.store(args[2], _address(context, builder, sig, args, args[2].type), align=1)
    return context.get_dummy_value()


@_define(prefetch, lambda array, at: types.none)
def _prefetch(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    address = _address(context, builder, sig, args, ir.IntType(8), check=False)
    for_reading, into_second_level, as_data = I32(0), I32(2), I32(1)
    _call(
        builder, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, into_second_level, as_data
    )
    return context.get_dummy_value()


@_define(count_up, lambda counters, at: types.int64)
def _count_up(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return builder.atomic_rmw("add", _address(context, builder, sig, args, I64), I64(1), "acq_rel")


@_define(read_count, lambda counters, at: types.int64)
def _read_count(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return builder.load_atomic(_address(context, builder, sig, args, I64), "acquire", 8, typ=I64)


type_callable(yield_core)(lambda context: lambda: types.none)


@lower_builtin(yield_core)
def _yield_core(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    _call(builder, "sched_yield", I32)
    return context.get_dummy_value()


@_define(zeros, lambda array, lanes: VectorType(array.dtype, lanes.count))
def _zeros(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return ir.Constant(context.get_value_type(sig.return_type), None)


@_define(doubles, lambda vector: VectorType(types.float64, vector.count))
def _doubles(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return builder.sitofp(args[0], context.get_value_type(sig.return_type))


@_define(pick, lambda low, high, places: low)
def _pick(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    low, high, places = args
    if picks_quickly():
        return _call(builder, "llvm.x86.avx512.vpermi2var.d.512", low.type, low, places, high)
    picked = low
    both = builder.shuffle_vector(low, high, ir.Constant(ir.VectorType(I32, 32), [*range(32)]))
    for lane in map(I32, range(16)):
        place = builder.and_(builder.extract_element(places, lane), I32(31))
        picked = builder.insert_element(picked, builder.extract_element(both, place), lane)
    return picked


@_define(total, lambda vector: vector.element)
def _total(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    add = builder.fadd if isinstance(sig.return_type, types.Float) else builder.add
    terms = [builder.extract_element(args[0], I32(lane)) for lane in range(sig.args[0].count)]
    while len(terms) > 1:
        terms = [*terms[2:], add(terms[0], terms[1])]
    return terms[0]


def _spread(builder: Any, scalar: Any, like: Any) -> Any:
    first = builder.insert_element(ir.Constant(like.type, None), scalar, I32(0))
    everywhere = ir.Constant(ir.VectorType(I32, like.type.count), None)
    return builder.shuffle_vector(first, first, everywhere)


@_define(equal_lanes, lambda vector, value: types.uint64)
def _equal_lanes(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    value = context.cast(builder, args[1], sig.args[1], sig.args[0].element)
    are_equal = builder.icmp_unsigned("==", args[0], _spread(builder, value, args[0]))
    return builder.zext(builder.bitcast(are_equal, ir.IntType(sig.args[0].count)), I64)


@_define(up_to, lambda vector, limit: vector)
def _up_to(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    limit = context.cast(builder, args[1], sig.args[1], sig.args[0].element)
    is_kept = builder.fcmp_ordered("<=", args[0], _spread(builder, limit, args[0]))
    return builder.select(is_kept, args[0], ir.Constant(args[0].type, None))


@_define(popcount, lambda bits: bits)
def _popcount(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return _call(builder, f"llvm.ctpop.{_suffix(args[0].type)}", args[0].type, args[0])


@_define(trailing_zeros, lambda bits: types.int64)
def _trailing_zeros(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return context.cast(builder, builder.cttz(args[0], ir.IntType(1)(0)), sig.args[0], types.int64)


@_define(operator.invert, lambda vector: vector, VectorType)
def _invert(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return builder.not_(args[0])


def _define_operator(name: str, on_integers: str, on_floats: str = "") -> None:
    def apply(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        (left, right), (kind, right_kind) = args, sig.args
        if not isinstance(right_kind, VectorType):
            right = _spread(builder, context.cast(builder, right, right_kind, kind.element), left)
        if isinstance(kind.element, types.Float):
            return getattr(builder, on_floats)(left, right, flags=("contract",))
        return getattr(builder, on_integers)(left, right)

    for spelling in (name, f"i{name}"):
        _define(getattr(operator, f"__{spelling}__"), lambda left, right: left, VectorType)(apply)


_define_operator("add", "add", "fadd")
_define_operator("sub", "sub", "fsub")
_define_operator("mul", "mul", "fmul")
_define_operator("truediv", "", "fdiv")
_define_operator("and", "and_")
_define_operator("or", "or_")
_define_operator("xor", "xor")
_define_operator("lshift", "shl")
_define_operator("rshift", "lshr")
