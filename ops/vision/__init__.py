"""Ops on boxes: a table of left, top, width, height, score and class, and angle where they are rotated."""
