"""Host ops that read and write files."""
