"""The viewer: a value on its picture, with the tools that tune it."""
