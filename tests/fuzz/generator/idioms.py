"""The idioms of real operators that the compiler has a short cut for, each near the edge of being legal."""

from tests.fuzz.evaluator import functions
from tests.fuzz.evaluator.scalars import I8, I16, I32, I64, U8, U16, U32, U64
from tests.fuzz.generator.expressions import RELATIONS
from tests.fuzz.generator.groups import Groups
from tests.fuzz.generator.indices import Term, operation, recast, whole
from tests.fuzz.generator.loops import indented

SYNC = "pl.simt.syncthreads()"


class Idioms(Groups):
    def idiom(self):
        makers = [self.partner, self.interleaved, self.window, self.table, self.bounded, self.growing]
        makers += [self.last_steps, self.quotient, self.reload, self.run_update, self.shared_row]
        makers += [self.row_window, self.partner, self.interleaved, self.own_row]
        makers += [self.partner_store, self.across_barriers] * self.is_converged
        return self.plan.pick(*makers)()

    def _element_dtype(self):
        return self.plan.pick(self.plan.dtype(), I32, I16, U8)

    def _guarded(self, lines):
        """Under a mask that is full, a run of lanes, or anything."""
        plan = self.plan
        low = plan.between(0, plan.block_size)
        tests = [
            f"gid < {plan.between(1, plan.total)}",
            f"{low} <= tid and tid < {low + plan.between(1, 40)}",
        ]
        test = plan.pick(None, None, *tests, self.condition(0))
        return [f"if {test}:", *indented(lines)] if test else lines

    def _read(self, size, index):
        """Shows an element of a new input, which is now and then one element too short."""
        plan = self.plan
        size = max(size + plan.pick(0, 0, 0, 1, 40, -("stray" in plan.features)), 1)
        tensor = plan.tensor("src", self._element_dtype(), [size], "wild")
        return self.observe(Term(f"{tensor.name}[{index}]", tensor.dtype))

    def _distance(self, limit):
        return self.plan.pick(
            whole(self.plan.between(1, limit - 1)), Term(f"({self.uniform()} & {limit - 1})", I64)
        )

    def partner(self):
        plan, name = self.plan, self.plan.name("p")
        first = f"{name} = {plan.pick('tid', 'gid')} ^ {self._distance(64)}"
        size, skipped = plan.total + -plan.total % 64, plan.between(0, 20)
        if plan.chance(50):
            return [first, *self._guarded([self._read(size + skipped, f"{name} + {skipped}")])]
        # The index is narrow, and wraps in the lanes that are inactive.
        index = recast(f"{name} - {skipped}", plan.pick(U8, U8, U16, U32, I8 if size <= 128 else I32))
        return [first, f"if {name} >= {skipped}:", f"    {self._read(300, index)}"]

    def partner_store(self):
        plan, dtype = self.plan, self._element_dtype()
        name, row = plan.shared(dtype)
        index, value = f"tid ^ {self._distance(64)}", self.converted(self.anything(1), dtype)
        store = [f"if ({index}) < {plan.block_size}:", f"    {name}[{row}, {index}] = {value}"]
        shown = self.observe(Term(f"{name}[{row}, tid]", dtype))
        return [f"{name}[{row}, tid] = tid", SYNC, *self._guarded(store), SYNC, shown, SYNC]

    def across_barriers(self):
        """Variables of a loop and a branch that hold barriers, so that other warps run in between."""
        plan, name = self.plan, self.plan.name("b")
        lines = [f"{name} = {recast(self.value(I64, 1), I64)}"]
        branch = [
            f"if ({name}step + {recast(self.uniform(), I64)}) % 2 == 0:",
            f"    {name} += tid",
            f"    {SYNC}",
        ]
        branch += plan.pick(
            [], ["    continue"], ["    break"], ["else:", f"    {SYNC}", f"    {name} ^= gid"]
        )
        body = [*branch, *self._guarded([f"{name} *= 3"]), *[SYNC] * plan.chance(50)]
        return [*lines, f"for {name}step in pl.range(3):", *indented(body), self.observe(Term(name, I64))]

    def interleaved(self):
        plan, ways = self.plan, self.plan.pick(2, 2, 3, 4, 5)
        size = plan.total * ways - ("stray" in plan.features and plan.chance(30))
        tensor = plan.tensor("dst", self._element_dtype(), [size])
        names = [tensor.name, *([plan.alias(tensor, 0)] if "alias" in plan.features else [])]
        slots = plan.random.sample(range(ways), ways)
        slots = plan.pick(slots, slots, slots, slots[1:], slots[:1] + slots)

        def value():
            own = f"{plan.pick(*names)}[gid * {ways} + {plan.pick(*slots)}] + 1"
            return own if plan.chance(12) else plan.pick(self.origin(), self.anything(1))

        return self._guarded([f"{tensor.name}[{ways} * gid + {slot}] = {value()}" for slot in slots])

    def window(self):
        """Offsets that are close, though not affine."""
        plan = self.plan
        if plan.chance(30):
            starts = plan.tensor("offsets", plan.pick(I32, U32, I64), [plan.total], "offsets").name
            shrink = plan.pick(1, 4, 16)
            size = 10 * plan.total // shrink + 200
            return self._guarded([self._read(size, f"min({starts}[gid] // {shrink}, {size - 1})")])
        up, down, shift = plan.between(1, 7), plan.pick(3, 3, 5, 7), self._distance(8)
        if up == down or up == 1:  # Coordinates that are joined again, or nearly so.
            whole_rows = f"gid // {3 * down} * {3 * down + (up == 5)}"
            index = f"{whole_rows} + gid // {down} % 3 * {down} + gid % {down} + {shift}"
            return self._guarded([self._read(2 * plan.total + 8, index)])
        last = (plan.total - 1) * up // down
        index = plan.pick(f"gid * {up} // {down}", f"gid * {up} // {down}", f"{last} - gid * {up} // {down}")
        return self._guarded([self._read(last + 8, f"{index} + {shift}")])

    def table(self):
        size = self.plan.pick(4, 8, 9, 16, 17, 32, 33)
        return self._guarded([self._read(size, self.forced_below(self.value(I64, 1), size))])

    def row_window(self):
        """A thread stretches its own row."""
        plan, name, dtype = self.plan, self.plan.name("j"), self._element_dtype()
        length, down = plan.pick(20, 40, 70), plan.pick(3, 5)
        source = plan.tensor("src", dtype, [plan.total, plan.pick(150, 160)]).name
        target = plan.tensor("dst", dtype, [plan.total, length]).name
        # Until the grid is known, a row's offset may need 64 bits.
        row = f"(gid + bid // {plan.total} * {2**20})"
        copy = f"    {target}[gid, {name}] = {source}[{name}row, {name} // {down}]"
        return [f"{name}row = {row}", f"for {name} in pl.range({length}):", copy]

    def bounded(self):
        """Arithmetic on a value whose range only a condition bounds."""
        plan = self.plan
        lines = [self.define(self.value(plan.pick(I64, I64, I32, U32, U64, I16), 1))]
        value = self.named(self.assignable[-1])
        tests = [
            f"{value} {relation} {plan.pick(self.typed_constant(plan.number(), value.dtype), self.origin())}"
            for relation in (plan.pick(">", ">="), plan.pick(*RELATIONS))
        ]
        test = plan.pick(" and ", " and ", " or ").join(tests)

        def use():
            term = operation(value, plan.pick(*"+-*%", "//", ">>", "min"), whole(plan.between(1, 9)))
            return self.observe(operation(term, plan.pick(*"+-*"), plan.pick(value, self.origin())))

        if self.may_return and not self.result and plan.chance(30):
            self.is_converged = False
            return [*lines, f"if not ({test}):", "    return", use()]
        return [*lines, f"if {test}:", f"    {use()}", "else:", f"    {use()}"]

    def growing(self):
        """A carried variable that stays small, as in a binary search, or passes the limits of widening."""
        plan, name = self.plan, self.plan.name("g")
        start = recast(self.forced_below(self.origin(), 50), I64)
        limit = plan.pick(100, 2**30 - 1, 2**30, 2**31 - 1, 2**31, 2**40)
        step = plan.pick(
            f"min({name} * 700 + 1, {limit})",
            f"max({name} * 700 - 40000, -{limit})",
            f"({name} + {limit}) // 2",
        )
        loop = [f"for {name}step in pl.range({plan.pick(5, 'tid % 6')}):", f"    {name} = {step}"]
        return [f"{name} = {start}", *loop, self.observe(Term(f"{name} + {name}", I64))]

    def last_steps(self):
        """A counter whose last step would take it past the largest INT32."""
        plan, name = self.plan, self.plan.name("j")
        step, stop = plan.pick(1, 3, 1000, 2**30), 2**31 - plan.pick(1, 1, 2, 0)
        start = f"{stop - 1} - ({recast(self.value(I64, 1), I64)} & {min(4 * step, 2**31) - 1})"
        loop = [
            f"for {name} in pl.range({start}, {stop}, {step}):",
            f"    {name}sum = {name}sum * 3 + {name}",
        ]
        return [f"{name}sum = 0", *loop, self.observe(Term(f"{name}sum", I64))]

    def quotient(self):
        plan = self.plan
        dtype = plan.pick(I64, I64, U64, I32, U32)

        def operand(*powers):
            near = plan.pick(1, 1, -1) * (1 << plan.pick(*powers)) + plan.between(-70, 8)
            return recast(f"{recast(self.origin(), I64)} + {whole(near)}", dtype)

        a, b = operand(20, 31, 47, 48, 48, 49, 53, 62), operand(0, 3, 6, 24, 31, 48)
        return [self.observe(operation(a, symbol, b)) for symbol in ("//", "%")]

    def reload(self):
        """Reads an element twice. A store may come between, perhaps under another name."""
        plan, output = self.plan, self.plan.output(I64)
        first, again, target = (self.own_element(output, 0) for _ in range(3))
        store = f"{target} = {self.origin()}"
        loop = [f"for {plan.name('j')} in pl.range(2):", f"    {target} = {again} * 3 + 1"]
        between = plan.pick([], [], [store], self._guarded([store]), loop)
        lines = [self.define(first), *between]
        return [*lines, self.observe(Term(f"{self.assignable[-1]} * 5 + {again}", I64))]

    def run_update(self):
        """Consecutive threads store to consecutive elements, or update them."""
        plan, name = self.plan, self.plan.pick(*functions.ATOMICS)
        dtype, skipped = plan.pick(*functions.ATOMICS[name].dtypes), plan.between(0, 3)
        element = f"{plan.tensor('dst', dtype, [plan.total + skipped]).name}[gid + {skipped}]"
        store = f"{element} = {self.value(dtype, 1)}"
        return self._guarded([store if plan.chance(40) else self.atomic_call(name, element, dtype)])

    def shared_row(self):
        """Neighbouring threads walk one sparse row together, each for a column of its own."""
        plan, name, width = self.plan, self.plan.name("j"), self.plan.pick(8, 8, 16, 16, 4, 12)
        rows = -(-plan.total // width)
        offsets = plan.tensor("offsets", plan.pick(I32, U32, I64), [rows + 1], "offsets").name
        source = plan.tensor("src", I32, [10 * rows + 60, width]).name
        body = [f"{name}sum = {name}sum * 3 + {source}[{name}, gid % {width}] + {name}row"]
        body = self._guarded(body) + [self.observe(Term(name, I64))] * plan.chance(15)
        header = f"for {name} in pl.range({offsets}[{name}row], {offsets}[{name}row + 1]):"
        lines = [f"{name}row = gid // {width}", f"{name}sum = 0", header, *indented(body)]
        return self._guarded([*lines, self.observe(Term(f"{name}sum", I64))])

    def own_row(self):
        """Each thread folds a sparse row of its own, which may be cut short, and may leave it early."""
        plan, name = self.plan, self.plan.name("j")
        offsets = plan.tensor("offsets", plan.pick(I32, U32, I64), [plan.total + 1], "offsets").name
        source = plan.tensor("src", plan.pick(I32, I32, I64, I16), [10 * plan.total + 200]).name
        start, stop = f"{offsets}[gid]", recast(f"{offsets}[gid + 1]", I64)
        stop = plan.pick(stop, f"min({stop}, {recast(start, I64)} + {plan.pick(3, 24, 25)})")
        body = [f"{name}sum = {name}sum * 3 + {source}[{name}]", f"{name}last = {name}"]
        body += plan.pick([], [], [f"if {name}sum % 5 == 0:", f"    {plan.pick('break', 'continue')}"])
        lines = [f"{name}sum = 0", f"{name}last = -1", f"for {name} in pl.range({start}, {stop}):"]
        shown = [self.observe(Term(f"{name}{result}", I64)) for result in ("sum", "last")]
        shown = shown if plan.chance(75) else [self.observe(self.origin())]  # The loop then carries nothing.
        return self._guarded([*lines, *indented(body), *shown])
