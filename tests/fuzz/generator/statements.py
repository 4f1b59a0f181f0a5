"""Statements and functions.

Threads write only to elements of their own or of their warp, or with barriers around, so that nearly every
kernel is free of races. The evaluator has the last word on that, and on legality.
"""

import contextlib
import itertools
import re

from tests.fuzz.evaluator import functions
from tests.fuzz.evaluator.scalars import BF16, BOOL, F16, F32, I32, I64, U32, merged_type
from tests.fuzz.generator.expressions import RELATIONS
from tests.fuzz.generator.idioms import SYNC, Idioms
from tests.fuzz.generator.indices import Term, operation, whole
from tests.fuzz.generator.loops import indented


def words(lines):
    return set(re.findall(r"\w+", "\n".join(lines)))


class Function(Idioms):
    """Writes one function. Each maker of statements gives lines of source."""

    def __init__(self, plan, budget, level=0):
        super().__init__(plan)
        self.budget = budget
        """How many more statements to write."""
        self.level = level
        """How many calls deep this function is."""
        self.result = []
        """The types that it returns."""
        self.has_effects = True
        self.is_converged = level == 0
        """Whether all threads of the block get here together."""
        self.may_return = level > 0 or "barrier" not in plan.features
        self.may_jump = False
        self.in_branch = False
        self.depth = 0
        self.assignable = []
        self.private = []
        """Elements that the innermost loops have dealt to this thread."""
        self.next_slot = itertools.count()

    @contextlib.contextmanager
    def nested(self, **changes):
        copies = {
            name: getattr(self, name).copy() for name in ("variables", "counters", "assignable", "private")
        }
        changes = {"is_converged": False, "depth": self.depth + 1, **copies, **changes}
        saved = {name: getattr(self, name) for name in changes}
        vars(self).update(changes)
        yield
        vars(self).update(saved)

    def suite(self, count):
        lines = self.statement()
        for _ in range(count - 1):
            lines += self.statement() if self.budget > 0 else []
        return lines

    def rest(self):
        plan, lines = self.plan, []
        if plan.subject == "groups":
            lines += self.cooperate()
        elif plan.subject == "idioms":
            lines += self.idiom()
        elif plan.subject == "overlaps":
            lines += plan.pick(list, self.declare)()
            walks = {self.overlapping_rows: 7, self.overlapping_ranges: 2, self.overlapping_strides: 3}
            lines += plan.weighted(walks | {self.shared_atomic: 1})()
            self.budget -= 1
        elif plan.walks_rows:
            lines += plan.pick(list, list, self.declare, self.jump if self.may_return else list)()
            walks = {self.row_loop: 4, self.dealt_loop: 2, self.row_while: 2}
            lines += plan.weighted(walks | {self.stride_loop: 3 * (plan.block_size > 32)})()
            self.budget -= 1
        while self.budget > 0:
            lines += self.statement()
        return lines

    def through_tile(self):
        """The rest, with a tile in the place of an output: filled before, and copied out after."""
        scratch, outputs = self.plan.scratch(), self.plan.outputs
        output, header = self.plan.output(scratch.dtype), f"for slot in pl.range({self.plan.slots}):"
        near, far = self.own_element(scratch, "slot"), self.own_element(output, "slot")
        outputs[outputs.index(output)] = scratch
        lines = self.rest()
        outputs[outputs.index(scratch)] = output
        return [header, f"    {near} = {far}", *lines, header, f"    {far} = {near}"]

    def body(self):
        """A nested suite, whose last new variable seldom goes unread."""
        outer = list(self.assignable)
        lines = self.suite(self.plan.between(1, 3))
        if self.assignable == outer or self.plan.chance(15):
            return lines
        last = self.named(self.assignable[-1])
        if self.has_effects and (not outer or self.plan.chance(40)):
            return [*lines, self.observe(last)]
        name = self.plan.pick(*outer)
        return [
            *lines,
            f"{name} = {self.converted(operation(last, '+', self.named(name)), self.variables[name])}",
        ]

    def statement(self):
        features, makers = self.plan.features, {self.declare: 3 if self.depth else 6}
        self.budget -= 1
        if self.assignable:
            makers[self.assign] = 10 if self.depth else 2
        if self.has_effects:
            makers |= {self.store: 7, self.scatter: 1, self.atomic: 4 * ("atomic" in features)}
            makers[self.probe] = 15 * ("index" in features)
            makers[self.procedure] = 2 * ("call" in features and self.level < 2)
        makers[self.vote] = 4 * ("warp" in features)
        makers[self.edge] = 4 * ("stray" in features)
        makers[self.unpack] = 2 * ("tuple" in features)
        if self.budget >= 0 and self.depth < 3:
            makers |= {self.branch: 5, self.counted_loop: 3, self.while_loop: 2, self.row_loop: 2}
            makers[self.dealt_loop] = 2 * (self.depth == self.level == 0)
            makers[self.stride_loop] = 3 * (self.depth == self.level == 0 and self.plan.block_size > 32)
        if self.plan.subject == "groups":
            makers[self.cooperate] = 20 if self.depth or self.level else 3
            is_direct = self.plan.spelling == "direct" and "barrier" in features
            makers[self.grid_exchange] = 6 * (is_direct and self.depth == self.level == 0)
        if self.plan.subject == "overlaps" and self.has_effects and self.depth < 2:
            makers[self.overlapping_rows] = 5
        if self.plan.subject == "idioms" and self.has_effects:
            makers[self.idiom] = 25
        if "jump" in features:
            makers[self.jump] = 6 if self.may_jump else 2 * self.may_return
        if "barrier" in features and self.is_converged:
            makers |= {self.exchange: 6, self.converged: 5 * (self.depth < 2), self.tree: 1}
        if "warp" in features and self.level == 0 and not self.in_branch and self.plan.block_size % 2 == 0:
            makers[self.read_neighbour] = 1
        return self.plan.weighted(makers)()

    def define(self, term, stem="v"):
        name = self.plan.name(stem)
        self.variables[name] = term.dtype
        self.assignable.append(name)
        return f"{name} = {term}"

    def declare(self):
        plan = self.plan
        if plan.chance(15):
            return [self.define(self.literal(plan.pick(I64, F32 if "float" in plan.features else I64)))]
        return [self.define(self.anything(2))]

    def assign(self):
        plan = self.plan
        name = plan.pick(*self.assignable)
        target = self.named(name)
        if target.dtype is BOOL or plan.chance(40):
            return [f"{name} = {self.converted(self.value_or_literal(target.dtype, 2), target.dtype)}"]
        symbol = plan.pick(*"+++-*", *([*"^|&%", "//", ">>", "<<"] if target.dtype.is_integer else "/"))
        other = self.converted(self.value(target.dtype, 1), target.dtype)
        if target.dtype.is_integer and plan.chance(40):
            other = self.converted(whole(plan.pick(1, 2, 3, 32, plan.number() or 1)), target.dtype)
        return [f"{name} {symbol}= {other}"]

    def unpack(self):
        plan = self.plan
        if len(self.assignable) > 1 and plan.chance(50):
            first, second = map(self.named, self.assignable[-2:])
            values = self.converted(second, first.dtype), self.converted(first, second.dtype)
            return [f"{first}, {second} = {values[0]}, {values[1]}"]
        dtypes = [plan.dtype(), plan.dtype()]
        if self.level < 2 and plan.chance(50):
            source = self.callee(dtypes, is_inlined=True)
        else:
            source = ", ".join(self.converted(self.value(dtype, 1), dtype).text for dtype in dtypes)
        names = [self.define(Term("", dtype)).removesuffix(" = ") for dtype in dtypes]
        return [f"{', '.join(names)} = {source}"]

    def observe(self, term):
        """Stores a value, mostly in a type that is wide enough to show all of its carrier."""
        plan = self.plan
        dtype = (
            plan.pick(term.dtype, plan.dtype()) if plan.chance(35) else F32 if term.dtype.is_float else I64
        )
        slot = None if self.counters or plan.chance(15) else next(self.next_slot) % plan.slots
        return f"{self.own_element(plan.output(dtype), slot)} = {term}"

    def store(self):
        plan, term = self.plan, self.anything(3)
        if self.private and plan.chance(70):
            return [f"{plan.pick(*self.private)} {plan.pick('=', '=', '+=')} {term}"]
        # Adding keeps a trace of every iteration.
        return [self.observe(term).replace(" = ", " += " if plan.chance(25) else " = ", 1)]

    def probe(self):
        """Shows some index arithmetic, and what follows from it."""
        lines = [self.define(self.index(4))]
        index = self.named(self.assignable[-1])
        test = f"{index} {self.plan.pick(*RELATIONS)} {self.typed_constant(self.plan.number(), index.dtype)}"
        return [*lines, *map(self.observe, (index, self.index(3), Term(test, BOOL)))]

    def scatter(self):
        """A guarded store at a wandering index. Threads that meet at an element store the same value."""
        plan = self.plan
        tensor = plan.tensor("dst", plan.dtype(), [plan.pick(plan.total, plan.total * 2, 29)])
        name, index = plan.name("i"), self.walk()
        test = self.in_bounds(Term(name, index.dtype), tensor.size + ("stray" in plan.features))
        return [f"{name} = {index}", f"if {test}:", f"    {tensor.name}[{name}] = {name} * 3 + 1"]

    def edge(self):
        """A load whose farthest thread is just inside the tensor, or just outside."""
        plan = self.plan
        stride, last = plan.pick(1, 1, 2, 3), plan.total - 1
        tensor = plan.tensor("src", plan.dtype(), [last * stride + 2])
        index = plan.pick(
            f"gid * {stride} + {plan.pick(1, 2)}", f"({last} - gid) * {stride} - {plan.pick(0, 1)}"
        )
        return [self.define(Term(f"{tensor.name}[{index}]", tensor.dtype))]

    def vote(self):
        """A value that shows which lanes are active here."""
        name, dtype = self.plan.pick(("ballot", U32), ("ballot", U32), ("all", I32), ("any", I32))
        return [self.define(Term(f"pl.simt.warp_{name}({self.value(BOOL, 1)})", dtype))]

    def read_neighbour(self):
        output = self.plan.output(self.plan.dtype())
        return [self.define(self.own_element(output, gid="(gid ^ 1)"))]

    def atomic_call(self, name, element, dtype):
        target, indices = element.removesuffix("]").split("[", 1)
        operands = [
            self.converted(self.value(dtype, 1), dtype).text for _ in range(functions.ATOMICS[name].arity)
        ]
        operands[-1] = str(self.plan.between(1, 5)) if self.plan.chance(30) else operands[-1]
        return f"pl.simt.{name}({self.plan.pick(element, f'{target}, [{indices}]')}, {', '.join(operands)})"

    def atomic(self):
        """On a thread's own element, any atomic. On common ones, those whose order does not matter."""
        plan = self.plan
        if plan.chance(50):
            name, dtype = (
                plan.pick(*functions.COMMUTATIVE_ATOMICS),
                plan.pick(*functions.WORDS, *functions.LONGS),
            )
            tensor = plan.tensor("sum", dtype, [plan.pick(1, 8, 37, plan.total)])
            return [self.atomic_call(name, self.element(tensor).text, dtype)]
        name = plan.pick(*functions.ATOMICS)
        dtype = plan.pick(*functions.ATOMICS[name].dtypes)
        call = self.atomic_call(name, self.own_element(plan.output(dtype)).text, dtype)
        return [call if dtype in (F16, BF16) else self.define(Term(call, dtype))]

    def branch(self):
        plan, lines = self.plan, []
        for keyword in ["if", *["elif"] * plan.pick(0, 0, 0, 1, 2), *["else"] * plan.chance(50)]:
            test = "" if keyword == "else" else f" {self.condition()}"
            with self.nested(in_branch=True):
                lines += [f"{keyword}{test}:", *indented(self.body())]
        if "else:" in lines and "elif" not in words(lines) and plan.chance(40):
            # A name that is born in both arms.
            dtype = plan.dtype()
            dtypes = [dtype, plan.integer_dtype() if dtype.is_integer and plan.chance(40) else dtype]
            first, second = (self.converted(self.value(dtype, 1), dtype) for dtype in dtypes)
            merged = merged_type(dtypes) if dtype.is_integer else None
            birth = self.define(first._replace(dtype=merged or dtype))
            lines.insert(lines.index("else:"), f"    {birth}")
            lines.append(f"    {birth.split()[0]} = {second}")
        return lines

    def returning(self):
        values = [self.converted(self.value_or_literal(dtype, 2), dtype).text for dtype in self.result]
        return f"return {', '.join(values)}".rstrip()

    def jump(self):
        plan, test = self.plan, self.condition()
        with self.nested(in_branch=True):
            lines = self.statement() if self.budget > 0 and plan.chance(40) else []
            if self.may_jump and not (self.may_return and plan.chance(20)):
                lines.append(plan.pick("break", "continue"))
            else:
                lines.append(self.returning())
        return [f"if {test}:", *indented(lines)]

    def exchange(self):
        """Each thread publishes a value, and reads that of another."""
        plan, term = self.plan, self.anything(1)
        name, row = plan.shared(term.dtype)
        lines = [f"{name}[{row}, tid] = {term}", SYNC]
        if term.dtype in functions.WORDS and "atomic" in plan.features:
            element = f"{name}[{row}, {self.below(plan.block_size)}]"
            lines += [self.atomic_call(plan.pick(*functions.COMMUTATIVE_ATOMICS), element, term.dtype), SYNC]
        lines.append(self.define(Term(f"{name}[{row}, {self.below(plan.block_size)}]", term.dtype)))
        if self.depth or self.level or plan.chance(30):
            lines.append(plan.pick(SYNC, SYNC, "pl.simt.this_thread_block().sync()"))
        return lines + ["pl.simt.threadfence_block()"] * plan.chance(10)

    def tree(self):
        plan, term = self.plan, self.anything(1)
        name, row = plan.shared(term.dtype)
        half = plan.name("half")
        return [
            f"{name}[{row}, tid] = {term}",
            SYNC,
            f"{half} = {1 << plan.block_size.bit_length() - 1}",
            f"while {half} > 0:",
            f"    if tid < {half} and tid + {half} < {plan.block_size}:",
            f"        {name}[{row}, tid] += {name}[{row}, tid + {half}]",
            f"    {SYNC}",
            f"    {half} {plan.pick('//= 2', '>>= 1')}",
            self.define(Term(f"{name}[{row}, 0]", term.dtype)),
            SYNC,
        ]

    def converged(self):
        """Control flow that may hold barriers. The threads agree, though the compiler may not see it."""
        plan, name = self.plan, self.plan.name("k")
        agreed = self.uniform().text
        if plan.chance(30):
            agreed = f"({agreed} + (tid * tid + tid) % 2)"
        is_loop = plan.chance(60)
        with self.nested(is_converged=True, may_jump=False, in_branch=self.in_branch or not is_loop):
            if is_loop:
                self.variables[name], self.counters[name] = I64, 3
            lines = [*self.body(), SYNC, *self.statement()]
            if is_loop and plan.chance(25):
                lines += [f"if {name} == {agreed} % 2:", f"    {plan.pick('break', 'continue')}", SYNC]
        header = f"for {name} in pl.range({plan.pick(2, 3, f'{agreed} % 3 + 1')}):"
        return [header if is_loop else f"if {agreed} % 3 != 1:", *indented(lines)]

    def call(self, dtype, depth):
        return Term(self.callee([dtype], self.plan.chance(50)), dtype) if self.level < 2 else None

    def procedure(self):
        return [self.callee([], self.plan.chance(50))]

    def callee(self, result, is_inlined):
        """Defines a function, and gives a call of it."""
        plan = self.plan
        arguments = [self.value_or_literal(plan.dtype(), 1) for _ in range(plan.between(1, 2))]
        function = Function(plan, plan.between(1, 3), self.level + 1)
        self.budget -= 1
        function.result, function.has_effects = result, not result
        if self.is_converged and not result and "barrier" in plan.features and plan.chance(60):
            function.is_converged, function.may_return = True, False
        names = [function.define(argument, "p").split()[0] for argument in arguments]
        lines = function.suite(2) if not result or plan.chance(70) else []
        lines += [function.returning()] if result else []
        decorators = ['@pl.vector_function(mode="simt")', "@pl.simt.function"]
        name = plan.name("inlined" if is_inlined else "callee")
        passed = function.finish(name, [] if is_inlined else [plan.pick(*decorators)], names, lines)
        return f"{name}({', '.join([*map(str, arguments), *passed])})"

    def finish(self, name, decorators, parameters, lines, annotates=False):
        """Adds the definition to the plan. Gives the kernel's parameters and tiles that it must be passed."""
        plan = self.plan
        for variable, value in reversed(self.prologue().items()):
            if variable in words(lines):
                lines = [f"{variable} = {value}", *lines]
        used = words(lines)
        passed = [name for name in [*plan.parameters, *(tile.name for tile in plan.tiles)] if name in used]
        declared = [f"{name}: {plan.parameters[name]}" for name in passed] if annotates else passed
        header = f"def {name}({', '.join([*parameters, *declared])}):"
        plan.definitions.append("\n".join([*decorators, header, *indented(lines)]))
        return passed
