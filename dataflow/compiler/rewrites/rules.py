"""Every rule, in the order in which they are tried."""

from collections.abc import Collection

from clflow.dataflow.compiler.rewrites.cpu_separable import cpu_separable
from clflow.dataflow.compiler.rewrites.cpu_strips import cpu_strips
from clflow.dataflow.compiler.rewrites.decompose import decompose
from clflow.dataflow.compiler.rewrites.fold_constants import fold_constants
from clflow.dataflow.compiler.rewrites.pack_panels import pack_panels
from clflow.dataflow.compiler.rewrites.rule import Rewriter, Rule
from clflow.dataflow.compiler.rewrites.share_subexpressions import share_subexpressions
from clflow.dataflow.compiler.rewrites.share_weights import share_weights
from clflow.dataflow.compiler.rewrites.winograd import winograd

# These leave a graph that suits any device.
NEUTRAL: tuple[Rule, ...] = (fold_constants, share_weights, share_subexpressions)
# These choose a method for the device of each tensor.
TARGET: tuple[Rule, ...] = (winograd, cpu_separable, cpu_strips, pack_panels)

RULES = tuple(rule.name for rule in (*NEUTRAL, *TARGET))


def rewrite(graph: Rewriter, enabled: Collection[str]) -> None:
    """Leaves only primitives that can be lowered, whichever rules are enabled."""
    for group in (NEUTRAL, TARGET):
        graph.run([rule for rule in group if rule.name in enabled])
    graph.apply(decompose)
