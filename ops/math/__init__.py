"""Arithmetic that is written as a formula."""
