"""Pair rows with columns so that the sum of their gains is greatest."""

import numpy as np
from numpy.typing import NDArray


def best_pairs(gains: NDArray[np.float64]) -> list[tuple[int, int]]:
    """Only a positive gain makes a pair. Most have no rival, and the Hungarian method decides among the rest."""
    possible = gains > 0
    certain = possible & (possible.sum(1, keepdims=True) == 1) & (possible.sum(0) == 1)
    pairs = [(row, column) for row, column in np.argwhere(certain).tolist()]
    rows, columns = (np.flatnonzero((possible & ~certain).any(axis)) for axis in (1, 0))
    # Each row gets a spare column, which stands for no pair.
    costs = np.pad(-np.where(possible, gains, 0)[np.ix_(rows, columns)], [(0, 0), (0, len(rows))])
    for column, owner in zip(columns.tolist(), _owners(costs).tolist(), strict=False):
        if owner >= 0 and possible[rows[owner], column]:
            pairs.append((int(rows[owner]), column))
    return pairs


def _owners(costs: NDArray[np.float64]) -> NDArray[np.intp]:
    """Each column's row, or -1. Rows join one at a time, by the cheapest chain of moves that frees a column."""
    owners = np.full(costs.shape[1], -1)
    prices = np.zeros(costs.shape[1])
    for row in range(len(costs)):
        distances = costs[row] - prices
        came_from = np.full(len(owners), -1)
        settled = np.zeros(len(owners), bool)
        while True:
            column = int(np.where(settled, np.inf, distances).argmin())
            if owners[column] < 0:
                break
            settled[column] = True
            others = costs[owners[column]] - prices
            through = distances[column] + others - others[column]
            nearer = (through < distances) & ~settled
            distances[nearer] = through[nearer]
            came_from[nearer] = column
        prices[settled] += distances[settled] - distances[column]
        while came_from[column] >= 0:
            owners[column] = owners[came_from[column]]
            column = came_from[column]
        owners[column] = row
    return owners
