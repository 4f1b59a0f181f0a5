"""Statements that move data between GM and UB, or within UB. Each function gives lines of source."""

import math

from tests.fuzz.evaluator.outer.memory import dot, row_major
from tests.fuzz.evaluator.outer.tiles import EVERY
from tests.fuzz.evaluator.scalars import FLOATS, I8, I16, I32, I64, U8
from tests.fuzz.generator.loops import indented
from tests.fuzz.generator.outer.plan import Kind

ADDABLE = [*FLOATS, I8, I16, I32]


def _loadable(plan, dtype):
    """A kind of tile whose rows, or columns if it is DN, are whole 32-byte blocks."""
    kind = plan.kind(dtype)
    shape = list(kind.shape)
    shape[kind.layout == "ND"] += -shape[kind.layout == "ND"] % (32 // dtype.size)
    return kind._replace(shape=shape)


def _tensor(plan, stem, dtype, shape):
    """A parameter of this shape, or a view with gaps that is made from a pointer or a flat tensor."""
    if not plan.has("view", 50):
        return plan.argument(stem, dtype, shape)
    has_gaps = shape[-1] > 1 and plan.chance(70)
    strides = row_major([extent + plan.between(0, 3) * has_gaps for extent in shape])
    if has_gaps and len(shape) > 2 and plan.chance(30):
        strides[:2] = row_major([shape[1], shape[0], strides[1]])[1::-1]
    lead, host = plan.pick(0, plan.between(0, 9)), plan.pick(dtype, dtype, U8)
    count = (lead + dot([extent - 1 for extent in shape], strides) + 1) * dtype.size // host.size
    source = plan.tensor(stem, host, [count]).name
    if plan.chance(50):
        plan.parameters[source], plan.shapes[source] = f"pl.Ptr[{host.spelling}]", [count]
    if lead:
        source = f"pl.addptr(pl.make_ptr({source}, dtype={dtype.spelling}), {lead})"

    def spelled(numbers):
        return f"[{', '.join(plan.scalar(I64, n) if n > 1 and plan.chance(25) else str(n) for n in numbers)}]"

    fields = [source, spelled(shape), *[spelled(strides)] * has_gaps]
    fields += [f"dtype={dtype.spelling}"] * (host is not dtype and not lead)
    return plan.declare("view", f"pl.make_tensor({', '.join(fields)})")


def _window(plan, stem, kind, is_private, may_transpose=False):
    """A new tensor, and the arguments that place a tile in it. Blocks use separate parts if private."""
    rank = plan.pick(2, 2, 2, 3, 4, *[1, 1] * (1 in kind.shape))
    order = [rank - 2, rank - 1]
    if rank > 2 and kind.shape[1] > 1 and plan.chance(50):
        order = [plan.between(0, rank - 2), rank - 1]
    if may_transpose and kind.layout == "DN" and kind.shape[1] > 1 and rank > 1 and plan.chance(70):
        order.reverse()
    in_tiles = rank > 1 and plan.chance(25)
    extents = dict(zip(order, kind.shape, strict=True)) if rank > 1 else {0: math.prod(kind.shape)}
    shape, offsets = [], []
    for axis in range(rank):
        extent, unit = extents.get(axis, 1), extents.get(axis, 1) if in_tiles else 1
        is_column = kind.shape[1] == 1 and axis == rank - 1 > 0
        slack = 0 if is_column else plan.pick(0, 1, 2, *[5] * (rank < 3 and not in_tiles))
        offset, length = plan.integer(0, slack), extent + slack * unit
        if plan.has("stray", 4):
            offset = plan.runtime(slack, slack + 1)
        if axis == 0 and is_private and plan.blocks > 1:
            offset, length = f"pl.get_block_idx() * {length // unit} + {offset}", length * plan.blocks
        shape.append(length)
        offsets.append(offset)
    place = f"[{', '.join(offsets)}]"
    place += f", order={order}" * (rank > 1 and (order != [rank - 2, rank - 1] or plan.chance(10)))
    return _tensor(plan, stem, kind.dtype, shape), place, "_tile" * in_tiles


def load(plan):
    kind = _loadable(plan, plan.dtype())
    tensor, place, suffix = _window(plan, "src", kind, is_private=False, may_transpose=True)
    return [f"pl.load{suffix}({plan.view(kind, alignment=32)}, {tensor}, {place})"]


def store(plan):
    kind = plan.kind(plan.dtype())
    tensor, place, suffix = _window(plan, "dst", kind, is_private=True)
    lines = [f"pl.store{suffix}({tensor}, {plan.view(kind)}, {place})"]
    if kind == _loadable(plan, kind.dtype) and plan.chance(40):
        lines.append(f"pl.load{suffix}({plan.view(kind, alignment=32)}, {tensor}, {place})")
    return lines


def atomic_store(plan):
    """Blocks share the tensor only if it holds integers, whose sum does not depend on the order."""
    kind = plan.kind(plan.dtype(ADDABLE))
    tensor, place, suffix = _window(plan, "sum", kind, is_private=kind.dtype.is_float)
    return [f"pl.store{suffix}({tensor}, {plan.view(kind)}, {place}, atomic=pl.AtomicType.AtomicAdd)"]


def exchange(plan):
    """Each block stores a tile, and after a barrier loads that of the next block."""
    kind = Kind(plan.main, plan.shape)
    rows, columns = kind.shape
    tensor = plan.argument("shared", kind.dtype, [rows * plan.blocks, columns])
    other = "(pl.get_block_idx() + 1) % pl.get_block_num()"
    return [
        f"pl.store_tile({tensor}, {plan.view(kind)}, [pl.get_block_idx(), 0])",
        "pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)",
        f"pl.load_tile({plan.view(kind, alignment=32)}, {tensor}, [{other}, 0])",
    ]


def restrided(plan):
    """A transfer after `set_stride`, which may stand in a branch."""
    kind = Kind(plan.main, plan.shape)
    rows, columns = kind.shape
    is_load, width = plan.blocks > 1 or plan.chance(50), columns + plan.pick(0, 3)
    tensor = plan.argument("strided", kind.dtype, [2 * rows + 2, width])
    lines = [f"pl.set_stride({tensor}, [{plan.integer(0 if is_load else columns, 2 * width)}, 1])"]
    if plan.chance(30):
        lines = [f"if {plan.condition()}:", *indented(lines)]
    row = plan.runtime(2, 4) if plan.has("stray", 20) else plan.integer(0, 2)
    operands = [plan.view(kind, alignment=32), tensor][:: 1 if is_load else -1]
    place = f"[{row}, {plan.integer(0, width - columns)}]"
    return [*lines, f"pl.{'load' if is_load else 'store'}({', '.join(operands)}, {place})"]


def pipeline(plan, compute):
    """The usual kernel: a loop over pieces of a tensor, the last of them partial. `compute` works on one."""
    kind = Kind(plan.main, plan.shape)
    (rows, columns), piece, tile = kind.shape, plan.name("piece"), plan.name("held")
    shape = [rows * plan.blocks, plan.between(columns, 4 * columns)]
    source = _tensor(plan, "src", kind.dtype, shape)
    target = source if plan.chance(30) else _tensor(plan, "dst", kind.dtype, shape)
    buffer = plan.new_tile(kind)
    width = plan.pick(shape[1], f"{source}.shape[1]")
    place = f"[pl.get_block_idx() * {rows}, {piece}]"
    lines = [f"{tile} = {plan.slot(buffer)}"]
    if not plan.has("stray", 15):
        lines.append(f"pl.set_validshape({tile}, [{rows}, pl.min({columns}, {width} - {piece})])")
    with plan.scope(piece):
        plan.tiles += [buffer._replace(name=tile, depth=0)] * 3
        lines += [f"pl.load({tile}, {source}, {place})", *compute(), f"pl.store({target}, {tile}, {place})"]
    return [f"for {piece} in pl.range(0, {width}, {columns}):", *indented(lines)]


def set_valid_shape(plan, tile=None):
    dynamic = [each for each in plan.tiles if not each.kind.valid_shape]
    tile = tile or (plan.pick(*dynamic) if dynamic else plan.new_tile(plan.kind(plan.main)))
    extent = ", ".join(plan.integer(plan.pick(1, (n + 1) // 2), n) for n in tile.kind.shape)
    return [f"pl.set_validshape({plan.pick(tile.name, plan.slot(tile))}, [{extent}])"]


def move(plan):
    kind = plan.kind(plan.dtype())
    if kind.shape[1] == 1 or plan.chance(40):
        return [f"pl.move({plan.view(kind)}, {plan.view(kind)})"]
    margins = plan.pick([2, 0], [0, 8], [1, 32])
    large = kind._replace(shape=[n + m for n, m in zip(kind.shape, margins, strict=True)])
    operands = [plan.view(kind), plan.slot(plan.tile(large))]
    may_insert = kind.layout == "ND" and kind.dtype in (*FLOATS, I8, I32)
    operands = operands[:: -1 if may_insert and plan.chance(40) else 1]
    return [f"pl.move({', '.join(operands)}, offset=[{', '.join(plan.integer(0, m) for m in margins)}])"]


def fillpad(plan):
    mode = plan.pick("NORMAL", "EXPAND", "INPLACE")
    source = plan.new_tile(plan.kind(plan.dtype()), may_group=mode != "INPLACE")
    kind = source.kind._replace(pad=plan.pick("zero", "max", "min"))
    if mode == "EXPAND":
        margins = plan.pick([2, 0], [0, 32], [1, 32]) if kind.shape[1] > 1 else [32, 0]
        kind = kind._replace(shape=[n + m for n, m in zip(kind.shape, margins, strict=True)])
    out = plan.new_tile(kind, source.address if mode == "INPLACE" else None)
    call = f"pl.fillpad({plan.slot(out)}, {plan.slot(source)}, mode=pl.FillPadMode.{mode})"
    return [*set_valid_shape(plan, source), call]


def _element(plan, dtype, is_written):
    """An element of a tile or tensor: its subscript, and its arguments for `getval` or `setval`."""
    if plan.chance(65):
        kind = plan.kind(dtype)
        name, shape, is_flat = plan.slot(plan.tile(kind)), kind.shape, kind.layout == "ND"
        indices = [plan.integer(0, extent - 1) for extent in shape]
    else:
        shape, is_flat = [plan.blocks, plan.between(2, 9)], not is_written
        name = _tensor(plan, "dst" if is_written else "src", dtype, shape)
        indices = ["pl.get_block_idx()", plan.integer(0, shape[1] - 1)]
    flat = f"{name}, {plan.integer(0, math.prod(shape) - 1)}" if is_flat and plan.chance(30) else None
    return f"{name}[{', '.join(indices)}]", flat


def scalar_copy(plan):
    """Scalar code between the tile operations. An integer that it reads may steer later statements."""
    dtype, name = plan.dtype(), plan.name("value")
    element, flat = _element(plan, dtype, is_written=False)
    lines = [f"{name} = {f'pl.getval({flat})' if flat else element}"]
    element, flat = _element(plan, plan.pick(dtype, dtype, plan.pick(*EVERY)), is_written=True)
    lines.append(f"pl.setval({flat}, {name})" if flat else f"{element} = {name}")
    if dtype.is_integer and dtype.name != "UINT64":
        plan.integers = [*plan.integers, f"({name} & 15)"]
    return lines
