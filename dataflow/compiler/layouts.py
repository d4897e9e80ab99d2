"""Choose the order of a stored tensor's axes in memory.

Needs the expression that computes it. Leaves it laid out like what it is made from, so that channels-last, which a
convolution writes, lasts through the maps, pools and joins to the next one. With the pass off, all is row-major.
"""

from clflow.dataflow.compiler.codegen.task import Expression, Product, leading_read, parts
from clflow.ops.primitives.affine import Shape


def axis_order(value: Expression, shape: Shape) -> list[int]:
    """The axes from outermost to innermost."""
    axes = [axis for axis, size in enumerate(shape) if size != 1]
    if product := next((part for part in parts(value) if isinstance(part, Product)), None):
        axes = [*product.batch, *product.rows, product.column]
    elif (read := leading_read(value)) and all(read.pace[axis] for axis in axes):
        axes.sort(key=lambda axis: -read.pace[axis])
    return [axis for axis, size in enumerate(shape) if size == 1] + axes
