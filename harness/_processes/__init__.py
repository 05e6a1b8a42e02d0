"""The supervisor. Every child process is started here, and gets time limits and clean-up from here."""

from hlocheck._processes.child import Child, Crashed, Finished, TimedOut, command_words, describe_error, run
from hlocheck._processes.lines import LineServer

__all__ = ["Child", "Crashed", "Finished", "LineServer", "TimedOut", "command_words", "describe_error", "run"]
