"""The functions of `pl.simt`, as the vendor's documentation and source declare them."""

from dataclasses import dataclass, field

HALVES = ["FP16", "BF16"]
FLOATS = [*HALVES, "FP32"]
WORDS = ["INT32", "UINT32"]
LONGS = ["INT64", "UINT64"]
INTEGERS = ["INT8", "UINT8", "INT16", "UINT16", *WORDS, *LONGS]
FP32, INT32, UINT32 = ["FP32"], ["INT32"], ["UINT32"]
SHUFFLED = [*FLOATS, *WORDS, *LONGS]
PREDICATES = ["BOOL", *WORDS, *LONGS]


@dataclass
class Function:
    name: str
    parameters: list
    keyword_only: list
    dtypes: list
    """What the main operands may be. They are all alike."""
    returns: str
    """A dtype, a group's class, "none", "dim3", "same", "widened", or "dtype" for that argument."""
    fixed: dict = field(default_factory=dict)
    """The dtypes of the parameters that do not follow the main operands."""
    positional_only: bool = False
    ub_dtypes: list = field(default_factory=list)
    """For an atomic, what it takes on a tile. `dtypes` is for a tensor."""
    resultless_dtypes: list = field(default_factory=list)


def _rows(names, parameters="", dtypes=(), returns="same", **others):
    """Parameters after a `*` are keyword-only."""
    positional, _, keywords = parameters.partition("*")
    listed = positional.split() + keywords.split()
    return [
        Function(name, listed, keywords.split(), list(dtypes), returns, **others) for name in names.split()
    ]


def _shuffles(names, parameter, dtypes):
    return _rows(names, f"value {parameter} width", SHUFFLED, fixed={parameter: dtypes, "width": INT32})


def _atomics(names, operands, narrow, wide=LONGS, **others):
    """A tile has no 64-bit atomics."""
    names = " ".join(f"atomic_{name}" for name in names.split())
    return _rows(names, f"target offset {operands}", narrow + wide, ub_dtypes=narrow, **others)


ATOMICS = [
    *_atomics("add max min", "value", WORDS + FLOATS, resultless_dtypes=HALVES),
    *_atomics("sub exch", "value", WORDS + FP32),
    *_atomics("cas", "compare value", WORDS + FP32),
    *_atomics("and or xor", "value", WORDS),
    *_atomics("inc dec", "limit", UINT32, ["UINT64"]),
]

GROUP_FACTORIES = [
    *_rows("this_thread_block", returns="ThreadBlock"),
    *_rows("this_grid", returns="GridGroup"),
    *_rows("coalesced_threads", returns="CoalescedGroup"),
    *_rows("tiled_partition", "parent size", INTEGERS, "ThreadBlockTile", positional_only=True),
    *_rows("binary_partition", "group predicate", PREDICATES, "CoalescedGroup", positional_only=True),
]

_FP32_ONLY = """saturate logb expm1 log1p cbrt rcbrt tan asin acos atan sinpi cospi tanpi sinh cosh asinh
    acosh atanh erf erfc erfinv erfcinv erfcx normcdf normcdfinv tgamma lgamma j0 j1 y0 y1 cyl_bessel_i0
    cyl_bessel_i1"""

