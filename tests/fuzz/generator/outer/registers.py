"""Register functions: `vf` loads, stores, masks and arithmetic, in loops and branches."""

import contextlib

from tests.fuzz.evaluator.outer import arithmetic, registers
from tests.fuzz.evaluator.outer.registers import BYTES, PARTS, SIGNED, integer
from tests.fuzz.evaluator.outer.tiles import F
from tests.fuzz.evaluator.scalars import DTYPES, I32, INTEGERS, U32
from tests.fuzz.generator.loops import indented
from tests.fuzz.generator.outer.operations import cast_target, rounding
from tests.fuzz.generator.outer.plan import Kind

MASK = "mask"
"""Stands in the place of a dtype."""
TILE_BYTES = 4 * BYTES
TURNS = 3
"""The most iterations of a loop."""


class RegisterFunction:
    """Writes one function. Methods append statements to `lines`; those that make a value give its name."""

    def __init__(self, plan):
        self.plan = plan
        self.lines = []
        self.variables = {}
        """The dtype of each register and mask that may be read here."""
        self.tiles = {}
        """The tile that the caller passes for each parameter."""
        self.depth = 0

    def tile(self, dtype, is_new=False):
        plan = self.plan
        known = [name for name, tile in self.tiles.items() if tile.kind.dtype is dtype]
        if known and not is_new and plan.chance(70):
            return plan.pick(*known)
        kind = Kind(dtype, [4, BYTES // dtype.size])
        tile = plan.tile(kind)
        self.tiles[name := plan.name("p")] = plan.new_tile(kind) if tile in self.tiles.values() else tile
        return name

    def assign(self, call, *dtypes, may_reuse=True):
        """Reusing a variable is what carries a value round a loop or out of a branch."""
        names = []
        for dtype in dtypes:
            known = [name for name, other in self.variables.items() if other is dtype and name not in names]
            reuses = known and may_reuse and self.plan.chance(55 if self.depth else 15)
            names.append(self.plan.pick(*known) if reuses else self.plan.name("m" if dtype is MASK else "r"))
        for name, dtype in zip(names, dtypes, strict=True):
            self.variables.pop(name, None)
            self.variables[name] = dtype
        self.lines.append(f"{', '.join(names)} = vf.{call}")
        return names[0]

    def _known(self, dtype, percent):
        names = [name for name, other in self.variables.items() if other is dtype]
        return self.plan.pick(*names, *names[-1:] * 2) if names and self.plan.chance(percent) else None

    def register(self, dtype):
        return self._known(dtype, 75) or self.plan.pick(*[self.load] * 5, self.fill)(dtype)

    def mask(self, dtype):
        """Mostly one that is made for this width."""
        plan = self.plan
        if known := self._known(MASK, 45):
            return known
        width = f"dtype={(dtype if plan.chance(85) else plan.pick(*INTEGERS)).spelling}"
        if plan.chance(40):
            count = plan.integer(plan.pick(-2, 0, 20), BYTES // dtype.size + 9)
            count = plan.runtime(-1, 3) if count.startswith("-") else count
            return self.assign(f"update_mask({count}, {width})", MASK)
        pattern = plan.pick("ALL", plan.pick(*registers.PATTERNS))
        return self.assign(f"create_mask(pattern=pl.MaskPattern.{pattern}, {width})", MASK)

    def dtype(self, allowed=registers.EVERY):
        known = [dtype for dtype in self.variables.values() if dtype in allowed]
        return (
            self.plan.pick(*known, *known[-1:])
            if known and self.plan.chance(75)
            else self.plan.dtype(allowed)
        )

    def address(self, dtype, alignment=32, reach=BYTES):
        """A place, and the arguments that follow it, for an access that covers `reach` bytes."""
        plan, step = self.plan, max(alignment // dtype.size, 1)
        steps = (TILE_BYTES - reach) // (step * dtype.size)
        if self.depth < 2 and plan.chance(20):
            stride = step * plan.between(1, steps // TURNS)
            return self.tile(dtype, is_new=plan.chance(80)), f", {stride}, post_update=True"
        offset = f"{plan.integer(0, steps)} * {step}"
        if plan.has("stray", 5):
            offset = plan.pick(f"{plan.runtime(steps, steps + 1)} * {step}", plan.runtime(0, 1))
        tile, row = self.tile(dtype), plan.integer(0, 1)
        forms = [(tile, ""), (tile, f", {offset}"), (tile, f", {offset}"), (f"{tile} + {offset}", "")]
        return plan.pick(*forms, (tile, f", [{row}, {step}]"), (f"{tile} + {step}", f", {step}"))

    def _block_copy(self):
        strides = f"block_stride={self.plan.integer(1, 4)}"
        return f"data_copy_mode=pl.DataCopyMode.DATA_BLOCK_COPY, {strides}"

    def load(self, dtype):
        plan, size = self.plan, dtype.size
        dists = ["BLK"] + ["BRC", "UNPK", f"DINTLV_B{dtype.bits}", f"BRC_B{dtype.bits}"] * (size < 8)
        dists += ["US", "DS"] * (size < 4) + ["E2B"] * (size in (2, 4)) + ["UNPK4"] * (size == 1)
        form = plan.weighted({"NORM": 10, plan.pick(*dists): 8, "unaligned": 1, "blocks": 1, "gather": 1})
        if form == "unaligned":
            return self.assign(f"load({self.tile(dtype)} + {plan.integer(0, 40)})", dtype)
        if form == "blocks":
            return self.assign(
                f"load_align({self.tile(dtype)}, {self.mask(dtype)}, {self._block_copy()})", dtype
            )
        if form == "gather" and size in (2, 4):
            return self.assign(f"gather({self.tile(dtype)}, {self.indices(size)}, {self.mask(dtype)})", dtype)
        dist = "NORM" if form == "gather" else form
        home = plan.dtype() if dist == "NORM" and plan.chance(15) else dtype
        alignment = {"BRC": size, "E2B": 8 * size}.get(dist[:3], 32)
        # A load may run past its tile.
        place, offset = self.address(home, alignment, reach=plan.pick(BYTES, BYTES, 32))
        options = f", dist=pl.LoadDist.{dist}" * (dist != "NORM") + f", dtype={dtype.spelling}" * (
            home is not dtype
        )
        return self.assign(
            f"load_align({place}{offset}{options})", *[dtype] * (1 + dist.startswith("DINTLV"))
        )

    def indices(self, size):
        """Distinct element indices, all inside a tile."""
        plan, dtype = self.plan, integer(size)
        order = plan.pick("INCREASE_ORDER", "DECREASE_ORDER")
        call = f"arange({plan.integer(0, 9)}, dtype={dtype.spelling}, index_order=pl.IndexOrder.{order})"
        every = self.assign(f"create_mask(dtype={dtype.spelling})", MASK, may_reuse=False)
        name = self.assign(call, dtype, may_reuse=False)
        name = self.assign(f"muls({name}, {plan.between(1, 3)}, {every})", dtype, may_reuse=False)
        del self.variables[name]  # So that nothing overwrites it before its use.
        return name

    def fill(self, dtype):
        plan = self.plan
        if dtype.name != "BF16" and plan.chance(40):
            order = f"index_order=pl.IndexOrder.{plan.pick('INCREASE_ORDER', 'DECREASE_ORDER')}"
            start = plan.integer(0, 99) if dtype.is_float else plan.operand(dtype)
            return self.assign(f"arange({start}, dtype={dtype.spelling}, {order})", dtype)
        mask = f", {self.mask(dtype)}" if plan.chance(50) else ""
        return self.assign(f"full({plan.operand(dtype)}{mask}, dtype={dtype.spelling})", dtype)

    def store(self, name=None):
        plan = self.plan
        name = name or self.register(self.dtype())
        dtype = self.variables[name]
        if dtype is MASK:
            place = f"{self.tile(U32)} + {plan.integer(0, 20)} * 8"
            return self.lines.append(
                f"vf.store_align({place}, {name}{plan.pick('', ', dist=pl.StoreDist.PACK')})"
            )
        size, lanes = dtype.size, BYTES // dtype.size
        dists = ["PACK", f"PACK_B{max(dtype.bits, 16)}"] + ["FIRST_ELEMENT", "INTLV"] * (size < 8)
        dists += ["PACK4", "PACK_B32", "NORM_B16"] * (size < 8)
        form = plan.weighted(
            {"NORM": 12, plan.pick(*dists): 6, "unaligned": 1, "appended": 1, "blocks": 1, "scatter": 1}
        )
        if form == "unaligned":
            calls = [f"store({self.tile(dtype)} + {plan.integer(0, 40)}, {name}, {plan.integer(1, lanes)})"]
        elif form == "appended" and self.depth < 2:
            tile, holder = self.tile(dtype, is_new=True), plan.name("u")
            self.lines.append(f"{holder} = vf.unalign_reg_for_store()")
            counts = [plan.integer(1, lanes // 2) for _ in range(2)]
            calls = [f"store_unalign({tile}, {name}, {holder}, {n}, post_update=True)" for n in counts]
            calls.append(f"store_unalign_post({tile}, {holder}, 0, post_update=True)")
        elif form == "blocks":
            calls = [f"store_align({self.tile(dtype)}, {name}, {self.mask(dtype)}, {self._block_copy()})"]
        elif form == "scatter" and size in (2, 4):
            calls = [f"scatter({self.tile(dtype)}, {name}, {self.indices(size)}, {self.mask(dtype)})"]
        else:
            dist = form if form.isupper() else "NORM"
            alignment, reach = size if dist == "FIRST_ELEMENT" else 32, BYTES * (1 + (dist == "INTLV"))
            place, offset = self.address(dtype if plan.chance(85) else plan.dtype(), alignment, reach)
            operands = [name, *([self.register(dtype)] if dist == "INTLV" else []), self.mask(dtype)]
            option = f", dist=pl.StoreDist.{dist}" * (dist != "NORM")
            calls = [f"store_align({place}, {', '.join(operands)}{offset}{option})"]
        return self.lines.extend(f"vf.{call}" for call in calls)

    def arithmetic(self):
        plan, dtype = self.plan, self.dtype()
        if plan.chance(12):
            name = plan.pick(*registers.BITWISE)
            letters = "T" if name == "not_" else "TT"
        else:
            name = plan.pick(*(name for name, row in registers.OPERATIONS.items() if dtype in row.dtypes))
            letters = registers.OPERATIONS[name].operands
        operands = [
            self.register(dtype)
            if letter == "T" or (letter == "E" and plan.chance(30))
            else plan.operand(dtype, is_count=letter == "E")
            for letter in letters
        ]
        operands.append(self.mask(dtype))
        if name.endswith("_acc") and plan.chance(50):
            return self.lines.append(
                f"{operands[0]} = vf.{name.removesuffix('_acc')}({', '.join(operands[1:])})"
            )
        return self.assign(f"{name}({', '.join(operands)})", dtype)

    def compare(self):
        plan, dtype = self.plan, self.dtype()
        right = self.register(dtype) if plan.chance(60) else plan.operand(dtype)
        call = f"{plan.pick(*arithmetic.RELATIONS)}({self.register(dtype)}, {right}, {self.mask(dtype)})"
        mask = self.assign(call, MASK)
        self.assign(f"select({self.register(dtype)}, {self.register(dtype)}, {mask})", dtype)

    def mask_logic(self):
        plan, dtype = self.plan, self.dtype()
        name = plan.pick(*registers.BITWISE, "select", "load_align")
        masks = [self.mask(dtype) for _ in range({"not_": 2, "load_align": 1}.get(name, 3))]
        if name == "load_align":
            dist = plan.pick("NORM", "US", "DS")
            self.lines.append(f"{masks[0]} = vf.load_align({self.tile(U32)}, dist=pl.LoadDist.{dist})")
        else:
            self.assign(f"{name}({', '.join(masks)})", MASK)

    def convert(self):
        plan = self.plan
        source = self.dtype([DTYPES[name] for name, _ in arithmetic.REGISTER_CASTS])
        target = cast_target(plan, arithmetic.REGISTER_CASTS, source)
        parts = max(source.size, target.size) // min(source.size, target.size)
        options = [f"dtype={target.spelling}", f"layout=pl.CastLayout.{plan.pick(*PARTS[:parts])}"]
        is_exact = target.size > source.size and (target.is_float or source.is_integer)
        if not is_exact and (source.is_float or target.is_float) and plan.chance(70):
            options.append(f"round_mode=pl.VFRoundMode.{rounding(plan, source, target)}")
        if target.size < source.size and plan.chance(50):
            options.append(f"saturate=pl.SaturateMode.{plan.pick('ON', 'OFF')}")
        self.assign(f"astype({self.register(source)}, {self.mask(source)}, {', '.join(options)})", target)

    def reduce(self):
        plan, dtype = self.plan, self.dtype(registers.REDUCIBLE)
        operands = f"{self.register(dtype)}, {self.mask(dtype)}" + ", datablock=True" * plan.chance(30)
        self.assign(f"{plan.pick(*registers.REDUCTIONS)}({operands})", dtype)

    def rearrange(self):
        plan, dtype = self.plan, self.dtype()
        names = ["bit_cast", "full", "move", "squeeze", "interleave", "de_interleave"]
        names += ["pack"] * (dtype.is_integer and dtype.size > 1) + ["mull"] * (dtype in (I32, U32))
        names += ["unpack", "unsqueeze"] * (dtype.is_integer and dtype.size < 8)
        name, source = plan.pick(*names), self.register(dtype)
        if name in ("bit_cast", "pack", "unpack"):
            target = plan.pick(*(other for other in INTEGERS + F if other.size == dtype.size))
            if name != "bit_cast":
                target = (
                    integer(dtype.size // 2) if name == "pack" else integer(2 * dtype.size, dtype in SIGNED)
                )
            part = f", part=pl.PackPart.{plan.pick('LOWER', 'UPPER')}" * (name != "bit_cast")
            self.assign(f"{name}({source}, dtype={target.spelling}{part})", target)
        elif name in ("interleave", "de_interleave", "mull"):
            mask = f", {self.mask(dtype)}" if name == "mull" else ""
            self.assign(f"{name}({source}, {self.register(dtype)}{mask})", dtype, dtype)
        elif name == "move":
            self.lines.append(f"{source} = vf.move({self.register(dtype)}, {self.mask(dtype)})")
        elif name == "unsqueeze":
            self.assign(f"unsqueeze({self.mask(dtype)}, dtype={dtype.spelling})", dtype)
        else:
            position = f", pos=pl.DuplicatePos.{plan.pick('LOWEST', 'HIGHEST')}" * (name == "full")
            self.assign(f"{name}({source}, {self.mask(dtype)}{position})", dtype)

    @contextlib.contextmanager
    def nested(self, header, *counters, always_runs=False):
        """A register that is first assigned inside is still there afterwards, if that code has run."""
        lines, variables, self.lines = self.lines, dict(self.variables), []
        self.depth += 1
        with self.plan.scope(*counters):
            yield
        self.depth -= 1
        self.lines = [*lines, header, *indented(self.lines)]
        self.variables = self.variables if always_runs else variables

    def loop(self):
        plan, counter = self.plan, self.plan.name("k")
        fewest = plan.pick(0, 1, 1)
        self.register(self.dtype())
        header = f"for {counter} in pl.range({plan.integer(fewest, TURNS)}):"
        with self.nested(header, counter, always_runs=fewest > 0 and plan.chance(50)):
            self.suite(plan.between(1, 3))

    def branch(self):
        self.register(self.dtype())
        for header in [f"if {self.plan.condition()}:", "else:"][: self.plan.pick(1, 2)]:
            with self.nested(header):
                self.suite(1)

    def suite(self, count):
        """Some statements, and then stores of the latest values."""
        makers = {self.arithmetic: 10, self.convert: 4, self.compare: 2, self.mask_logic: 2, self.reduce: 2}
        makers |= {self.rearrange: 4, self.loop: 4 * (self.depth < 2), self.branch: self.depth < 2}
        for _ in range(count):
            self.plan.weighted(makers)()
        if not self.depth or self.plan.chance(50):
            for name in list(self.variables)[-1 if self.depth else -3 :]:
                self.store(name)
            self.lines += ["vf.mem_bar(mode=pl.MemBarMode.VST_VLD)"] * self.plan.chance(50)


def register_call(plan):
    """Defines a register function, and gives a call of it."""
    function, name = RegisterFunction(plan), plan.name("registers")
    outer, scalars = plan.integers, set(plan.parameters)
    plan.integers = ["first", "second"]
    function.suite(plan.between(2, 5))
    plan.integers = outer
    scalars = [parameter for parameter in plan.parameters if parameter not in scalars]
    header = f"def {name}({', '.join([*function.tiles, 'first', 'second', *scalars])}):"
    plan.definitions.append("\n".join(["@pl.vector_function", header, *indented(function.lines)]))
    arguments = [*map(plan.slot, function.tiles.values()), plan.runtime(0, 20), plan.integer(0, 20), *scalars]
    return [f"{name}({', '.join(arguments)})"]
