"""Statements that use cooperative groups. A subclass supplies the other statements."""

import math

from tests.fuzz.evaluator import functions
from tests.fuzz.evaluator.expressions import GROUP_QUERIES
from tests.fuzz.evaluator.scalars import BOOL, I32, I64, U32
from tests.fuzz.generator.indices import Term
from tests.fuzz.generator.loops import indented
from tests.fuzz.generator.overlaps import Overlaps

BLOCK = "pl.simt.this_thread_block()"


class Groups(Overlaps):
    def cooperate(self):
        """Makes a group whose members are all active, and uses it."""
        plan, lines = self.plan, []

        def bound(call):
            lines.append(f"{(name := plan.name('g'))} = {call}")
            return name

        size = None
        if self.is_converged and plan.chance(65):
            group, size = plan.pick(BLOCK, bound(BLOCK)), plan.block_size
            for _ in range(plan.pick(1, 1, 2)):
                sizes = [n for n in (1, 2, 4, 8, 16, 32) if size % n == 0]
                size = plan.pick(*sizes, *sizes[-3:])
                spelled = plan.pick(size, size, f"{size} + pl.simt.grid_dim().z // 9")
                group = bound(f"pl.simt.tiled_partition({group}, {spelled})")
        else:
            group = bound("pl.simt.coalesced_threads()")
        for _ in range(plan.pick(0, 0, 0, 1, 1, 2)):
            group, size = bound(f"pl.simt.binary_partition({group}, {self._predicate()})"), None
        return lines + self._uses(group, size)

    def _predicate(self):
        return self.value(self.plan.pick(BOOL, BOOL, BOOL, I32, I64), 1)

    def _uses(self, group, size):
        """`size` is None for a coalesced group."""
        plan = self.plan
        uses = {
            self._query: 3,
            self._group_vote: 3,
            self._group_shuffle: 5,
            self._group_branch: 3 * (self.depth < 2),
        }
        uses[self._group_exchange] = 3 * self.has_effects
        lines = [line for _ in range(plan.between(1, 2)) for line in plan.weighted(uses)(group, size)]
        if self.has_effects and self.assignable:
            lines.append(self.observe(self.named(self.assignable[-1])))
        return lines

    def _query(self, group, size):
        classes = {group: "CoalescedGroup", BLOCK: "ThreadBlock"}
        classes |= {"pl.simt.this_grid()": "GridGroup"} if self.plan.spelling == "direct" else {}
        group = self.plan.pick(group, group, *classes)
        name, query = self.plan.pick(*GROUP_QUERIES[classes[group]].items())
        return [self.define(Term(f"{group}.{name}()", query.dtype))]

    def _group_vote(self, group, size):
        name, dtype = self.plan.pick(("ballot", U32), ("ballot", U32), ("all", I32), ("any", I32))
        return [self.define(Term(f"{group}.{name}({self._predicate()})", dtype))]

    def _group_shuffle(self, group, size):
        plan = self.plan
        name = plan.pick("shfl", "shfl_up", "shfl_down", *["shfl_xor"] * bool(size))
        limit = size if name == "shfl_xor" else plan.pick(3, 8, 40)
        control = plan.pick(plan.between(0, min(limit, 32) - 1), self.forced_below(self.walk(), limit))
        value = self.value(plan.pick(*(dtype for dtype in plan.dtypes if dtype in functions.SHUFFLED)), 1)
        return [self.define(Term(f"{group}.{name}({value}, {control})", value.dtype))]

    def _group_branch(self, group, size):
        """A branch or loop that each group takes as a whole. Seldom, a sync that members miss."""
        plan = self.plan
        if "stray" in plan.features and plan.chance(30):
            return [f"if {group}.thread_rank() < {plan.pick(1, 4, 16)}:", f"    {group}.sync()"]
        headers = [
            f"if {group}.meta_group_rank() % 2 == {plan.pick(0, 1)}:",
            f"if {group}.any({self._predicate()}):",
        ]
        header = plan.pick(*headers, f"for {plan.name('k')} in pl.range({group}.meta_group_rank() % 3 + 1):")
        with self.nested():
            return [header, *indented(self._uses(group, size))]

    def _group_exchange(self, group, size):
        """Each member publishes a value, and reads that of the member whose index a shuffle gives it."""
        plan, term = self.plan, self.anything(1)
        name, row = plan.shared(term.dtype)
        other = f"{group}.shfl(tid, {group}.thread_rank() + {plan.between(1, 5)})"
        read = self.define(Term(f"{name}[{row}, {other}]", term.dtype))
        return [f"{name}[{row}, tid] = {term}", f"{group}.sync()", read, f"{group}.sync()"]

    def grid_exchange(self):
        """Every thread adds to a few counters, and reads one after a barrier over the grid."""
        plan, dtype = self.plan, self.plan.pick(*functions.WORDS)
        tensor, sync = plan.tensor("sum", dtype, [math.prod(plan.grid) + 1]), "pl.simt.this_grid().sync()"
        add = self.atomic_call("atomic_add", self.element(tensor).text, dtype)
        return [
            add,
            sync,
            self.define(Term(f"pl.simt.atomic_or({tensor.name}[gid % {tensor.size}], 0)", dtype)),
            sync,
        ]
