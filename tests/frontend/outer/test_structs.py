"""`pl.struct` and `pl.struct_array`. Where they behave as Python's objects do, Python is the oracle."""

import copy
import ctypes
import random
from types import SimpleNamespace

import numpy as np
import pytest

import simtemu
import simtemu.language as pl
from simtemu import errors
from simtemu.frontend.struct_types import StructType
from simtemu.ir.nodes import Assigned
from tests.support import (
    MARK,
    assert_points_at_mark,
    define,
    indented,
    is_marked,
    outer_kernel,
    typed_program,
)
from tests.support.outer import assert_accepted, assert_faults, assert_refused, run

PYTHON = SimpleNamespace(
    range=range,
    make_tuple=SimpleNamespace,
    struct=lambda name, /, **fields: SimpleNamespace(**copy.deepcopy(fields)),
    struct_array=lambda n, name, /, **fields: [PYTHON.struct(name, **fields) for _ in range(n)],
)

HELPERS = """
START = [7, 8, 9]

def bump(record, by):
    record.a += by

def same(record):
    return record

def fresh(a):
    return pl.struct("P", a=a, v=START)

def either(first, second, choice):
    if choice > 0:
        return first, 1
    return second, 2
"""


def results(body, n, helpers=HELPERS):
    out = np.zeros(16, np.int64)
    run(body, helpers=helpers, out=out, n=np.int64(n))
    return out.tolist()


def results_in_python(body, n):
    out = [0] * 16
    define(f"{HELPERS}\n{indented(body, 0)}", pl=PYTHON, out=out, n=n)
    return out


AS_IN_PYTHON = {
    "reads are snapshots": """
        s = fresh(n)
        x, pair = s.a, (s.a, s.v[1])
        s.a = 50
        s.v[1] *= 2
        out[0] = x; out[1] = pair[0]; out[2] = pair[1]; out[3] = s.a; out[4] = s.v[1]
        s.v = [s.v[2], s.v[0], s.v[1]]
        for k in pl.range(3):
            out[5 + k] = s.v[(k + n) % 3]
    """,
    "aliases share the record": """
        s, other = fresh(1), fresh(2)
        t = same(s)
        bump(t, 10)
        named = pl.make_tuple(b=s, self=(other, s))
        named.b.a += 100
        named.self[n].a += 1000
        named.self[0].v[n] = -1
        out[0] = s.a; out[1] = other.a; out[2] = other.v[0]; out[3] = other.v[1]; out[4] = s.v[n]
    """,
    "a slot keeps its index": """
        slots = pl.struct_array(3, "P", a=n, v=START)
        i = n
        slot = slots[i]
        i += 1
        slot.a = 40
        bump(slots[i], 5)
        slots[i].v[i] -= 20
        for k in pl.range(3):
            out[k] = slots[k].a; out[3 + k] = slots[k].v[k]
    """,
    "a ring of contexts": """
        ring = pl.struct_array(3, "Task", row=0, live=False)
        for step in pl.range(8 + n):
            if step < 6:
                now = ring[step % 3]
                now.row = step * step
                now.live = step != 3
            if step >= 2 and step < 8 and ring[(step - 2) % 3].live:
                out[step] = ring[(step - 2) % 3].row + 1
    """,
    "fields need no merge, and start afresh": """
        total = pl.struct("Total", shape=0, name=0, dtype=0)
        while total.name < 4 + n:
            each = fresh(1)
            if total.name % 2 == 0:
                each.a += 10
            total.shape += each.a
            total.name += 1
            if total.shape > 24:
                break
        out[0] = total.shape; out[1] = total.name
    """,
    "one struct on every path stays an alias": """
        slots = pl.struct_array(2, "P", a=0, v=START)
        if n > 0:
            slot = slots[1]
        else:
            slot = slots[1]
        slot.a = 3
        if n > 5:
            return
        else:
            last = slots[n]
        last.a += 4
        out[0] = slots[0].a; out[1] = slots[1].a
    """,
    "a skipped operand does not fault": """
        slots = pl.struct_array(2, "P", a=1, v=START)
        far = n * 1000000
        out[0] = 1 if far < 2 and slots[far].a > 0 else 2
        out[1] = 1 if far > 2 or slots[0].v[far] > 0 else 2
    """,
}


