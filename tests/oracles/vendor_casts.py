"""What the vendor's documentation and device tests say about conversions. We measured none of it.

The values here are a selection: those at which modes differ, and the edges of each range. Where
`SIMTEMU_SPEC_DIR` names a folder with the vendor's whole table, `cast-examples.json`, its values are added.
"""

import json
import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

_FOUR = "RINT FLOOR CEIL TRUNC"
_FIVE = f"{_FOUR} ROUND"
_SHORT, _LONG = "INT16 UINT16", "INT32 UINT32 INT64 UINT64"
_INTEGERS = f"INT8 UINT8 {_SHORT} {_LONG}"

# Sources, targets, and the modes that `pl.simt.cast` takes between them.
_LEGAL = [
    (_INTEGERS, _INTEGERS, "NONE"),
    (_SHORT, "FP16 BF16", _FOUR),
    (_LONG, "FP16 BF16", _FIVE),
    (_LONG, "FP32", f"NONE {_FIVE}"),
    ("FP16 BF16", "INT8 UINT8", "TRUNC"),
    ("FP16 BF16", _SHORT, _FOUR),
    ("FP16 BF16", _LONG, _FIVE),
    ("FP16", "FP16 FP32", "NONE"),
    ("FP16", "BF16", _FIVE),
    ("BF16", "BF16 FP32", "NONE"),
    ("BF16", "FP16", _FIVE),
    ("FP32", "FP32", "NONE"),
    ("FP32", f"BF16 {_LONG}", f"NONE {_FIVE}"),
    ("FP32", "FP16", f"NONE ODD {_FIVE}"),
]
TRIPLES = {
    (source, target, mode)
    for sources, targets, modes in _LEGAL
    for source in sources.split()
    for target in targets.split()
    for mode in modes.split()
}

