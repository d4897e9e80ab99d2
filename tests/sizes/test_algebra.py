"""Wherever its guards hold, an expression over free sizes has the value that Python gives for plain numbers."""

import itertools
import math
import operator
import random

import numpy as np
import pytest

from clflow.ops.primitives.sizes.assumptions import Assumptions, assuming
from clflow.ops.primitives.sizes.formula import formula
from clflow.ops.primitives.sizes.size import Free, free_size, greater, lesser, same

STEPS = [
    *(operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, lesser, greater, min, max),
    lambda a, b: -(-a // b),
    lambda a, b: a * b // b,
    lambda a, b: abs(a - b),
    lambda a, b: a + 1 if a == b else b,
    lambda a, b: a if a <= b else a - b,
    lambda a, b: a if a % 2 else b,
    lambda a, b: b if a != 2 * b else 7,
    lambda a, b: round(a / b * 3),
    lambda a, b: math.floor(a * 0.7) + math.ceil(b / 3),
    lambda a, b: a if a / 3 > b * 0.4 else b,
    lambda a, b: (a >> 1) + (b << 2),
    lambda a, b: a.bit_length() + b,
    lambda a, b: len(range(a % 3)) + b,
    lambda a, b: {2: 5, 3: 1}.get(a, b),
    lambda a, b: int(np.minimum(a, 4)) + b,
]


def computed(seed, sizes):
    chance = random.Random(seed)
    values = [*sizes, *chance.sample(range(-3, 9), 2)]
    for _ in range(chance.randint(1, 6)):
        values.append(chance.choice(STEPS)(chance.choice(values), chance.choice(values)))
    return values


def plain(seed, sizes):
    try:
        return computed(seed, sizes)
    except ZeroDivisionError:
        return None


@pytest.mark.parametrize("first_seed", range(0, 1200, 300))
def test_random_programs(first_seed):
    served = 0
    for seed in range(first_seed, first_seed + 300):
        traced_at = random.Random(-seed).choices(range(2, 8), k=3)
        if plain(seed, traced_at) is None:
            continue
        assumptions = Assumptions(traced_at)
        with assuming(assumptions):
            values = computed(seed, [free_size(number) for number in range(3)])
        results = formula(assumptions.guards(), [x.expression if isinstance(x, Free) else x for x in values])
        assert results(traced_at) is not None, seed
        for sizes in itertools.product((2, 3, 4, 6, 7, 31), repeat=3):
            if (found := results(sizes)) is not None and (expected := plain(seed, sizes)):
                assert list(found) == expected, (seed, sizes)
                served += 1
    assert served > 20_000


def test_arithmetic_needs_no_guard_and_a_comparison_keeps_a_range():
    assumptions = Assumptions([10, 6])
    with assuming(assumptions):
        height, width = free_size(0), free_size(1)
        assert same(height * width * 12 // (4 * width), 3 * height) and same((2 * height + 5) // 2, height + 2)
        assert not same(height, width + 4) and not assumptions.guards()
        assert 8 < height <= 64
    fits = formula(assumptions.guards(), [])
    assert [each for each in range(2, 99) if fits([each, 2]) is not None] == list(range(9, 65))


@pytest.mark.parametrize("use", [int, float, range, str, hash, np.array, np.zeros, "{:3}".format, lambda x: [0] * x])
def test_any_other_use_pins_the_size(use):
    assumptions = Assumptions([10])
    with assuming(assumptions):
        assert repr(use(free_size(0))) == repr(use(10))
    fits = formula(assumptions.guards(), [])
    assert [each for each in range(2, 99) if fits([each]) is not None] == [10]
