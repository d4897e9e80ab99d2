"""List the devices, and find the one a user asks for."""

from collections.abc import Iterator, Sequence
from functools import cache

from clflow.devices.cures import how_to_get_a_device
from clflow.devices.device import Device
from clflow.devices.driver import native_devices
from clflow.devices.errors import DeviceError

DeviceChoice = str | Device | Sequence[str | Device]

_TYPES = ("gpu", "cpu", "accelerator", "simulator")


@cache
def _devices() -> list[Device]:
    found = map(Device, native_devices())
    return sorted(found, key=lambda device: (_TYPES.index(device.type), device.index))


def list_devices() -> list[Device]:
    """Every OpenCL device, working or not: GPUs, then CPUs, then the rest."""
    return list(_devices())


def matching_devices(choice: DeviceChoice) -> list[Device]:
    wishes = [choice] if isinstance(choice, str | Device) else choice
    return [device for wish in wishes for device in _matching(wish) if not device.disabled]


def select_device(choice: DeviceChoice = "auto", favourite: Device | None = None) -> Device:
    """The favourite if it fits, else the first working device that does.

    A choice is auto, a type, type:index, part of a full name, or a list of those.
    """
    wishes = [choice] if isinstance(choice, str | Device) else choice
    candidates = sorted(matching_devices(wishes), key=lambda device: device is not favourite)
    for device in candidates:
        if device.valid:
            return device
    for device in candidates:
        device._retest()
        if device.valid:
            return device
    wanted = " or ".join(f'"{wish}"' for wish in wishes)
    if not _devices():
        raise DeviceError(f"no OpenCL device was found. {how_to_get_a_device()}")
    listing = "".join(f"\n  {device}  {device.full_name}{_remark(device)}" for device in _devices())
    raise DeviceError(f"no working device is {wanted}; there are:{listing}")


def _matching(wish: str | Device) -> Iterator[Device]:
    if isinstance(wish, Device):
        yield wish
        return
    text = wish.strip().casefold()
    for device in _devices():
        if text == "auto":
            fits = device.type in ("gpu", "cpu")
        elif text.partition(":")[0] in _TYPES:
            fits = text in (device.type, str(device))
        else:
            fits = bool(text) and text in device.full_name.casefold()
        if fits:
            yield device


def _remark(device: Device) -> str:
    if device.disabled:
        return ": disabled"
    return "" if device.valid else f": {device.reason}"
