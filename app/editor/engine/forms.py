"""What is told of a value without sending it."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from clflow.app.editor.core import TEXT, DType, Slot, Table, dtype_name, named, value_of

Span = tuple[float, float]

_LONG_NAME = re.compile(r"\b[^\W\d]\w{6,}")


@dataclass(frozen=True)
class Form:
    """What is known of a value. Its `kind` is image, mask, tensor, text, table, sequence or bundle; or empty."""

    kind: str = ""
    dtype: DType | None = None
    shape: tuple[int, ...] = ()
    remark: str = ""
    named: tuple[int | str, ...] = field(default=(), compare=False)  # the shape, with free sizes by their names
    columns: tuple[str, ...] = ()

    @classmethod
    def of(cls, dtype: DType, shape: Sequence[int]) -> "Form":
        image = len(shape) == 3 and 1 <= shape[2] <= 4
        return cls(
            "text" if dtype == TEXT else "mask" if dtype == np.bool else "image" if image else "tensor",
            dtype,
            tuple(shape),
        )

    @property
    def pictured(self) -> bool:
        """Whether it is a picture, a stack of them, or one picture's NCHW tensor."""
        shape = self.shape
        sides = shape[2:] if shape[:2] in ((1, 1), (1, 3)) else ()
        if len(shape) in (3, 4) and 0 < shape[-1] <= 4 and shape[0]:
            sides = shape[-3:-1]
        return len(sides) == 2 and min(sides) >= 8 and self.kind != "text"

    @property
    def is_plane(self) -> bool:
        """Whether it is height × width, with or without channels."""
        return self.kind != "text" and (len(self.shape) == 2 or (len(self.shape) == 3 and 0 < self.shape[2] <= 4))

    @property
    def is_labels(self) -> bool:
        return self.pictured and self.shape[2:] == (1,) and self.dtype in (np.int32, np.int64)

    @property
    def is_scalar(self) -> bool:
        return self.dtype is not None and math.prod(self.shape) == 1

    @property
    def nbytes(self) -> int:
        return 0 if self.dtype is None else math.prod(self.shape) * self.dtype.itemsize

    def __str__(self) -> str:
        if self.dtype is None:
            return self.remark or self.kind or "?"
        short = re.sub(r"^(f|i|u)(?:loat|nt|int)(?=\d+$)", r"\1", dtype_name(self.dtype))
        sizes = "×".join(map(str, self.named or self.shape))
        return f"{short} {_LONG_NAME.sub(_start_of_name, sizes)}".strip()


def _start_of_name(found: re.Match[str]) -> str:
    """A card has no room for sequence_length, twice."""
    word = found[0].partition("_")[0]
    return f"{word if 0 < len(word) <= 5 else found[0][:3]}…"


@dataclass(frozen=True)
class Digest:
    """A computed value in a few words, with the range of its numbers, or of each column's."""

    text: str = ""
    span: Span | None = None
    columns: Mapping[str, Span] = field(default_factory=dict)


def form_of(value: Any, *, table: bool = False) -> Form:
    """Of a lazy tensor or a computed one. A dict is a bundle, unless it is said to be a `table`."""
    value = getattr(value, "value", value) if not isinstance(value, Slot) else value
    if isinstance(value, Table) or (table and isinstance(value, Mapping)):
        columns = tuple(value.columns if isinstance(value, Table) else value)
        return Form("table", remark=counted(len(columns), "column"), columns=columns)
    if isinstance(value, Mapping | list | tuple):
        kind = "bundle" if isinstance(value, Mapping) else "sequence"
        return Form(kind, remark=f"{kind} of {len(value)}")
    if not hasattr(value, "shape"):
        return Form()
    shape = value.sizes if isinstance(value, Slot) else value.shape
    return replace(Form.of(value.dtype, list(map(value_of, shape))), named=tuple(map(named, shape)))


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}" if count == 1 else f"{count:,} {thing}s"


def number_text(value: Any) -> str:
    """Four digits, or all of those before the point."""
    if isinstance(value, bool | np.bool):
        return "true" if value else "false"
    if not isinstance(value, float | np.floating):
        return str(value)
    return f"{value:.0f}" if 1e4 <= abs(float(value)) < 1e9 else f"{value:.4g}"
