"""OpenCL C for each primitive, in a CPU family and a GPU family."""
