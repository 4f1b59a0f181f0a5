"""Registers as Numba sees them: their type, how they cross from Python and back, and where they live."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import NativeValue, box, models, register_model, typeof_impl, unbox
from numba.np.arrayobj import populate_array

from simtemu.asc import registers
from simtemu.asc.calls import untyped
from simtemu.asc.registers import Register
from simtemu.ir.types import INT64
from simtemu.numerics.code import Code
from simtemu.numerics.masks import REGISTER_BYTES, lane_count

_HEADER_BYTES = 64


class RegisterType(types.Array):
    """To Numba a register is an array, so its lanes can be indexed. Floats that Numba lacks show as bits."""

    def __init__(self, kind: type[Register]) -> None:
        self.kind = kind
        storage = kind._storage
        known = storage.kind in "biu" or storage.itemsize == 4
        super().__init__(from_dtype(storage if known else np.dtype(f"u{storage.itemsize}")), 1, "C")
        self.name = kind.__name__

    @property
    def key(self) -> type[Register]:
        return self.kind

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return self.name, ()

    def unify(self, context: Any, other: types.Type) -> None:
        """A variable cannot hold registers of two types, even if their lanes look alike."""

    def can_convert_to(self, context: Any, other: types.Type) -> None:
        pass


register_model(RegisterType)(models.ArrayModel)


@typeof_impl.register(Register)
def _type_of(register: Register, context: Any) -> RegisterType:
    return RegisterType(type(register))


@unbox(RegisterType)
def _unbox(register_type: RegisterType, register: ir.Value, c: Any) -> NativeValue:
    array = c.pyapi.object_getattr_string(register, "_bytes")
    native = c.unbox(types.uint8[::1], array)
    c.pyapi.decref(array)
    fields = c.context.make_array(types.uint8[::1])(c.context, c.builder, native.value)
    return NativeValue(
        register_over(c.context, c.builder, register_type, fields.data, fields.meminfo), native.is_error
    )


@box(RegisterType)
def _box(register_type: RegisterType, register: ir.Value, c: Any) -> ir.Value:
    wrap = c.pyapi.unserialize(c.pyapi.serialize_object(partial(registers.over, register_type.kind)))
    array = c.box(register_type.copy(), register)
    boxed = c.pyapi.call_function_objargs(wrap, [array])
    c.pyapi.decref(wrap)
    c.pyapi.decref(array)
    return boxed


def register_over(
    context: Any, builder: ir.IRBuilder, kind: RegisterType, data: ir.Value, owner: ir.Value
) -> ir.Value:
    register, dtype = context.make_array(kind)(context, builder), kind.kind._dtype
    lanes, size = (context.get_constant(types.intp, number) for number in (lane_count(dtype), dtype.size))
    populate_array(register, builder.bitcast(data, register.data.type), [lanes], [size], size, owner)
    return register._getvalue()


def allocate(context: Any, builder: ir.IRBuilder, kind: RegisterType) -> ir.Value:
    """A register with a reference count. A stack slot would be one register for all iterations of a loop.

    `malloc` costs as much as a conversion, so each call has one spare, which it uses while nobody holds it.
    """
    code, spare = Code(builder), _spare(builder.module)
    register = cgutils.alloca_once(builder, context.get_value_type(kind))
    # Once the spare was busy, stop asking: threads would fight over its cache line.
    was_busy = cgutils.alloca_once(builder, cgutils.bool_t)
    with builder.if_then(builder.not_(builder.load(was_busy))):
        count = untyped(code, spare).swap_shared(code.lanes(1, INT64), code.lanes(2, INT64))
        builder.store((count != 1).value, was_busy)
    with builder.if_else(builder.load(was_busy), likely=False) as (busy, free):
        with busy:
            owner = context.nrt.meminfo_alloc(builder, context.get_constant(types.intp, REGISTER_BYTES))
            builder.store(
                register_over(context, builder, kind, context.nrt.meminfo_data(builder, owner), owner),
                register,
            )
        with free:
            data = cgutils.gep_inbounds(builder, spare, 0, _HEADER_BYTES)
            builder.store(
                register_over(context, builder, kind, data, builder.bitcast(spare, owner.type)), register
            )
    return builder.load(register)


def _spare(module: ir.Module) -> ir.GlobalVariable:
    """A static MemInfo and its bytes. The first word is the count, and starts at 1 so that it never ends."""
    contents = bytearray((1).to_bytes(_HEADER_BYTES + REGISTER_BYTES, "little"))
    initial = ir.Constant(ir.ArrayType(ir.IntType(8), len(contents)), contents)
    spare = ir.GlobalVariable(module, initial.type, module.get_unique_name("spare_register"))
    spare.initializer, spare.linkage, spare.align = initial, "internal", 64
    return spare
