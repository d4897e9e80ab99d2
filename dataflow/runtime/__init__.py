"""Replay plans, stream items, write results and profile."""
