"""ONNX operators, and whole models."""
