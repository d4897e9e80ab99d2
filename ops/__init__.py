"""The ops, and which of them a device can run."""

from clflow.ops.support import can_infer, can_train, supports

__all__ = ["can_infer", "can_train", "supports"]
