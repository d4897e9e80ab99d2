"""Sort the ops into the palette's groups."""

from functools import cache

from clflow.app.editor.core import Op, is_operator

_OWN = {
    "io": "Read and write",
    "image": "Image",
    "audio": "Maths",
    "math": "Maths",
    "vision": "Vision",
    "text": "Text and tables",
    "table": "Text and tables",
    "flow": "Flow",
    "onnx": "Models and kernels",
    "opencl": "Models and kernels",
}
# An ONNX operator goes to the first group with a word that is part of its name, and else to Maths.
_WORDS = {
    "Flow": "If Loop Scan Sequence Optional",
    "Text and tables": "String Regex TfIdf",
    "Vision": "Roi NonMax GridSample AffineGrid Resize Upsample ImageDecoder CenterCrop",
    "Neural network": "Conv Pool Unpool Norm LRN Attention Rotary RNN GRU LSTM Gemm MatMul Relu Elu Selu Celu Gelu "
    "GLU Sigmoid Soft Swish Mish Hardmax Shrink Dropout Quantize Dequantize Loss",
    "Shape and index": "Shape Size Reshape Flatten Squeeze Unsqueeze Transpose Expand Tile Slice Concat Split Pad "
    "Space Gather Scatter NonZero Compress TopK Unique OneHot Trilu EyeLike Constant Range Identity Col2Im "
    "Cast Pack Unpack",
}
CATEGORIES = (
    "Read and write",
    "Image",
    "Maths",
    "Neural network",
    "Shape and index",
    "Vision",
    "Text and tables",
    "Flow",
    "Models and kernels",
    "Plugins",
    "Other domains",
)


def category_of(op: Op | None) -> str:
    return _by_name(op.name) if op else "Plugins"


@cache
def _by_name(name: str) -> str:
    if not is_operator(name):
        return _OWN.get(name.partition(".")[0], "Plugins")
    if "." in name:
        return "Other domains"
    if name == "ReverseSequence":
        return "Shape and index"
    return next((group for group, words in _WORDS.items() if any(x in name for x in words.split())), "Maths")
