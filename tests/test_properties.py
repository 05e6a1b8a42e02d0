"""Every property of the optimized analysis, on generated modules. Each is spread over all workers."""

import hlocheck

test_optimized = hlocheck.suite("optimized", against="reference")
