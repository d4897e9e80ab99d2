"""Separate the steps that give the same result in every run, such as packing weights, so that they run once."""

import hashlib
from collections.abc import Sequence

import numpy as np

from clflow.dataflow.compiler.content import array_key
from clflow.dataflow.compiler.steps import Step, Storage
from clflow.ops.primitives.sizes.size import is_free, simplified


def hoist(steps: Sequence[Step], outputs: Sequence[Storage]) -> tuple[list[Step], list[Step]]:
    """The steps to run once, and those to replay. Gives each invariant storage its content key."""
    varying: set[Storage] = set()
    for step in steps:
        for read in step.reads:
            if read.array is not None and read.content_key is None:
                read.content_key = array_key(read.array)
        is_fed = any(x in varying or (x.slot is not None and x.content_key is None) for x in step.reads)
        if is_fed or step.others or is_free(step.target.size) or (step.kernel and step.kernel.has_free_sizes):
            varying.update(step.targets)
    # A graph with no varying input at all is the user's whole job: it is replayed, so that it can be profiled.
    once = {read for step in steps if step.target in varying for read in step.reads} - varying - set(outputs)
    for step in reversed(steps):
        if step.target in once:
            once.update(step.reads)
    replayed = set(outputs)
    for step in steps:
        if step.target not in once or replayed.intersection(step.reads):
            replayed.add(step.target)
    for step in steps:
        if step.target not in replayed:
            step.target.content_key = _content_key(step)
    return [step for step in steps if step.target not in replayed], [step for step in steps if step.target in replayed]


def _content_key(step: Step) -> str:
    kernel = step.kernel
    parts = [step.target.content_key, simplified(step.target.nbytes), *(read.content_key for read in step.reads)]
    if kernel:
        scalars = (argument.tobytes().hex() for argument in kernel.arguments if isinstance(argument, np.generic))
        parts += [kernel.source.text, str(list(map(simplified, kernel.global_size))), *scalars]
    return hashlib.blake2b(repr(parts).encode()).hexdigest()
