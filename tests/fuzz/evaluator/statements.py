"""Rewrites the functions of a kernel as Python generators, and runs them."""

import ast
import itertools
import math
from typing import NamedTuple

from tests.fuzz.evaluator import functions, groups, machine, scalars
from tests.fuzz.evaluator.expressions import SYMBOLS, Expressions, dtype_named, items_of
from tests.fuzz.evaluator.machine import Block, Storage, View, run_blocks
from tests.fuzz.evaluator.scalars import DTYPES, I64, require
from tests.fuzz.evaluator.values import Group, Scalar, binary, exact, group, literal


class Loop(NamedTuple):
    site: int
    carried: dict
    exits: list


def _assigned(statements):
    nodes = (node for statement in statements for node in ast.walk(statement))
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def _indented(lines):
    return [f"    {line}" for line in lines or ["pass"]]


def _held_in(name, value):
    return value if isinstance(value, View) else value._replace(code=f"v_{name}")


class Statements(Expressions):
    """Each `visit_` method here gives lines of Python. After a jump, `names` is None."""

    def __init__(self, program, names):
        super().__init__(program, names)
        self.returned = []
        self.loops = []

    def suite(self, statements):
        lines = []
        for statement in statements:
            if self.names is not None:
                lines += self.visit(statement)
        return lines

    def bind(self, name, value):
        require(not isinstance(value, View), "a second name for a tensor")
        self.names[name] = _held_in(name, value)

    def merge(self, types):
        """Cuts each of these variables to its type. From here on it is a run-time value."""
        for name, dtype in types.items():
            require(isinstance(dtype, scalars.DType), "a tuple that merges")
            self.bind(name, exact("", dtype))
        return [f"v_{name} = wrap(v_{name}, {dtype})" for name, dtype in types.items() if dtype.is_integer]

    def visit_Pass(self, node):
        return []

    def visit_With(self, node):
        return self.suite(node.body)

    def visit_Assign(self, node):
        (target,) = node.targets
        if isinstance(node.value, ast.Call) and ast.unparse(node.value.func) == "pl.make_tile":
            return self.make_tile(target.id, node.value)
        if isinstance(target, ast.Subscript):
            value, view = self.scalar(node.value), self.visit(target.value)
            return [self.store(value, view, self.indices(view, target.slice))]
        value = self.visit(node.value)
        if isinstance(target, ast.Name):
            self.bind(target.id, value)
            return [f"v_{target.id} = {value.code}"]
        require(isinstance(value, Group) and len(value.items) == len(target.elts), "a bad unpacking")
        for name, item in zip(target.elts, value.items, strict=True):
            self.bind(name.id, item)
        return [f"{''.join(f'v_{name.id}, ' for name in target.elts)}= {value.code}"]

    def visit_AugAssign(self, node):
        if isinstance(node.target, ast.Name):
            return self.visit(ast.Assign([node.target], ast.BinOp(node.target, node.op, node.value)))
        view = self.visit(node.target.value)
        indices = self.indices(view, node.target.slice)
        value = binary(SYMBOLS[type(node.op)], self.load(view, "indices"), self.scalar(node.value))
        return [f"indices = {indices}", self.store(value, view, "indices")]

    def store(self, value, view, indices):
        view.storage.is_written = True
        code = value.stored_as(view.storage.dtype)
        return f"yield from thread.store({code}, {self.program.refer(view)}, {indices}, {self.place()})"

    def make_tile(self, name, node):
        fields = {keyword.arg: keyword.value for keyword in node.args[0].keywords}
        storage = Storage(dtype_named(fields["dtype"]), [])
        self.names[name] = View(storage, ast.literal_eval(fields["shape"]), is_tile=True)
        return [f"clear_tile({self.program.refer(self.names[name])})"]

    def visit_Expr(self, node):
        call = node.value
        require(isinstance(call, ast.Call), "a statement with no effect")
        name = ast.unparse(call.func).removeprefix("pl.simt.")
        if isinstance(call.func, ast.Subscript):
            return self.launch(call.func.value.id, call.func.slice, call.args)
        if name == "launch":
            fields = {keyword.arg: keyword.value for keyword in call.keywords}
            return self.launch(call.args[0].id, fields["threads"], fields["args"].elts)
        if name == "syncthreads":
            return [f"yield {self.place()}, BARRIER, None"]
        if name.endswith(".sync"):
            handle = self.handle(call.func.value)
            meeting = {"ThreadBlock": "BARRIER", "GridGroup": "GRID_BARRIER"}.get(
                handle.dtype, "GROUP_BARRIER"
            )
            return [f"yield {self.place()}, {meeting}, {handle.code}"]
        if name in ("threadfence", "threadfence_block"):
            return []
        if name in functions.ATOMICS:
            return [self.atomic(name, call, result_is_used=False).code]
        return [self.visit(call).code]

    def launch(self, name, threads, arguments):
        function, _, passed = self.program.translate(name, [self.visit(argument) for argument in arguments])
        shape = [ast.literal_eval(extent) for extent in items_of(threads)]
        return [f"require(not any(thread.block.launch({function}, {shape}, {passed})), 'a grid barrier')"]

    def visit_If(self, node):
        test = self.scalar(node.test)
        if test.constant is not None:
            require(not test.dtype.is_float, "a float constant as a condition")
            return self.suite(node.body if test.constant else node.orelse)
        before, arms, ends = self.names, [], []
        site = self.program.new_site()
        for is_else, statements in ((False, node.body), (True, node.orelse)):
            self.names = dict(before)
            self.path.append(f"{site}, {is_else}, ")
            arms.append(_indented(self.suite(statements)))
            self.path.pop()
            ends += [] if self.names is None else [self.names]
        return [f"if {test.code}:", *arms[0], "else:", *arms[1], *self.join(before, ends)]

    def join(self, before, ends):
        """Makes one set of names from those of the arms that fall through."""
        self.names = {} if ends else None
        merged = {}
        for name in ends[0] if ends else ():
            values = [end.get(name) for end in ends]
            if all(value is before.get(name) for value in values):
                self.names[name] = before[name]
            elif None not in values and len({value.dtype for value in values}) == 1:
                constants = {repr(getattr(value, "constant", None)) for value in values}
                if len(ends) == 1:
                    require(values[0] == _held_in(name, values[0].cut()), "an uncut value from a lone arm")
                require(constants == {"None"} or len(constants) > 1, "one constant on every path")
                merged[name] = values[0].dtype
            elif None not in values and all(value.dtype in scalars.INTEGERS for value in values):
                merged[name] = self.widened(values)
            else:
                require(name not in before, "a type that differs between arms")
        return self.merge(merged)

    def visit_For(self, node):
        bounds = [self.integer(bound).to(I64) for bound in node.iter.args]
        require(len(bounds) < 3 or bounds[2].constant is None or bounds[2].constant > 0, "a step below 1")
        if len(bounds) == 1:
            bounds.insert(0, literal(0))
        counter = node.target.id
        require(counter not in self.names or self.names[counter].dtype is I64, "a counter that is not INT64")
        return self.loop(node, f"v_{counter}", f"*{group(bounds).code}")

    def visit_While(self, node):
        return self.loop(node, "_", "")

    def loop(self, node, counter, bounds):
        before = self.names
        carried = {name: before[name].dtype for name in sorted(_assigned([node])) if name in before}
        loop = Loop(self.program.new_site(), carried, [])
        self.loops.append(loop)
        self.path.append(f"{loop.site}, turn{loop.site}, ")
        self.names = dict(before)
        body = self.merge(carried)
        if isinstance(node, ast.While):
            test = self.scalar(node.test)
            body.append(f"if not {test.code}: break")
            loop.exits.extend([] if test.constant else [dict(self.names)])
        else:
            self.bind(node.target.id, exact("", I64))
        body += self.suite([*node.body, ast.Continue()])
        self.loops.pop()
        self.path.pop()
        self.names = before
        header = f"for turn{loop.site}, {counter} in enumerate(thread.iterate({bounds})):"
        # A `for` keeps the types that it entered with, but a `while` merges its exits as an `if` does.
        for name in carried if isinstance(node, ast.While) and loop.exits else ():
            values = [names[name] for names in loop.exits]
            is_mixed = len({value.dtype for value in values}) > 1
            carried[name] = self.widened(values) if is_mixed else values[0].dtype
        return [header, *_indented(body), *self.merge(carried)]

    def jump(self, keyword):
        require(self.loops, "a jump outside a loop")
        for name, dtype in self.loops[-1].carried.items():
            found = self.names[name].dtype
            if found is not dtype:
                require(dtype.is_integer and found in scalars.INTEGERS, "a loop that changes a type")
                self.program.is_portable = False
        if keyword == "break":
            self.loops[-1].exits.append(self.names)
        self.names = None
        return [keyword]

    def visit_Break(self, node):
        return self.jump("break")

    def visit_Continue(self, node):
        return self.jump("continue")

    def visit_Return(self, node):
        value = self.visit(node.value) if node.value else Group("()", [])
        require(not isinstance(value, View), "a returned tensor")
        self.returned.append(value)
        self.names = None
        return [f"return {value.code}"]


