import math

import numpy as np
import pytest

from clflow.dataflow.comparison.differences import difference

LOWEST = np.finfo(np.float32).min


@pytest.mark.parametrize(
    ("value", "reference", "error"),
    [
        (np.float32([3, 4.5]), np.float32([3, 4]), 0.1),
        (np.float32([LOWEST, 3, 4.5]), np.float32([LOWEST, 3, 4]), 0.1),
        (np.float32([np.nan, np.inf, 2]), np.float32([np.nan, np.inf, 2]), 0),
        (np.float32([np.nan, 1]), np.float32([1, np.nan]), math.inf),
        (np.int64([50_000, 7]), np.int64([50_000, 8]), math.inf),
        (np.zeros((0, 2)), np.zeros((0, 0)), 0),
        (np.zeros(2), np.zeros(3), math.inf),
        (np.array(True), np.array(False), 1),
    ],
)
def test_the_error_of_two_values(value, reference, error):
    assert difference(value, reference).error == pytest.approx(error)
