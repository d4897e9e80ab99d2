"""Find the nodes' results that nothing uses.

Only what a root is made of gets compiled, so dropping them takes no work; with the pass off, they become roots.
"""

from collections.abc import Iterable, Sequence

from clflow.ops.primitives.graph import ancestry
from clflow.ops.primitives.lazy import Lazy


def dead_results(roots: Sequence[Lazy], results: Iterable[Lazy]) -> list[Lazy]:
    live = set(ancestry(roots))
    return [result for result in results if result not in live]
