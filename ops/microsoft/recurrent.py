"""An LSTM whose products are dynamically quantised."""

from typing import Literal

from clflow.ops.declare.ports import Bytes, Floats, Indices
from clflow.ops.declare.registry import microsoft_op
from clflow.ops.errors import OpError
from clflow.ops.microsoft.integers import matmul_dynamically
from clflow.ops.onnx.recurrent import lstm
from clflow.ops.primitives.lazy import Lazy


@microsoft_op("DynamicQuantizeLSTM", ("y", "y_h", "y_c"))
def lstm_dynamically(
    x: Floats,
    w: Bytes,
    r: Bytes,
    b: Floats | None = None,
    sequence_lens: Indices | None = None,
    initial_h: Floats | None = None,
    initial_c: Floats | None = None,
    p: Floats | None = None,
    *,
    w_scale: Floats,
    w_zero_point: Bytes,
    r_scale: Floats,
    r_zero_point: Bytes,
    direction: Literal["forward", "reverse", "bidirectional"] = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
    clip: float | None = None,
    activations: list[str] | None = None,
    activation_alpha: list[float] | None = None,
    activation_beta: list[float] | None = None,
) -> tuple[Lazy, ...]:
    """LSTM with weights of bytes, transposed. The input is quantised once, and the state at each step."""
    if w.rank != 3 or r.rank != 3:
        raise OpError(f"W and R are directions × inputs × gates, not {w} and {r}")
    factors = [(w, w_scale, w_zero_point), (r, r_scale, r_zero_point)]

    def multiply(rows: Lazy, way: int, recurring: bool) -> Lazy:
        return matmul_dynamically(rows, *(each.at(0, way) for each in factors[recurring]))

    results = lstm(
        *(x, w.move_axis(1, 2), r.move_axis(1, 2), b, sequence_lens, initial_h, initial_c, p),
        multiply=multiply,
        direction=direction,
        hidden_size=hidden_size,
        input_forget=input_forget,
        clip=clip,
        activations=activations,
        activation_alpha=activation_alpha,
        activation_beta=activation_beta,
    )
    return tuple(results)
