"""`cast`, `bitcast`, `rint` and `round`."""

from __future__ import annotations

from simtemu.errors import InvalidType, NotSupported
from simtemu.frontend.builder import Builder
from simtemu.frontend.simt.catalogue import SimtFunction
from simtemu.frontend.simt.table import operand, simt_table
from simtemu.frontend.terms import ScalarTerm, Term, as_instance, as_number, describe, scalar
from simtemu.ir.conversions import SCALAR_CASTS, advice, mode_name
from simtemu.ir.enums import RoundMode
from simtemu.ir.types import FP32, INT64, DType
from simtemu.numerics import operations as ops

FUNCTIONS = simt_table()


@FUNCTIONS.add("cast")
def _cast(b: Builder, _: SimtFunction, value: Term, dtype: Term, mode: Term) -> ScalarTerm:
    number = as_number(value, "the value of pl.simt.cast()")
    dtype = as_instance(dtype, DType, "the second argument of pl.simt.cast()")
    mode = as_instance(mode, RoundMode, "`mode`")
    name = mode_name(mode)
    if name not in SCALAR_CASTS.get((number.dtype, dtype), ()):
        raise NotSupported(
            f"pl.simt.cast() does not support {number.dtype} to {dtype} with {mode.name}",
            advice(number.dtype, dtype, SCALAR_CASTS),
        )
    return scalar(b.apply(ops.CAST, dtype, b.value(number), b.ctrl(), written=True, dtype=dtype, mode=name))


@FUNCTIONS.add("bitcast")
def _bitcast(b: Builder, operation: SimtFunction, value: Term, dtype: Term) -> ScalarTerm:
    number = as_number(value, "the value of pl.simt.bitcast()")
    dtype = as_instance(dtype, DType, "the second argument of pl.simt.bitcast()")
    message = f"pl.simt.bitcast() does not support {number.dtype} to {dtype}"
    if number.dtype.bits != dtype.bits:
        raise InvalidType(f"{message}: their widths differ", "convert with pl.simt.cast first")
    if number.dtype.is_float == dtype.is_float or not {number.dtype, dtype} <= set(operation.dtypes):
        raise NotSupported(
            message, "it goes between a float and an integer; between integers, use pl.simt.cast"
        )
    return scalar(b.apply(ops.BITCAST, dtype, b.value(number), written=True, dtype=dtype))


@FUNCTIONS.add("rint", "round")
def _whole(b: Builder, operation: SimtFunction, value: Term, dtype: Term) -> ScalarTerm:
    x, mode = operand(b, operation, value), operation.name.upper()
    if dtype is None or dtype is x.dtype:
        return scalar(b.apply(ops.TO_WHOLE, x.dtype, x, written=True, mode=mode))
    if dtype is not INT64 or x.dtype is not FP32:
        message = f"pl.simt.{operation.name}() does not support {x.dtype} with dtype={describe(dtype)}"
        raise NotSupported(message, "only FP32 can change type, to pl.DT_INT64")
    return scalar(b.apply(ops.CONVERT, INT64, x, written=True, dtype=INT64, mode=mode))
