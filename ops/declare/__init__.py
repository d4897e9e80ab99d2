"""What an op is: its ports and literals, and the registry that finds it."""
