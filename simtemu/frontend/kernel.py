"""The front end's entry point: from a kernel's source and its launch signature to a typed program."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from simtemu.errors import InvalidType, PyptoProError
from simtemu.frontend.builder import Builder, Environment
from simtemu.frontend.core import HasBothKinds
from simtemu.frontend.python import parameters as declared
from simtemu.frontend.python.captures import Capture
from simtemu.frontend.python.source import Source
from simtemu.frontend.syntax import boundary
from simtemu.frontend.syntax.calls import inline, run_threads
from simtemu.frontend.terms import Const, Symbolic, Term, as_constant, as_integer, scalar
from simtemu.frontend.values.handles import Named
from simtemu.frontend.values.tensors import PointerTerm, TensorTerm, row_major
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.program import Program
from simtemu.ir.types import BOOL, FP32, FP64, INT64, INTEGERS, DType

Annotation = declared.Tensor | declared.Ptr | declared.TilingData | DType
HOST_SCALARS = (*INTEGERS, FP32, BOOL)
"""The dtypes that a scalar parameter can have."""


@dataclass(frozen=True, eq=False)
class KernelParameter:
    """A kernel parameter. The host passes 64-bit words for it, in the order that `_term` reads them."""

    name: str
    annotation: Annotation
    shape: tuple[int | None, ...] = ()
    """A tensor's axes: None for one whose length is passed at run time."""
    is_null: bool = False
    is_contiguous: bool = True
    listed: int | None = None
    """The length of a tensor list. The addresses and sizes of its tensors are the parameter's last words."""

    @property
    def words(self) -> int:
        if isinstance(self.annotation, declared.TilingData):
            return sum(length or 1 for _, _, length in self.annotation.fields)
        return (
            1 if isinstance(self.annotation, DType) else 2 + self.shape.count(None) + 2 * (self.listed or 0)
        )


def listed_tensors(parameters: Sequence[KernelParameter]) -> dict[int, dict[int, int]]:
    """For each tensor list, the hidden parameter of each tensor in it, and the word with its address."""
    numbers, ends = itertools.count(len(parameters)), itertools.accumulate(each.words for each in parameters)
    return {
        position: {next(numbers): word for word in range(end - 2 * each.listed, end, 2)}
        for position, (each, end) in enumerate(zip(parameters, ends, strict=True))
        if each.listed is not None
    }


def check(
    source: Source,
    parameters: Sequence[KernelParameter],
    environment: Environment,
    block: tuple[int, int, int] | None = None,
    auto_mutex: bool = False,
) -> tuple[Program, list[int], list[Capture]]:
    """Type-check a kernel and build its IR. `block` is the block shape if the kernel's body is SIMT code.

    Also returns the index of each parameter's first argument word, and the Python values that were compiled
    in.
    """
    at = source.location(source.definition)
    first_words = [0, *itertools.accumulate(each.words for each in parameters)]

    def build(kind: n.CoreKind, is_mixed: bool = False, sibling: Builder | None = None) -> Builder:
        b = Builder(at, environment, kind, is_mixed, sibling)
        for position, tensors in listed_tensors(parameters).items():
            b.tensor_lists[position] = [
                (n.Argument(INT64, word, hidden), n.Argument(INT64, word + 1))
                for hidden, word in tensors.items()
            ]
        arguments = {
            each.name: _term(b, position, each, itertools.count(first_words[position]))
            for position, each in enumerate(parameters)
        }
        if block:
            for name, term in arguments.items():
                if isinstance(term, TensorTerm):
                    boundary.check_array(term, f"the parameter `{name}`")
            run_threads(b, source, block, arguments)
        else:
            inline(b, source, arguments, boundary.nothing)
        if b.core.misplaced:
            raise b.core.misplaced
        b.core.check_capacity()
        return b

    def build_cores() -> Builder:
        """Which cores a block has shows only as the body is translated."""
        for kind in ("vector", "cube"):
            with suppress(HasBothKinds):
                return build(kind)
        return build("vector", True, build("cube", True))

    try:
        b = build_cores()
        for each in parameters:
            if isinstance(each.annotation, DType) and each.annotation not in HOST_SCALARS:
                message = f"the scalar `{each.name}` cannot be {each.annotation}"
                raise InvalidType(
                    message, "pass it as pl.DT_FP32, and cast it", source.parameter_location(each.name)
                )
    except PyptoProError as error:
        error.location = error.location or at
        raise
    b.diagnostics.issue()
    return b.program(source.name, auto_mutex), first_words, list(b.diagnostics.captures.values())


def _term(b: Builder, position: int, parameter: KernelParameter, words: Iterator[int]) -> Term:
    name, annotation = parameter.name, parameter.annotation
    if isinstance(annotation, DType):
        return _scalar(b, annotation, next(words))
    if isinstance(annotation, declared.TilingData):
        fields = {}
        for field, dtype, length in annotation.fields:
            first, *_ = itertools.islice(words, length or 1)
            fields[field] = TilingArray(field, dtype, first, length) if length else _scalar(b, dtype, first)
        return TilingTerm(name, tuple(fields), tuple(fields.values()))
    address = n.Argument(INT64, next(words), position)
    owned = address, b.add(address, n.Argument(INT64, next(words)))
    start = PointerTerm(name, annotation.dtype, address, owned)
    if isinstance(annotation, declared.Ptr):
        return start
    shape = tuple(n.Argument(INT64, next(words)) if length is None else length for length in parameter.shape)
    strides, size = row_major(b, shape)
    tensor = TensorTerm.at(b, start, 0 if parameter.is_null else size, shape, strides)
    return replace(tensor, is_contiguous=parameter.is_contiguous, layout=annotation.layout)


def _word_type(dtype: DType) -> DType:
    # The host does not round to FP32 itself, because its thread may be flushing subnormals.
    return FP64 if dtype is FP32 else INT64


def _scalar(b: Builder, dtype: DType, word: int) -> Symbolic:
    return scalar(b.convert(n.Argument(_word_type(dtype), word), dtype))


@dataclass(frozen=True)
class TilingTerm(Named):
    noun = "tiling data"

    fields: tuple[str, ...]
    values: tuple[Term, ...]

    def attribute(self, b: Builder, name: str) -> Term:
        return self.values[self.fields.index(name)] if name in self.fields else super().attribute(b, name)


@dataclass(frozen=True)
class TilingArray(Named):
    noun = "an array of tiling data"

    dtype: DType
    first_word: int
    length: int

    def subscript(self, b: Builder, index: Term) -> Term:
        position = as_integer(index, "an index")
        if isinstance(position, Const):
            return _scalar(
                b, self.dtype, self.first_word + as_constant(position, "the index", 0, self.length - 1)
            )
        size = b.index(self.length)
        start = b.index(8 * self.first_word)
        buffer = n.Buffer(self.name, spaces.ARGUMENTS, _word_type(self.dtype), start, size, (size,))
        return scalar(b.convert(b.load(buffer, b.index(position), needed=b.environment.needed), self.dtype))
