"""The steps that modules are built from, by family. `_plans` says how often each is taken."""
