import pytest

from clflow.devices import Device
from clflow.ops import can_infer, can_train, supports


@pytest.mark.parametrize(
    ("op", "dtype", "expected"),
    [
        ("Conv", "float32", True),
        ("conv", "float16", True),
        ("Conv", "int32", False),
        ("Where", "uint8", True),
        ("And", "bool", True),
        ("And", "float32", False),
        ("image.Gray", "uint16", True),
        ("Add", "complex64", False),
        ("NoSuchOp", "float32", False),
    ],
)
def test_supports_goes_by_op_and_dtype(device, op, dtype, expected):
    assert supports(device, op, dtype) is expected


def test_a_device_without_double_says_so(cpu, monkeypatch):
    assert supports(cpu, "Add", "float64")
    monkeypatch.setattr(Device, "precisions", {"float32": "native"})
    assert not supports(cpu, "Add", "float64")


def test_devices_infer_but_do_not_train(device):
    assert (can_infer(device), can_train(device)) == (True, False)
