"""The optimisers of ai.onnx.preview.training. Each takes tensors, their gradients and their states, kind by kind."""

from collections.abc import Callable, Sequence
from typing import Literal

from clflow.ops.declare.registry import onnx_op
from clflow.ops.errors import OpError
from clflow.ops.primitives.lazy import Lazy


def _stepped(tensors: Sequence[Lazy], kinds: int, step: Callable[..., Sequence[Lazy]]) -> list[Lazy]:
    count, extra = divmod(len(tensors), kinds)
    if extra:
        raise OpError(f"expected {kinds} inputs for each tensor, not {len(tensors)} in all", "inputs")
    results = [step(*tensors[place::count]) for place in range(count)]
    return [each for kind in zip(*results, strict=True) for each in kind]


def _scalar(x: Lazy, like: Lazy) -> Lazy:
    return x.reshape(()).cast(like.dtype)


@onnx_op("ai.onnx.preview.training.Adagrad")
def adagrad(
    rate: Lazy, turn: Lazy, *tensors: Lazy, decay_factor: float, epsilon: float, norm_coefficient: float
) -> list[Lazy]:
    def step(x: Lazy, gradient: Lazy, squares: Lazy) -> list[Lazy]:
        gradient = gradient + norm_coefficient * x
        squares = squares + gradient * gradient
        slowed = _scalar(rate, x) / (1 + _scalar(turn, x) * decay_factor)
        return [x - slowed * gradient / (squares.apply("sqrt") + epsilon), squares]

    return _stepped(tensors, 3, step)


@onnx_op("ai.onnx.preview.training.Momentum")
def momentum(
    rate: Lazy,
    turn: Lazy,
    *tensors: Lazy,
    alpha: float,
    beta: float,
    mode: Literal["standard", "nesterov"],
    norm_coefficient: float,
) -> list[Lazy]:
    def step(x: Lazy, gradient: Lazy, velocity: Lazy) -> list[Lazy]:
        gradient = gradient + norm_coefficient * x
        velocity = alpha * velocity + (_scalar(turn, x) > 0).where(beta * gradient, gradient)
        direction = gradient + alpha * velocity if mode == "nesterov" else velocity
        return [x - _scalar(rate, x) * direction, velocity]

    return _stepped(tensors, 3, step)


@onnx_op("ai.onnx.preview.training.Adam")
def adam(
    rate: Lazy,
    turn: Lazy,
    *tensors: Lazy,
    alpha: float,
    beta: float,
    epsilon: float,
    norm_coefficient: float,
    norm_coefficient_post: float,
) -> list[Lazy]:
    def step(x: Lazy, gradient: Lazy, average: Lazy, squares: Lazy) -> list[Lazy]:
        gradient = gradient + norm_coefficient * x
        average = alpha * average + (1 - alpha) * gradient
        squares = beta * squares + (1 - beta) * gradient * gradient
        turns = _scalar(turn, x)
        unbiasing = (1 - x.like(beta).apply("power", turns)).apply("sqrt") / (1 - x.like(alpha).apply("power", turns))
        moved = x - _scalar(rate, x) * (turns > 0).where(unbiasing, 1) * average / (squares.apply("sqrt") + epsilon)
        return [(1 - norm_coefficient_post) * moved, average, squares]

    return _stepped(tensors, 4, step)
