"""Many modules, on many cores, to a few findings."""
