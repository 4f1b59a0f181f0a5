"""Kernels that multiply on the cube: ragged operands by every route in, and results by every route out."""

import ast

from tests.fuzz.evaluator.scalars import DTYPES
from tests.fuzz.generator.loops import indented
from tests.fuzz.generator.outer.plan import OuterPlan
from tests.oracles.cube import BITS, up

_BY_NAME = {dtype.spelling.removeprefix("pl.DT_"): dtype for dtype in DTYPES.values()}
_FP8 = "FP8E4M3FN", "FP8E5M2"
_ALIGNMENTS = {"Left": 512, "Right": 512, "Acc": 64, "Bias": 64, "Scaling": 128}


class _ProductPlan(OuterPlan):
    def __init__(self, random):
        super().__init__(random)
        self.ends = {}
        self.cube, self.vector = [], []

    def matrix(self, name, shape, fill=None):
        """A tensor of any dtype. One that only stores codes is a view of bytes."""
        if name in _BY_NAME:
            return self.tensor("x", _BY_NAME[name], shape, fill).name
        raw = self.tensor("x", _BY_NAME["UINT8"], shape, "wild").name
        return self.declare("view", f"pl.make_tensor({raw}, {shape}, dtype=pl.DT_{name})")

    def in_space(self, space, name, shape, layout=None, address=None):
        step = _ALIGNMENTS.get(space, 32)
        if address is None:
            address = up(self.ends.get(space, 0), step) + step * self.pick(0, 0, 1, 3)
            self.ends[space] = address + shape[0] * shape[1] * BITS[name] // 8
        fields = f"shape={shape}, dtype=pl.DT_{name}, target_memory=pl.MemorySpace.{space}, compact=1"
        fields += f", layout=pl.{layout}" * bool(layout)
        return self.declare(space.lower(), f"pl.make_tile(pl.TileType({fields}), addr={address})"), address

    def fetch(self, space, name, shape, valid, fill=None):
        """The lines that bring a matrix into an operand, the operand, and its address."""
        fractal = [16, 256 // BITS[name]]
        layout = self.pick("NZ", "ZN") if all(each % max(fractal) == 0 for each in shape) else None
        layout = layout or ("ZN" if space == "Right" else "NZ")
        corner = [max(fractal) * self.pick(0, 0, 1) for _ in shape]
        outer = [extent + skipped for extent, skipped in zip(shape, corner, strict=True)]
        order = [1, 0] if layout == "ZN" or self.chance(20) else [0, 1]
        tensor = self.matrix(name, [outer[axis] + 5 for axis in order], fill)
        staged, (operand, address) = (
            self.in_space("Mat", name, outer, layout)[0],
            self.in_space(space, name, shape),
        )
        lines = [
            f"pl.set_validshape({staged}, [{corner[0]} + {valid[0]}, {corner[1]} + {valid[1]}])",
            f"pl.set_validshape({operand}, [{valid[0]}, {valid[1]}])",
            f"pl.load({staged}, {tensor}, [{self.integer(0, 5)}, {self.integer(0, 5)}], order={order})",
            f"pl.move({operand}, {staged}, {corner if any(corner) else None})",
        ]
        return lines, operand, address

    def scales(self, space, shape, valid, address):
        layout, order = ("ZZ" if space == "ScaleLeft" else "NN"), self.pick([0, 1], [1, 0])
        pairs = [shape[0], shape[1] // 2] if layout == "ZZ" else [shape[0] // 2, shape[1]]
        tensor = self.matrix("FP8E8M0", [*(pairs[axis] for axis in order), 2])
        staged = self.in_space("Mat", "FP8E8M0", shape, layout)[0]
        operand = self.in_space(space, "FP8E8M0", shape, address=address >> 4)[0]
        self.cube += [f"pl.set_validshape({tile}, [{valid[0]}, {valid[1]}])" for tile in (staged, operand)]
        self.cube += [
            f"pl.load({staged}, {tensor}, [0, 0, 0], order={order})",
            f"pl.move({operand}, {staged})",
        ]
        return operand

    def row(self, space, name, source, width):
        staged, tile = self.in_space("Mat", source, [1, width])[0], self.in_space(space, name, [1, width])[0]
        self.cube += [
            f"pl.load({staged}, {self.matrix(source, [1, width])}, [0, 0])",
            f"pl.move({tile}, {staged})",
        ]
        return tile

    def product(self):
        """Multiplies into a new `Acc` tile, and gives it with its dtype, shape and valid shape."""
        left = self.pick("FP16", "BF16", "FP32", "INT8", "HF8", *_FP8, *_FP8)
        right = self.pick(*_FP8) if left in _FP8 else left
        is_mx, sums = left in _FP8 and self.chance(60), "INT32" if left == "INT8" else "FP32"
        step = 64 if is_mx else 256 // BITS[left]
        rows, depth, columns = 16 * self.between(1, 4), step * self.between(1, 2), 16 * self.between(1, 4)
        m, k, n = (self.declare("extent", self.integer(1, extent)) for extent in (rows, depth, columns))
        fill = self.pick("small", "small", "wild")
        left_lines, a, left_address = self.fetch("Left", left, [rows, depth], [m, k], fill)
        right_lines, b, right_address = self.fetch("Right", right, [depth, columns], [k, n], fill)
        acc, operands = self.in_space("Acc", sums, [rows, columns])[0], f"{a}, {b}"
        self.cube += [*left_lines, *right_lines, f"pl.set_validshape({acc}, [{m}, {n}])"]
        if is_mx:
            groups = f"({k} + 63) // 64 * 2"
            operands += f", {self.scales('ScaleLeft', [rows, depth // 32], [m, groups], left_address)}"
            operands += f", {self.scales('ScaleRight', [depth // 32, columns], [groups, n], right_address)}"
        call, bias = "pl.matmul_mx" if is_mx else "pl.matmul", ""
        if not is_mx and self.chance(35):
            source = sums if sums == "INT32" else self.pick("FP32", "FP16", "BF16")
            bias = f", {self.row('Bias', sums, source, columns)}"
        self.cube.append(f"{call}({acc}, {operands}{bias})")
        if self.chance(50):
            again = [*self.pick(left_lines, right_lines), f"{call}_acc({acc}, {acc}, {operands})"]
            self.cube += [f"for {self.name('i')} in pl.range({self.integer(0, 2)}):", *indented(again)]
        return acc, sums, [rows, columns], [m, n]

    def leave(self, acc, sums, shape, valid):
        """Takes the result to GM, at once or through one or both UBs."""
        mode = self.pick(
            None, None, None, "SingleModeVec0", "SingleModeVec1", "DualModeSplitM", "DualModeSplitN"
        )
        name, options = sums, ", relu_pre_mode=pl.ReluPreMode.NormalRelu" * self.chance(25)
        if "Dual" not in str(mode):
            if self.chance(50):
                name = self.pick("FP16", "BF16", "INT8", "UINT8")
                scale = self.pick(0.3, -2, self.scalar(_BY_NAME["FP32"], 0.01), None)
                options += f", scale={scale or self.row('Scaling', 'INT64', 'INT64', shape[1])}"
            elif sums == "FP32":
                name = self.pick("FP32", "FP16", "BF16")
        out = self.matrix(name, [self.blocks, 2, shape[0] + 3, shape[1] + 3])
        corner = f"{self.integer(0, 3)}, {self.integer(0, 3)}"
        if mode is None:
            self.cube.append(f"pl.store({out}, {acc}, [pl.get_block_idx(), 0, {corner}]{options})")
            return
        vec, flag = self.in_space("Vec", name, [shape[0], up(shape[1], 32)])[0], self.between(0, 10)
        self.cube += [
            f"pl.move({vec}, {acc}, acc_to_vec_mode=pl.AccToVecMode.{mode}{options})",
            f"pl.system.set_cross_core(pipe=pl.PipeType.FIX, event_id={flag})",
        ]
        m, n = valid
        if mode == "DualModeSplitM":
            m = f"({m} + 1 - sub) // 2"
        elif mode == "DualModeSplitN":
            half = f"({n} + 31) // 32 * 16"
            n = f"(pl.min({half}, {n}) if sub == 0 else pl.max({n} - {half}, 0))"
        else:
            m = f"({m} if sub == {mode[-1]} else 0)"
        self.vector += [
            f"pl.system.wait_cross_core(pipe=pl.PipeType.MTE3, event_id={flag})",
            f"pl.set_validshape({vec}, [{m}, {n}])",
            f"pl.store({out}, {vec}, [block, sub, {corner}])",
        ]


def draft(random):
    plan = _ProductPlan(random)
    plan.integers[0] = "block"
    plan.declarations += [
        "block = pl.get_block_idx() // pl.get_subblock_num()",
        "sub = pl.get_subblock_idx()",
    ]
    for _ in range(plan.pick(1, 1, 2)):
        plan.leave(*plan.product())
    # This barrier stands for the flags between the cube's pipes.
    cube = [each for line in plan.cube for each in (line, *_barrier_after(line))]
    sections = [["with pl.section_cube():", *indented(cube)]]
    sections += [["with pl.section_vector():", *indented(plan.vector)]] * bool(plan.vector)
    random.shuffle(sections)
    body = [*plan.declarations, *(line for section in sections for line in section)]
    parameters = ", ".join(f"{name}: {annotation}" for name, annotation in plan.parameters.items())
    kernel = "\n".join(["@pl.jit()", f"def kernel({parameters}):", *indented(body)])
    launch = {
        "evaluator": "cube",
        "grid": (plan.blocks,),
        "options": plan.options(),
        "arguments": plan.arguments,
    }
    return ast.unparse(ast.parse(f"import simtemu.language as pl\n{kernel}\nLAUNCH = {launch}")) + "\n"


def _barrier_after(line):
    indent, _, call = line.partition("pl.")
    return [f"{indent}pl.system.bar_all()"] * call.startswith(("load", "move", "matmul", "store"))
