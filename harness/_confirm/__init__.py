"""Whether a module or a JAX script really gives wrong numbers."""

from hlocheck._confirm.results import Confirmation, Difference, Run, Trial
from hlocheck._confirm.runner import compiler_for_script, confirm, confirm_script

__all__ = ["Confirmation", "Difference", "Run", "Trial", "compiler_for_script", "confirm", "confirm_script"]
