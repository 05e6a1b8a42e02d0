"""Makes a failing module small, by moves on the IR that each keep it valid for XLA."""
