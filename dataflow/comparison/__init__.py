"""Run the same inputs on two backends, and find where the numbers part."""
