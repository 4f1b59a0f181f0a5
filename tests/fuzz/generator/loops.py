"""Loops. A subclass writes the statements in them."""

import math

from tests.fuzz.evaluator.scalars import I32, I64, U32
from tests.fuzz.generator.expressions import Expressions
from tests.fuzz.generator.indices import Term, operation, recast, whole


def indented(lines):
    return [f"    {line}" for line in lines]


class Loops(Expressions):
    def copy(self):
        """Carries an element along the innermost loop, from an input or an alias, to an output."""
        plan = self.plan
        output = plan.output(plan.dtype())
        source = self.element(plan.inputs[-1] if self.private else plan.input(output.dtype))
        if len(output.names) > 1 and plan.chance(70):
            # Under two names, an element may depend on an earlier one, or on the neighbour's.
            near, output = (output._replace(names=[name]) for name in output.names[:: plan.pick(1, 1, -1)])
            is_paired = plan.block_size % 2 == 0 and plan.chance(30)
            source = self.own_element(near, gid="(gid ^ 1)" if is_paired else "gid")
        target = self.private[-1] if self.private else self.own_element(output).text
        source = Term(target, output.dtype) if not self.private and plan.chance(25) else source
        term = operation(source, plan.pick(*"+-*"), plan.pick(self.origin, lambda: self.anything(0))())
        lines = []
        if self.assignable and plan.chance(35):
            total = self.named(self.assignable[0])
            lines = [f"{total} = {self.converted(operation(total, '+', term), total.dtype)}"]
        if not lines or plan.chance(50):
            lines.append(f"{target} = {term}")
        return lines

    def loop_body(self):
        """Jumps are cheap to compile and hard to get right, so they come on top of the budget."""
        lines = []
        for maker in (self.jump, self.body, self.jump):
            if maker == self.body or ("jump" in self.plan.features and self.plan.chance(60)):
                lines += maker()
        return lines

    def for_loop(self, bounds, limit=None, dealt=(), copies=False):
        """`limit` bounds the counter. `dealt` names tensors whose element at the counter is this thread's."""
        name = self.plan.name("j")
        before = [f"{name} = -1"] if self.plan.chance(8) else []
        accumulator = [self.define(self.anything(0))] if self.plan.chance(40) else []
        with self.nested(may_jump=True):
            self.variables[name] = I64
            self.counters |= {name: limit} if limit else {}
            self.private += [f"{tensor}[{name}]" for tensor in dealt]
            streams = copies or (self.plan.walks_rows and self.depth == 1 and self.level == 0)
            lines = [] if streams and self.plan.chance(45) else self.loop_body()
            if streams and (not lines or self.plan.chance(60)):
                lines += self.copy()
        self.variables |= {name: I64} if before else {}
        return [*before, *accumulator, f"for {name} in pl.range({bounds}):", *indented(lines)]

    def counted_loop(self):
        plan = self.plan
        count = plan.between(1, 5)
        if plan.chance(60):
            varying = self.forced_below(plan.pick(self.origin, self.walk, self.uniform)(), count + 1)
            return self.for_loop(plan.pick(count, varying, varying, f"{varying}, {count}"), count)
        start = plan.pick(self.walk, self.uniform, lambda: self.literal(I64))()
        step = plan.pick(1, 2, 3, 32, 2**30)
        length = f"{self.forced_below(self.origin(), count + 1)} * {step}"
        step = plan.pick(step, step, f"{step} + (tid & 1)")
        return self.for_loop(f"{start}, {start} + {length}, {step}")

    def row_loop(self):
        """Each thread walks its own row, or a part of it."""
        plan, slots = self.plan, self.plan.slots
        if self.depth > 1 or any(limit >= slots for limit in self.counters.values()):
            return self.counted_loop()
        ragged = self.forced_below(self.plan.pick(self.origin, self.uniform)(), slots + 1)
        bounds = plan.pick(slots, slots, slots, ragged, f"{ragged}, {slots}", f"1, {slots}", f"0, {slots}, 2")
        return self.for_loop(bounds, slots)

    def row_while(self):
        """A row walk that does its own counting."""
        plan, name = self.plan, self.plan.name("c")
        start, stop = (self.forced_below(self.origin(), plan.slots + 1) for _ in range(2))
        counter = Term(name, plan.pick(I64, I64, I32, U32))
        before = [self.define(self.anything(0)), f"{name} = {recast(plan.pick(0, start), counter.dtype)}"]
        self.variables[name] = counter.dtype
        with self.nested():
            self.counters[name] = plan.slots
            lines = [*(self.body() if plan.chance(40) else []), *self.copy()]
        lines.append(f"{name} += {self.typed_constant(plan.pick(1, 1, 2), counter.dtype)}")
        return [*before, f"while {name} < {plan.pick(plan.slots, stop)}:", *indented(lines)]

    def dealt_loop(self):
        """A grid-stride loop, a run for each thread, or the rows of a compressed sparse matrix."""
        plan, total = self.plan, self.plan.total
        size = plan.between(1, 5 * total)
        run = -(-size // total)
        bounds = plan.pick(
            f"gid, {size}, {total}", f"gid * {run}, min(gid * {run} + {run}, {size})", "sparse", "sparse"
        )
        if bounds == "sparse":
            offsets = plan.tensor("offsets", plan.pick(I32, U32, I64), [total + 1], "offsets").name
            size = 10 * total + 200
            bounds = f"{offsets}[gid], {offsets}[gid + 1]"
        tensor = plan.tensor("dst", plan.dtype(), [size])
        plan.inputs.append(plan.tensor("src", plan.dtype(), [size]))
        names = [tensor.name] + ([plan.alias(tensor, 0)] if "alias" in plan.features else [])
        return self.for_loop(bounds, size, names)

    def stride_loop(self):
        """A grid-stride or block-stride loop that is long enough for the warps to take turns."""
        plan = self.plan
        size = plan.between(8 * plan.total, 11 * plan.total)
        share = size // math.prod(plan.grid)
        bounds = plan.pick(
            f"gid, {size}, {plan.total}",
            f"gid, {size}, {plan.total} * pl.simt.grid_dim().x // {plan.grid[0]}",  # Not a constant step.
            f"bid * {share} + tid, bid * {share} + {share}, {plan.block_size}",
        )
        tensor = plan.tensor("dst", plan.dtype(), [size])
        plan.inputs.append(plan.tensor("src", plan.dtype(), [size]))
        return self.for_loop(bounds, size, [tensor.name], copies=True)

    def while_loop(self):
        plan, name = self.plan, self.plan.name("n")
        dtype, step = plan.pick(I64, I64, I32, U32), plan.pick(1, 1, 2, 32)
        start = recast(self.forced_below(self.origin(), 4 * step), dtype)
        start = whole(0) if dtype is I64 and plan.chance(50) else start
        self.variables[name] = dtype
        test = f"{name} < {plan.between(2, 6) * step}"
        advance = operation(Term(name, dtype), "+", self.typed_constant(step, dtype))
        if plan.chance(25):
            test, advance = f"{name} > 0", operation(Term(name, dtype), ">>", self.typed_constant(1, dtype))
        header = [f"while {test} and {self.condition(0)}:" if plan.chance(35) else f"while {test}:"]
        if plan.chance(20):
            header = ["while True:", f"    if not {test}:", "        break"]
        with self.nested(may_jump=True):
            self.variables[name] = advance.dtype
            lines = [f"{name} = {advance}", *self.loop_body()]
        return [f"{name} = {start}", *header, *indented(lines)]
