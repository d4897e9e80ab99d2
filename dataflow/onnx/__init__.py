"""Make a graph of an ONNX model."""
