"""Registers in nopython code: their Numba type, boxing and unboxing, and allocation."""

from __future__ import annotations

from functools import cache, partial

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.pythonapi import _BoxContext, _UnboxContext
from numba.core.runtime import nrt
from numba.core.typing import Context
from numba.extending import NativeValue, box, models, register_model, typeof_impl, unbox
from numba.np.arrayobj import populate_array

from simtemu.asc import registers
from simtemu.asc.calls import untyped
from simtemu.asc.registers import Register
from simtemu.codegen.code import Code
from simtemu.ir.types import INT64
from simtemu.numerics.registers.masks import REGISTER_BYTES, lane_count

_HEADER_BYTES = 64


class RegisterType(types.Array):
    """The Numba type of a register. It is a kind of array, so that its lanes can be indexed."""

    def __init__(self, kind: type[Register]) -> None:
        self.kind = kind
        super().__init__(from_dtype(kind._indexed), 1, "C")
        self.name = kind.__name__

    @property
    def key(self) -> type[Register]:
        return self.kind

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return self.name, ()

    def unify(self, context: Context, other: types.Type) -> None:
        """A variable cannot hold registers of two types, even if their lanes look alike."""

    def can_convert_to(self, context: Context, other: types.Type) -> None:
        """A register never converts implicitly, as an array would to another layout."""


register_model(RegisterType)(models.ArrayModel)


@typeof_impl.register(Register)
def _type_of(register: Register, context: object) -> RegisterType:
    return RegisterType(type(register))


@unbox(RegisterType)
def _unbox(register_type: RegisterType, register: ir.Value, c: _UnboxContext) -> NativeValue:
    array = c.pyapi.object_getattr_string(register, "_bytes")
    native = c.unbox(types.uint8[::1], array)
    c.pyapi.decref(array)
    fields = c.context.make_array(types.uint8[::1])(c.context, c.builder, native.value)
    return NativeValue(
        register_over(c.context, c.builder, register_type, fields.data, fields.meminfo), native.is_error
    )


@box(RegisterType)
def _box(register_type: RegisterType, register: ir.Value, c: _BoxContext) -> ir.Value:
    wrap = c.pyapi.unserialize(c.pyapi.serialize_object(partial(registers.over, register_type.kind)))
    array = c.box(register_type.copy(), register)
    boxed = c.pyapi.call_function_objargs(wrap, [array])
    c.pyapi.decref(wrap)
    c.pyapi.decref(array)
    return boxed


def register_over(
    context: BaseContext, builder: ir.IRBuilder, kind: RegisterType, data: ir.Value, owner: ir.Value
) -> ir.Value:
    """The array struct of a register whose bytes are at `data`, and belong to the MemInfo `owner`."""
    register, dtype = context.make_array(kind)(context, builder), kind.kind._dtype
    lanes, size = (context.get_constant(types.intp, number) for number in (lane_count(dtype), dtype.size))
    populate_array(register, builder.bitcast(data, register.data.type), [lanes], [size], size, owner)
    return register._getvalue()


def allocate(context: BaseContext, builder: ir.IRBuilder, kind: RegisterType) -> ir.Value:
    """A new reference-counted register. A stack slot would not do: a loop may keep one from each iteration.

    A heap allocation costs as much as a conversion. So each call site also has a static register, and uses
    that whenever nothing refers to it.
    """
    register = cgutils.alloca_once(builder, context.get_value_type(kind))
    use_heap = cgutils.alloca_once(builder, cgutils.bool_t)  # Numba zeroes it on entry to the function.
    if (static := _static_meminfo(builder.module)) is None:
        builder.store(cgutils.true_bit, use_heap)
    else:
        # After one failed claim this invocation keeps to the heap, so threads do not contend for the count.
        with builder.if_then(builder.not_(builder.load(use_heap))):
            code = Code(builder)
            count = untyped(code, static).swap_shared(code.lanes(1, INT64), code.lanes(2, INT64))
            builder.store((count != 1).value, use_heap)
            data = cgutils.gep_inbounds(builder, static, 0, _HEADER_BYTES)
            owner = builder.bitcast(static, cgutils.voidptr_t)
            builder.store(register_over(context, builder, kind, data, owner), register)
    with builder.if_then(builder.load(use_heap), likely=False):
        owner = context.nrt.meminfo_alloc(builder, context.get_constant(types.intp, REGISTER_BYTES))
        data = context.nrt.meminfo_data(builder, owner)
        builder.store(register_over(context, builder, kind, data, owner), register)
    return builder.load(register)


def _static_meminfo(module: ir.Module) -> ir.GlobalVariable | None:
    """A global that passes for a MemInfo, followed by a register's bytes. None if Numba's layout is unknown.

    Numba has no API for a MemInfo in static memory. The header here is zero except for the reference count,
    which starts at 1 and so never falls to 0: Numba therefore never reads the destructor or frees it.
    """
    if not _count_is_first_word():
        return None
    contents = bytearray((1).to_bytes(_HEADER_BYTES + REGISTER_BYTES, "little"))
    initial = ir.Constant(ir.ArrayType(ir.IntType(8), len(contents)), contents)
    static = ir.GlobalVariable(module, initial.type, module.get_unique_name("static_register"))
    static.initializer, static.linkage, static.align = initial, "internal", 64
    return static


@cache
def _count_is_first_word() -> bool:
    """Whether Numba's runtime keeps a MemInfo's reference count in its first 64-bit word."""
    # The words differ, which shows the one that is read. None is small, so releasing `probe` frees nothing.
    header = np.arange(100, 100 + _HEADER_BYTES // 8, dtype=np.int64)
    probe = nrt.MemInfo(header.ctypes.data)
    count: int = probe.refcount
    del probe  # This decrements the count, so it must happen while `header` is alive.
    return count == 100 and header.tolist()[0] == 99
