"""What an op may ask for while it is traced: values of the run, work on the host, and checks on its results."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.compiler.tracing.environment import Environment, UnknownError
from clflow.dataflow.compiler.tracing.traced import (
    METADATA,
    Boundary,
    HostCall,
    Outputs,
    Traced,
    lazy,
    stand_ins_for,
    tensors_in,
)
from clflow.dataflow.errors import Problem, Problems
from clflow.ops.errors import OpError
from clflow.ops.primitives.evaluate import integers
from clflow.ops.primitives.lazy import INT32, Lazy
from clflow.ops.primitives.scope import current
from clflow.ops.primitives.types import TEXT

_LEAST_CAPACITY = 256


def _here(message: str) -> Problem:
    origin = current.get().origin
    return Problem(message, origin.file, origin.line, origin.name)


class Requests:
    """The part of `Tracer` that walks no graph. With no `boundary`, nothing is run.

    If it `guesses`, as for the shapes of a body that has no turn, whatever would be read is ones.
    """

    def __init__(self, settings: Settings, boundary: Boundary | None, earlier: Mapping[str, Any]):
        self._settings, self._boundary, self._earlier = settings, boundary, earlier
        self.traced = Traced()
        self.problems = Problems()
        self.guesses = False
        self.times: list[Lazy] = []
        self._environments: list[Environment] = []
        self._emptied: Problem | None = None
        self._kept: Sequence[Lazy] = ()

    def read(self, tensor: Lazy) -> NDArray[Any]:
        if self.guesses and tensor.dtype != TEXT:
            return np.ones(tensor.shape, tensor.dtype)
        answer = None if self._boundary is None or self.problems else self._boundary.read(self._live(), tensor)
        if answer is None:
            raise UnknownError
        return answer

    def read_sizes(self, tensor: Lazy) -> list[int]:
        if self.guesses:
            return [1] * tensor.size
        if self._boundary is None or self.problems:
            raise UnknownError
        return self._boundary.read_sizes(self._live(), tensor)

    def require(self, failed: Lazy, message: str, sizes: Sequence[int] = ()) -> None:
        self.traced.requirements.append((_here(message), failed, tuple(sizes)))

    def note(self, message: str) -> None:
        self.traced.notes.append(_here(message))
        warnings.warn(str(self.traced.notes[-1]), stacklevel=1)

    def gives_nothing(self, reason: str) -> None:
        if not self.guesses:
            self._emptied = _here(reason)
            self.note(f"{reason}, so the result is empty")

    def check(self, passed: Lazy, message: str) -> None:
        self._require_no_loop()
        self.traced.checks.append((_here(message), passed))

    def earlier(self) -> dict[str, Lazy] | None:
        self._require_no_loop()
        state: dict[str, Lazy] | None = lazy(self._earlier.get(current.get().origin.name))
        return state

    def carry(self, state: dict[str, Lazy]) -> None:
        self.traced.carried[current.get().origin.name] = state

    def maker_of(self, tensor: Lazy) -> tuple[Mapping[str, str], list[Lazy]]:
        for name, outputs in self._environments[-1].values.items():
            if isinstance(outputs, Outputs) and any(each is tensor for each in outputs.values()):
                self._environments[-1].wholly_read.add(name)
                return outputs.get(METADATA) or tensor.origin.metadata or {}, list(tensors_in(outputs))
        return tensor.origin.metadata or {}, [tensor]

    def capacity(self, count: Lazy, kept: Sequence[Lazy] = ()) -> int:
        room = (count.clip(_LEAST_CAPACITY, 1 << 30) - 1).cast(INT32)
        for shift in (1, 2, 4, 8, 16):
            room = room | room >> shift
        self._kept = kept
        try:
            return integers(room + 1)[0] if self._boundary else _LEAST_CAPACITY
        finally:
            self._kept = ()

    def on_host(self, function: Callable[..., Any], inputs: Sequence[Any], foreseen: Any = None) -> Any:
        if self._boundary and not self.problems:
            return lazy(self._boundary.call(self._live(), HostCall(current.get().origin, function, inputs)).results)
        if foreseen is None:
            raise UnknownError
        return lazy(stand_ins_for(foreseen))

    def clocks(self) -> list[Lazy]:
        return list(self.times)

    def _require_no_loop(self) -> None:
        if len(self.times) > 1:
            raise OpError(f"{current.get().origin.op} works once for each item, so it cannot be in a body that repeats")

    def _live(self) -> list[Lazy]:
        named = tensors_in([[*environment.live()] for environment in self._environments])
        return [*named, *self.traced.results(), *self._kept]
