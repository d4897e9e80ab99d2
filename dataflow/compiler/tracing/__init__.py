"""Call each node's op on lazy tensors, which gives one graph for every device."""
