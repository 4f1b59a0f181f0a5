"""`pl.simt` has exactly the vendor's functions, parameters, methods and dtypes."""

import inspect

import numpy as np
import pytest

import simtemu.language as pl
from simtemu import errors
from tests.oracles import casts as oracle
from tests.oracles import vendor_functions as vendor
from tests.support import STORAGE, check_only, run, run_on_tile
from tests.support.snippets import assert_accepted, assert_refused, assert_types, sample

WRONG_DTYPE = (errors.NotSupported, errors.InvalidType)
HANDLES = {"parent": "pl.simt.this_thread_block()", "group": "pl.simt.coalesced_threads()"}


def arguments(row, name):
    """Legal arguments by parameter, with operands of type `name`."""
    fixed = {**HANDLES, "n": "1", "target": "tile", "offset": "[0, 0]"}
    fixed |= {parameter: sample(names[0]) for parameter, names in row.fixed.items()}
    if row.name == "cast":
        fixed |= {"dtype": f"pl.DT_{name}"}
    if row.name == "bitcast":
        fixed |= {"dtype": f"pl.DT_{vendor.BITCAST_TARGETS.get(name, 'FP32')}"}
    wanted = [parameter for parameter in row.parameters if parameter not in row.keyword_only]
    return {parameter: fixed.get(parameter) or sample(name) for parameter in wanted}


def call(row, given, by_name=False):
    listed = [f"{name}={text}" for name, text in given.items()] if by_name else given.values()
    return f"pl.simt.{row.name}({', '.join(listed)})"


def assert_returns(text, returns, name=None):
    if returns == "none":
        assert_accepted(text)
        assert_refused(errors.PyptoProError, f"x = {text}")
    elif returns == "dim3":
        assert_types({f"{text}.{axis}": "UINT32" for axis in "xyz"})
    elif returns in vendor.METHODS:
        assert_accepted(f"{text}.sync()")
    else:
        assert_types({text: {"same": name, "widened": str(name).replace("32", "64")}.get(returns, returns)})


def test_the_namespace_has_these_names_and_no_other_functions():
    listed = {row.name for row in vendor.ORDINARY + vendor.ATOMICS}
    assert len(listed) == 140
    public = {name for name in dir(pl.simt) if not name.startswith("_") and callable(getattr(pl.simt, name))}
    assert public == {*listed, *vendor.METHODS, "function", "launch"}


def test_editors_see_the_parameter_names():
    for row in vendor.ORDINARY + vendor.ATOMICS:
        function = getattr(pl.simt, row.name)
        assert list(inspect.signature(function).parameters) == row.parameters, row.name
        assert function.__doc__, row.name


def test_each_function_takes_its_dtypes_and_no_others():
    for row in vendor.ORDINARY:
        if not row.dtypes:
            assert_returns(call(row, arguments(row, None)), row.returns)
            continue
        for name in STORAGE:
            given = arguments(row, name)
            if name in row.dtypes:
                returns = given["dtype"].removeprefix("pl.DT_") if row.returns == "dtype" else row.returns
                assert_returns(call(row, given), returns, name)
            else:
                assert_refused(WRONG_DTYPE, f"x = {call(row, given)}")


def test_operands_are_not_promoted():
    for row in [row for row in vendor.ORDINARY if row.dtypes]:
        first = row.dtypes[0]
        given = arguments(row, first)
        for parameter, names in row.fixed.items():
            for name in STORAGE:
                text = f"x = {call(row, given | {parameter: sample(name)})}"
                if name in names:
                    assert_accepted(text)
                else:
                    assert_refused(WRONG_DTYPE, text)
        alike = [parameter for parameter in given if parameter not in {*row.fixed, *HANDLES, "dtype"}]
        for parameter in alike[1:]:
            other, error = (row.dtypes[1], errors.InvalidType) if row.dtypes[1:] else ("FP16", WRONG_DTYPE)
            assert_refused(error, f"x = {call(row, given | {parameter: sample(other)})}")


def test_arguments_go_by_position_or_name():
    for row in vendor.ORDINARY:
        given = arguments(row, next(iter(row.dtypes), None))
        backwards = call(row, dict(reversed(given.items())), by_name=True)
        if row.positional_only:
            assert_refused(errors.InvalidArgument, backwards)
        else:
            assert_accepted(backwards)
        assert_refused(errors.InvalidArgument, call(row, given | {"extra": "None"}))
        assert_refused(errors.InvalidArgument, call(row, given | {"extra": "unknown=1"}))
        if given:
            assert_refused(errors.InvalidArgument, call(row, {}))


