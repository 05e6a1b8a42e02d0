from random import Random

import pytest

from hlocheck.optimized._bits import ColumnCounter, transpose


@pytest.mark.parametrize("size", [0, 1, 2, 3, 7, 8, 9, 16, 31, 64, 65, 130])
@pytest.mark.parametrize("is_large", [False, True])
def test_transpose(size, is_large):
    rng = Random(size)
    rows = [rng.getrandbits(size) for _ in range(size)]
    assert transpose(rows, is_large=is_large) == [
        sum((row >> j & 1) << i for i, row in enumerate(rows)) for j in range(size)
    ]


@pytest.mark.parametrize("width", [1, 5, 70])
@pytest.mark.parametrize("height", [0, 1, 2, 3, 4, 255, 256, 1000])
def test_column_counts(width, height):
    rng = Random(height)
    rows = [rng.choice([0, (1 << width) - 1, rng.getrandbits(width)]) for _ in range(height)]
    counter = ColumnCounter(width, height)
    for row in rows:
        counter.add(row)
    assert counter.counts() == [sum(row >> column & 1 for row in rows) for column in range(width)]
