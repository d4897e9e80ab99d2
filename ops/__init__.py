"""Declare ops of your own, and ask which ops a device can run."""

from clflow.ops.declare.plugins import Value, call, op
from clflow.ops.declare.support import can_infer, can_train, supports

__all__ = ["Value", "call", "can_infer", "can_train", "op", "supports"]