def atomic_outcome(row, name, place, spelling, use_result=False):
    """Whether the atomic is accepted on an element of this type."""
    operands = ", ".join(f"{parameter}=tile[0, 1]" for parameter in row.parameters[2:])
    target = "target=tile, offset=[0, 0]" if spelling == "newer" else "target=tile[0, 0]"
    text = f"pl.simt.{row.name}({target}, {operands})"
    if use_result:  # `max` takes only operands of one type.
        text = f"old = pl.simt.max({text}, tile[0, 1])"
    try:
        check_only(place, text, tile=np.zeros((1, 32), STORAGE[name]))
    except errors.PyptoProError as error:
        assert use_result or isinstance(error, WRONG_DTYPE), error
        return False
    return True


@pytest.mark.parametrize("spelling", ["newer", "older"])
def test_each_atomic_takes_its_dtypes_and_no_others(spelling):
    assert len(vendor.ATOMICS) == 11
    for row in vendor.ATOMICS:
        for place, names in ((run, row.dtypes), (run_on_tile, row.ub_dtypes)):
            accepted = {name for name in oracle.TYPES if atomic_outcome(row, name, place, spelling)}
            assert accepted == set(names), (row.name, place.__name__)
        giving = {name for name in row.dtypes if atomic_outcome(row, name, run, spelling, use_result=True)}
        assert giving == set(row.dtypes) - set(row.resultless_dtypes), row.name


def test_each_group_has_its_methods_and_no_others():
    every = {method.name for methods in vendor.METHODS.values() for method in methods}
    for row in vendor.GROUP_FACTORIES:
        group = call(row, arguments(row, next(iter(row.dtypes), None)))
        for absent in every - {method.name for method in vendor.METHODS[row.returns]}:
            assert_refused(errors.NotSupported, f"{group}.{absent}()")
        for method in vendor.METHODS[row.returns]:
            assert_method(group, method)


def assert_method(group, method):
    def text(given):
        return f"{group}.{method.name}({', '.join(map(sample, given.values()))})"

    legal = {parameter: vendor.METHOD_DTYPES[parameter][0] for parameter in method.parameters}
    assert_returns(text(legal), method.returns, legal.get("value"))
    assert_refused(errors.InvalidArgument, text(legal | {"extra": "INT32"}))
    for parameter in legal:
        for name in STORAGE:
            given = legal | {parameter: name}
            if name in vendor.METHOD_DTYPES[parameter]:
                assert_returns(text(given), method.returns, given.get("value"))
            else:
                assert_refused(WRONG_DTYPE, f"x = {text(given)}")


@pytest.mark.parametrize("function", ["rint", "round"])
def test_rounding_to_int64(function):
    assert_types(
        {
            f"pl.simt.{function}(f32(1), dtype=pl.DT_INT64)": "INT64",
            f"pl.simt.{function}(f16(1), dtype=pl.DT_FP16)": "FP16",
            f"pl.simt.{function}(bf16(1), dtype=None)": "BF16",
        }
    )
    for arguments in ("f32(1), dtype=pl.DT_INT32", "f16(1), dtype=pl.DT_INT64", "f16(1), dtype=pl.DT_FP32"):
        assert_refused(errors.NotSupported, f"x = pl.simt.{function}({arguments})")


@pytest.mark.parametrize(
    "name", ["sincos", "frexp", "modf", "remquo", "neu", "syncwarp", "printf", "anything"]
)
def test_unknown_names_are_not_supported(name):
    assert_refused(errors.NotSupported, f"pl.simt.{name}(f32(1))", match=name)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("max(*(tid, tid))", errors.InvalidArgument),
        ("max(tid, **{'rhs': 1})", errors.InvalidArgument),
        ("max(tid, lhs=tid)", errors.InvalidArgument),
        ("abs(table)", errors.InvalidType),
        ("abs((1, 2))", errors.InvalidType),
        ("popcount(pl.simt.lanemask_lt())", WRONG_DTYPE),
        ("ffs(pl.simt.warp_ballot(True))", WRONG_DTYPE),
    ],
)
def test_malformed_calls(call, error):
    assert_refused(error, f"x = pl.simt.{call}")