ORDINARY = [
    *GROUP_FACTORIES,
    # Position and synchronisation.
    *_rows("thread_idx block_dim block_idx grid_dim", returns="dim3"),
    *_rows("linear_thread_idx warp_active_mask", returns="UINT32"),
    *_rows("warp_size lane_id lanemask_eq lanemask_le lanemask_lt lanemask_ge lanemask_gt", returns="INT32"),
    *_rows("syncthreads threadfence_block threadfence", returns="none"),
    *_rows("nop", "n", returns="none"),
    # Warps.
    *_rows("warp_all warp_any", "predicate", ["BOOL", "INT32"], "INT32"),
    *_rows("warp_ballot", "predicate", ["BOOL", "INT32"], "UINT32"),
    *_shuffles("warp_shfl", "src_lane", INT32),
    *_shuffles("warp_shfl_up warp_shfl_down", "delta", UINT32),
    *_shuffles("warp_shfl_xor", "lane_mask", INT32),
    *_rows("warp_reduce_add warp_reduce_max warp_reduce_min", "value", [*WORDS, "FP16", "FP32"]),
    # Conversions.
    *_rows("cast", "value dtype * mode", FLOATS + INTEGERS, "dtype"),
    *_rows("bitcast", "value dtype", [*FLOATS, "INT16", "UINT16", *WORDS], "dtype"),
    # Any float.
    *_rows("abs", "value", [*FLOATS, "INT32", "INT64"]),
    *_rows("min max", "lhs rhs", FLOATS + INTEGERS),
    *_rows("fma", "lhs rhs addend", FLOATS),
    *_rows("floor ceil trunc sqrt rsqrt exp exp2 exp10 log log2 log10 sin cos tanh", "value", FLOATS),
    *_rows("rint round", "value * dtype", FLOATS),
    *_rows("isnan isinf", "value", FLOATS, "BOOL"),
    *_rows("isfinite", "value", ["FP16", "FP32"], "BOOL"),
    # FP16 and BF16.
    *_rows("rcp", "value", HALVES),
    *_rows("min_nan max_nan", "lhs rhs", HALVES),
    *_rows("equ ltu leu gtu geu", "lhs rhs", HALVES, "BOOL"),
    *_rows("fma_relu", "lhs rhs addend", HALVES),
    # FP32.
    *_rows(_FP32_ONLY, "value", FP32),
    *_rows("ilogb signbit", "value", FP32, "INT32"),
    *_rows("fmod remainder fdim pow hypot rhypot", "lhs rhs", FP32),
    *_rows("copysign", "magnitude sign", FP32),
    *_rows("nextafter", "value direction", FP32),
    *_rows("atan2", "y x", FP32),
    *_rows("norm3d rnorm3d", "x y z", FP32),
    *_rows("norm4d rnorm4d", "x y z w", FP32),
    *_rows("ldexp", "value exponent", FP32, fixed={"exponent": INT32}),
    *_rows("scalbn", "value exponent", FP32, fixed={"exponent": ["INT32", "INT64"]}),
    *_rows("jn yn", "order value", FP32, fixed={"order": INT32}),
    # Integers.
    *_rows("popcount", "value", ["UINT32", "UINT64"], "INT32"),
    *_rows("brev", "value", ["UINT32", "UINT64"]),
    *_rows("clz ffs", "value", ["INT32", "INT64"], "INT32"),
    *_rows("byte_perm", "lhs rhs selector", UINT32),
    *_rows("mul_hi", "lhs rhs", WORDS + LONGS),
    *_rows("mul24 hadd rhadd", "lhs rhs", WORDS),
    *_rows("mul_i32_to_i64", "lhs rhs", WORDS, "widened"),
    *_rows("sad", "lhs rhs addend", WORDS, "UINT32", fixed={"addend": UINT32}),
]

BITCAST_TARGETS = {"FP16": "UINT16", "BF16": "UINT16", "FP32": "UINT32"}
BITCAST_TARGETS |= {"INT16": "BF16", "UINT16": "BF16", "INT32": "FP32", "UINT32": "FP32"}
"""One legal target for each source."""

_WITHIN_A_WARP = [
    *_rows("sync", returns="none"),
    *_rows("thread_rank size meta_group_rank meta_group_size", returns="UINT32"),
    *_rows("shfl", "value src_rank"),
    *_rows("shfl_up shfl_down", "value delta"),
    *_rows("any all", "predicate", returns="INT32"),
    *_rows("ballot", "predicate", returns="UINT32"),
]
METHODS = {
    "ThreadBlock": [
        *_rows("sync", returns="none"),
        *_rows("thread_rank size", returns="UINT32"),
        *_rows("thread_index group_index group_dim", returns="dim3"),
    ],
    "GridGroup": [
        *_rows("sync", returns="none"),
        *_rows("is_valid", returns="BOOL"),
        *_rows("thread_rank block_rank size num_blocks", returns="UINT64"),
        *_rows("group_dim block_index", returns="dim3"),
    ],
    "ThreadBlockTile": [*_WITHIN_A_WARP, *_rows("shfl_xor", "value lane_mask")],
    "CoalescedGroup": _WITHIN_A_WARP,
}
METHOD_DTYPES = {"value": SHUFFLED, "predicate": PREDICATES}
METHOD_DTYPES |= dict.fromkeys(["src_rank", "delta", "lane_mask"], INTEGERS)
