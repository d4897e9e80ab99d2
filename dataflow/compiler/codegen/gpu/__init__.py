"""The kernel family for GPUs."""