# A line is `source target input: modes = result; ...`. "5" stands for the five usual rounding modes, and a
# `!` after the target means that the conversion saturates, as one to an integer or to FP4 always does.
_SCALAR = """
FP32 FP16 -50000.5: NONE RINT ROUND FLOOR ODD = -50016; CEIL TRUNC = -49984
FP32 FP16 1.000100016593933: NONE RINT ROUND FLOOR TRUNC = 1; CEIL ODD = 1.0009765625
FP32 FP16 nan: NONE ODD ROUND FLOOR CEIL TRUNC = nan
FP32 FP16! inf: NONE ODD 5 = 65504
FP32 FP16! nan: ODD 5 = 0
FP32 BF16 1.00390625: NONE RINT FLOOR TRUNC = 1; ROUND CEIL = 1.0078125
FP32 BF16 -50000.5: NONE RINT ROUND CEIL TRUNC = -49920; FLOOR = -50176
FP32 BF16 inf: NONE 5 = inf
FP32 BF16! inf: NONE 5 = 3.3895313892515355e38
FP32 BF16! nan: NONE 5 = 0
FP32 BF16! -0.0: NONE 5 = -0.0
FP16 BF16 0.50244140625: RINT ROUND CEIL = 0.50390625; FLOOR TRUNC = 0.5
FP16 BF16! inf: 5 = 3.3895313892515355e38
FP16 BF16! nan: 5 = 0
FP16 FP32 nan: NONE = nan
BF16 FP16 inf: 5 = inf
BF16 FP16! inf: 5 = 65504
BF16 FP32 -0.0: NONE = -0.0

FP32 INT32! 0.5: NONE RINT FLOOR TRUNC = 0; ROUND CEIL = 1
FP32 INT32! 1.5: RINT ROUND CEIL = 2; NONE FLOOR TRUNC = 1
FP32 INT32! nan: 5 = 0
FP32 INT32! inf: 5 = 2147483647
FP32 UINT32! 4194304.5: RINT FLOOR TRUNC = 4194304; ROUND CEIL = 4194305
FP32 UINT32! inf: 5 = 4294967295
FP32 INT64! 4194304.5: RINT FLOOR TRUNC = 4194304; ROUND CEIL = 4194305
FP32 INT64! inf: 5 = 9223372036854775807
FP32 UINT64! inf: 5 = 18446744073709551615
FP16 INT8! -200: TRUNC = -128
FP16 INT16! -2.5: RINT CEIL TRUNC = -2; FLOOR = -3
FP16 INT32! 512.5: RINT FLOOR TRUNC = 512; ROUND CEIL = 513
FP16 UINT32! 5.960464477539063e-08: RINT ROUND FLOOR TRUNC = 0; CEIL = 1
FP16 INT64! -1.5: RINT FLOOR = -2; TRUNC = -1
FP16 UINT64! nan: 5 = 0
BF16 UINT8! -300: TRUNC = 0
BF16 UINT16! -70144: RINT = 0
BF16 INT32! 64.5: RINT FLOOR TRUNC = 64; ROUND CEIL = 65
BF16 UINT64! 2.5: RINT = 2; ROUND = 3

INT16 FP16 -257: RINT = -257
INT32 FP16 -2049: ROUND FLOOR = -2050; RINT CEIL TRUNC = -2048
INT32 FP16! -2147483648: RINT = -65504
INT32 BF16 2147483647: FLOOR TRUNC = 2139095040; RINT ROUND CEIL = 2147483648
INT32 FP32 16777217: NONE RINT FLOOR TRUNC = 16777216; ROUND CEIL = 16777218
INT32 FP32 16777219: NONE RINT ROUND CEIL = 16777220; FLOOR TRUNC = 16777218
UINT32 FP16 4099: RINT ROUND CEIL = 4100; FLOOR TRUNC = 4096
UINT32 FP16! 4294967295: RINT = 65504
UINT32 BF16 257: RINT FLOOR TRUNC = 256; ROUND CEIL = 258
UINT32 FP32 4294967295: FLOOR TRUNC = 4294967040; RINT ROUND CEIL = 4294967296
INT64 FP16 2049: RINT FLOOR TRUNC = 2048; ROUND = 2050
INT64 BF16 9223372036854775807: FLOOR TRUNC = 9187343239835811840; RINT ROUND CEIL = 9223372036854775808
INT64 FP32 33554435: RINT ROUND CEIL = 33554436; FLOOR TRUNC = 33554432
UINT64 BF16 257: RINT FLOOR TRUNC = 256; ROUND CEIL = 258
UINT64 FP32 16777217: RINT FLOOR TRUNC = 16777216; ROUND CEIL = 16777218

INT8 UINT8 -100: NONE = 156
INT8 INT64 -128: NONE = -128
INT64 INT32 -16777217: NONE = -16777217
"""
_REGISTER = """
INT16 FP16! 4098: RINT FLOOR TRUNC = 4096; ROUND CEIL = 4100
INT64 FP32 34359744512: RINT ROUND CEIL = 34359746560; FLOOR TRUNC = 34359742464
FP16 INT8! 127.5: 5 = 127
FP16 UINT8! 1.75: RINT ROUND CEIL = 2; FLOOR TRUNC = 1
FP16 INT32! -1.5: RINT ROUND FLOOR = -2; CEIL TRUNC = -1
BF16 FP16 2.905726432800293e-06: RINT ROUND CEIL = 2.9206275939941406e-06; FLOOR TRUNC = 2.86102294921875e-06
FP32 FP8E4M3FN -448: RINT = -448
FP32 FP8E4M3FN 490: RINT = nan
FP32 FP8E4M3FN! -490: RINT = -448
FP32 FP8E4M3FN! inf: RINT = 448
FP32 FP8E5M2 3.4028234663852886e38: RINT = inf
FP32 FP8E5M2! -inf: RINT = -57344
FP32 FP8E5M2! nan: RINT = 0
FP16 HF8 1: ROUND = 1
BF16 FP4E2M1! 2.5: RINT FLOOR TRUNC = 2; ROUND CEIL = 3
BF16 FP4E2M1! nan: RINT = 0
BF16 FP4E1M2! -inf: RINT = -1.75
FP8E4M3FN FP32 nan: NONE = nan
FP8E5M2 FP32 -57344: NONE = -57344
HF8 FP32 14: NONE = 14
HF8 FP16 2: NONE = 2
FP4E2M1 BF16 -6: NONE = -6
FP4E1M2 BF16 1.75: NONE = 1.75
"""
_PACKED = """
FP32 FP8E4M3FN -0.0: RINT = -0.0
FP32 FP8E4M3FN inf: RINT = nan
FP32 FP8E4M3FN! -inf: RINT = -448
FP32 FP8E4M3FN! nan: RINT = 0
FP32 FP8E5M2 -inf: RINT = -inf
FP32 FP8E5M2! inf: RINT = 57344
FP32 HF8 -0.0: ROUND HYBRID = 0
FP32 HF8 inf: ROUND HYBRID = inf
FP32 HF8! -inf: ROUND HYBRID = -32768
FP32 HF8! nan: ROUND HYBRID = 0
HF8 FP16 nan: NONE = nan
HF8 FP16! -inf: NONE = -65504
"""
_ROUTES = {"scalar": (_SCALAR, "simt"), "register": (_REGISTER, "vector"), "packed": (_PACKED, "simt-fp8")}
_OUR_NAMES = {"E4M3": "FP8E4M3FN", "E5M2": "FP8E5M2", "HIF8": "HF8", "E2M1": "FP4E2M1", "E1M2": "FP4E1M2"}


class Conversion(NamedTuple):
    source: str
    target: str
    mode: str
    saturates: bool


@cache
def values(route):
    """{conversion: [(input, result)]}, as decimal text. `route` is "scalar", "register" or "packed"."""
    table, api = _ROUTES[route]
    found = {}
    for conversion, given, result in [*_selection(table), *_whole_table(api)]:
        found.setdefault(conversion, []).append((given, result))
    return found


def _selection(table):
    for line in filter(None, table.splitlines()):
        head, outcomes = line.split(":")
        source, target, given = head.split()
        for outcome in outcomes.split(";"):
            modes, result = outcome.split(" = ")
            for mode in modes.replace("5", _FIVE).split():
                yield Conversion(source, target.rstrip("!"), mode, target.endswith("!")), given, result


def _whole_table(api):
    if not (folder := os.environ.get("SIMTEMU_SPEC_DIR")):
        return
    table = json.loads(Path(folder, "cast-examples.json").read_text(encoding="utf-8"))
    assert sum(len(group["cases"]) for group in table["examples"]) > 1000
    # "rejected" holds misprints. For a scalar one, "spec_out" is the result that the rules require.
    for group in table["examples"] + table["rejected"] * (api == "simt"):
        source, target = (_OUR_NAMES.get(group[end], group[end]) for end in ("src", "dst"))
        conversion = Conversion(source, target, group["mode"].removeprefix("CAST_"), group["saturate"])
        for case in group["cases"] if group["api"] == api else ():
            yield conversion, case["in"], case.get("spec_out", case["out"])
