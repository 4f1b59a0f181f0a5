"""Makes a failing case small, by edits to its syntax tree that keep it failing in the same way."""

import ast
import copy

from tests.fuzz.case import MODES, Case

_SIMPLE = ["1", "0", "tid", "gid"]


def kind_of(complaint):
    return complaint and complaint.partition(":")[0]


def _complaint(source, modes):
    try:
        case = Case(source)
        expected = case.evaluate()
    except Exception:  # An edit can break any rule, even one that the evaluator takes for granted.
        return None
    return case.disagreement(expected, modes)


def _names(nodes):
    return [node.id for root in nodes for node in ast.walk(root) if isinstance(node, ast.Name)]


def _operands(node):
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Tuple | ast.List):
            yield from child.elts
        elif isinstance(child, ast.expr) and child is not getattr(node, "func", None):
            yield child


def _statement_edits(parent):
    for suite in (getattr(parent, field, None) for field in ("body", "orelse")):
        for index, statement in reversed(list(enumerate(suite))) if isinstance(suite, list) else ():
            yield (
                suite,
                slice(index, index + 1),
                [] if len(suite) > 1 or suite is not parent.body else [ast.Pass()],
            )
            if isinstance(statement, ast.If | ast.For | ast.While):
                yield from (
                    (suite, slice(index, index + 1), arm) for arm in (statement.body, statement.orelse)
                )


def _expression_edits(parent):
    places = [(vars(parent), field) for field in ("value", "test", "left", "right", "operand", "slice")]
    for field in ("args", "elts", "values", "comparators"):
        items = getattr(parent, field, None)
        places += [(items, index) for index in range(len(items))] if isinstance(items, list) else []
    for holder, key in places:
        node = holder.get(key) if isinstance(holder, dict) else holder[key]
        if isinstance(node, ast.expr) and not isinstance(node, ast.Name | ast.Attribute | ast.Constant):
            simple = [ast.parse(text, mode="eval").body for text in _SIMPLE]
            yield from ((holder, key, smaller) for smaller in (*simple, *_operands(node)))


def _edits(tree, finder):
    """Each edit is a container, a key in it, and what to put there."""
    bodies = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    nodes = [node for body in bodies for statement in body.body for node in ast.walk(statement)]
    return [edit for node in (*bodies, *nodes) for edit in finder(node)]


def _without_unused(tree):
    """Drops the functions, tables and parameters that nothing reads."""
    tree = copy.deepcopy(tree)
    for _ in range(3):
        used = ["kernel", *_names(tree.body)]
        tree.body = [
            node
            for node in tree.body
            if not (isinstance(node, ast.FunctionDef) and node.name not in used)
            and not (
                isinstance(node, ast.Assign)
                and used.count(node.targets[0].id) == 1
                and node is not tree.body[-1]
            )
        ]
        for function in (node for node in tree.body if isinstance(node, ast.FunctionDef)):
            _drop_parameters(tree, function)
    launch = ast.literal_eval(tree.body[-1].value)
    used = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    for table in launch.keys() & {"arguments", "shapes"}:
        launch[table] = {name: value for name, value in launch[table].items() if name in used}
    tree.body[-1].value = ast.parse(repr(launch), mode="eval").body
    return tree


def _drop_parameters(tree, function):
    used = _names(function.body)
    kept = [parameter.arg in used for parameter in function.args.args]
    lists = [function.args.args]
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        if _names([call.func])[:1] == [function.name]:
            lists.append(call.args)
        elif call.keywords and _names(call.args) == [function.name]:
            lists.append(getattr(call.keywords[-1].value, "elts", []))
    for items in lists:
        items[:] = [item for item, keep in zip(items, kept, strict=False) if keep]


def shrink(source, modes=MODES):
    """Edits are tried only in the first of the modes in which the source fails."""
    mode = next(mode for mode in modes if _complaint(source, [mode]))
    kind, tried = kind_of(_complaint(source, [mode])), set()

    def improves(tree):
        text = ast.unparse(_without_unused(tree)) + "\n"
        if len(text) >= len(source) or text in tried:
            return None
        tried.add(text)
        return text if kind_of(_complaint(text, [mode])) == kind else None

    size = None
    while size != len(source):
        size = len(source)
        for finder in (_statement_edits, _expression_edits):
            position = 0
            while position < len(edits := _edits(tree := ast.parse(source), finder)):
                holder, key, replacement = edits[position]
                holder[key] = replacement
                smaller = improves(tree)
                source, position = smaller or source, position + (not smaller)
    return source
