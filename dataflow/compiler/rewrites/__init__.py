"""Small transformations, one a file. Switching one off changes results by rounding only."""
