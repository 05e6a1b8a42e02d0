"""The opcodes that the oracle models, by what they do to memory."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


ELEMENTWISE = _words("""
    abs acos acosh add and asin asinh atan2 atanh bitcast-convert cbrt ceil clamp compare complex convert copy
    cosh cosine count-leading-zeros divide erf exp2 exponential exponential-minus-one floor fma imag is-finite
    log log-plus-one log2 logistic map maximum minimum mulhi multiply negate not or popcnt power real reduce-precision
    remainder rng round-nearest-afz round-nearest-even rsqrt select shift-left shift-right-arithmetic
    shift-right-logical sign sine sinh sqrt stochastic-convert subtract tan tanh xor
""")
"""Element j of the result needs only element j of each operand that has the result's dimensions."""

COMPUTING = ELEMENTWISE | _words("""
    after-all all-gather all-reduce all-reduce-start all-to-all batch-norm-grad batch-norm-inference
    batch-norm-training broadcast cholesky collective-broadcast collective-permute concatenate constant
    convolution custom-call dot dot-general dynamic-reshape dynamic-slice dynamic-update-slice fft fusion gather
    get-dimension-size infeed iota outfeed pad partition-id ragged-all-to-all ragged-dot recv reduce
    reduce-scatter reduce-window replica-id reshape reverse rng-bit-generator rng-get-and-update-state scaled-dot
    scan scatter select-and-scatter set-dimension-size slice sort topk transpose triangular-solve
""")
"""Read their operands and write their whole result."""

RENAMING = _words("add-dependency async-update bitcast domain opt-barrier")
"""Give another name to the storage of their first operand."""

FINISHED_AT = {
    "all-gather-done": (1,),
    "all-reduce-done": (),
    "collective-permute-done": (1,),
    "copy-done": (0,),
    "recv-done": (),
    "send-done": (),
}
"""The ends of transfers, each with the index of its operand at which the result has arrived."""
