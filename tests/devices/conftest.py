import pyopencl as cl
import pytest

from clflow.devices import Device


@pytest.fixture(params=["coherent", "mapped", "separate"])
def fresh(request, cpu):
    """A device of the test's own, whose memory is as PoCL's, an integrated GPU's or a discrete GPU's."""
    own = Device.from_context(cl.Context([cpu._native]))
    own._context().pool.shares_host_memory = request.param != "separate"
    own._context().pool.is_coherent &= request.param == "coherent"
    yield own
    own.close()
