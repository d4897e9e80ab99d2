"""OpenCL devices, their streams and events, and the tensors that live on them."""

from clflow.devices.device import Device
from clflow.devices.discovery import list_devices
from clflow.devices.errors import DeviceError
from clflow.devices.event import Event
from clflow.devices.stream import Stream
from clflow.devices.tensor import Tensor

__all__ = ["Device", "DeviceError", "Event", "Stream", "Tensor", "list_devices"]