class Program:
    """A module whose entry is named `kernel`."""

    def __init__(self, tree):
        self.functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
        self.constants = {
            node.targets[0].id: ast.literal_eval(node.value)
            for node in tree.body
            if isinstance(node, ast.Assign)
        }
        self.is_portable = True
        self._namespace = {**vars(scalars), **vars(functions), **vars(groups), **vars(machine), **DTYPES}
        self._namespace["shuffle"] = self._shuffle
        self.reads_inactive_lane = False
        self._sites = itertools.count()

    def _shuffle(self, name, dtype, operands):
        results = functions.shuffle(name, dtype, operands)
        sources = (functions.SHUFFLES[name][1](lane, *rest) for lane, (_, *rest) in operands.items())
        self.reads_inactive_lane |= any(source not in operands for source in sources)
        return results

    @property
    def relies_on_lock_step(self):
        """Whether the run had accesses that nothing but the lock-step of a warp put in order."""
        views = (value for value in self._namespace.values() if isinstance(value, View))
        return any(view.storage.relies_on_lock_step for view in views)

    def new_site(self):
        return next(self._sites)

    def refer(self, view):
        self._namespace[f"view{id(view)}"] = view
        return f"view{id(view)}"

    def translate(self, name, arguments):
        """Defines the function for one call. Gives its name, its result, and the code of its arguments."""
        definition = self.functions[name]
        is_inlined = not definition.decorator_list
        require(len(arguments) == len(definition.args.args), "the wrong number of arguments")
        require(is_inlined or not any(isinstance(value, Group) for value in arguments), "a tuple argument")
        names, passed = {}, {}
        for parameter, value in zip(definition.args.args, arguments, strict=True):
            if not isinstance(value, View):
                value = passed[f"v_{parameter.arg}"] = value if is_inlined else value.cut()
            names[parameter.arg] = _held_in(parameter.arg, value)
        body = Statements(self, names)
        lines = body.suite([*definition.body, ast.Return(None)])
        function = f"{name}_{self.new_site()}"
        header = f"def {function}({', '.join(['thread', 'at', *passed])}):"
        exec("\n".join([header, *_indented(["yield from ()", *lines])]), self._namespace)
        return function, body.returned, group(list(passed.values())).code

    def call(self, name, arguments, place):
        function, returned, passed = self.translate(name, arguments)
        require(len({value.dtype for value in returned}) == 1, "returns of different types")
        code = f"(yield from {function}(thread, {place}, *{passed}))"
        is_inlined = not self.functions[name].decorator_list
        require(is_inlined or isinstance(returned[0], Scalar) or not returned[0].items, "a returned tuple")
        for values in zip(*(getattr(value, "items", [value]) for value in returned), strict=True):
            constants = {value.constant for value in values}
            require(not is_inlined or None in constants or len(constants) > 1, "one constant on every path")
        result = _widest(returned)._replace(code=code)
        return result if is_inlined and len(returned) == 1 else result.cut()

    def run(self, arguments, grid, threads):
        """Changes the arguments' storage. `threads` is None for an outer kernel."""
        typed = [value if isinstance(value, View) else exact(*value) for value in arguments]
        function, _, passed = self.translate("kernel", typed)
        function, values = eval(f"{function}, {passed}", self._namespace)
        blocks = [Block(index, grid) for index in range(math.prod(grid))]
        runs = [
            b.launch(function, threads, values) if threads else b.run_outer(function, values) for b in blocks
        ]
        for _ in run_blocks(runs):
            pass


def _widest(values):
    """Of values of one type, a stand-in whose carrier holds them all."""
    if isinstance(values[0], Group):
        return group([_widest(items) for items in zip(*(value.items for value in values), strict=True)])
    return max(values, key=lambda value: value.carrier.bits)