@pytest.mark.parametrize("name", AS_IN_PYTHON)
def test_as_in_python(name):
    body = f"def body(out, n):\n{indented(AS_IN_PYTHON[name])}\n"
    for n in (0, 1):
        expected = results_in_python(f"{body}body(out, n)", n)
        assert any(expected)
        assert results("body(out, n)", n, HELPERS + body) == expected


@pytest.mark.parametrize("seed", range(3))
def test_random_reads_and_writes(seed):
    rng = random.Random(seed)

    def place():
        record = rng.choice(["s", "alias", "slots[2]", "slots[(i + n) % 3]", "slots[s.a % 3]"])
        return record + rng.choice([".a", ".v[0]", ".v[i % 3]", ".v[alias.a % 3]"])

    lines = [f"{place()} {rng.choice(['=', '+=', '-=', '^='])} {place()} % 97 + i" for _ in range(12)]
    lines = [f"if {place()} % 3 > 0: {line}" if rng.random() < 0.3 else line for line in lines]
    body = "\n".join(
        [
            's = fresh(n)\nslots = pl.struct_array(3, "P", a=n, v=START)\nfor i in pl.range(7):',
            indented("\n".join(["alias = slots[i % 3]", *lines])),
            "for k in pl.range(4):\n    record = (slots[0], slots[1], slots[2], s)[k]",
            "    out[k] = record.a\n    for j in pl.range(3):\n        out[4 + 3 * k + j] = record.v[j]",
        ]
    )
    assert results(body, 5) == results_in_python(body, 5)


@pytest.mark.parametrize(
    ("merge", "when_0", "when_1"),
    [
        ("if n > 0:\n    m = s\nelse:\n    m = t", 2, 1),
        ("m = s\nif n > 0:\n    m = t", 1, 2),
        ("m = s if n > 0 else t", 2, 1),
        ("m, which = either(s, t, n)", 2, 1),
        ("m, which = either(s, s, n)", 1, 1),
        ("m = s\nfor i in pl.range(n):\n    m = t", 1, 2),
        ("m = s\nwhile m.a < 2 * n:\n    m = fresh(m.a + 5)", 1, 6),
        ("m, o = s, t\nfor i in pl.range(2 + n):\n    m, o = o, m", 1, 2),
        ("m, o = s, s\nfor i in pl.range(2 + n):\n    m, o = o, fresh(i)", 0, 1),
        ('a = pl.struct_array(2, "P", a=3, v=START)\nb = pl.struct_array(2, "P", a=4, v=START)\n'
         "m = (a if n > 0 else b)[1]", 4, 3),
    ],
)  # fmt: skip
def test_a_merge_copies(merge, when_0, when_1):
    body = f"s, t = fresh(1), fresh(2)\n{merge}\nm.a += 100\ns.v[2] = 0\nt.v[2] = 0\n"
    body += "out[0] = m.a; out[1] = m.v[2]; out[2] = s.a; out[3] = t.a"
    for n, expected in enumerate((when_0, when_1)):
        assert results(body, n)[:4] == [expected + 100, 9, 1, 2]


def test_fields_keep_their_types_and_each_block_has_its_own():
    halves, out = np.array([1.5, 2048], np.float16), np.zeros((3, 6), np.float32)
    body = """
        i = pl.get_block_idx()
        s = pl.struct("Mixed", on=True, small=pl.const(100, pl.DT_INT8), h=[halves[0], halves[1]], x=0.1, i=i)
        s.small += s.small
        s.h[1] += s.h[0]
        s.on = not s.on
        pl.system.sync_all()
        out[i, 0] = s.on; out[i, 1] = s.small; out[i, 2] = s.h[0]; out[i, 3] = s.h[1]
        out[i, 4] = s.x * 3.0; out[i, 5] = s.i
    """
    run(body, 3, halves=halves, out=out)
    assert out.tolist() == [[0, -56, 1.5, 2050, np.float32(0.1) * np.float32(3), i] for i in range(3)]


