"""Recurrent layers. The inputs' share of every step is one product; the rest is a loop over both directions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from clflow.ops.declare.registry import onnx_op
from clflow.ops.errors import OpError, describe_shape, suggest
from clflow.ops.onnx import activations as functions
from clflow.ops.onnx.linear import matmul
from clflow.ops.onnx.selection import reverse_sequence
from clflow.ops.primitives.indexing import require, stack, take
from clflow.ops.primitives.lazy import INT64, Lazy, full
from clflow.ops.primitives.tracer import Loop, Turn, tracer

Activation = Callable[[Lazy], Lazy]
Floats = list[float] | None
# From the direction's number, the inputs' share of each gate and the state, to the next state.
Cell = Callable[[int, Lazy, Sequence[Lazy]], list[Lazy]]
# Multiplies rows by a direction's W, or if told that they recur, by its R.
Multiply = Callable[[Lazy, int, bool], Lazy]

# Each function, and the defaults of the parameters that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Lazy], dict[str, float]]] = {
    "relu": (functions.relu, {}),
    "tanh": (lambda x: x.apply("tanh"), {}),
    "sigmoid": (functions.sigmoid, {}),
    "softsign": (functions.softsign, {}),
    "softplus": (functions.softplus, {}),
    "leakyrelu": (functions.leaky_relu, {"alpha": 0.01}),
    "thresholdedrelu": (functions.thresholded_relu, {"alpha": 1}),
    "elu": (functions.elu, {"alpha": 1}),
    "hardsigmoid": (functions.hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
    "affine": (lambda x, alpha, beta: x * alpha + beta, {"alpha": 1, "beta": 0}),
    "scaledtanh": (lambda x, alpha, beta: alpha * (x * beta).apply("tanh"), {"alpha": 1, "beta": 1}),
}


class _Layer:
    """What RNN, GRU and LSTM share. Gates lie side by side along the last axis, so that sums fuse with products."""

    def __init__(
        self,
        tensors: Sequence[Any],
        gates: int,
        usual: Sequence[str],
        *,
        direction: str,
        layout: int = 0,
        hidden_size: int | None = None,
        clip: float | None = None,
        activations: list[str] | None = None,
        activation_alpha: Floats = None,
        activation_beta: Floats = None,
        multiply: Multiply | None = None,
    ):
        self._multiply = multiply
        x, weights, recurrence, bias, lengths = tensors
        ways = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
        if direction not in ways:
            raise OpError(f'"{direction}" is not a direction{suggest(direction, ways)}', "direction")
        self._backwards = ways[direction]
        self._layout = layout
        self._clip = clip
        self._dtype = x.dtype
        count = len(self._backwards)
        hidden = recurrence.shape[recurrence.axis(-1)]
        fits = x.rank == 3 and weights.shape == (count, gates * hidden, x.shape[2]) and hidden_size in (None, hidden)
        if not fits or recurrence.shape != (count, gates * hidden, hidden):
            shapes = ", ".join(describe_shape(each.shape) for each in (x, weights, recurrence))
            raise OpError(f"X, W and R do not fit a {direction} layer of size {hidden_size or hidden}: {shapes}")
        self._x = x.widened().move_axis(1, 0) if layout else x.widened()
        self._weights, self._recurrence = weights.widened(), recurrence.widened()
        self._gates, self.hidden = gates, hidden
        bias = full((count, 2 * gates * hidden), 0, x.dtype) if bias is None else bias
        self.bias = bias.widened().reshape((count, 2, gates * hidden))
        self._lengths = None if lengths is None else lengths.reshape(self._x.shape[1:2]).cast(INT64)

        names = activations or list(usual) * count
        given = {"alpha": activation_alpha, "beta": activation_beta}
        if len(names) < len(usual) * count:
            raise OpError(f"{len(usual) * count} activations are needed, not {len(names)}", "activations")
        parameters = {key: iter(values or ()) for key, values in given.items()}
        flat = [_activation(name, parameters) for name in names]
        self.activations = [flat[way * len(usual) : (way + 1) * len(usual)] for way in range(count)]

    def clipped(self, x: Lazy) -> Lazy:
        return x if self._clip is None else x.clip(-self._clip, self._clip)

    def recur(self, way: int, state: Lazy, first: int = 0, stop: int | None = None) -> Lazy:
        """The state's share of some gates, with its bias."""
        stop = self._gates if stop is None else stop
        taps = self._recurrence.at(0, way).slice(0, first * self.hidden, stop * self.hidden).move_axis(0, 1)
        product = self._multiply(state, way, True) if self._multiply else matmul(state, taps)
        return product + self.gates(self.bias.at(0, way).at(0, 1), first, stop)

    def gates(self, x: Lazy, first: int, stop: int | None = None) -> Lazy:
        """One gate's part of the last axis, or several's."""
        return x.slice(x.rank - 1, first * self.hidden, (stop or first + 1) * self.hidden)

    def run(self, cell: Cell, initial: Sequence[Lazy | None], *uses: Lazy | None) -> list[Lazy]:
        """Every step's hidden state, then the last of each kind of state."""
        steps, batch, _ = self._x.shape
        ways = range(len(self._backwards))
        kinds = len(initial)
        shape = (len(ways), batch, self.hidden)
        starts = [
            full(shape, 0, self._x.dtype) if each is None else self._laid_out(each.widened()).expand(shape)
            for each in initial
        ]
        lengths = self._lengths
        if lengths is not None:
            require((lengths >= 0) & (lengths <= steps), "a length is outside the range 0 to {}", steps)
        shares = list(map(self._inputs_share, ways))

        def step(turn: Lazy, state: Sequence[Lazy]) -> Turn:
            following: list[Lazy] = []
            rows = []
            for way in ways:
                old = state[way * kinds : (way + 1) * kinds]
                new = cell(way, take(shares[way], 0, turn), old)
                going = None if lengths is None else (turn < lengths).along(0, 2)
                following += new if going is None else map(going.where, new, old)
                rows.append(new[0] if going is None else going.where(new[0], 0))
            return Turn(following, rows)

        first = [each.at(0, way) for way in ways for each in starts]
        captured = [shares, self._recurrence, self.bias, lengths, uses]
        last = tracer().repeat(Loop(step, first, captured, steps, len(ways)))
        y = stack([self._in_order(last.rows[way], way) for way in ways], 1)
        finals = [self._laid_out(stack(last.state[kind::kinds], 0)) for kind in range(kinds)]
        return [each.cast(self._dtype) for each in (y.move_axis(2, 0) if self._layout else y, *finals)]

    def _inputs_share(self, way: int) -> Lazy:
        x, taps = self._in_order(self._x, way), self._weights.at(0, way).move_axis(0, 1)
        product = self._multiply(x, way, False) if self._multiply else matmul(x, taps)
        return product + self.bias.at(0, way).at(0, 0)

    def _laid_out(self, state: Lazy) -> Lazy:
        return state.move_axis(0, 1) if self._layout else state

    def _in_order(self, x: Lazy, way: int) -> Lazy:
        if not self._backwards[way]:
            return x
        if self._lengths is None:
            return x.slice(0, None, None, -1)
        return reverse_sequence(x, self._lengths, batch_axis=1, time_axis=0)


