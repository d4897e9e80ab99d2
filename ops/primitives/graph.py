"""Walk graphs of lazy tensors."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter

from clflow.ops.primitives.lazy import Lazy

_serial = attrgetter("serial")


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
                for source in sorted(tensor.sources, key=_serial, reverse=True):
                    if source not in seen:
                        pending.append((source, False))
    return order


def substituted(roots: Sequence[Lazy], replacements: Mapping[Lazy, Lazy]) -> list[Lazy]:
    """The same graph with some tensors replaced."""
    new = dict(replacements)
    for tensor in ancestry(roots, stop=replacements.__contains__):
        if tensor not in replacements:
            new[tensor] = tensor.with_sources(new)
    return [new[root] for root in roots]
