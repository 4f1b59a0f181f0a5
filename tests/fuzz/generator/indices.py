"""Index arithmetic: the integer expressions whose stride, range and alignment a compiler tries to know."""

from typing import NamedTuple

from tests.fuzz.evaluator.scalars import I8, I16, I32, I64, U8, U16, U32, U64, DType, common_type


class Term(NamedTuple):
    """An expression, in a form that needs no further brackets, and its type."""

    text: str
    dtype: DType

    def __str__(self):
        return self.text


def operation(left, symbol, right):
    dtype = common_type(left.dtype, right.dtype)
    return Term(f"{symbol}({left}, {right})" if symbol.isalpha() else f"({left} {symbol} {right})", dtype)


def whole(number):
    return Term(f"({number})" if number < 0 else str(number), I64)


def recast(term, dtype):
    return Term(f"pl.simt.cast({term}, {dtype.spelling})", dtype)


class Indices:
    """`tid`, `bid` and `gid` are the linear indices of the thread, of its block, and of it in the grid."""

    def __init__(self, plan):
        self.plan = plan
        self.variables = {}
        """The type of each name that may be read here."""
        self.counters = {}
        """Names known to lie in `range(limit)`, with that limit."""
        self.gid = Term("gid", plan.pick(I64, U32, I32))

    def prologue(self):
        """The assignments of `tid`, `bid` and `gid`, each in one of its spellings."""
        plan = self.plan
        x, y, z = (f"pl.simt.thread_idx().{axis}" for axis in "xyz")
        width, height = "pl.simt.block_dim().x", "pl.simt.block_dim().y"
        tid = x if len(plan.threads) == 1 else f"({z} * {height} + {y}) * {width} + {x}"
        bid = "pl.simt.block_idx().x"
        if len(plan.grid) > 1:
            above = "pl.simt.block_idx().y + pl.simt.grid_dim().y * pl.simt.block_idx().z"
            bid += f" + pl.simt.grid_dim().x * ({above})"
        size = " * ".join(f"pl.simt.block_dim().{axis}" for axis in "xyz"[: len(plan.threads)])
        gid = Term(f"bid * {plan.block_size} + tid", I64)
        if self.gid.dtype is not I64:
            gid = Term(f"bid * {size} + tid", U32)
        gid = gid if gid.dtype is self.gid.dtype else recast(gid, self.gid.dtype)
        return {"tid": plan.pick("pl.simt.linear_thread_idx()", tid), "bid": bid, "gid": gid}

    def named(self, name):
        return Term(name, self.variables[name])

    def variable(self, accepts):
        names = [name for name, dtype in self.variables.items() if accepts(dtype)]
        return self.named(self.plan.pick(*names, *names[-2:])) if names else None

    def typed_constant(self, number, dtype):
        """A literal, which widens the other operand, or a cast one, which lets it wrap."""
        if dtype is I64 and self.plan.chance(85):
            return whole(number)
        return whole(number) if self.plan.chance(30) else recast(whole(number), dtype)

    def uniform(self):
        plan = self.plan
        if plan.chance(60):
            dtype = plan.pick(I64, I32, U32, plan.integer_dtype())
            return Term(plan.scalar(dtype), dtype)
        if plan.chance(10):
            return Term("pl.simt.warp_size()", I32)
        vector = plan.pick("block_idx", "block_idx", "block_dim", "grid_dim")
        return plan.pick(Term("bid", U32), Term(f"pl.simt.{vector}().{plan.pick(*'xxxyz')}", U32))

    def origin(self):
        plan = self.plan
        if plan.chance(30) and (variable := self.variable(lambda dtype: dtype.is_integer)):
            return variable
        if plan.chance(12):
            return self.uniform()
        axis = Term(f"pl.simt.thread_idx().{plan.pick(*'xxyyz')}", U32)
        return plan.pick(Term("tid", U32), self.gid, self.gid, axis, Term("pl.simt.lane_id()", I32))

    def index(self, steps):
        """Any arithmetic on thread indices, scalars and variables."""
        plan, term = self.plan, self.origin()
        for _ in range(plan.between(1, steps)):
            symbol = plan.pick(
                *"+++--**&&|^%%", "//", "//", ">>", ">>", "<<", "min", "max", "cast", "cast", "~"
            )
            if symbol == "cast":
                term = recast(term, plan.pick(I32, I32, U32, U32, I64, I64, U64, I16, U16, I8, U8))
            elif symbol == "~":
                term = Term(f"({plan.pick('-', '~')}{term})", term.dtype)
            else:
                other = self._operand(symbol, term.dtype, steps)
                term = operation(other, symbol, term) if plan.chance(20) else operation(term, symbol, other)
        return term

    def _operand(self, symbol, dtype, steps):
        plan = self.plan
        if plan.chance(25):
            return self.index(steps - 2) if steps > 2 and plan.chance(40) else self.origin()
        if symbol in ("//", "%") and plan.chance(30):
            return Term(plan.scalar(dtype), dtype)
        if symbol in ("<<", ">>"):
            number = plan.pick(plan.between(0, 6), plan.between(0, 6), plan.between(24, 34), 63)
        elif symbol in ("//", "%", "*") and plan.chance(75):
            number = plan.pick(1, 2, 4, 8, 16, 32, 32, 64, 128, 3, 5, 33, 48, 96, -1, -2, -32, -7, 2**27)
        elif symbol in "&|^" and plan.chance(75):
            number = plan.pick(1, 3, 7, 15, 31, 31, 63, 255, 32, 16, -32, -4, -64, 0x55, 2**31 - 1, 2**32 - 1)
        else:
            return self.uniform() if plan.chance(30) else self.typed_constant(plan.number() or 1, dtype)
        return self.typed_constant(number, dtype)

    def walk(self):
        """An index that stays near the thread's own, though it may wrap or go negative on the way."""
        plan, term = self.plan, self.origin()
        for _ in range(plan.between(1, 2)):
            dtype = term.dtype
            small = self.typed_constant(plan.pick(1, 2, 3, 4, 5, 16, 32, 33), dtype)
            kind = plan.pick(*"++--**%", "//", "mirror", "detour", "cast", "offset")
            if kind == "mirror":
                term = operation(self.typed_constant(plan.pick(plan.total - 1, 31, 40), dtype), "-", term)
            elif kind == "detour":
                far = plan.number(dtype if dtype is not U64 else I64)
                term = operation(term, "+", self.typed_constant(far, dtype))
                term = operation(term, "-", self.typed_constant(far, dtype))
            elif kind == "cast":
                term = recast(term, plan.pick(I32, U32, I64, I8, U8, U16))
            elif kind == "offset":
                term = operation(term, plan.pick("+", "-"), self.uniform())
            else:
                term = operation(term, kind, small)
        return term

    def below(self, limit):
        """An index in `range(limit)`: by its nature if one can be found, else by force."""
        plan = self.plan
        known = {"gid": plan.total, "tid": plan.block_size, "pl.simt.lane_id()": 32, **self.counters}
        fitting = [name for name, extent in known.items() if extent <= limit]
        if not fitting or plan.chance(30):
            return self.forced_below(plan.pick(self.walk, self.walk, lambda: self.index(3))(), limit)
        name = plan.pick(*fitting, *fitting[-1:], *fitting[:1])
        stride = limit // known[name]
        if stride > 1 and plan.chance(60):
            stride = plan.pick(stride, plan.between(2, stride))
            return f"({name} * {stride} + {self.slot(stride)})"
        shifted = f"({name} + {plan.between(0, limit - known[name])})"
        return plan.pick(name, name, name, shifted, f"({limit - 1} - {name})")

    def slot(self, limit):
        """An index in `range(limit)` that is often a loop counter or a constant."""
        plan = self.plan
        counters = [name for name, extent in self.counters.items() if extent <= limit]
        if counters and plan.chance(85):
            name = plan.pick(*counters)
            return plan.pick(name, name, name, name, f"({limit - 1} - {name})")
        return str(plan.between(0, limit - 1)) if plan.chance(75) else self.forced_below(self.index(2), limit)

    def forced_below(self, term, limit):
        mask = (1 << limit.bit_length() - 1) - 1
        return self.plan.pick(
            f"({term} % {limit})", f"({term} & {mask})", f"min(max({term}, 0), {limit - 1})"
        )

    def element(self, tensor):
        """An element of an input. Where the plan lets indices stray, it may be out of bounds."""
        plan = self.plan
        is_row = [extent != plan.total for extent in tensor.shape] if len(tensor.shape) > 1 else [False]
        indices = [
            self.slot(extent) if along_row and plan.chance(70) else self.below(extent)
            for extent, along_row in zip(tensor.shape, is_row, strict=True)
        ]
        if "stray" in plan.features and plan.chance(8):
            indices[-1] = plan.pick(self.walk().text, f"{indices[-1]} {plan.pick('+', '-')} 1")
        return Term(f"{tensor.name}[{', '.join(indices)}]", tensor.dtype)

    def in_bounds(self, index, limit):
        plan = self.plan
        upper = plan.pick(f"{index} < {limit}", f"{limit} > {index}", f"{index} <= {limit - 1}")
        if index.dtype is U32 or (index.dtype is U64 and upper.startswith(index.text)):
            return upper
        lower = plan.pick(f"{index} >= 0", f"0 <= {index}", f"not {index} < 0")
        return plan.pick(f"{lower} and {upper}", f"{upper} and {lower}")
