"""The .clflow file: its format, and the copy of it that is unpacked to run."""
