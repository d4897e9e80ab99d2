"""Take a source's items through reading, computing and writing, here or on a cluster, and resume them."""
