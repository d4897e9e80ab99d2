"""The kernel family for CPUs."""
