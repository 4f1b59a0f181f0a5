"""Each kind of fault that the fuzzer has found."""

import numpy as np
import pytest

from simtemu import errors
from tests.support import MARK, assert_points_at_mark, run


@pytest.mark.parametrize(
    "statement", ["yield", "yield 1", "yield from (1, 2)", "x[0] = yield 1", "x[0] = 1 + (yield tid)"]
)
def test_expression_that_compiles_only_inside_a_function_is_refused(statement):
    with pytest.raises(errors.PyptoProError) as caught:
        run(f"{statement}  {MARK}", x=np.zeros(1, np.int32))
    assert_points_at_mark(caught.value)
