"""Numba's side of `abi.py`. Imported only when something must be compiled."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, register_jitable, type_callable

from bmodel.stdlib.native import abi, lapack
from bmodel.stdlib.native.foreign import (
    BINOMIAL_WORDS,
    LAPACK_PREFIX,
    NUMPY_PREFIX,
    broken_assumption,
)
from bmodel.stdlib.native.llvm import optimised
from bmodel.stdlib.native.unoptimised import UnoptimisedCompiler

Generator = Callable[[Any, Any, Any, Any], Any]

REALS = types.CPointer(types.float64)
INTS = types.CPointer(types.int64)
DOUBLE = ir.DoubleType()
LONG = ir.IntType(64)
FIELD_TYPES: dict[Any, Any] = {
    int: types.int64,
    abi.Reals: REALS,
    abi.Table: REALS,
    abi.IntPointer: INTS,
}
# No flag here assumes finite values: infinities and NaN carry meaning.
OPTIONS = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "_nrt": False,
    "pipeline_class": UnoptimisedCompiler,
}


def to_assembly(function: abi.Function, helpers: list[Any], entry: str) -> str:
    """Compile the function to a self-contained LLVM module that exports it as `entry`."""
    for helper in helpers:
        _register(helper)
    compiled = numba.cfunc(types.float64(REALS, INTS, types.int64), **OPTIONS)(function)
    text = str(compiled.inspect_llvm()).replace(f"@{compiled.native_name}(", f"@{entry}(")
    if not re.search(rf"^define .*@{entry}\(", text, re.MULTILINE):
        raise broken_assumption("numba", f"its code for {function.__name__} has no entry point")
    text = optimised(text, entry)
    # The wrapper can report an exception to Python, but nothing here raises one.
    text = re.sub(
        r"^declare (.*@(?:numba_gil|Py)\w+\(.*\)).*",
        r"define private \1 { unreachable }",
        text,
        flags=re.MULTILINE,
    )
    if foreign := re.findall(r"^declare .*@((?:numba|NRT|Py)\w+)", text, re.MULTILINE):
        problem = f"its code for {function.__name__} needs its runtime: {', '.join(foreign)}"
        raise broken_assumption("numba", problem)
    return text


@cache
def _register(helper: Any) -> None:
    """Let compiled code call the helper, which is inlined there."""
    reordering = {"fastmath": {"contract", "reassoc"}} if hasattr(helper, "reordered") else {}
    register_jitable(forceinline=True, **OPTIONS | reordering)(helper)


def _implements(function: Any, typer: Any) -> Callable[[Generator], Generator]:
    """Give a function of `abi` its result type, and the decorated code generator."""
    type_callable(function)(lambda _: typer)
    decorator: Callable[[Generator], Generator] = lower_builtin(function, types.VarArg(types.Any))
    return decorator


def _layout_type(layout: Any, memory: Any, job: Any) -> Any:
    kinds = layout.instance_class.__annotations__.values()
    return types.BaseTuple.from_types([FIELD_TYPES[kind] for kind in kinds], layout.instance_class)


@_implements(abi.unpack, _layout_type)
def unpack(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    _, memory, job = args
    result = signature.return_type
    fields = []
    for place, kind in enumerate(result.instance_class.__annotations__.values()):
        word = builder.load(builder.gep(job, [LONG(place)]))
        if kind is abi.Reals:
            word = builder.gep(memory, [word])
        elif kind is not int:
            word = builder.inttoptr(word, context.get_value_type(FIELD_TYPES[kind]))
        fields.append(word)
    return context.make_tuple(builder, result, fields)


@_implements(abi.shift, lambda pointer, count: pointer)
def shift(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(args[0], [args[1]])


@_implements(abi.invoke, lambda task, memory, k: types.float64)
def invoke(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    task, memory, k = args
    kind = ir.FunctionType(DOUBLE, [memory.type, LONG, LONG])
    function = builder.inttoptr(builder.load(task), kind.as_pointer())
    return builder.call(function, [memory, builder.load(builder.gep(task, [LONG(1)])), k])


@_implements(abi.multiply_panel, lambda out, panel, vector, length: types.none)
def multiply_panel(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    out, panel, vector, length = args
    lanes = ir.VectorType(DOUBLE, abi.LANES)
    columns = builder.bitcast(panel, lanes.as_pointer())
    first_lane = ir.Constant(ir.VectorType(ir.IntType(32), abi.LANES), None)
    # Four sums hide the latency of a multiply-add.
    sums = [cgutils.alloca_once_value(builder, ir.Constant(lanes, None)) for _ in range(4)]
    with cgutils.for_range_slice(builder, LONG(0), length, LONG(4)) as (start, _):
        for offset, total in enumerate(sums):
            j = builder.add(start, LONG(offset))
            weight = builder.load(builder.gep(vector, [j]))
            weight = builder.insert_element(ir.Constant(lanes, None), weight, ir.IntType(32)(0))
            weight = builder.shuffle_vector(weight, weight, first_lane)
            column = builder.load(builder.gep(columns, [j]), align=8)
            product = builder.fmul(column, weight, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
    a, b, c, d = map(builder.load, sums)
    result = builder.fadd(builder.fadd(a, b), builder.fadd(c, d))
    builder.store(result, builder.bitcast(out, lanes.as_pointer()), align=8)
    return context.get_dummy_value()


def _implement_fortran(subroutine: lapack.Fortran) -> None:
    """Pass each number by reference, and `info` last if it is LAPACK's."""
    boxes = {"c": types.int8, "i": types.int32, "d": types.float64}

    @infer_global(subroutine)
    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, args: Any, keywords: Any) -> Any:
            return types.int32(*args)

    @lower_builtin(subroutine, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = [
            arg
            if kind == "p"
            else cgutils.alloca_once_value(builder, context.cast(builder, arg, given, boxes[kind]))
            for kind, arg, given in zip(subroutine.kinds, args, signature.args, strict=True)
        ]
        info = cgutils.alloca_once_value(builder, ir.IntType(32)(0))
        if subroutine.has_info:
            pointers.append(info)
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in pointers])
        symbol = LAPACK_PREFIX + subroutine.name
        builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), pointers)
        return builder.load(info)


