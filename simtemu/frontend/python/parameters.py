"""The types of parameters: `pl.Tensor[...]`, `pl.Ptr[...]`, `pl.Tile[...]` and tiling data."""

from __future__ import annotations

import dataclasses
import re
import sys
from dataclasses import dataclass
from numbers import Integral
from types import EllipsisType

from simtemu.errors import InvalidShape, InvalidType, NotSupported, OutOfRange
from simtemu.ir.enums import Direction, Extent, TensorLayout
from simtemu.ir.types import BOOL, FP32, INT64, DType

Dimension = int | Extent | EllipsisType
_ROW_MAJOR = (TensorLayout.ND, TensorLayout.NCHW, TensorLayout.NCDHW)


def _dtype(dtype: object, owner: str) -> DType:
    if not isinstance(dtype, DType):
        raise InvalidType(
            f"{owner} needs a dtype such as pl.DT_FP32, not {dtype!r}",
            "NumPy's and torch's dtypes do not serve here",
        )
    return dtype


def _shaped(item: object, owner: str) -> tuple[tuple[Dimension, ...], DType, tuple[object, ...]]:
    if not isinstance(item, tuple) or len(item) < 2 or not isinstance(item[0], list | tuple):
        raise InvalidShape(
            f"{owner} takes a list of dimensions and a dtype", f"{owner}[[64, 32], pl.DT_FP32]"
        )
    shape, dtype, *rest = item
    for axis, length in enumerate(shape):
        fixed = isinstance(length, Integral) and not isinstance(length, bool) and int(length) > 0
        if not (fixed or isinstance(length, Extent) or (length is ... and axis == len(shape) - 1)):
            raise InvalidShape(
                f"{owner} cannot have the dimension {length!r}",
                "a dimension is a positive int, pl.STATIC, pl.DYNAMIC, or a final ...",
            )
    dimensions = tuple(int(length) if isinstance(length, Integral) else length for length in shape)
    return dimensions, _dtype(dtype, owner), tuple(rest)


@dataclass(frozen=True)
class Tensor:
    """A parameter in global memory: `pl.Tensor[[rows, columns], dtype]`."""

    shape: tuple[Dimension, ...]
    dtype: DType
    layout: TensorLayout = TensorLayout.ND

    def __class_getitem__(cls, item: object) -> Tensor:
        shape, dtype, options = _shaped(item, "pl.Tensor")
        for option in options:
            if not isinstance(option, TensorLayout | Direction):
                raise InvalidType(
                    f"pl.Tensor takes a layout and pl.Input or pl.Output, not {option!r}",
                    "for example pl.Tensor[[64], pl.DT_FP32, pl.Output]",
                )
        return cls(shape, dtype, *[option for option in options if isinstance(option, TensorLayout)][:1])

    def check_layout(self) -> None:
        if self.layout not in (*_ROW_MAJOR, TensorLayout.NZ):
            raise NotSupported(
                f"the tensor layout {self.layout.name} is not supported by simtemu", "use pl.ND or pl.NZ"
            )


@dataclass(frozen=True)
class Tile:
    """A parameter in the unified buffer: `pl.Tile[[rows, columns], dtype]`. The annotation is optional."""

    dtype: DType

    def __class_getitem__(cls, item: object) -> Tile:
        return cls(_shaped(item, "pl.Tile")[1])


class Scalar:
    """`pl.Scalar[dtype]` is another spelling of a scalar parameter's annotation."""

    def __class_getitem__(cls, item: object) -> DType:
        return _dtype(item, "pl.Scalar")


@dataclass(frozen=True)
class Ptr:
    """A parameter of an outer kernel that takes any tensor's address: `pl.Ptr[dtype]`."""

    dtype: DType

    def __class_getitem__(cls, item: object) -> Ptr:
        dtype, *options = item if isinstance(item, tuple) and item else (item,)
        if not all(isinstance(option, Direction) for option in options):
            raise InvalidType("pl.Ptr takes one dtype", "pl.Ptr[pl.DT_FP32]")
        return cls(_dtype(dtype, "pl.Ptr"))


@dataclass(frozen=True)
class TilingData:
    """A dataclass of host values. Each field has a dtype, and a length if it is an array."""

    record: type
    fields: tuple[tuple[str, DType, int | None], ...]

    @staticmethod
    def of(record: type) -> TilingData:
        fields = []
        for field in dataclasses.fields(record):
            spelled = field.type if isinstance(field.type, str) else getattr(field.type, "__name__", "")
            parsed = re.fullmatch(r"(int|float|bool)(?:\[(.+)\])?", spelled.strip("'\" "))
            if not parsed:
                raise InvalidType(
                    f"the tiling field `{field.name}` cannot be {field.type!r}",
                    "a field is int, float, bool, or an array such as int[4]",
                )
            length = _length(record, field.name, parsed[2]) if parsed[2] else None
            fields.append((field.name, {"int": INT64, "float": FP32, "bool": BOOL}[parsed[1]], length))
        return TilingData(record, tuple(fields))


def _length(record: type, field: str, spelled: str) -> int:
    try:
        length = eval(
            spelled, dict(vars(sys.modules[record.__module__])) if record.__module__ in sys.modules else {}
        )
    except Exception as error:
        raise InvalidType(
            f"cannot evaluate the length `{spelled}` in {record.__name__}: {error}",
            "write a number, or a module-level constant",
        ) from None
    if not (isinstance(length, int) and 1 <= length <= 2048):
        raise OutOfRange(
            f"the tiling field `{field}` must have 1 to 2048 elements, not {spelled}",
            "pass a longer array as a tensor",
        )
    return length
