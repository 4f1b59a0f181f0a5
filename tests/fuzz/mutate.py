"""One random edit to a legal kernel. The result must run, or be refused with the user's line."""

import ast
import copy
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import kernels
import simtemu
from simtemu.errors import PyptoProError
from tests.fuzz.case import Case, describe, imported
from tests.fuzz.generator.kernels import generate

TIMEOUT = 0.3
SEEDS = sorted(Path(__file__).with_name("seeds").glob("*.py"))
"""Cases with features that the generator lacks."""

EXPRESSIONS = [
    *(
        "0",
        "1",
        "-1",
        "31",
        "32",
        "33",
        "4096",
        "2 ** 31",
        "2 ** 63",
        "2 ** 64",
        "-(2 ** 63) - 1",
        "10 ** 400",
    ),
    *(
        "0.0",
        "1.5",
        "1e39",
        "float('nan')",
        "float('inf')",
        "1j",
        "True",
        "False",
        "None",
        "...",
        "''",
        "'%d'",
        "b'x'",
    ),
    *("()", "[]", "(1,)", "(1, 2.0)", "[0, 0]", "[[0]]", "[1, 2, 3, 4, 5]", "{}", "{1}", "{'a': 1}"),
    *(
        "pl",
        "pl.simt",
        "pl.DT_FP16",
        "pl.DT_BOOL",
        "pl.DT_INT4",
        "pl.DT_FP8E4M3FN",
        "pl.DT_UINT64",
        "int",
        "min",
    ),
    *(
        "pl.RoundMode.CAST_ODD",
        "pl.simt.thread_idx()",
        "pl.simt.syncthreads()",
        "pl.simt.this_thread_block()",
    ),
    *("pl.range(3)", "pl.get_block_idx()", "pl.simt.lane_id()", "kernel", "unknown", "lambda: 0"),
]
# `X` stands for the expression that was there.
WRAPPERS = [
    *(
        "X[0]",
        "X[0, 0]",
        "X[-1]",
        "X[1:]",
        "X[:, 0:1]",
        "X[X]",
        "X[()]",
        "X.x",
        "X.shape",
        "X.shape[9]",
        "X.dtype",
    ),
    *(
        "X()",
        "X(X)",
        "-X",
        "~X",
        "not X",
        "X ** 2",
        "X @ X",
        "X / 0",
        "X * 1.5",
        "X << 70",
        "X is None",
        "0 < X < 9",
    ),
    *(
        "(X,)",
        "[X, X]",
        "(X, 1.0)[X]",
        "(*X,)",
        "X if X else 0.5",
        "X and X",
        "X in X",
        "1 in X",
        "X == X",
        "f'{X}'",
    ),
    *("int(X)", "len(X)", "abs(X)", "min(X)", "max(X, X, X)", "sum(X)", "(y := X)", "[X for y in (1, 2)]"),
    *(
        "pl.simt.cast(X, pl.DT_INT8)",
        "pl.simt.exp(X)",
        "pl.simt.warp_shfl(X, X, X)",
        "pl.astype(X, pl.DT_FP16)",
    ),
]
STATEMENTS = [
    *(
        "break",
        "continue",
        "return",
        "return X",
        "pass",
        "X",
        "del y",
        "import os",
        "global g",
        "raise X",
        "yield X",
    ),
    *("assert X", "assert X, X", "print(X)", "pl.printf('%d', X)", "pl.trap()", "pl.simt.syncthreads()"),
    *(
        "X = 1",
        "X = X = 1",
        "X += 1.5",
        "X: int",
        "X[0] = X",
        "X.a = 1",
        "y, z = X",
        "y, *z = X",
        "X = (X, X)",
    ),
    *("while True: pass", "while X: X = X", "for y in X: pass", "for X in pl.range(2): pass", "with X: pass"),
    *("if X: return", "if pl.simt.lane_id() < 3: X = 0.5", "def inner(): pass", "class Inner: pass"),
]
KEYWORDS = ["mode", "dtype", "width", "value", "addr", "order", "unknown"]
ATTRIBUTES = [
    "x",
    "w",
    "shape",
    "unknown",
    "__class__",
    "DT_FP16",
    "DT_UINT8",
    "DT_BOOL",
    "DT_HF8",
    "cast",
    "sync",
]


class Subject(NamedTuple):
    """A legal source, and a function that launches any variant of it."""

    source: str
    run: Callable[[str], object]


def case_subject(case):
    return Subject(case.source, lambda source: case.run(source, TIMEOUT))


def reference_subject(name):
    def run(source):
        simtemu.install()
        with imported(source) as module, simtemu.options(timeout=TIMEOUT):
            launch = module["case"](300).launch
            try:
                launch()
            except IndexError as error:
                # The case's own NumPy code may index with what a mutant wrote.
                *_, (frame, _) = traceback.walk_tb(error.__traceback__)
                if frame.f_code is not launch.__code__:
                    raise

    return Subject(Path(kernels.__file__).with_name(f"{name}.py").read_text(encoding="utf-8"), run)


def any_subject(random):
    kind = random.choice(["generated", "reference", "seed", "seed"])
    if kind == "reference":
        return reference_subject(random.choice(kernels.NAMES))
    return case_subject(Case(random.choice(SEEDS).read_text()) if kind == "seed" else generate(random)[0])


