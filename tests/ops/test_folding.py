"""What the host works out for constants equals what a kernel gives, for each primitive and dtype."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from clflow.ops.declare import registry
from clflow.ops.primitives.evaluate import evaluate
from clflow.ops.primitives.indexing import concatenate, take
from clflow.ops.primitives.lazy import Lazy, arange, constant
from clflow.ops.primitives.reduction import contract, reduce
from clflow.ops.primitives.types import BFLOAT16, DTYPES, NARROW, bit_width, computing, limits
from tests.support import arrays, model_of, run_op, workflow_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ANY = ("add", "subtract", "multiply", "divide", "fmod", "maximum", "minimum", "less", "less_equal", "equal")
INTEGER = ("power", "left_shift", "right_shift", "bitwise_and", "bitwise_or", "bitwise_xor")
INEXACT = (
    *("exp", "expm1", "log", "log1p", "erf", "sqrt", "cbrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"),
    *("arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"),
)
EDGES = (0.0, 0.5, 1, 1.5, 2.5, 3, 7, 127.5, 300, 65520, 2.0**31, 3e9, 2.0**63, 1e19, 1e30, np.inf, np.nan)


def values_of(dtype):
    """Its edges, and some seeded values."""
    random, (low, high) = np.random.default_rng(0), limits(dtype)
    if computing(dtype).kind == "f":
        return np.array([*EDGES, *np.negative(EDGES), low, high, *random.normal(0, 9, 4)]).astype(dtype)
    edges = [x for x in (low, low + 1, -2, -1, 0, 1, 2, 3, bit_width(dtype), 2**24 + 1, high) if low <= x <= high]
    drawn = random.integers(low, high, 4, computing(dtype), endpoint=True)
    return np.concatenate([np.array(edges, computing(dtype)), drawn]).astype(dtype)


def bits(tensor):
    """As uint64, with one pattern for every NaN."""
    values = tensor.cast(np.uint8) if tensor.dtype == bool else tensor.widened()
    return values.equal(values).where(values.bitcast(f"u{values.dtype.itemsize}").cast(np.uint64), 12345)


@pytest.fixture
def both_ways(kind, cpu, gpu, monkeypatch):
    """From named functions of two tensors, their results on the host and on the device, with a row for each."""

    def run(functions, x, y):
        def rows(x, y):  # a choice among them makes one kernel, where outputs of their own would make one each
            x, y = (each.expand((len(functions), *each.shape)) for each in (x, y))
            result, *others = (function(x, y) for function in functions.values())
            for row, other in enumerate(others, 1):
                result = arange(len(functions)).along(0, result.rank).equal(row).where(other, result)
            return result

        def both(a, b):
            folded.append(evaluate(rows(constant(x), constant(y))))
            return rows(a, b)

        folded, hints = [], dict.fromkeys(("a", "b", "return"), Lazy)
        monkeypatch.setitem(registry._PLUGINS, "test.both", registry.described("test.Both", both, hints, "rows"))
        options = {"device": cpu if kind == "cpu" else gpu, "_family": kind}
        fed = run_op("test.Both", options, ("rows",), a=x, b=y)
        return zip(functions, folded[0], fed, strict=True)

    return run


def cases(names, also_on_cpu):
    """Both families share each function's C, and vectorising it is slow to build, so the CPU's gets a few dtypes."""
    pairs = [*(("gpu", name) for name in names), *(("cpu", name) for name in also_on_cpu)]
    return pytest.mark.parametrize(("kind", "dtype"), [(kind, np.dtype(name)) for kind, name in pairs], ids=str)


def applying(function, count=2, finish=bits):
    return lambda *operands: finish(operands[0].apply(function, *operands[1:count]))


@cases(DTYPES, ["int32", "float16"])
@pytest.mark.slow
def test_exact_functions_and_casts(dtype, both_ways):
    is_float = computing(dtype).kind == "f"
    functions = {name: applying(name) for name in (*ANY, *(("copysign",) if is_float else INTEGER))}
    singles = ("negative", "absolute", *(("floor", "ceil", "rint") if is_float else ()))
    functions |= {name: applying(name, 1) for name in singles}
    if is_float and dtype.itemsize == 1:  # these only round float32's functions, and that is slow to build
        functions = {}
    functions["chain"] = lambda x, y: bits(x * y / y)
    functions["where"] = lambda x, y: bits((x < y).where(x, y))
    functions["scalar"] = lambda x, y: bits(x * constant(values_of(dtype)[-1]))
    if dtype.itemsize > 1:
        functions["bitcast"] = lambda x, y: bits((x * y).equal(x * y).where(x * y, 1).bitcast(f"u{dtype.itemsize}"))
    # Any other cast goes through one of these.
    targets = [each for each in DTYPES if NARROW.get(each, dtype) == dtype] if dtype not in NARROW else []
    functions |= {f"to {each}": lambda x, y, each=each: bits(x.rounded(each)) for each in targets}
    x, y = (each.ravel() for each in np.meshgrid(values_of(dtype), values_of(dtype)))
    for name, folded, fed in both_ways(functions, x, y):
        shown = ~np.isnan(y.astype(float)) if name == "copysign" else slice(None)  # a NaN's sign is not defined
        np.testing.assert_array_equal(folded[shown], fed[shown], name)


@cases(["float16", "float64"], ["float16"])
def test_inexact_functions(dtype, both_ways):
    """float16 stands for all that is computed in float32."""
    functions = {name: applying(name, 1, Lazy.widened) for name in INEXACT}
    functions["power"] = applying("power", 2, Lazy.widened)
    x, y = (each.ravel() for each in np.meshgrid(values_of(dtype), values_of(dtype)))
    facts = np.finfo(computing(dtype))
    for name, folded, fed in both_ways(functions, x, y):  # OpenCL allows 16 units in the last place
        np.testing.assert_allclose(folded, fed, rtol=16 * facts.eps, atol=facts.tiny, err_msg=name)


@cases(["bool", "int4", "uint16", "int32", "float16"], ["bfloat16", "int64"])
def test_reductions_and_what_moves_values(dtype, both_ways):
    # The floats' sums are exact in float32, in any order, and are not in their own type.
    pool = np.array([256, -256, 1, 3, 0.5], dtype) if computing(dtype).kind == "f" else values_of(dtype)
    x, y = np.random.default_rng(1).choice(pool, (2, 4, 4))
    functions = {
        function: lambda x, y, function=function: bits(reduce(x, function, [2]).expand(x.shape))
        for function in ("add", "multiply", "maximum", "minimum")
    }
    functions["contract"] = lambda x, y: bits(contract(x, y, batch=1, depth=1))
    functions["gather"] = lambda x, y: bits(take(x * y + x, 2, constant([-1, 2, 2, 9])))
    functions["scatter"] = lambda x, y: bits(concatenate([(x * y + x).slice(2, 1), y.slice(2, 3)], 2))
    for function, folded, fed in both_ways(functions, x, y):
        np.testing.assert_array_equal(folded, fed, function)


@pytest.mark.parametrize("fed", ["", "c", "abc"])
@pytest.mark.parametrize(("dtype", "number"), [(np.float16, 300), (BFLOAT16, 11.0625)])
def test_a_folded_product_is_no_more_rounded_than_a_kernels(dtype, number, fed, family):
    given = dict.fromkeys("abc", np.array([number], dtype))
    nodes = [
        helper.make_node("Mul", ["a", "b"], ["product"]),
        helper.make_node("Div", ["product", "c"], ["quotient"]),
        helper.make_node("Cast", ["quotient"], ["y"], to=TensorProto.FLOAT),
    ]
    inputs = {name: given.pop(name) for name in fed}
    outputs = arrays(workflow_of(model_of(nodes, inputs, ["y"], given)).compile(**family).run(inputs))
    assert outputs["y"].tolist() == [number]


def test_a_float_that_does_not_fit_an_integer_has_one_result(family):
    x = np.array([np.nan, np.inf, -np.inf, 3e9, -1.9, 300.7], np.float32)
    assert run_op("Cast", family, input=x, to="int32").tolist() == [-(2**31)] * 4 + [-1, 300]
    assert run_op("Cast", family, input=x, to="uint8").tolist() == [0, 0, 0, 0, 255, 44]
