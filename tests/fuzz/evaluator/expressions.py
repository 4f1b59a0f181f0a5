"""Rewrites the expressions of a kernel as plain Python."""

import ast
from functools import reduce

from tests.fuzz.evaluator import functions, groups
from tests.fuzz.evaluator.machine import View
from tests.fuzz.evaluator.scalars import (
    BF16,
    BOOL,
    DTYPES,
    F16,
    I32,
    I64,
    U32,
    U64,
    Unjudgeable,
    common_type,
    merged_type,
    require,
)
from tests.fuzz.evaluator.values import (
    Group,
    Handle,
    Scalar,
    binary,
    exact,
    extremum,
    group,
    literal,
    logic,
    unary,
)
from tests.oracles import casts

SYMBOLS = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"},
    **{ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.LShift: "<<", ast.RShift: ">>"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
    **{ast.USub: "-", ast.UAdd: "+", ast.Invert: "~", ast.Not: "not"},
}
_CONTEXT = {
    "pl.simt.linear_thread_idx": exact("thread.index", U32),
    "pl.simt.lane_id": exact("thread.lane", I32),
    "pl.simt.warp_size": exact("32", I32),
    "pl.get_block_idx": exact("thread.block_idx[0]", I64),
    "pl.get_block_num": exact("thread.grid_dim[0]", I64),
    **{f"pl.simt.{name}": exact(f"LANE_MASKS[{name!r}][thread.lane]", I32) for name in functions.LANE_MASKS},
}
_WARP_GROUP = {
    "thread_rank": exact("{}.lanes.index(thread.lane)", U32),
    "size": exact("len({}.lanes)", U32),
    "meta_group_rank": exact("{}.meta_rank", U32),
    "meta_group_size": exact("{}.meta_size", U32),
}
# What each class of group can say of itself. `{}` is the handle.
GROUP_QUERIES = {
    "ThreadBlock": {"thread_rank": exact("thread.index", U32), "size": exact("thread.count", U32)},
    "GridGroup": {
        "thread_rank": exact("(thread.block.index * thread.count + thread.index)", U64),
        "size": exact("(math.prod(thread.grid_dim) * thread.count)", U64),
        "num_blocks": exact("math.prod(thread.grid_dim)", U64),
        "block_rank": exact("thread.block.index", U64),
    },
    "ThreadBlockTile": _WARP_GROUP,
    "CoalescedGroup": _WARP_GROUP,
}


def dtype_named(node):
    return DTYPES[node.attr.removeprefix("DT_")]


def items_of(node):
    return node.elts if isinstance(node, ast.Tuple | ast.List) else [node]


