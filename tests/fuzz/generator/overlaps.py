"""Loops in which the lanes of one warp meet at an element, so that only lock-step defines the result.

Different warps keep to different elements.
"""

import math

from tests.fuzz.evaluator import functions
from tests.fuzz.evaluator.scalars import F32, I64
from tests.fuzz.generator.indices import Term
from tests.fuzz.generator.loops import Loops, indented


class Overlaps(Loops):
    def _region(self, dtype, pitch, span):
        """`span` elements for each warp. Gives a format for an element, by `{lane}` and `{column}`."""
        plan = self.plan
        blocks, warps = math.prod(plan.grid), -(-plan.block_size // 32)
        rows = -(-span // pitch)
        warp = "" if warps == 1 else f"tid // 32 * {rows} + "
        block = "" if blocks == 1 else f"bid * {warps * rows} + "
        shape, pattern = plan.pick(
            ([blocks * warps * rows * pitch], f"({block}{warp}{{lane}}) * {pitch} + {{column}}"),
            ([blocks, warps, rows * pitch], f"bid, tid // 32, {{lane}} * {pitch} + {{column}}"),
            # An overlong column index lands in the next row.
            ([blocks * warps * rows, pitch], f"{block}{warp}{{lane}}, {{column}}"),
        )
        tensor = plan.tensor("dst", dtype, shape, "small")
        names = [tensor.name, *([plan.alias(tensor, 0)] if "alias" in plan.features else [])]
        if blocks * warps == 1 and len(names) > 1:
            names[1] = plan.alias(tensor, plan.pick(1, pitch - 1, pitch, pitch + 1))
        return [f"{name}[{pattern}]" for name in names]

    def _meeting(self, element, counter, streamed=None):
        """Statements in which the stores of one lane meet the stores or loads of another.

        `streamed` is an element of an input that each lane walks through on its own.
        """
        plan, dtype = self.plan, self.plan.dtype()
        fresh = streamed if streamed and plan.chance(50) else f"tid * 7 + {counter}"
        fresh = self.element(plan.input(dtype)).text if plan.chance(15) else fresh
        total = self.named(self.assignable[-1]) if self.assignable else None
        own = element()
        forms = [
            [f"{own} = {fresh}"],
            [f"{own} = {own} * 3 + {fresh}"],
            [f"{own} += {fresh}"],
            [f"{own} = {element()} + {fresh}"],
            [f"{own} = {fresh}", f"{element()} = tid"],
            [f"{own} = {fresh}", f"{self.own_element(plan.output(dtype))} += {element()}"],
        ]
        if total and total.dtype in (I64, F32):
            forms.append([f"{total} = {total} * 3 + ({element()} > 4)", f"{own} = {fresh}"])
        lines = plan.pick(*forms, *forms[:3] * 2)
        if plan.chance(15):
            lines = [f"if {self.condition(0)}:", *indented(lines)]
        if "jump" in plan.features and plan.chance(30):
            lines += [f"if {self.condition(0)}:", "    break"]
        return lines

    def overlapping_rows(self):
        """Each lane walks a row that is about as long as the distance between rows, or longer."""
        plan, name = self.plan, self.plan.name("j")
        pitch, step = plan.pick(1, 4, 8, 8, 9, 16, 16, 33, 40), plan.pick(1, 1, 1, 1, 2, 3)
        length = max(plan.pick(pitch - 1, pitch, pitch, pitch + 1, pitch + 1, pitch + 2, 2 * pitch, 12), 1)
        patterns = self._region(plan.dtype(), pitch, 35 * pitch + length + 2)
        lane = plan.pick("tid % 32", "pl.simt.lane_id()", "(tid & 31)") if plan.block_size > 32 else "tid"
        lane = plan.pick(*[lane] * 8, f"(31 - {lane})", f"({lane} ^ 1)")
        column = plan.pick(name, name, name, f"{length - 1} - {name}")

        source = plan.tensor("src", plan.dtype(), [plan.total, plan.pick(length, length, 512)]).name

        def element():
            shift = plan.pick(*[""] * 6, " + 1", f" + {pitch}", f" + {pitch + 1}")
            return plan.pick(*patterns).format(lane=lane, column=column + shift)

        ragged = self.forced_below(self.origin(), length + 1)
        unknown = f"{length} + pl.simt.grid_dim().z // 9"
        stop = plan.pick(length, length, length, unknown, unknown, ragged)
        with self.nested():
            self.counters[name] = length
            lines = self._meeting(element, name, f"{source}[gid, {name}]")
        if plan.chance(20):
            return [f"{name} = 0", f"while {name} < {stop}:", *indented([*lines, f"{name} += {step}"])]
        return [f"for {name} in pl.range(0, {stop}, {step}):", *indented(lines)]

    def overlapping_ranges(self):
        """Like `overlapping_rows`, with the row's start in the loop's bounds. It may come from memory."""
        plan, name = self.plan, self.plan.name("j")
        pitch = plan.pick(4, 8, 16, 33)
        length = pitch + plan.pick(0, 1, 1, 2, pitch)
        start = f"tid % 32 * {pitch}" if plan.block_size > 32 else f"tid * {pitch}"
        if plan.chance(40):
            start = f"{plan.tensor('order', I64, [32], 'permutation').name}[tid % 32] * {pitch}"
        patterns = self._region(plan.dtype(), 1, 32 * pitch + length + 1)

        def element():
            return plan.pick(*patterns).format(lane=plan.pick(name, name, name, f"({name} + 1)"), column=0)

        with self.nested():
            lines = self._meeting(element, name)
        return [f"for {name} in pl.range({start}, {start} + {length}):", *indented(lines)]

    def overlapping_strides(self):
        """A stride loop in which a lane uses elements that belong to other lanes, or to other iterations."""
        plan, name = self.plan, self.plan.name("j")
        if plan.block_size % 32:
            return self._warp_strides(name)
        step = plan.pick(plan.total, plan.total, plan.block_size)
        size = step * plan.between(8, 11)
        shape = [size + step] if step == plan.total else [math.prod(plan.grid), size + step]
        tensor = plan.tensor("dst", plan.dtype(), shape, "small")
        names = [tensor.name, *([plan.alias(tensor, 0)] if "alias" in plan.features else [])]

        def element():
            within = plan.pick(
                name, name, f"({name} ^ {plan.pick(1, 5, 31)})", f"({name} - {name} % 32 + ({name} + 1) % 32)"
            )
            return (
                f"{plan.pick(*names)}[{'bid, ' * (len(shape) > 1)}{within}{plan.pick('', '', f' + {step}')}]"
            )

        with self.nested():
            lines = self._meeting(element, name)
        start, stop = "gid" if step == plan.total else "tid", size - plan.pick(0, plan.between(0, 40))
        return [f"for {name} in pl.range({start}, {stop}, {step}):", *indented(lines)]

    def _warp_strides(self, name):
        """The stride may be less than a warp, so that lanes come to an element one after another."""
        plan, size = self.plan, self.plan.between(40, 200)
        patterns = self._region(plan.dtype(), 1, size + 34)

        def element():
            return plan.pick(*patterns).format(lane=f"({name} + {plan.pick(0, 0, 1, 2, 32)})", column=0)

        with self.nested():
            lines = self._meeting(element, name)
        return [
            f"for {name} in pl.range(tid % 32, {size}, {plan.pick(8, 16, 31, 32, 33)}):",
            *indented(lines),
        ]

    def shared_atomic(self):
        """An atomic whose result depends on the order of the lanes, which is ascending."""
        plan, name = self.plan, self.plan.pick("atomic_add", "atomic_exch", "atomic_max", "atomic_cas")
        dtype = plan.pick(*functions.ATOMICS[name].dtypes)
        element = self._region(dtype, 1, 5)[0].format(lane=self.forced_below(self.walk(), 5), column=0)
        call = self.atomic_call(name, element, dtype)
        return [call if dtype.bits == 16 else self.define(Term(call, dtype))]
