"""Ops on pictures: height × width × channels, in their own dtype."""
