"""The columns of a table that ops take as boxes."""

import math
from dataclasses import dataclass
from typing import Self

from clflow.ops.declare.ports import Table
from clflow.ops.declare.rows import column_named
from clflow.ops.errors import OpError
from clflow.ops.primitives.lazy import FLOAT32, Lazy, full


def numbers(table: Table, name: str, port: str) -> Lazy:
    column: Lazy = table.columns[column_named(table, name, port)]
    if column.dtype.hasobject or column.size != column.shape[0]:
        raise OpError(f'"{name}" is {column}, not one number for each box', port)
    return column.reshape(column.shape[:1]).cast(FLOAT32)


@dataclass(frozen=True)
class Boxes:
    """By their centres. A box is turned about its centre, by `angle` degrees clockwise."""

    x: Lazy
    y: Lazy
    width: Lazy
    height: Lazy
    angle: Lazy

    @classmethod
    def of(cls, table: Table, port: str = "boxes") -> Self:
        left, top, width, height = (numbers(table, name, port) for name in ("left", "top", "width", "height"))
        angle = numbers(table, "angle", port) if "angle" in table.columns else full(left.shape, 0, FLOAT32)
        return cls(left + width / 2, top + height / 2, width, height, angle)

    def columns(self) -> dict[str, Lazy]:
        return {
            "left": self.x - self.width / 2,
            "top": self.y - self.height / 2,
            "width": self.width,
            "height": self.height,
        }

    def direction(self) -> tuple[Lazy, Lazy]:
        turn = self.angle * (math.pi / 180)
        return turn.apply("cos"), turn.apply("sin")