def _activation(name: str, parameters: dict[str, Any]) -> Activation:
    if name.lower() not in _ACTIVATIONS:
        raise OpError(f'"{name}" is not an activation{suggest(name, _ACTIVATIONS)}', "activations")
    function, defaults = _ACTIVATIONS[name.lower()]
    return partial(function, **{key: next(parameters[key], default) for key, default in defaults.items()})


@onnx_op("RNN")
def rnn(*tensors: Any, **options: Any) -> list[Lazy]:
    layer = _Layer(tensors[:5], 1, ["Tanh"], **options)

    def cell(way: int, share: Lazy, state: Sequence[Lazy]) -> list[Lazy]:
        return [layer.activations[way][0](layer.clipped(share + layer.recur(way, state[0])))]

    return layer.run(cell, tensors[5:])


@onnx_op("GRU")
def gru(*tensors: Any, linear_before_reset: int, **options: Any) -> list[Lazy]:
    layer = _Layer(tensors[:5], 3, ["Sigmoid", "Tanh"], **options)

    def cell(way: int, share: Lazy, state: Sequence[Lazy]) -> list[Lazy]:
        gate, squash = layer.activations[way]
        (hidden,) = state
        recurring = layer.recur(way, hidden, 0, 3 if linear_before_reset else 2)
        update, reset = (gate(layer.clipped(layer.gates(share, n) + layer.gates(recurring, n))) for n in (0, 1))
        recalled = reset * layer.gates(recurring, 2) if linear_before_reset else layer.recur(way, reset * hidden, 2)
        return [(1 - update) * squash(layer.clipped(layer.gates(share, 2) + recalled)) + update * hidden]

    return layer.run(cell, tensors[5:])


@onnx_op("LSTM")
def lstm(*tensors: Any, input_forget: int, **options: Any) -> list[Lazy]:
    layer = _Layer(tensors[:5], 4, ["Sigmoid", "Tanh", "Tanh"], **options)
    peepholes = tensors[7]
    if peepholes is not None:
        peepholes = peepholes.widened().reshape((len(layer.activations), 3, layer.hidden))

    def cell(way: int, share: Lazy, state: Sequence[Lazy]) -> list[Lazy]:
        gate, squash, emit = layer.activations[way]
        hidden, memory = state
        sums = share + layer.recur(way, hidden)

        def opening(number: int, seen: Lazy) -> Lazy:
            total = layer.gates(sums, number)
            return gate(
                layer.clipped(total if peepholes is None else total + peepholes.at(0, way).at(0, number) * seen)
            )

        admitted = opening(0, memory)
        kept = 1 - admitted if input_forget else opening(2, memory)
        memory = kept * memory + admitted * squash(layer.clipped(layer.gates(sums, 3)))
        return [opening(1, memory) * emit(memory), memory]

    return layer.run(cell, tensors[5:7], peepholes)
