"""Run one executable at many sizes, beside a fresh compile at each."""

import os
import random
from contextlib import contextmanager

import numpy as np

from clflow.dataflow import RunError, WorkflowError

# More cases and sizes than there is time for in every run of the tests.
THOROUGH = "CLFLOW_TEST_ALL_SIZES" in os.environ


@contextmanager
def fresh(workflow, **options):
    """An executable that takes no plan from disk."""
    with workflow.compile(**options) as executable:
        executable._engine._segments.store = None
        yield executable


def _on_host(value):
    if isinstance(value, dict):
        return {name: _on_host(each) for name, each in value.items()}
    return list(map(_on_host, value)) if isinstance(value, list) else None if value is None else np.array(value)


def outcome(executable, inputs):
    """Its outputs, or the text of its error."""
    try:
        return _on_host(executable.run(inputs))
    except (RunError, WorkflowError) as error:
        return error.message if isinstance(error, RunError) else error.problems[0].message


def _bytes(value):
    if isinstance(value, dict | list):
        return list(map(_bytes, value.values() if isinstance(value, dict) else value))
    if not isinstance(value, np.ndarray):
        return value
    return value.dtype, value.shape, value.tolist() if value.dtype.kind in "OTU" else value.tobytes()


def at_every_size(workflow, each_sizes_inputs, **options):
    """Each one's outcome, taken in shuffled order, and the count of plans. A fresh compile must give the same bytes."""
    order = random.Random(0).sample(range(len(each_sizes_inputs)), len(each_sizes_inputs))
    outcomes = {}
    with fresh(workflow, **options) as shared:
        for place in order:
            outcomes[place] = outcome(shared, each_sizes_inputs[place])
        plans = shared._engine.resources.plans_made
    for place in order[1:]:
        with fresh(workflow, **options) as own:
            shapes = {name: np.shape(x) for name, x in each_sizes_inputs[place].items() if isinstance(x, np.ndarray)}
            assert _bytes(outcomes[place]) == _bytes(outcome(own, each_sizes_inputs[place])), shapes
    return [outcomes[place] for place in sorted(outcomes)], plans
