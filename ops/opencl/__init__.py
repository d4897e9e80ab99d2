"""Users' own kernels."""
