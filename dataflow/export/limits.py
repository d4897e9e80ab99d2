"""Say which sizes of its inputs an exported model refuses."""

import random
from collections.abc import Iterator, Mapping, Sequence

from clflow.dataflow.export.record import Condition, Record
from clflow.ops.primitives.sizes.assumptions import Guard
from clflow.ops.primitives.sizes.expressions import Polynomial, all_atoms
from clflow.ops.primitives.sizes.formula import formula

_PROBES = (1, 2, 3, 5, 8, 17, 32, 64, 100, 333, 640, 1080, 4000)
_TRIALS = 200


def limits_of(conditions: Sequence[Condition], record: Record, names: Mapping[Polynomial, str]) -> list[str]:
    """Most guards hold for every size. Those on the inputs' sizes are tried on many, to find the ones that do not."""
    numbered = {expression[0][0][0].rank[0]: name for expression, name in names.items()}
    found: dict[str, None] = {}
    for condition in conditions:
        for guard in condition.guards:
            numbers = [atom.rank[0] for atom in all_atoms([guard.expression]) if atom.function == "free"]
            if numbered.keys() >= set(numbers) and (need := _need(guard, numbers, record.samples, numbered)):
                found[f"{condition.origin.name or 'the workflow'} {need}"] = None
    return list(found)


def _need(guard: Guard, numbers: Sequence[int], samples: Sequence[int], names: Mapping[int, str]) -> str | None:
    holds = formula([guard], [])
    refused = next((sizes for sizes in _trials(numbers, samples) if holds(sizes) is None), None)
    if refused is None:
        return None
    terms = guard.expression
    are_plain = all(len(monomial) == 1 and monomial[0].function == "free" for monomial, _ in terms)
    listed = [names[number] for number in numbers]
    if are_plain and len(terms) == 1 and not guard.excluded:
        low, high = guard.lowest, guard.highest
        if low == high:
            return f"needs {listed[0]} to be {low}"
        bounds = [f"at least {low}"] * (low is not None) + [f"at most {high}"] * (high is not None)
        return f"needs {listed[0]} to be {' and '.join(bounds)}"
    if are_plain and [factor for _, factor in terms] == [1, -1] and guard.lowest == guard.highest == 0:
        return None if listed[0] == listed[1] else f"needs {listed[0]} to equal {listed[1]}"
    return f"refuses some sizes, such as {' and '.join(f'{names[x]} {refused[x]}' for x in numbers)}"


def _trials(numbers: Sequence[int], samples: Sequence[int]) -> Iterator[list[int]]:
    draws = random.Random(0)
    for _ in range(_TRIALS):
        yield [
            draws.choice(_PROBES) if number in numbers else each
            for number, each in enumerate(samples[: max(numbers) + 1])
        ]
