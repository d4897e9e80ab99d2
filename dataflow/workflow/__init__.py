"""The workflow file: read it, check it, or make its equal from an ONNX model."""
