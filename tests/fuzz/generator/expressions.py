"""Expressions of a wanted type."""

from tests.fuzz.evaluator import functions
from tests.fuzz.evaluator.scalars import BF16, BOOL, F16, F32, I32, I64, U32, U64, common_type
from tests.fuzz.generator.indices import Indices, Term, operation, recast, whole
from tests.oracles import casts

RELATIONS = ["<", "<", "<=", ">", ">=", "==", "!="]


class Expressions(Indices):
    """Methods with a `dtype` and a `depth` give a Term of that type, or None if they have none."""

    def value(self, dtype, depth):
        plan = self.plan
        if depth <= 0:
            return self.leaf(dtype)
        makers = {self.binary: 12, self.unary: 2, self.cast: 3, self.conditional: 2, self.guarded_load: 1}
        if dtype is BOOL:
            makers = {self.comparison: 12, self.logic: 5, self.membership: 1, self.conditional: 1}
        optional = {"math": self.function, "warp": self.warp, "tuple": self.lookup, "call": self.call}
        makers |= {maker: 3 for feature, maker in optional.items() if feature in plan.features}
        return plan.weighted(makers)(dtype, plan.between(0, depth - 1)) or self.leaf(dtype)

    def anything(self, depth):
        return self.index(5) if self.plan.chance(30) else self.value(self.plan.dtype(), depth)

    def condition(self, depth=1):
        return self.anything(depth) if self.plan.chance(8) else self.value(BOOL, depth + 1)

    def leaf(self, dtype):
        plan = self.plan
        if plan.chance(60) and (variable := self.variable(lambda other: other is dtype)):
            return variable
        if plan.chance(12) and dtype not in (F16, BF16):
            return Term(plan.scalar(dtype), dtype)
        if dtype.is_integer and plan.chance(60):
            return self.converted(self.index(3), dtype)
        if dtype is BOOL and plan.chance(70):
            return self.comparison(BOOL, 0)
        outputs = [output for output in plan.outputs if output.dtype is dtype]
        if outputs and plan.chance(25):
            return self.own_element(plan.pick(*outputs))
        return self.element(plan.input(dtype))

    def own_element(self, output, slot=None, gid="gid"):
        subscript = output.pattern.format(gid=gid, slot=self.slot(self.plan.slots) if slot is None else slot)
        return Term(f"{self.plan.pick(*output.names)}[{subscript}]", output.dtype)

    def literal(self, dtype):
        plan = self.plan
        if dtype is F32:
            return Term(plan.pick(f"({plan.real()})", f"({plan.real()})", f"({plan.real()} + 0.2)"), F32)
        if dtype is BOOL:
            return Term(str(plan.chance(50)), BOOL)
        return whole(plan.number())

    def value_or_literal(self, dtype, depth):
        is_literal = dtype in (I64, F32, BOOL) and self.plan.chance(35)
        return self.literal(dtype) if is_literal else self.value(dtype, depth)

    def converted(self, term, dtype):
        """By the shortest chain of legal casts."""
        if term.dtype is dtype:
            return term
        if dtype is BOOL:
            return Term(f"({term} != 0)", BOOL)
        if term.dtype is BOOL:
            return self.converted(Term(f"(1 if {term} else 0)", I64), dtype)
        modes = casts.legal_modes(term.dtype.name, dtype.name)
        if not modes:
            return self.converted(self.converted(term, I32), dtype)
        mode = self.plan.pick(*modes)
        if mode == "NONE":
            return recast(term, dtype)
        return Term(f"pl.simt.cast({term}, {dtype.spelling}, mode=pl.RoundMode.CAST_{mode})", dtype)

    def cast(self, dtype, depth):
        if "math" in self.plan.features and self.plan.chance(40):
            sources = [source for source, target in functions.BITCASTS if target is dtype]
            if sources:
                source = self.plan.pick(*sources)
                # A computed NaN has no fixed bits.
                operand = (
                    self.element(self.plan.input(source)) if source.is_float else self.value(source, depth)
                )
                return Term(f"pl.simt.bitcast({operand}, {dtype.spelling})", dtype)
        return self.converted(self.anything(depth), dtype)

    def binary(self, dtype, depth):
        plan = self.plan
        symbols = [*"+++--**%", "//", "min", "max", *("//" if dtype.is_float else [*"&|^", "<<", ">>"])]
        symbol = plan.pick(*symbols)
        types = [plan.pick(dtype, plan.dtype()), plan.pick(dtype, plan.dtype())]
        divides_integers = symbol == "/" and dtype is F32 and not common_type(*types).is_float
        if common_type(*types) is not dtype and not divides_integers:
            types = [dtype, dtype]
        left, right = (self.value(operand, depth) for operand in types)
        if symbol in ("<<", ">>") and plan.chance(75):
            right = self.converted(operation(right, "&", whole(plan.pick(3, 7, 31, 63))), right.dtype)
        elif dtype in (I64, F32, U64) and plan.chance(35):
            constant = self.literal(plan.pick(I64, F32) if dtype is F32 and left.dtype.is_float else dtype)
            left, right = (constant, left) if dtype is not U64 and plan.chance(30) else (left, constant)
        result = operation(left, symbol, right)
        return Term(result.text, F32) if symbol == "/" and not result.dtype.is_float else result

    def unary(self, dtype, depth):
        forms = ["(-{})", "(-{})", "(+{})"] + ["(~{})"] * 2 * dtype.is_integer
        if dtype is I64 and self.plan.chance(20):
            return Term(f"({self.plan.pick('-', '~')}{self.value(BOOL, depth)})", I64)
        if dtype.is_float or dtype in (I32, I64):
            forms.append("abs({})")
        return Term(self.plan.pick(*forms).format(self.value(dtype, depth)), dtype)

    def conditional(self, dtype, depth):
        plan = self.plan
        narrower = [
            t for t in plan.dtypes if t.bits < dtype.bits and t is not BOOL and t.is_float == dtype.is_float
        ]
        other = plan.pick(*narrower) if narrower and plan.chance(20) else dtype
        arms = [self.value_or_literal(dtype, depth), self.value(other, depth)][:: plan.pick(1, -1)]
        return Term(f"({arms[0]} if {self.condition(depth)} else {arms[1]})", dtype)

    def guarded_access(self, dtype):
        """A test, and an element that is in bounds only where it holds."""
        tensor, index = self.plan.input(dtype), self.walk()
        leading = "".join(f"{self.slot(extent)}, " for extent in tensor.shape[:-1])
        return self.in_bounds(index, tensor.shape[-1]), Term(f"{tensor.name}[{leading}{index}]", dtype)

    def guarded_load(self, dtype, depth):
        test, element = self.guarded_access(dtype)
        return Term(f"({element} if {test} else {self.value_or_literal(dtype, 0)})", dtype)

    def comparison(self, dtype, depth):
        plan = self.plan
        if plan.chance(60):
            left = plan.pick(self.origin, self.walk, lambda: self.index(4))()
            near = self.typed_constant(plan.pick(0, 1, 16, 31, 32, plan.between(0, plan.total)), left.dtype)
            right = plan.pick(
                lambda: near, lambda: near, lambda: self.literal(I64), self.uniform, self.walk
            )()
        else:
            left = self.value(plan.dtype(), depth)
            right = self.value_or_literal(plan.pick(left.dtype, plan.dtype()), depth)
        if plan.chance(15):
            left, right = right, left
        return Term(f"({left} {plan.pick(*RELATIONS)} {right})", BOOL)

    def logic(self, dtype, depth):
        plan = self.plan
        if plan.chance(20):
            return Term(f"(not {self.condition(depth)})", BOOL)
        if plan.chance(20):
            test, element = self.guarded_access(plan.dtype())
            return Term(plan.pick(f"({test} and {element} > 0)", f"(not ({test}) or {element} > 0)"), BOOL)
        operands = [self.condition(depth - 1).text for _ in range(plan.pick(2, 2, 3))]
        return Term(f"({plan.pick(' and ', ' or ').join(operands)})", BOOL)

    def membership(self, dtype, depth):
        plan, member = self.plan, self.walk()
        options = f"({plan.between(-2, 9)}, {plan.number()}, {self.origin()})"
        if member.dtype is I64 and plan.chance(50):
            options = f"pl.range({plan.between(-9, 9)}, {plan.between(10, 70)}, {plan.between(1, 4)})"
        return Term(f"({member} {plan.pick('in', 'not in')} {options})", BOOL)

    def lookup(self, dtype, depth):
        plan = self.plan
        count = plan.between(2, 9)
        if dtype in (I64, F32) and plan.chance(60):
            table = plan.name("TABLE")
            entries = [plan.number() if dtype is I64 else plan.real() for _ in range(count)]
            plan.definitions.append(f"{table} = {plan.pick(list, tuple)(entries)}")
            return Term(f"{table}[{self.below(count)}]", dtype)
        items = [self.value(dtype, depth).text for _ in range(min(count, 3))]
        return Term(f"({', '.join(items)})[{self.slot(len(items))}]", dtype)

    def _signature(self, table, dtype):
        """A function of the table, and a type of its operands, for which it gives `dtype`."""
        options = [
            (name, operand)
            for name, function in table.items()
            for operand in function.dtypes
            if (function.result or operand) is dtype
        ]
        return self.plan.pick(*options) if options else (None, None)

    def function(self, dtype, depth):
        name, operand = self._signature(functions.SCALAR_FUNCTIONS, dtype)
        operands = [self.value(operand, depth).text for _ in range(functions.SCALAR_FUNCTIONS[name].arity)]
        return Term(f"pl.simt.{name}({', '.join(operands)})", dtype)

    def warp(self, dtype, depth):
        plan = self.plan
        if dtype is U32 and plan.chance(30):
            return Term("pl.simt.warp_active_mask()", U32)
        if dtype is I32 and plan.chance(15):
            return Term(f"pl.simt.{plan.pick(*functions.LANE_MASKS)}()", I32)
        name, operand = self._signature(functions.COLLECTIVES, dtype)
        if name and plan.chance(60):
            return Term(f"pl.simt.{name}({self.value(operand, depth)})", dtype)
        if dtype not in functions.SHUFFLED:
            return self.converted(self.warp(plan.pick(U32, I32), depth), dtype)
        name, width = plan.pick(*functions.SHUFFLES), plan.pick(32, 32, 32, 16, 8, 4, 2, 1)
        control = plan.between(0, width - 1 if name == "warp_shfl_xor" else 31)
        if plan.chance(40):
            control = recast(self.forced_below(self.walk(), 40), functions.SHUFFLES[name][0])
        arguments = f"{self.value(dtype, depth)}, {control}" + f", {width}" * (width < 32)
        return Term(f"pl.simt.{name}({arguments})", dtype)

    def call(self, dtype, depth):
        raise NotImplementedError("a callee has statements, so a subclass writes it")
