"""float64 in integers, against NumPy's."""

import math

import numpy as np
import pytest

from clflow.dataflow.compiler.codegen.templates import prelude
from clflow.devices.driver import cl
from clflow.ops.primitives.arithmetic import applied

RANDOM = np.random.default_rng(0)
EDGES = [0, 1, 0.5, 1.5, 2.5, 2, 3, 2.0**31, 2.0**52 - 0.5, 2.0**63, 2.0**64, np.inf, np.nan, 5e-324, 3e-310]
EDGES += [2.0**-1022, 1.7976931348623157e308, 1e-45, 2.0**-150, 3.4028235677973366e38, 1 + 2.0**-24, 2.0**-53]
EDGES = np.concatenate([EDGES, np.negative(EDGES)])
EXACT = {
    **{name: getattr(np, name) for name in ("add", "subtract", "multiply", "divide", "fmod")},
    **{name: lambda a, b, name=name: np.float64(getattr(np, name)(a, b)) for name in ("less", "less_equal", "equal")},
}
CALLS = {name: f"soft_{name}(a, b)" for name in ("add", "subtract", "multiply", "divide", "fmod", "power")}
CALLS |= {name: f"soft_of_long(soft_{name}(a, b))" for name in ("less", "less_equal", "equal")}
CALLS |= {name: f"soft_{name}(a)" for name in ("rint", "floor", "exp", "cbrt", "of_long", "of_ulong")}
CALLS |= {name: f"soft_{name}(a)" for name in ("to_int", "to_long", "to_ulong")}
CALLS |= {"to_float": "as_uint(soft_to_float(a))", "of_float": "soft_of_float(as_float((uint)a))"}


def computer(device):
    """A function that gives the bits of all of CALLS for two arrays."""
    lines = [f"out[{n} * count + i] = {call};" for n, call in enumerate(CALLS.values())]
    text = f"""kernel void calls(global ulong *out, global const ulong *left, global const ulong *right, int count) {{
        int i = get_global_id(0);
        ulong a = left[i], b = right[i];
        {" ".join(lines)}
    }}"""
    queue = cl.CommandQueue(cl.Context([device._native]))
    kernel = cl.Program(queue.context, prelude("gpu") + text).build().calls

    def compute(a, b):
        out = np.zeros((len(CALLS), a.size), np.uint64)
        flags = cl.mem_flags.COPY_HOST_PTR
        buffers = [cl.Buffer(queue.context, flags, hostbuf=np.ascontiguousarray(each)) for each in (out, a, b)]
        kernel(queue, (a.size,), (1,), *buffers, np.int32(a.size))
        cl.enqueue_copy(queue, out, buffers[0])
        return dict(zip(CALLS, out, strict=True))

    return compute


@pytest.fixture(scope="module")
def compute(device):
    return computer(device)


def assert_bits(bits, expected, name):
    found = bits.astype(f"u{expected.itemsize}").view(expected.dtype)
    np.testing.assert_array_equal(found, expected, name)
    np.testing.assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]), name)


@np.errstate(all="ignore")
def check_exact(compute, a, b):
    found = compute(a, b)
    for name, function in EXACT.items():
        assert_bits(found[name], function(a, b), name)
    expected = {"rint": np.rint(a), "floor": np.floor(a), "to_float": np.float32(a)}
    expected |= {"of_long": np.float64(a.view(np.int64)), "of_ulong": np.float64(a.view(np.uint64))}
    expected["of_float"] = np.float64(a.view(np.uint64).astype(np.uint32).view(np.float32))
    for name, dtype in (("to_int", "int32"), ("to_long", "int64"), ("to_ulong", "uint64")):
        expected[name] = applied("cast", [a], a.dtype, np.dtype(dtype))
    for name, values in expected.items():
        assert_bits(found[name], values, name)


def test_arithmetic_and_conversions_give_numpys_bits(compute):
    check_exact(compute, *(each.ravel() for each in np.meshgrid(EDGES, EDGES)))
    check_exact(compute, *RANDOM.integers(0, 1 << 64, (2, 100_000), np.uint64).view(np.float64))
    # Near in size, and with few digits or many: these cancel, and tie.
    digits = RANDOM.integers(-(1 << 53), 1 << 53, (2, 200_000)) >> RANDOM.choice([0, 1, 26, 50], (2, 200_000))
    for scale in (0, -1074):
        check_exact(compute, *np.ldexp(digits, scale + RANDOM.integers(-60, 12, digits.shape)))


def test_powers_are_good_to_the_last_place(compute):
    a, b = np.exp(RANDOM.uniform(-6, 6, 20_000)), RANDOM.uniform(-99, 99, 20_000)
    np.testing.assert_array_max_ulp(compute(a, b)["power"].view(np.float64), np.vectorize(math.pow)(a, b), 1)
    np.testing.assert_array_max_ulp(compute(b, b)["exp"].view(np.float64), np.vectorize(math.exp)(b), 1)
    np.testing.assert_array_max_ulp(compute(-a, a)["cbrt"].view(np.float64), np.float64(np.cbrt(np.longdouble(-a))), 2)
    a, b = (each.ravel() for each in np.meshgrid(EDGES, EDGES[~(abs(EDGES) > 100) | np.isinf(EDGES)]))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(compute(a, b)["power"].view(np.float64), np.float_power(a, b), 3e-16, 5e-324)


def test_a_whole_power_or_root_is_exact(compute):
    powers = [(base, n, base**n) for base in range(-300, 3000) for n in range(54) if abs(base**n) <= 1 << 53]
    powers += [(result, 1 / n, base) for base, n, result in powers if base > 0 and n in (2, 4, 8)]
    a, b, expected = np.float64(powers).T
    np.testing.assert_array_equal(compute(a, b)["power"].view(np.float64), expected)


def test_it_is_clean_on_oclgrind(oclgrind, capfd):
    check_exact(computer(oclgrind), EDGES, RANDOM.permutation(EDGES))
    assert capfd.readouterr().err == ""
