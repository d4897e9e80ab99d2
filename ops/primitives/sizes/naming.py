"""Write a size for people, by the names that its free sizes were declared with."""

from collections.abc import Mapping

from clflow.ops.primitives.sizes.assumptions import assumed
from clflow.ops.primitives.sizes.expressions import Atom, Polynomial, all_atoms, atoms_of, single
from clflow.ops.primitives.sizes.size import Size, simplified, value_of

_LONGEST = 40  # characters


def give_name(size: object, name: str) -> None:
    """If it is a free size itself, and has none yet."""
    if isinstance(size, Size) and size.expression == single(atoms_of(size.expression)[0]):
        assumed().names.setdefault(atoms_of(size.expression)[0], name)


def named(size: int) -> str | int:
    """Such as "tokens" or "past+tokens". One that has no short name is its value in this run."""
    simple: object = simplified(size)
    text = _sum(simple.expression, assumed().names) if isinstance(simple, Size) else None
    return text if text and len(text) <= _LONGEST else value_of(size)


def names_in(expression: Polynomial) -> list[str]:
    names = assumed().names
    return [names[atom] for atom in all_atoms([expression]) if atom in names]


def _sum(polynomial: Polynomial, names: Mapping[Atom, str]) -> str | None:
    terms = []
    for monomial, factor in sorted(polynomial, key=lambda term: not term[0]):
        factors = [_factor(atom, names) for atom in monomial]
        if None in factors:
            return None
        shown = [str(abs(factor))] if abs(factor) != 1 or not monomial else []
        terms.append(("+" if factor > 0 else "−") + "·".join([*shown, *filter(None, factors)]))
    return "".join(terms).removeprefix("+")


def _factor(atom: Atom, names: Mapping[Atom, str]) -> str | None:
    match atom.function, atom.operands:
        case "floordiv", (tuple() as dividend, int(divisor)) if text := _sum(dividend, names):
            return f"⌊{text}/{divisor}⌋" if len(dividend) == 1 else f"⌊({text})/{divisor}⌋"
    return names.get(atom)
