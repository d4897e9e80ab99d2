import pyopencl as cl
import pytest

from clflow.devices import Device


@pytest.fixture(params=["shared", "separate"])
def fresh(request, cpu):
    """A device of the test's own, which shares host memory or, as a discrete GPU does, keeps its own."""
    own = Device.from_context(cl.Context([cpu._native]))
    own._context().pool.shares_host_memory = request.param == "shared"
    yield own
    own.close()
