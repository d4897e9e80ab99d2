"""Write a workflow as one standard ONNX model: trace it into a record, and then write that."""
