"""Tile operations. Each function gives lines of source."""

from tests.fuzz.evaluator.outer import arithmetic, tiles
from tests.fuzz.evaluator.scalars import DTYPES, F16, F32, U8
from tests.fuzz.generator.outer.plan import Kind

ROUNDINGS = ["RINT", "ROUND", "FLOOR", "CEIL", "TRUNC"]


def rounding(plan, source, target):
    return f"CAST_{plan.pick(*ROUNDINGS, *['ODD'] * ((source, target) == (F32, F16)))}"


def cast_target(plan, pairs, source):
    return DTYPES[plan.pick(*(target for name, target in pairs if name == source.name))]


def _workspace(plan, kind):
    """A tile that an operation may clobber. Nothing else uses it."""
    tile = plan.new_tile(kind, plan.allocate(kind.span, may_overlap=False))
    plan.tiles.remove(tile)
    return tile.name


def _operand(plan, letter, kind, is_count=False):
    if letter == "W":
        return _workspace(plan, kind)
    is_scalar = letter == "S" or (letter == "E" and plan.chance(70 if is_count else 25))
    return plan.operand(kind.dtype, is_count) if is_scalar else plan.view(kind)


def elementwise(plan):
    kind = plan.kind(plan.dtype())
    name = plan.pick(*(name for name, row in tiles.OPERATIONS.items() if kind.dtype in row.dtypes))
    letters = "T" + tiles.OPERATIONS[name].operands
    return [f"pl.{name}({', '.join(_operand(plan, each, kind, name.startswith('sh')) for each in letters)})"]


def cast(plan):
    kind = plan.kind(plan.dtype([DTYPES[name] for name, _ in arithmetic.TILE_CASTS]))
    target = cast_target(plan, arithmetic.TILE_CASTS, kind.dtype)
    source, out = plan.view(kind), plan.view(kind._replace(dtype=target))
    mode = f"mode=pl.RoundMode.{rounding(plan, kind.dtype, target)}"
    if kind.dtype in tiles.F and target is not kind.dtype and plan.chance(25):
        name = plan.pick(*tiles.THEN_CAST)
        return [f"pl.{name}({out}, {source}, {plan.view(kind)}, target_type={target.spelling}, {mode})"]
    return [f"pl.cast({out}, {source}{plan.pick('', f', {mode}', f', {mode}')})"]


def select(plan):
    kind = plan.kind(plan.dtype(), may_be_dn=False)
    left, right = (_operand(plan, letter, kind) for letter in "TE")
    mask = plan.new_tile(Kind(U8, [kind.shape[0], -(-kind.shape[1] // 256) * 32]), may_group=False)
    out, yes, no, workspace = (_operand(plan, letter, kind) for letter in "TTEW")
    plan.tiles.remove(mask)
    return [
        f"pl.{plan.pick(*arithmetic.RELATIONS)}({mask.name}, {left}, {right})",
        f"pl.select({out}, {mask.name}, {yes}, {no}, {workspace})",
    ]


def along_an_axis(plan):
    """A reduction or a broadcast, whose short operand is the first row or column of an ordinary tile."""
    kind = plan.kind(plan.dtype(), may_be_dn=False)
    names = [name for name, (dtypes, _) in tiles.REDUCTIONS.items() if kind.dtype in dtypes]
    name = plan.pick(*names, "row_expand", "col_expand")
    return [
        f"pl.{name}({', '.join(_operand(plan, each, kind) for each in ('TTW' if name in names else 'TT'))})"
    ]
