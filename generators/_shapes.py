"""The few shapes that generated modules are made of."""

from functools import lru_cache

from hlocheck.hlo import Shape

INDEX = Shape.array("s32")
FLAG = Shape.array("pred")
CONTEXT = Shape.array("u32")
TOKEN = Shape("token")
VECTOR = Shape.array("s32", 4)
MATRIX = Shape.array("s32", 4, 4)


# A shape caches its indices, so handing out one object for each saves every analysis that work.
@lru_cache(maxsize=4096)
def tuple_of(*elements: Shape) -> Shape:
    return Shape.tuple_of(elements)


@lru_cache(maxsize=256)
def array_of(element_type: str, *dimensions: int, layout: str = "") -> Shape:
    return Shape(element_type, dimensions, layout)


def reshaped(shape: Shape) -> Shape:
    """Other dimensions for the same elements."""
    count = shape.element_count
    if len(shape.dimensions) > 1:
        return array_of(shape.element_type, count)
    rows = next(rows for rows in (4, 2, 1) if count % rows == 0 and rows * rows <= count)
    return array_of(shape.element_type, rows, count // rows)


def relaid(shape: Shape) -> Shape:
    """A matrix in its other layout."""
    return array_of(shape.element_type, *shape.dimensions, layout="" if shape.layout else "0,1")


def halved(shape: Shape) -> Shape:
    return array_of(shape.element_type, *((size + 1) // 2 for size in shape.dimensions))


def has_token(shape: Shape) -> bool:
    return shape == TOKEN or any(map(has_token, shape.elements))


def has_pinned(shape: Shape) -> bool:
    return shape.is_pinned or any(map(has_pinned, shape.elements))


def literal(shape: Shape, first: int = 0) -> str:
    """The text of a constant array whose elements count up from `first`."""
    if not shape.dimensions:
        if shape.element_type == "pred":
            return "true" if first % 2 else "false"
        return f"({first}, 0)" if shape.element_type.startswith("c") else str(first)
    row = array_of(shape.element_type, *shape.dimensions[1:])
    return braces(*(literal(row, first + n * row.element_count) for n in range(shape.dimensions[0])))


def braces(*items: object) -> str:
    return "{" + ",".join(map(str, items)) + "}"