def test_a_write_of_another_type_converts_and_warns():
    with pytest.warns(simtemu.PortabilityWarning, match="`s.a` is INT64, and is given FP32") as caught:
        assert results(f"s = fresh(0)\ns.a = n * -2.75  {MARK}\nout[0] = s.a", 1)[0] == -2
    assert [is_marked(each.filename, each.lineno) for each in caught] == [True]


def test_a_vector_function_reads_and_writes_fields_and_a_launch_takes_their_values():
    helpers = """
        @pl.vector_function
        def fill(tile, s):
            for k in pl.range(2):
                lanes = vf.full(s.v[k], dtype=pl.DT_INT32)
                vf.store_align(tile, lanes, vf.create_mask(), 64 * k)
                s.calls += 1

        @pl.vector_function(mode="simt", max_threads=128)
        def add(tile, by):
            tile[0, pl.simt.linear_thread_idx()] += by
    """
    body = 's = pl.struct("S", v=[30, 40], calls=0)\nt = tile_at(0, 1, 128)\nfill(t, s)\n'
    out = np.zeros((1, 128), np.int32)
    run(f"{body}add[128](t, s.calls)\npl.store(out, t, [0, 0])", helpers=helpers, out=out)
    assert out[0].tolist() == [32] * 64 + [42] * 64


def test_each_write_is_marked_for_traces():
    kernel = outer_kernel('s = pl.struct("S", a=0, v=[0, 0])\ns.a += n\ns.v = [4, n]', n=np.int64(3))
    names = [node.name for node in typed_program(kernel[1], n=3).all_of(Assigned)]
    assert names[-3:] == ["s.a", "s.v[0]", "s.v[1]"]


def test_the_layout_is_that_of_c():
    rng = random.Random(0)
    types = {pl.DT_BOOL: ctypes.c_bool, pl.DT_INT16: ctypes.c_int16, pl.DT_FP32: ctypes.c_float}
    types[pl.DT_INT64] = ctypes.c_int64
    for _ in range(50):
        fields = [(f"f{k}", rng.choice(list(types)), rng.choice([None, 3])) for k in range(rng.randint(1, 5))]
        members = [(name, types[dtype] * (length or 1)) for name, dtype, length in fields]
        in_c, kind = type("S", (ctypes.Structure,), {"_fields_": members}), StructType.of("S", fields)
        assert [each.offset for each in kind.members] == [getattr(in_c, name).offset for name, _ in members]
        assert kind.size == (ctypes.sizeof(in_c) + 3) // 4 * 4


RECORDS = 's = pl.struct("S", f=0, v=[1, 2])\na = pl.struct_array(2, "S", f=n, v=[n, 0])\n'


