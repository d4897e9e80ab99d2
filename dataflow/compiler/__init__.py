"""Trace a graph, run passes, place buffers and derive wait lists."""
