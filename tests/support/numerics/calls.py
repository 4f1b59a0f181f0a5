"""Calls `pl.simt` functions on arrays, many of them in one kernel."""

import itertools

import numpy as np

from simtemu.frontend.simt.catalogue import SIMT_FUNCTIONS
from tests.support import STORAGE, TYPE_NAMES, bits_of, run


def arity(name):
    return len(SIMT_FUNCTIONS[name].parameters.partition(", *")[0].split(","))


def accepts(name, type_name):
    return type_name in [dtype.name for dtype in SIMT_FUNCTIONS[name].dtypes]


def _result_type(name, operands):
    operation = SIMT_FUNCTIONS[name]
    parameters = operation.parameters.split(", ")
    main = next(
        x for x, parameter in zip(operands, parameters, strict=False) if parameter not in operation.fixed
    )
    if isinstance(operation.result, dict):
        return {source.name: result.name for source, result in operation.result.items()}[
            TYPE_NAMES[main.dtype]
        ]
    return TYPE_NAMES[main.dtype] if operation.result == "same" else operation.result.name


def call_all(calls, shared=()):
    """Turns {function name: operand arrays} into {function name: results}.

    Operands at the positions in `shared` are read as values that the whole warp shares.
    """
    length = max(len(operands[0]) for operands in calls.values())
    warps = length if shared else -(-length // 32)
    copies = 32 if shared else 1
    rows = {}

    def row(prefix, values):
        table = f"{prefix}_{TYPE_NAMES[values.dtype]}"
        rows.setdefault(table, []).append(np.resize(values.repeat(copies), 32 * warps))
        return table, len(rows[table]) - 1

    lines, places = ["first = pl.simt.block_idx().x * 32", "own = first + tid"], {}
    for name, operands in calls.items():
        reads = [
            "{}[{}, {}]".format(*row("source", x), "first" if k in shared else "own")
            for k, x in enumerate(operands)
        ]
        table, index = places[name] = row("result", np.full(1, 77, STORAGE[_result_type(name, operands)]))
        lines.append(f"{table}[{index}, own] = pl.simt.{name}({', '.join(reads)})")
    tables = {table: np.stack(values) for table, values in rows.items()}
    run("\n".join(lines), grid=warps, **tables)
    return {
        name: tables[table][index, ::copies][: len(calls[name][0])] for name, (table, index) in places.items()
    }


def call(name, *operands):
    return call_all({name: operands})[name]


def combinations(values, count):
    """`count` arrays that hold every choice of that many values."""
    return [
        values[list(column)]
        for column in zip(*itertools.product(range(len(values)), repeat=count), strict=True)
    ]


@np.errstate(invalid="ignore")
def assert_same(name, operands, actual, expected):
    """Zeros differ by their signs, and all NaNs are alike."""
    actual = np.asarray(actual)
    if actual.dtype.kind in "biu":
        wrong = actual != np.array(expected, actual.dtype)
    else:
        actual, expected = actual.astype(float), np.asarray(expected).astype(float)
        wrong = (bits_of(actual) != bits_of(expected)) & ~(np.isnan(actual) & np.isnan(expected))
    examples = [
        f"{name}({', '.join(str(x[k]) for x in operands)}) gave {actual[k]}, not {expected[k]}"
        for k in np.flatnonzero(wrong)[:5]
    ]
    assert not examples, examples
