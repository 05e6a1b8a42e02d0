"""XLA's shipped compilers as a subject of campaigns, on generated JAX programs. docs/compilers.md describes it."""
