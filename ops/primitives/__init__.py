"""The lazy tensor and the few things it can do."""
