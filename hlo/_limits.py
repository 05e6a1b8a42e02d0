"""The most that hlocheck reads. docs/formats.md lists these for users."""

TEXT_BYTES = 512 * 2**20
TEXT_NESTING = 100
"""Of tuples, of instructions written as operands, and of computations written in place."""
SHAPE_INDICES = 1_000_000
CALL_DEPTH = 1_000
FLATTENED_INSTRUCTIONS = 2_000_000
