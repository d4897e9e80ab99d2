"""Ops that run a body."""
