"""The rules that simtemu is known to break. The evaluator declines a kernel whose result rests on one.

To fuzz a rule once it is mended, delete its line here and its call of `rests_on`.
"""

from tests.fuzz.evaluator.scalars import require

UNMENDED = {
    "two tiles at one address have a cursor each",
}


def rests_on(rule, applies=True):
    require(not (applies and rule in UNMENDED), rule)
