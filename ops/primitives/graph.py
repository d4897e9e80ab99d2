"""Walk and rewrite graphs of lazy tensors."""

import copy
from collections.abc import Callable, Iterable, Sequence

from clflow.ops.primitives.lazy import Lazy


def ancestry(roots: Iterable[Lazy], stop: Callable[[Lazy], bool] = lambda _: False) -> list[Lazy]:
    """The roots and all they are made of, sources first. Does not look behind a tensor that `stop` accepts."""
    order: list[Lazy] = []
    seen: set[Lazy] = set()
    pending = [(root, False) for root in roots][::-1]
    while pending:
        tensor, expanded = pending.pop()
        if expanded:
            order.append(tensor)
        elif tensor not in seen:
            seen.add(tensor)
            pending.append((tensor, True))
            if not stop(tensor):
                # Oldest first keeps the user's order, and with it their tensors' short lifetimes.
                sources = sorted(tensor.sources, key=lambda source: -source.serial)
                pending += [(source, False) for source in sources]
    return order


def rewrite(roots: Sequence[Lazy], replacement: Callable[[Lazy], Lazy | None]) -> dict[Lazy, Lazy]:
    """Rebuild a graph with some tensors replaced; returns each old tensor's new one.

    `replacement` is asked from the roots down, and what it returns is rewritten in turn.
    """
    new: dict[Lazy, Lazy] = {}
    chosen: dict[Lazy, Lazy] = {}
    pending = list(roots)
    while pending:
        old = pending[-1]
        if old not in chosen:
            replaced = replacement(old)
            chosen[old] = old if replaced is None else replaced
            pending += [source for source in chosen[old].sources if source not in new]
            continue
        pending.pop()
        if old not in new:
            tensor = chosen[old]
            sources = tuple(new[source] for source in tensor.sources)
            if sources != tensor.sources:
                tensor = copy.copy(tensor)
                tensor.sources = sources
            new[old] = tensor
    return new
