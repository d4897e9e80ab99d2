"""The columns of a table that ops take as boxes."""

import math
from dataclasses import dataclass
from typing import Self

from clflow.ops.declare.ports import Table
from clflow.ops.declare.rows import numbers
from clflow.ops.primitives.lazy import FLOAT32, Lazy, full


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
