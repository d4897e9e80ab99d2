"""Ops between text and tensors. They work on the host."""
