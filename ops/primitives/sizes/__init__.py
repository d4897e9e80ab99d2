"""Sizes that stay free while a graph is traced and planned, so that one plan serves many shapes."""
