"""What goes wrong with a device."""


class DeviceError(Exception):
    """A device is absent, unusable, or failed at its work."""


class OutOfMemoryError(DeviceError):
    """An allocation does not fit the device's largest buffer or its budget."""
