"""CTRL, the core's 64-bit control register: the bits that decide what saturates."""

OVERRIDE = 60
"""When set, an instruction's own saturation flag is ignored, and the bits below decide."""
FLOATS_OVERFLOW = 48
"""When clear, float conversions and FP16 register arithmetic saturate."""
KEEP_NAN = 50
"""When set, a saturating conversion to E4M3 or E5M2 keeps NaN."""
INTEGERS_SATURATE = 53
"""When set, integer register arithmetic saturates."""
CASTS_WRAP = 59
"""When set, register conversions to an integer wrap."""

RESET = 0x1000000000000008
AT_LAUNCH = RESET | 1 << FLOATS_OVERFLOW