def _device_functions(tree):
    """The decorated functions, and those that they name."""
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    decorated = [
        function for function in functions if "pl." in " ".join(map(ast.unparse, function.decorator_list))
    ]
    named = {getattr(node, "id", None) for function in decorated for node in ast.walk(function)}
    return [function for function in functions if function in decorated or function.name in named]


class Mutator:
    """Edits the bodies of functions. Python runs decorators and annotations, so their errors are its own."""

    def __init__(self, source, random):
        self.pick = random.choice
        self.tree = ast.parse(source)
        self.function = self.pick(
            [function for function in _device_functions(self.tree) for _ in function.body]
        )
        self.nodes = [node for statement in self.function.body for node in ast.walk(statement)]

    def any(self, *kinds):
        return self.pick([node for node in self.nodes if isinstance(node, kinds)] or [None])

    def parsed(self, template, filling):
        return ast.parse(template.replace("X", f"({ast.unparse(filling)})")).body[0]

    def replace(self, old, new):
        new = copy.deepcopy(new)
        old.__class__, old.__dict__ = type(new), vars(new)

    def suite_and_index(self):
        suites = [
            getattr(node, field, None)
            for node in (self.function, *self.nodes)
            for field in ("body", "orelse")
        ]
        return self.pick(
            [(suite, k) for suite in suites if isinstance(suite, list) for k in range(len(suite))]
        )

    def expression(self):
        node = self.any(self.pick([ast.expr, ast.Constant, ast.Name]))
        if node:
            self.replace(node, self.parsed(self.pick(self.pick([EXPRESSIONS, WRAPPERS])), node).value)

    def transplant(self):
        kind = self.pick([ast.expr, ast.Name])
        if self.any(kind):
            self.replace(self.any(kind), self.any(kind))

    def operator(self):
        node = self.any(ast.BinOp, ast.AugAssign, ast.UnaryOp, ast.BoolOp, ast.Compare)
        if isinstance(node, ast.Compare):
            node.ops[0] = self.pick(ast.cmpop.__subclasses__())()
        elif node:
            node.op = self.pick(type(node.op).__base__.__subclasses__())()

    def attribute(self):
        """Often a real sibling, such as another function of `pl.simt`."""
        if node := self.any(ast.Attribute):
            owner = simtemu.language if ast.unparse(node.value).split(".")[0] == "pl" else None
            for part in ast.unparse(node.value).split(".")[1:]:
                owner = getattr(owner, part, None)
            siblings = [name for name in dir(owner) if not name.startswith("_")]
            others = [other.attr for other in self.nodes if isinstance(other, ast.Attribute)]
            node.attr = self.pick(self.pick([siblings or others, siblings or others, others, ATTRIBUTES]))

    def argument(self):
        if not (call := self.any(ast.Call)):
            return
        items = self.pick([items for items in (call.args, call.keywords) if items] or [call.args])
        taken = items.pop(self.pick(range(len(items)))) if items else ast.Constant(1)
        value = getattr(taken, "value", None) if isinstance(taken, ast.keyword) else taken
        self.pick(
            [
                lambda: None,
                lambda: call.args.insert(0, value),
                lambda: call.args.extend([value, value]),
                lambda: call.args.append(ast.Starred(value)),
                lambda: call.keywords.append(ast.keyword(self.pick([*KEYWORDS, None]), value)),
            ]
        )()

    def line(self):
        """Deletes, repeats or moves a statement."""
        (suite, index), (other, position) = self.suite_and_index(), self.suite_and_index()
        statement = copy.deepcopy(suite[index])
        action = self.pick(["delete", "repeat", "move"])
        if action != "repeat":
            suite[index] = ast.Pass()
        if action != "delete":
            other.insert(position, statement)

    def statement(self):
        suite, index = self.suite_and_index()
        suite.insert(index, self.parsed(self.pick(STATEMENTS), self.any(ast.Name) or ast.Name("y")))

    def mutant(self):
        edits = [self.transplant, self.operator, self.attribute, self.argument, self.line, self.statement]
        self.pick([*edits, self.expression, self.expression])()
        return ast.unparse(ast.fix_missing_locations(self.tree)) + "\n"


def mutate(source, random):
    """A source that differs by one edit, and that Python still compiles."""
    original = ast.unparse(ast.parse(source)) + "\n"
    while True:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", SyntaxWarning)
                mutant = Mutator(original, random).mutant()
                compile(mutant, "mutant", "exec")
        except SyntaxError:
            continue
        if mutant != original:
            return mutant


def outcome(subject, mutant):
    """One of "ran", "refused" and "faulted", or a complaint, which starts with its kind and `:`."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", simtemu.PortabilityWarning)
            warnings.simplefilter("ignore", SyntaxWarning)
            subject.run(mutant)
    except (PyptoProError, simtemu.KernelFault) as error:
        # An error in another file's helper names the mutant's line as its caller.
        places = [error.location, *getattr(error, "callers", ())] if error.location else []
        at = next((each for each in places if each.filename.startswith("case_")), None)
        if not (at and at.text.strip() == mutant.splitlines()[at.line - 1].strip()):
            return f"{type(error).__name__} without its line: {error}"
        return "refused" if isinstance(error, PyptoProError) else "faulted"
    except Exception as error:
        return describe(error)
    return "ran"
