"""Which ops an export can write."""

from clflow.ops.declare.ports import Op

_ON_HOST = (
    *("table.Summarize", "text.CtcDecode", "text.Detokenize", "text.Tokenize"),
    *("vision.Count", "vision.Draw", "vision.ReadCodes", "vision.Track"),
)
_WITH_KERNELS = (
    *("image.Canny", "image.ClearBorder", "image.Distance", "image.ExpandLabels", "image.FillHoles", "image.Label"),
    *("image.Measure", "image.Peaks", "image.SplitTouching", "image.Watershed", "opencl.Kernel", "text.Generate"),
    *("vision.FitCircle", "vision.FitLine", "vision.Match", "vision.TextBoxes"),
)
_EXCEPTIONS = {
    "image.Crop": "to a table's region that has an angle, or whose row may have been dropped",
    "table.Sort": "by a column of text",
}


def obstacle(op: Op) -> str | None:
    """Why no node of it can be written."""
    if op.name in _ON_HOST:
        return f"{op.name} works on the host"
    return f"{op.name} runs kernels that ONNX has no operators for" if op.name in _WITH_KERNELS else None


def exports(op: Op) -> str:
    """For the op's page."""
    if op.role != "device":
        return "as an input" if op.role == "source" else "as an output"
    if obstacle(op):
        return "no"
    return f"yes, but not {_EXCEPTIONS[op.name]}" if op.name in _EXCEPTIONS else "yes"
