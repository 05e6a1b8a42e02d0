"""Valid HLO modules at random, random edits of them, and a reducer. docs/generator.md describes them."""

from hlocheck.generators._edits import random_edit
from hlocheck.generators._reducer.search import reduce
from hlocheck.generators._strategies import modules

__all__ = ["modules", "random_edit", "reduce"]