for _subroutine in lapack.SUBROUTINES:
    _implement_fortran(_subroutine)


def _stream_cell(builder: Any, memory: Any) -> Any:
    return builder.bitcast(builder.gep(memory, [LONG(abi.STREAM)]), LONG.as_pointer())


def _load_stream(builder: Any, memory: Any) -> Any:
    """The address of the bit generator in use."""
    return builder.load(_stream_cell(builder, memory))


@_implements(abi.swap_stream, lambda memory, address: types.int64)
def swap_stream(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    memory, address = args
    former = _load_stream(builder, memory)
    builder.store(address, _stream_cell(builder, memory))
    return former


@_implements(abi.reseed, lambda memory, key: types.none)
def reseed(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    memory, key = args
    draw = builder.fptosi(builder.load(builder.gep(memory, [LONG(abi.DRAW)])), LONG)
    seed = builder.add(builder.mul(draw, LONG(abi.GOLDEN)), key)
    generator = builder.inttoptr(_load_stream(builder, memory), LONG.as_pointer().as_pointer())
    state = builder.load(generator)
    for place, salt in enumerate(abi.STATE_SALTS):
        word = builder.xor(seed, LONG(salt))
        for bits, factor in abi.SPLITMIX_ROUNDS:
            word = builder.mul(builder.xor(word, builder.lshr(word, LONG(bits))), LONG(factor))
        builder.store(word, builder.gep(state, [LONG(place)]))
    builder.store(LONG(1), builder.gep(state, [LONG(len(abi.STATE_SALTS))]))
    return context.get_dummy_value()


def _call_numpy(builder: Any, name: str, result: Any, memory: Any, *args: Any) -> Any:
    """Call one of the C samplers that NumPy exports for extensions."""
    stream = _load_stream(builder, memory)
    kind = ir.FunctionType(result, [LONG, *(arg.type for arg in args)])
    sampler = cgutils.get_or_insert_function(builder.module, kind, NUMPY_PREFIX + name)
    return builder.call(sampler, [stream, *args])


@_implements(abi.uniform, lambda memory: types.float64)
def uniform(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _call_numpy(builder, "random_standard_uniform", DOUBLE, *args)


@_implements(abi.exponential, lambda memory: types.float64)
def exponential(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _call_numpy(builder, "random_standard_exponential", DOUBLE, *args)


@_implements(abi.gamma, lambda memory, shape: types.float64)
def gamma(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _call_numpy(builder, "random_standard_gamma", DOUBLE, *args)


@_implements(abi.poisson, lambda memory, mean: types.float64)
def poisson(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.sitofp(_call_numpy(builder, "random_poisson", LONG, *args), DOUBLE)


@_implements(abi.binomial, lambda memory, p, n: types.float64)
def binomial(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    memory, p, n = args
    # NumPy's binomial_t, zeroed so that it holds no constants from an earlier call.
    zeros = ir.Constant(ir.ArrayType(LONG, BINOMIAL_WORDS), None)
    scratch = cgutils.alloca_once_value(builder, zeros)
    count = _call_numpy(
        builder, "random_binomial", LONG, memory, p, builder.fptosi(n, LONG), scratch
    )
    return builder.sitofp(count, DOUBLE)
