import numpy as np

from clflow.ops import Value, call, op


@op("kept.Twice")
def twice(x: Value) -> Value:
    return call("Add", A=x, B=x)


@op("kept.Letters")
def letters(text: str) -> np.ndarray:
    return np.array([len(text)])
