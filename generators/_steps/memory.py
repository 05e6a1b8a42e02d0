"""Steps that leave buffer assignment something to decide: temporaries of several sizes, alive at once."""

from hlocheck.generators._scope import Scope
from hlocheck.generators._shapes import array_of, braces
from hlocheck.hlo import Instruction

_OTHER_WIDTHS = ("s8", "s16", "s64")


def temporaries(scope: Scope) -> None:
    """Arrays of mixed sizes that begin and end in a drawn order, which leaves holes in a heap.

    Most are larger than the result, so that its storage cannot hold them.
    """
    total = scope.array()
    alive: list[Instruction] = []
    to_make = scope.chooser.between(3, 5)
    while to_make or alive:
        if to_make and (len(alive) < 2 or scope.chance(0.6)):
            alive.append(_resized(scope, scope.pick(total.shape) if scope.chance(0.5) else total))
            to_make -= 1
        else:
            ending = _cut_back(scope, alive.pop(scope.chooser.below(len(alive))), total)
            add = scope.add if to_make or alive else scope.define
            total = add("add", total.shape, [total, ending])


def _resized(scope: Scope, array: Instruction) -> Instruction:
    shape = array.shape
    if scope.chance(0.3):
        other = array_of(scope.chooser.choice(_OTHER_WIDTHS), *shape.dimensions, layout=shape.layout)
        return scope.add("convert", other, [array])
    times = scope.chooser.choice((2, 3, 4, 6))
    longer = array_of(
        shape.element_type, times * shape.dimensions[0], *shape.dimensions[1:], layout=shape.layout
    )
    return scope.add("concatenate", longer, [array] * times, dimensions="{0}")


def _cut_back(scope: Scope, temporary: Instruction, like: Instruction) -> Instruction:
    """An array in the shape of `like`, from the far end of the temporary."""
    if temporary.opcode == "convert":
        return scope.add("convert", like.shape, [temporary])
    sizes = zip(temporary.shape.dimensions, like.shape.dimensions, strict=True)
    return scope.add("slice", like.shape, [temporary], slice=braces(*(f"[{n - m}:{n}]" for n, m in sizes)))