class Expressions(ast.NodeVisitor):
    """Each `visit_` method gives a Scalar, a Group or a View. Operands are visited in the order they run."""

    def __init__(self, program, names):
        self.program = program
        self.names = names
        self.path = []
        """Code for the enclosing loops and arms, as they appear in a place."""

    def place(self):
        """Code for the place of a thread that stops here."""
        return f"(*at, {''.join(self.path)}{self.program.new_site()})"

    def generic_visit(self, node):
        raise Unjudgeable(f"no rule for {type(node).__name__}")

    def scalar(self, node):
        value = self.visit(node)
        require(isinstance(value, Scalar), "not a scalar")
        return value

    def integer(self, node):
        value = self.scalar(node)
        require(value.dtype.is_integer, "not an integer")
        return value

    def visit_Constant(self, node):
        return literal(node.value)

    def visit_Name(self, node):
        if node.id in self.names:
            return self.names[node.id]
        require(node.id in self.program.constants, "an unknown name")
        return literal(self.program.constants[node.id])

    def visit_Tuple(self, node):
        return group([self.scalar(item) for item in node.elts])

    visit_List = visit_Tuple

    def visit_UnaryOp(self, node):
        return unary(SYMBOLS[type(node.op)], self.scalar(node.operand))

    def visit_BinOp(self, node):
        return binary(SYMBOLS[type(node.op)], self.scalar(node.left), self.scalar(node.right))

    def visit_BoolOp(self, node):
        operands = [self.scalar(value) for value in node.values]
        return reduce(lambda left, right: logic(isinstance(node.op, ast.Or), left, right), operands)

    def visit_Compare(self, node):
        (relation,), (right,) = node.ops, node.comparators
        left = self.scalar(node.left)
        if not isinstance(relation, ast.In | ast.NotIn):
            return binary(SYMBOLS[type(relation)], left, self.scalar(right))
        require(left.constant is None, "membership of a constant")
        member = left._replace(code="member")
        if isinstance(right, ast.Call):
            require(left.dtype is I64, "membership in a range")
            test = f"member in range({', '.join(str(ast.literal_eval(bound)) for bound in right.args)})"
        else:
            test = " or ".join(binary("==", member, item).code for item in self.visit(right).items)
        found = exact(f"(lambda member: {test})({left.code})", BOOL)
        return found if isinstance(relation, ast.In) else unary("not", found)

    def visit_IfExp(self, node):
        test = self.scalar(node.test)
        if test.constant is not None:
            require(not test.dtype.is_float, "a float constant as a condition")
            return self.scalar(node.body if test.constant else node.orelse)
        yes, no = self.scalar(node.body), self.scalar(node.orelse)
        if yes.dtype is not no.dtype:
            # One generation promotes the arms and another merges them, so judge only where they agree.
            dtype = common_type(yes.dtype, no.dtype)
            require(
                BOOL not in (yes.dtype, no.dtype) and yes.dtype.is_float == no.dtype.is_float, "unlike arms"
            )
            require(dtype.is_float or dtype is self.widened([yes, no]), "arms with two common types")
            self.program.is_portable = False
            yes, no = yes.to(dtype), no.to(dtype)
        require(yes.constant is None or yes.constant != no.constant, "one constant in both arms")
        return exact(f"({yes.cut().code} if {test.code} else {no.cut().code})", yes.dtype)

    def widened(self, values):
        """The type in which integers of different types merge."""
        dtype = merged_type([value.dtype for value in values])
        require(dtype is not None, "UINT64 and a signed type at a merge")
        require(all(value.carrier.bits <= value.dtype.bits for value in values), "an uncut value that widens")
        self.program.is_portable = False
        return dtype

    def visit_Attribute(self, node):
        if node.attr == "shape":
            return literal(self.visit(node.value).shape)
        require(isinstance(node.value, ast.Call), "an unknown attribute")
        return exact(f"thread.{node.value.func.attr}[{'xyz'.index(node.attr)}]", U32)

    def visit_Subscript(self, node):
        base = self.visit(node.value)
        if isinstance(base, View):
            return self.load(base, self.indices(base, node.slice))
        require(isinstance(base, Group), "a subscript of a scalar")
        index = self.integer(node.slice)
        if index.constant is not None:
            require(0 <= index.constant < len(base.items), "a tuple index out of range")
            item = base.items[index.constant]
            require(item.constant is None or "yield" not in base.code, "folding that would drop a load")
            return item._replace(code=f"{base.code}[{index.code}]")
        require(len(set(base.dtype)) == 1, "a run-time index into mixed types")
        return exact(f"pick({base.cut().code}, {index.code})", base.dtype[0])

    def indices(self, view, node):
        indices = [self.integer(item) for item in items_of(node)]
        require(len(indices) == len(view.shape), "the wrong number of indices")
        for index, extent in zip(indices, view.shape, strict=True):
            require(index.constant is None or 0 <= index.constant < extent, "a constant index out of range")
        return group(indices).code

    def load(self, view, indices):
        code = f"(yield from thread.load({self.program.refer(view)}, {indices}, {self.place()}))"
        return exact(code, view.storage.dtype)

    def visit_Call(self, node):
        path = ast.unparse(node.func)
        name = path.removeprefix("pl.simt.")
        if path in _CONTEXT:
            return _CONTEXT[path]
        if name in ("this_thread_block", "this_grid"):
            return Handle("None", "GridGroup" if name == "this_grid" else "ThreadBlock")
        if name in ("tiled_partition", "binary_partition", "coalesced_threads"):
            return self.partition(name, *node.args)
        if isinstance(node.func, ast.Attribute) and ast.unparse(node.func.value) not in ("pl", "pl.simt"):
            return self.method(self.handle(node.func.value), node.func.attr, node.args)
        if name in ("cast", "bitcast"):
            return self.conversion(name, node)
        if name in functions.ATOMICS:
            return self.atomic(name, node, result_is_used=True)
        arguments = [self.visit(argument) for argument in node.args]
        if path in self.program.functions:
            return self.program.call(path, arguments, self.place())
        require(all(isinstance(argument, Scalar) for argument in arguments), "not a scalar")
        if path in ("min", "max"):
            return extremum(path, *arguments)
        if path == "abs":
            return _builtin_abs(*arguments)
        if name in functions.SHUFFLES:
            return self.shuffle(name, *arguments)
        if name == "warp_active_mask":
            return self.collective("warp_ballot", [literal(True)])
        if name in functions.COLLECTIVES:
            return self.collective(name, arguments)
        require(name in functions.SCALAR_FUNCTIONS, "an unknown function")
        dtype, result, operands = _operands(functions.SCALAR_FUNCTIONS[name], arguments)
        return exact(f"SCALAR_FUNCTIONS[{name!r}].compute({dtype}, {operands})", result)

    def handle(self, node):
        value = self.visit(node)
        require(isinstance(value, Handle), "not a group")
        return value

    def _group_call(self, name, operands):
        return f"(yield {self.place()}, (group_call, {name!r}, None), {group(operands).code})"

    def _predicate(self, node):
        value = self.scalar(node).cut()
        require(value.dtype in (BOOL, *functions.WORDS, *functions.LONGS), "a predicate of the wrong type")
        return value

    def partition(self, name, parent=None, operand=None):
        if name == "coalesced_threads":
            return Handle(self._group_call(name, []), "CoalescedGroup")
        parent = self.handle(parent)
        if name == "binary_partition":
            require(parent.dtype in ("ThreadBlockTile", "CoalescedGroup"), "a parent of the wrong class")
            return Handle(self._group_call(name, [parent, self._predicate(operand)]), "CoalescedGroup")
        require(parent.dtype in ("ThreadBlock", "ThreadBlockTile"), "a parent of the wrong class")
        size = self.integer(operand).cut()
        return Handle(f"tiled_partition(thread, {parent.code}, {size.code})", "ThreadBlockTile")

    def method(self, handle, name, arguments):
        if query := GROUP_QUERIES[handle.dtype].get(name):
            return query._replace(code=query.code.format(handle.code))
        require(handle.dtype in ("ThreadBlockTile", "CoalescedGroup") and name in groups.METHODS, "no method")
        if not name.startswith("shfl"):
            code = self._group_call(name, [handle, self._predicate(*arguments)])
            return exact(code, U32 if name == "ballot" else I32)
        value, control = self.scalar(arguments[0]).cut(), self.integer(arguments[1])
        require(value.dtype in functions.SHUFFLED, "an illegal shuffle")
        require(name != "shfl_xor" or handle.dtype == "ThreadBlockTile", "no method")
        return exact(self._group_call(name, [handle, value, control.cut().to(U32)]), value.dtype)

    def conversion(self, name, node):
        value, target = self.scalar(node.args[0]).cut(), dtype_named(node.args[1])
        if name == "bitcast":
            require((value.dtype, target) in functions.BITCASTS, "an illegal bitcast")
            return exact(f"bitcast({value.code}, {value.dtype}, {target})", target)
        mode = node.keywords[0].value.attr.removeprefix("CAST_") if node.keywords else "NONE"
        require((value.dtype.name, target.name, mode) in casts.TRIPLES, "an illegal cast")
        return exact(f"cast({value.code}, {value.dtype}, {target}, {mode!r})", target)

    def collective(self, name, arguments):
        dtype, result, operand = _operands(functions.COLLECTIVES[name], arguments)
        return exact(f"(yield {self.place()}, (collect, {name!r}, {dtype}), {operand})", result)

    def shuffle(self, name, value, control, width=None):
        width = 32 if width is None else width.constant
        require(value.dtype in functions.SHUFFLED and width in (1, 2, 4, 8, 16, 32), "an illegal shuffle")
        if control.constant is None:
            require(control.dtype is functions.SHUFFLES[name][0], "a control of the wrong type")
        else:
            limit = width if name == "warp_shfl_xor" else 32
            require(control.dtype is I64 and 0 <= control.constant < limit, "a control out of range")
        operands = f"({value.cut().code}, {control.cut().code}, {width})"
        return exact(f"(yield {self.place()}, (shuffle, {name!r}, {value.dtype}), {operands})", value.dtype)

    def atomic(self, name, node, result_is_used):
        if isinstance(node.args[0], ast.Subscript):
            target, offset, *operands = node.args[0].value, node.args[0].slice, *node.args[1:]
        else:
            target, offset, *operands = node.args
            require(isinstance(offset, ast.List | ast.Tuple), "an offset that is not a list")
        view = self.visit(target)
        require(isinstance(view, View), "an atomic on a scalar")
        dtype, indices = view.storage.dtype, self.indices(view, offset)
        require(dtype in functions.ATOMICS[name].dtypes, "an atomic of the wrong type")
        require(not (view.is_tile and dtype.bits == 64), "a 64-bit atomic on a tile")
        require(not (result_is_used and dtype in (F16, BF16)), "the result of a 16-bit atomic")
        operands = [self.scalar(operand) for operand in operands]
        for operand in operands:
            require(operand.dtype is dtype or operand.constant is not None, "an operand of the wrong type")
        view.storage.is_written = True
        commutes = name in functions.COMMUTATIVE_ATOMICS and dtype.is_integer and not result_is_used
        values = f"[{', '.join(operand.stored_as(dtype) for operand in operands)}]"
        arguments = f"{name!r}, {commutes}, {self.program.refer(view)}, {indices}, {values}, {self.place()}"
        return exact(f"(yield from thread.update({arguments}))", dtype)


def _operands(function, arguments):
    """The operands' type, the result's type, and the code of the operands."""
    dtype = arguments[0].dtype
    require(dtype in function.dtypes, "an operand of the wrong type")
    require([argument.dtype for argument in arguments] == [dtype] * function.arity, "mixed operand types")
    return dtype, function.result or dtype, ", ".join(argument.cut().code for argument in arguments)


def _builtin_abs(value):
    require(value.constant is None and value.carrier is value.dtype, "abs of a constant or an uncut value")
    require(value.dtype.is_float or value.dtype in (I32, I64), "abs of a narrow or unsigned integer")
    return exact(f"convert(abs({value.code}), {value.dtype})", value.dtype)
