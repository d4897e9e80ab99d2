"""Trace a workflow for export. Nothing runs: what would be read back becomes a value of the model.

An ONNX operator's node is traced only for its outputs' dtypes and sizes, and is then recorded as a call. Any other
leaves its primitives, and a condition for whatever it assumed of sizes.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.compiler.tracing.environment import UnknownError
from clflow.dataflow.compiler.tracing.traced import Given, replaced
from clflow.dataflow.compiler.tracing.tracer import GraphTracer
from clflow.dataflow.export import control, operators
from clflow.dataflow.export.control import guarded, tensors_of
from clflow.dataflow.export.nodes import UnwritableError
from clflow.dataflow.export.record import USUAL_COUNT, Call, Record, Unknown
from clflow.dataflow.loading import Library
from clflow.dataflow.workflow.graph import Node
from clflow.ops.declare.binding import bind
from clflow.ops.declare.ports import Arguments, TensorSequence
from clflow.ops.errors import OpError
from clflow.ops.flow.loops import loop_outputs, loop_step
from clflow.ops.primitives.evaluate import evaluate, integers, number
from clflow.ops.primitives.graph import ancestry, substituted
from clflow.ops.primitives.lazy import Lazy, constant
from clflow.ops.primitives.sizes.assumptions import assumed, assuming
from clflow.ops.primitives.sizes.size import greater, value_of
from clflow.ops.primitives.tracer import Loop, Turn
from clflow.ops.primitives.types import TEXT

_GUESSES = (USUAL_COUNT, 1, 0)  # tried in turn for values that depend on data
_MOST_SAMPLED = 4096  # elements of a tensor whose sample is worked out


class ExportTracer(GraphTracer):
    def __init__(self, settings: Settings, library: Library, record: Record):
        super().__init__(settings, library, None, Given({}))
        self.record = record
        self._guess = USUAL_COUNT
        self._guessed = self._reads = 0
        self._is_guessing = False
        self._is_for_sizes = False  # whether only the results' dtypes and sizes will be used

    # What ops ask

    def read(self, tensor: Lazy) -> NDArray[Any]:
        if not self._is_for_sizes:
            raise UnwritableError("one of its settings or choices depends on data")
        return self._sample(tensor)

    def read_sizes(self, tensor: Lazy) -> list[int]:
        return self.record.elements(tensor, self._sample(tensor).ravel().tolist())

    def require(self, failed: Lazy, message: str, sizes: Sequence[int] = ()) -> None:
        self.record.require(failed, message.format(*(x if isinstance(x, int) else "?" for x in sizes)))

    def capacity(self, count: Lazy, kept: Sequence[Lazy] = ()) -> int:
        return integers(count.maximum(2))[0]

    def on_host(self, function: Callable[..., Any], inputs: Sequence[Any], foreseen: Any = None) -> Any:
        """Its results cannot be written, but they may be the model's inputs, and the nodes after it are checked."""
        if foreseen is None:
            samples = {each: self._worked_out(each) for each in tensors_of(inputs)}
            if any(each is None for each in samples.values()):
                raise UnwritableError("it works on the host")
            foreseen = replaced(function(*replaced(inputs, Lazy, samples.get)), np.ndarray, constant)
        return replaced(foreseen, Lazy, lambda x: self.record.tensor(x.dtype, [Unknown(value_of(n)) for n in x.shape]))

    def repeat(self, loop: Loop, enters: Lazy | None = None) -> Turn:
        step = functools.partial(self._turn, loop, self.clocks())
        return control.looped(self.record, loop, step, constant(True) if enters is None else enters)

    def _sample(self, tensor: Lazy) -> NDArray[Any]:
        self._reads += 1
        found = self._worked_out(tensor)
        if found is not None:
            return found
        shape = [value_of(size) for size in tensor.shape]
        return np.full(shape, str(self.guess()) if tensor.dtype == TEXT else self.guess(), tensor.dtype)

    def guess(self) -> int:
        """A sample of a value that depends on data."""
        self._guessed += 1
        return self._guess

    def _worked_out(self, tensor: Lazy) -> NDArray[Any] | None:
        """Its values for the inputs' samples, if they follow from a few numbers."""
        originals = self.record.originals
        with assuming(assumed().fork()):
            while not tensor.is_known:
                order = ancestry([tensor], stop=lambda each: each.is_known)
                leaves = [each for each in order if not each.sources and not each.is_known]
                is_small = all(value_of(each.size) <= _MOST_SAMPLED for each in order)
                if not is_small or not leaves or any(each not in originals for each in leaves):
                    return None
                (tensor,) = substituted([tensor], {each: originals[each] for each in leaves})
            return evaluate(tensor) if value_of(tensor.size) <= _MOST_SAMPLED else None

    # Nodes

    def _call(self, node: Node, ports: Mapping[str, Any], args: Arguments) -> Any:
        trace = functools.partial(super()._call, node, ports, args)
        if self._is_for_sizes:
            return trace() if self._is_guessing else self._guessing(trace)
        with guarded(self.record):
            if node.op.name == "If":
                return self._branches(bind(node.op, ports), args, trace)
            if node.op.name == "Loop":
                return self._loop(bind(node.op, ports), args)
            if node.op.takes_args:  # its body's nodes guess for themselves
                return trace()
            call = operators.standard_call(node.op, bind(node.op, ports), self._environments[-1].graph.opset)
            outputs = call and self._as_it_is(call, trace, node.outputs)
            return outputs or self._guessing(trace)

    def _guessing(self, trace: Callable[[], Any]) -> Any:
        """The trace with the first of the guesses that the op accepts."""
        errors: list[OpError] = []
        kept = len(self.record.conditions)
        for self._guess in _GUESSES:
            guessed = self._guessed
            was_guessing, self._is_guessing = self._is_guessing, True
            try:
                with guarded(self.record):
                    return trace()
            except OpError as error:
                if isinstance(error, UnwritableError) or (self._guessed == guessed and not errors):
                    raise
                errors.append(error)
                del self.record.conditions[kept:]
            finally:
                self._is_guessing = was_guessing
        raise UnwritableError(f"its sizes depend on data, and with a guess at that, {errors[0]}")

    def _as_it_is(self, call: Call, trace: Callable[[], Any], count: int | None) -> list[Lazy] | None:
        record = self.record
        start = constant(0).serial
        before = (len(record.samples), self._reads)
        outer, record.conditions = record.conditions, []
        was_for_sizes, self._is_for_sizes = self._is_for_sizes, True
        try:
            result = self._guessing(trace)
            assumes = before != (len(record.samples), self._reads) or any(each.guards for each in record.conditions)
        finally:
            record.conditions, self._is_for_sizes = outer, was_for_sizes
        results = [result] if isinstance(result, Lazy) else result
        if isinstance(results, TensorSequence) or not isinstance(results, list | tuple):
            return None
        call = operators.completed(call, results[:count])
        shapes = operators.inferred(call)
        if shapes is None:
            return None
        outputs = []
        for original, inferred in zip(call.outputs, shapes, strict=True):
            if original.is_known and not assumes:  # later nodes may need its values
                outputs.append(original)
                continue
            shape: list[int | Unknown] = list(original.shape)
            if assumes:  # the traced sizes hold only for inputs like the sample
                shape = [
                    x if x == value_of(n) else Unknown(value_of(n))
                    for x, n in zip(inferred, original.shape, strict=True)
                ]
            outputs.append(record.tensor(original.dtype, shape))
            record.originals[outputs[-1]] = original
        call = operators.completed(call, outputs)
        record.calls |= {each: call for each in outputs if each.serial > start}
        return outputs

    def _branches(self, bound: Mapping[str, Any], args: Arguments, trace: Callable[[], Any]) -> Any:
        condition = bound["cond"]
        if condition.is_constant or condition.size != 1:
            return trace()
        bodies = [bound["then_branch"], bound["else_branch"]]
        sample = self._worked_out(condition)
        if sample is not None and not sample.all():  # the first branch's sizes are the ones that the trace goes on with
            condition, sample, bodies = ~condition, ~sample, bodies[::-1]
        then, otherwise = (functools.partial(self._values_of, body, args) for body in bodies)
        known = len(self.problems)
        with suppress(*(() if sample is None else (UnwritableError, UnknownError))):
            values = control.chosen(self.record, condition, then, otherwise)
            return dict(zip(bodies[0].outputs, values, strict=True))
        # A model often asks about a size, and its other branch does not fit the sample, or has another rank.
        del self.problems[known:]
        self.record.require(~condition, "only the branch that the sample takes was exported")
        return dict(zip(bodies[0].outputs, then(), strict=True))

    def _values_of(self, body: Any, args: Arguments) -> list[Any]:
        return list(body(args).values())

    def _loop(self, bound: Mapping[str, Any], args: Arguments) -> dict[str, Any]:
        most, condition, initial = bound["M"], bound["cond"], bound["v_initial"] or []
        step, rows = loop_step(bound["body"], args, len(initial))
        turns = None if most is None else greater(0, number(most))
        last = self.repeat(Loop(step, initial, args, turns, rows), condition)
        return dict(zip(loop_outputs(bound["body"].outputs), [*last.state, *last.rows], strict=True))
