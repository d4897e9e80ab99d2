"""Compile a plan's guards and expressions to one function of the free sizes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from clflow.ops.primitives.sizes.assumptions import Guard
from clflow.ops.primitives.sizes.expressions import FUNCTIONS, Atom, Operand, all_atoms

Formula = Callable[[Sequence[int]], tuple[Any, ...] | None]


def formula(guards: Sequence[Guard], results: Sequence[Operand]) -> Formula:
    """The function gives the results' values, or None if a guard fails."""
    lines: list[str] = []
    names: dict[Atom, str] = {}

    def define(operands: Sequence[Operand]) -> None:
        for atom in all_atoms(operands):
            if atom not in names:
                lines.append(f"v{len(names)} = {_definition(atom, text)}")
                names[atom] = f"v{len(names)}"

    def text(operand: Operand) -> str:
        if isinstance(operand, Atom):
            return names[operand]
        if not isinstance(operand, tuple):
            return repr(operand)
        terms = ("*".join([f"{factor:d}", *map(text, monomial)]).removeprefix("1*") for monomial, factor in operand)
        return " + ".join(terms) or "0"

    for guard in guards:
        define([guard.expression])
        failures = [f"value < {guard.lowest:d}"] if guard.lowest is not None else []
        failures += [f"value > {guard.highest:d}"] if guard.highest is not None else []
        failures += [f"value == {number:d}" for number in guard.excluded]
        lines += [f"value = {text(guard.expression)}", f"if {' or '.join(failures)}: return None"]
    define(results)
    lines.append(f"return ({''.join(f'{text(result)}, ' for result in results)})")

    # An expression may be worked out before the guard that would have kept it from failing.
    body = "".join(f"  {line}\n" for line in lines)
    source = f"def run(sizes):\n try:\n{body} except (ArithmeticError, ValueError):\n  return None"
    namespace: dict[str, Any] = {**FUNCTIONS, "inf": math.inf, "nan": math.nan}
    exec(source, namespace)
    compiled: Formula = namespace["run"]
    return compiled


def _definition(atom: Atom, text: Callable[[Operand], str]) -> str:
    if atom.function == "free":
        return f"sizes[{atom.rank[0]:d}]"
    if atom.function not in FUNCTIONS:
        raise ValueError(f"there is no function {atom.function!r}")
    return f"{atom.function}({', '.join(map(text, atom.operands))})"
