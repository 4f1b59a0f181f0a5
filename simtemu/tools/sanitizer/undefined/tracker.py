"""Hands each node to the rule for its shadow, and checks the operands whose values matter."""

from __future__ import annotations

from simtemu.codegen.lanes import Lanes
from simtemu.ir import nodes as n
from simtemu.ir.spaces import GM, Owner
from simtemu.ir.types import UINT32, WARP_SIZE
from simtemu.tools.sanitizer.undefined import accesses, registers, scalars, tiles
from simtemu.tools.sanitizer.undefined.analysis import only_exchanges
from simtemu.tools.sanitizer.undefined.origins import UNWRITTEN, Use, any_undefined, unsigned
from simtemu.tools.sanitizer.undefined.shadows import Shadows


def begin_block(at: Shadows) -> None:
    program = at.store.program
    for space, start in at.store.maps.items():
        is_own = ((at.place.core == 0) == (space.owner is Owner.BLOCK)) | (len(program.cores) == 1)
        with at.code.when(is_own & space.is_on_chip):
            (at.scratch + start).fill(UNWRITTEN, program.sizes[space])


def before_node(at: Shadows, node: n.Node) -> None:
    """Uses are checked before the node runs, since an undefined address may make it fault."""
    match node:
        case n.If():
            at.require(at.origin_of(node.condition), node, _use_of(node))
        case n.Access():
            origin = at.origin_of(node.buffer.address, node.buffer.size, node.offset)
            if origin.known is None:
                at.require(origin, node, Use.ADDRESS, _needed(at, node))
            if isinstance(node, n.Atomic):
                at.require(at.origin_of(*node.inputs), node, Use.ATOMIC)
            elif isinstance(node, n.Store) and node.buffer.space is GM:
                at.require(at.origin_of(node.value), node, Use.STORE)
        case n.TileOperation():
            operands = (each for region in node.regions for each in region.operands())
            at.require(at.origin_of(*operands), node, Use.ADDRESS)
        case n.Sync() | n.Barrier() | n.Signal():
            at.require(at.origin_of(*node.operands()), node, Use.ADDRESS)
        case n.Apply() if at.can_be_undefined(node):
            if any(each.width > 1 for each in (node, *node.inputs)):
                registers.apply(at, node)
            else:
                at.define(node, *scalars.apply(at, node))
        case n.Collective() if at.can_be_undefined(node):
            at.define(node, *scalars.collective(at, node))
        case n.Get() if at.can_be_undefined(node):
            registers.get(at, node) if node.width > 1 else at.define(node, *at.scalar(node.variable))
        case n.Set() if at.can_be_undefined(node.variable):
            registers.assign(at, node) if node.value.width > 1 else _assign(at, node)


def _use_of(node: n.If) -> Use:
    if any(isinstance(each, n.Counter) for each in node.condition.operands()) and any(
        isinstance(each, n.Leave) for each in node.otherwise
    ):
        return Use.LOOP_BOUND
    asserts = any(
        isinstance(each, n.Fault) and each.kind == "assertion" for each in (*node.body, *node.otherwise)
    )
    return Use.BRANCH if node.written or asserts else Use.ADDRESS


def _needed(at: Shadows, node: n.Access) -> Lanes:
    """The lanes in which Python would make an access too."""
    if isinstance(node, n.Load) and node.needed:
        return at.place.mask & at.place.lanes(node.needed).broadcast(WARP_SIZE).view(UINT32)
    return at.place.mask


def _assign(at: Shadows, node: n.Set) -> None:
    shadow = at.scalar(node.value)
    bits = [shadow.undefined_bits(unsigned(node.value.dtype))] if at.needs_bits(node.variable) else []
    at.assign(node.variable, shadow.origin, *bits)


def before_atomic(at: Shadows, node: n.Atomic, inside: Lanes) -> None:
    shadow = accesses.load(at, node, inside)
    at.define(node, *shadow)
    if not only_exchanges(node):
        at.require(shadow.origin, node, Use.ATOMIC, inside)


def before_tile_operation(at: Shadows, node: n.TileOperation) -> None:
    tiles.TileShadow(at, node).emit()


def after_node(at: Shadows, node: n.Node) -> None:
    """Shadow memory is touched only once the access has passed its bounds check."""
    match node:
        case n.Load() if at.can_be_undefined(node):
            if node.width > 1:
                registers.load(at, node)
            else:
                at.define(node, *accesses.load(at, node, _needed(at, node)))
        case n.Store() if at.can_be_undefined(node.buffer.space):
            if node.value.width > 1:
                registers.store(at, node)
            else:
                accesses.store(at, node, None if node.buffer.space is GM else node.value)
        case n.Atomic():
            old = at.store.cells[node][0].get()
            with at.code.when(any_undefined(old), likely=False):
                accesses.store(at, node)  # The element's later readers are not to blame.
        case n.TileOperation():
            tiles.mark_written(at, node)
