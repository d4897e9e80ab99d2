"""Every rule, in the order in which they are tried."""

from collections.abc import Collection

from clflow.dataflow.compiler.rewrites.byte_products import byte_products
from clflow.dataflow.compiler.rewrites.cpu_separable import cpu_separable
from clflow.dataflow.compiler.rewrites.cpu_strips import cpu_strips
from clflow.dataflow.compiler.rewrites.decompose import decompose
from clflow.dataflow.compiler.rewrites.fold_constants import fold_constants
from clflow.dataflow.compiler.rewrites.fused_attention import fused_attention
from clflow.dataflow.compiler.rewrites.pack_panels import pack_panels
from clflow.dataflow.compiler.rewrites.packed_codes import packed_codes
from clflow.dataflow.compiler.rewrites.recognise_attention import recognise_attention
from clflow.dataflow.compiler.rewrites.rule import Rewriter, Rule
from clflow.dataflow.compiler.rewrites.share_subexpressions import share_subexpressions
from clflow.dataflow.compiler.rewrites.share_weights import share_weights
from clflow.dataflow.compiler.rewrites.soft_floats import soften
from clflow.dataflow.compiler.rewrites.split_depth import split_depth
from clflow.dataflow.compiler.rewrites.unstored_padding import padding_in_loops, padding_in_tiles
from clflow.dataflow.compiler.rewrites.winograd import winograd

# These leave a graph that suits any device.
NEUTRAL: tuple[Rule, ...] = (fold_constants, share_weights, share_subexpressions, recognise_attention)
# These choose a method for the device of each tensor.
TARGET: tuple[Rule, ...] = (
    byte_products,
    packed_codes,
    winograd,
    cpu_separable,
    cpu_strips,
    fused_attention,
    split_depth,
    padding_in_tiles,
    padding_in_loops,
    pack_panels,
)

RULES = tuple(rule.name for rule in (*NEUTRAL, *TARGET))


def rewrite(graph: Rewriter, enabled: Collection[str]) -> None:
    """Leaves only primitives that can be lowered, whichever rules are enabled."""
    soften(graph)
    for group in (NEUTRAL, TARGET):
        graph.run([rule for rule in group if rule.name in enabled])
    graph.apply(decompose)
