"""The constructs that a program has, for a campaign's table of how often each occurred."""

import math
import re

from hlocheck.generators.programs._program import Program

_IN_THE_SOURCE = {
    "static update": r"\.at\[[\d:, ]+\]",
    "dynamic update": r"dynamic_update_slice",
    "scatter": r"\.at\[[^\]]*arange",
    "scatter with two results": r"scatter_both",
    "gather": r"\[\(jnp\.arange\(\d+\) \* 3",
    "dynamic slice": r"dynamic_slice",
    "roll": r"roll",
    "reversal": r"flip",
    "transpose": r"\.T\b|swapaxes",
    "reshape": r"reshape",
    "pad": r"\.pad",
    "concatenate": r"concatenate",
    "sort": r"sort",
    "reduction": r"keepdims",
    "dot": r" @ ",
    "barrier": r"barrier",
    "callback": r"callback",
    "mutable ref": r"new_ref",
    "while": r"while_loop|fori_loop",
    "scan": r"lax\.scan",
    "cond": r"lax\.cond",
    "switch": r"lax\.switch",
    "grad": r"jax\.grad",
    "vmap": r"jax\.vmap",
    "collective": r"'d'(?!\), \w+_specs|\), check)",
    "conversion": r"astype",
}
FEATURES = (*_IN_THE_SOURCE, "donation", "flags", "a million elements", "little memory")


def features_of(program: Program) -> set[str]:
    """Those of `FEATURES` that the program has."""
    present = {name: bool(re.search(pattern, program.body)) for name, pattern in _IN_THE_SOURCE.items()} | {
        "donation": bool(program.donated),
        "flags": bool(program.options),
        "a million elements": any(math.prod(argument.shape) >= 10**6 for argument in program.arguments),
        "little memory": program.compiler == "gpu:small",
    }
    return {name for name, is_there in present.items() if is_there}
