"""A CPU device that is treated as a GPU."""

import dataclasses

import pyopencl as cl

from clflow.devices import Device


def as_gpu(cpu, **verdict):
    own = Device.from_context(cl.Context([cpu._native]))
    own.type = "gpu"
    own._verdict = dataclasses.replace(cpu._verdict, **verdict)
    return own
