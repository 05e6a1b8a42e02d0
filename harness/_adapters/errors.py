"""How an analysis in another process can fail. The first line of a message is stable enough to group by."""


class Crashed(Exception):
    """The analysis died, or reported an error, on a module."""


class TimedOut(Exception):
    """The analysis did not answer in time."""
