"""Two seeded faults in one analysis, to see whether knowing one hides the other."""

from hlocheck import hlo
from hlocheck._faults.catalog import Fault
from hlocheck._faults.variants import Seeding


def together(a: Fault, b: Fault) -> hlo.Analysis | None:
    """`None` if both replace one rule, so that only one of them could be on."""
    assert a.make and b.make
    both = Seeding(
        a.make.rules + b.make.rules,
        a.make.removal_rules + b.make.removal_rules,
        a.make.follows_edits and b.make.follows_edits,
        a.make.only_in_schedules or b.make.only_in_schedules,
    )
    plan_apart = (
        a.make.removal_rules and b.make.removal_rules and a.make.only_in_schedules != b.make.only_in_schedules
    )
    return None if plan_apart or _replaced(a.make) & _replaced(b.make) else both()


def _replaced(seeding: Seeding) -> set[str]:
    """The methods that a fault's classes override."""
    classes = [base for rule in (*seeding.rules, *seeding.removal_rules) for base in rule.__mro__]
    ours = [base for base in classes if base.__module__.startswith("hlocheck._faults")]
    return {
        name
        for base in ours
        for name, member in vars(base).items()
        if callable(member) and name != "__init__"
    }
