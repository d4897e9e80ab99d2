"""Sums and extremes over each labelled region."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from clflow.ops.errors import OpError
from clflow.ops.image.regions import label_capacity
from clflow.ops.primitives.indexing import stack
from clflow.ops.primitives.kinds import TemplateLaunch
from clflow.ops.primitives.lazy import FLOAT32, INT32, INT64, DType, Lazy
from clflow.ops.primitives.raw import launch, launch_all
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.scan_sort import cumulative
from clflow.ops.primitives.tracer import tracer

_HERE = Path(__file__).parent
_SHARES = 1024  # the work-items that large regions are dealt out to, as far as a share's limits allow
_LEAST_SHARE, _MOST_SHARE = 1024, 8192  # pixels of a region's bounds
_MOST_ITEMS = 1 << 25


@dataclass(frozen=True)
class Shares:
    """A region's rows are dealt out to work-items by its size. `ends` counts those up to each region's last."""

    labels: Lazy
    bounds: Lazy
    ends: Lazy
    room: int  # for all the work-items

    @classmethod
    def of(cls, labels: Lazy) -> Self:
        count = label_capacity(labels)
        height, width = labels.shape
        launches = [
            TemplateLaunch(_HERE / "region_start.cl", count * 4, (width, count)),
            TemplateLaunch(_HERE / "region_bounds.cl", height, (width, count)),
        ]
        (bounds,) = launch_all(launches, [labels], [(INT32, (count, 4))])
        wide, tall = ((bounds.at(1, 2 + axis) - bounds.at(1, axis)).maximum(0).cast(INT64) for axis in (0, 1))
        share = (reduce(wide * tall, "add") / _SHARES + 1).clip(_LEAST_SHARE, _MOST_SHARE)
        ends = cumulative((wide * tall / share + 1).minimum(tall.maximum(1)), 0)
        room = tracer().capacity(ends.at(0, -1), [bounds, ends])
        if room > _MOST_ITEMS:
            raise OpError(
                f"the boxes around the regions overlap so much that they make over {_MOST_ITEMS:,} parts to measure; "
                "image.Label gives scattered pieces a label each"
            )
        return cls(labels, bounds, ends.cast(INT32), room)

    def combined(
        self, file: str, sources: Sequence[Lazy], forms: Sequence[tuple[DType, int, str]], channels: int = 1
    ) -> list[Lazy]:
        """Run a kernel that uses region_share.cl, and combine its work-items' results for each region.

        Each of `forms` is a result's dtype, its count of columns, and the function that combines them.
        """
        count = self.ends.size
        kernel = TemplateLaunch(
            _HERE / file, self.room, (count, *self.labels.shape), text=(("CHANNELS", str(channels)),)
        )
        shapes = [(dtype, (self.room, columns)) for dtype, columns, _ in forms]
        shares = launch_all([kernel], [*sources, self.labels, self.bounds, self.ends], shapes)
        return [
            launch(
                TemplateLaunch(_HERE / "region_combine.cl", count * columns, (columns,), combine=function),
                [each, self.ends],
                dtype,
                (count, columns),
            )
            for each, (dtype, columns, function) in zip(shares, forms, strict=True)
        ]


@dataclass(frozen=True)
class Regions:
    """Sums over each region, with a row for each label from 1, up to a capacity. See region_sums.cl."""

    shares: Shares
    sums: Lazy
    totals: Lazy
    counts: Lazy

    @classmethod
    def of(cls, labels: Lazy, image: Lazy) -> Self:
        shares = Shares.of(labels)
        channels = image.shape[2]
        forms = [(INT64, 9, "add"), (FLOAT32, channels, "add"), (INT32, channels, "add")]
        return cls(shares, *shares.combined("region_sums.cl", [image.widened()], forms, channels))

    @property
    def exist(self) -> Lazy:
        return self.sums.at(1, 0) > 0

    @property
    def mean_levels(self) -> Lazy:
        return self.totals / self.counts.cast(FLOAT32)

    def mean(self, place: int) -> Lazy:
        return self.sums.at(1, place).cast(FLOAT32) / self.sums.at(1, 0).maximum(1).cast(FLOAT32)

    def covariances(self) -> tuple[Lazy, Lazy, Lazy]:
        """Of x with x, x with y, and y with y. The sums are first moved, exactly, to the pixel at the centroid."""
        count, x, y, xx, xy, yy = (self.sums.at(1, place) for place in range(6))
        count = count.maximum(1)

        def central(product: Lazy, a: Lazy, b: Lazy) -> Lazy:
            moved = product - a / count * b - b / count * a.apply("fmod", count)
            rests = [each.apply("fmod", count).cast(FLOAT32) / count.cast(FLOAT32) for each in (a, b)]
            return moved.cast(FLOAT32) / count.cast(FLOAT32) - rests[0] * rests[1]

        return central(xx, x, x), central(xy, x, y), central(yy, y, y)

    def extents(self, cosine: Lazy, sine: Lazy) -> Lazy:
        """See region_extents.cl."""
        return self.shares.combined("region_extents.cl", [stack([cosine, sine], 1)], [(FLOAT32, 4, "maximum")])[0]

    def spread(self, image: Lazy) -> tuple[Lazy, Lazy, Lazy]:
        """The lowest level, the highest, and the standard deviation, of each channel."""
        channels = image.shape[2]
        forms = [(FLOAT32, channels, function) for function in ("minimum", "maximum", "add")]
        low, high, squares = self.shares.combined(
            "region_spread.cl", [image.widened(), self.mean_levels], forms, channels
        )
        known = self.counts > 0
        return (
            known.where(low, self.mean_levels),
            known.where(high, self.mean_levels),
            (squares / self.counts.cast(FLOAT32)).apply("sqrt"),
        )
