"""Rules that rewrite the traced graph, one a file. Switching one off changes results by rounding only."""
