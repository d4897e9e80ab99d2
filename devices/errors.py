"""What goes wrong with a device."""

SMALLER_PARTS = "work on smaller parts, as flow.Tiled does for a picture"


class DeviceError(Exception):
    """A device is absent, unusable, or failed at its work."""


class OutOfMemoryError(DeviceError):
    """An allocation does not fit the device's largest buffer or its budget."""