@pytest.mark.parametrize(
    ("error", "snippet"),
    [
        (errors.InvalidVal, "r = pl.struct(f=0)"),
        (errors.InvalidVal, "r = pl.struct(3, f=0)"),
        (errors.InvalidVal, 'r = pl.struct("R")'),
        (errors.InvalidVal, 'r = pl.struct("R", 0, f=0)'),
        (errors.InvalidVal, "r = pl.struct_array(2, f=0)"),
        (errors.InvalidVal, 'r = pl.struct_array(2, "R")'),
        (errors.InvalidVal, 'r = pl.struct("R", v=[])'),
        (errors.InvalidVal, 'r = pl.struct("R", v=[1, 2.0])'),
        (errors.InvalidVal, "s.g = 1"),
        (errors.InvalidVal, "a[0].g[0] = 1"),
        (errors.InvalidVal, "s.v = [1, 2, 3]"),
        (errors.InvalidVal, 'r = pl.struct("S", f=0.0, v=[1, 2])'),
        (errors.InvalidVal, 'r = pl.struct_array(2, "S", f=0, v=[1, 2, 3])'),
        (errors.InvalidVal, 'r = s if n > 0 else pl.struct("R", f=0, v=[1, 2])'),
        (errors.InvalidVal, 'for i in pl.range(n):\n    s = pl.struct("R", f=0, v=[1, 2])'),
        (errors.InvalidVal, "idle[1](s)"),
        (errors.InvalidType, 'r = pl.struct_array(0, "R", f=0)'),
        (errors.InvalidType, 'r = pl.struct_array(n, "R", f=0)'),
        (errors.InvalidType, 'r = pl.struct_array(2.0, "R", f=0)'),
        (errors.InvalidType, 'r = pl.struct_array("R", f=0)'),
        (errors.InvalidType, 'r = pl.struct("R", f=t)'),
        (errors.InvalidType, 'r = pl.struct("R", f=x)'),
        (errors.InvalidType, 'r = pl.struct("R", f=[[1], [2]])'),
        (errors.InvalidType, "s.f = [1]"),
        (errors.InvalidType, "s.v = 1"),
        (errors.InvalidType, "a[0] = s"),
        (errors.InvalidType, "a.f = 1"),
        (errors.InvalidType, "r = a[0.5]"),
        (errors.InvalidType, "r = s.v\nr[0] = 1"),
        (errors.NotSupported, 'r = pl.struct("R", f=s)'),
        (errors.NotSupported, 'r = pl.struct("R", f=pl.make_tuple(g=1))'),
        (errors.NotSupported, 'r = pl.struct("R", **{"f": 1})'),
        (errors.NotSupported, "r = a[0:1]"),
        (errors.NotSupported, "r = len(a)"),
        (errors.NotSupported, f"for r in a:  {MARK}\n    pass"),
        (errors.InvalidOperation, 'r = pl.struct("R", new=0)'),
        (errors.InvalidOperation, 'r = pl.struct("union", f=0)'),
        (errors.InvalidOperation, "r = pl.make_tuple(f=0)\nr.f = 1"),
        (errors.InvalidOperation, "r = pl.make_tuple(f=0)\nr.f += 1"),
        (errors.InvalidOperation, "s.f[0] = 1"),
        (errors.OutOfRange, "s.v[2] = 1"),
        (errors.OutOfRange, "s.v[-1] = 1"),
        (errors.OutOfRange, "r = a[2]"),
        (errors.OutOfRange, "r = a[-1]"),
        (errors.OutOfRange, 'r = pl.struct_array(2**40, "R", f=0)'),
        (errors.InvalidShape, "r = s.g"),
        (errors.InvalidShape, "a.append(s)"),
        (errors.InvalidArgument, "r = pl.make_tuple()"),
        (errors.InvalidArgument, "r = pl.make_tuple(1)"),
    ],
)
def test_refused(error, snippet):
    assert_refused(error, RECORDS + snippet)


def test_any_other_name_is_a_field():
    assert_accepted('r = pl.struct("R", b=0, self=0, name=0, fields=0, count=0)\nr.count = r.self + r.b')


def test_simt_code_makes_no_struct():
    helpers = (
        f'@pl.vector_function(mode="simt", max_threads=1)\ndef f():\n    s = pl.struct("S", a=0)  {MARK}'
    )
    with pytest.raises(errors.NotSupported) as caught:
        run("f[1]()", helpers=helpers)
    assert_points_at_mark(caught.value)


@pytest.mark.parametrize("snippet", ["a[n + 1].f = 1", "r = a[-n]", "s.v[n + 1] = 1", "x[0, 0] = a[n].v[-n]"])
def test_a_run_time_index_outside_faults(snippet):
    assert_faults("out-of-bounds", RECORDS + snippet)
