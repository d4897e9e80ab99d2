"""Run the same inputs two ways, and find where the numbers part."""
