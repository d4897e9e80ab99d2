"""The operators that ONNX Runtime's quantisers, optimisers and model builder write: the domain com.microsoft."""
