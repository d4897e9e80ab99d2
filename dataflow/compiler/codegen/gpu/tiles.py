"""Choose the tile of a product on a GPU: as large as it can be, for its loads' sake, while every unit has one."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from clflow.ops.primitives.sizes.size import is_free

UNIT_LANES = 128  # that run one work-group: NVIDIA's multiprocessor, AMD's work-group processor, Intel's subslice
_PANEL = 64
_TYPICAL = 128  # stands for a free size
_RANGES = [4**power for power in range(1, 17)]  # of free work; a network's layers differ by fours, so change together
_SAMPLES = 0.25 ** (np.arange(8) / 8)  # of a range, as shares of its end

# In a unit's cycles. They follow from published bandwidths and latencies, and have not been fitted to a GPU.
_LOADS_A_CYCLE = 16
_SLAB_CYCLES = 100
_START_CYCLES = 400


@dataclass(frozen=True)
class Tile:
    """A group of `across` × `down` × `slices` members goes through `slab` of the depth at a time.

    Each member has `rows` × 4 `vectors` sums. The slices share out each slab, and add up their sums at the end.
    """

    across: int
    down: int
    slices: int
    rows: int
    vectors: int
    slab: int

    @property
    def group(self) -> int:
        return self.across * self.down * self.slices

    @property
    def height(self) -> int:
        return self.down * self.rows

    @property
    def width(self) -> int:
        return self.across * self.vectors * 4

    @property
    def local_reads(self) -> float:
        """For each multiply-add."""
        return 1 / self.rows + 1 / (4 * self.vectors)

    @property
    def local_bytes(self) -> int:
        slabs = self.height * (self.slab + 4) + self.width * self.slab
        return 4 * max(slabs, self.height * self.width * self.slices if self.slices > 1 else 0)

    @property
    def registers(self) -> int:
        """A member's sums, the factors of one step, its loads with their places, and what any kernel needs."""
        lefts, rights = (-(-side * self.slab // (4 * self.group)) for side in (self.height, self.width))
        return 4 * self.vectors * (self.rows + 4) + 7 * lefts + 4 * rights + (14 if self.slices > 1 else 18)


@dataclass(frozen=True)
class Tiles:
    """A device's limits. `rows` × `columns` are the most sums of a member, and `slab` the most depth of a slice."""

    group: int
    rows: int
    columns: int
    slab: int
    local_bytes: int
    registers: int
    units: int

    @property
    def is_tight(self) -> bool:
        """Whether a member has no room for the next slab while it multiplies. Other groups then hide that wait."""
        return self.registers <= 64

    def panel(self, columns: int | None) -> int:
        if columns is None:
            return _PANEL
        widest = _PANEL * self.columns // 4
        return widest if columns % widest == 0 else min(_PANEL, max(4, 1 << (columns - 1).bit_length()))

    def chosen(self, batch: int, rows: int, columns: int, depth: int, panel: int) -> Tile:
        """Free sizes count only by their product, and a choice holds for as many of its ranges as it can."""
        work = batch * math.prod(filter(is_free, (rows, columns)))
        known = [None if is_free(size) else int(size) for size in (batch, rows, columns)]
        choices = _quickest(self, *known, _TYPICAL if is_free(depth) else int(depth), panel)
        for end, (tile, following) in zip(_RANGES, itertools.pairwise(choices), strict=False):
            if tile != following and work <= end:
                return tile
        return choices[-1]


@lru_cache(4096)
def _quickest(
    tiles: Tiles, batch: int | None, rows: int | None, columns: int | None, depth: int, panel: int
) -> list[Tile]:
    """For each range of work, the tile that is best all over it. None is a free size; with none, one tile."""
    free_sides = [rows, columns].count(None)
    work = np.outer(_RANGES, _SAMPLES)[..., None] if free_sides or batch is None else np.ones((1, 1, 1))
    side = (work / batch) ** (1 / max(free_sides, 1)) if batch else np.full_like(work, _TYPICAL)
    batches = batch or work / side**free_sides
    possible = _possible(tiles, panel)
    height, width, slab, local_reads = np.transpose([(x.height, x.width, x.slab, x.local_reads) for x in possible])
    groups = batches * np.ceil((rows or side) / height) * np.ceil((columns or side) / width) * np.ones_like(work)
    step = height * width * (1 + local_reads) / UNIT_LANES + (height + width) / _LOADS_A_CYCLE
    cycles = np.ceil(groups / tiles.units) * (_START_CYCLES + np.ceil(depth / slab) * (_SLAB_CYCLES + slab * step))
    return [possible[best] for best in np.log(cycles).sum(axis=1).argmin(axis=1)]


@lru_cache
def _possible(tiles: Tiles, panel: int) -> list[Tile]:
    """Those within the limits. In a small group none may fit the registers, which only costs time."""
    every = [tile for tile in _shapes(tiles) if tile.width <= panel and tile.local_bytes <= tiles.local_bytes]
    most = max(tiles.registers, min(tile.registers for tile in every))
    return [tile for tile in every if tile.registers <= most]


def _shapes(tiles: Tiles) -> Iterator[Tile]:
    powers = [1 << power for power in range(tiles.group.bit_length())]
    for across, down in itertools.product(powers, powers):
        slices = tiles.group // (across * down)
        # Slices add up through local memory, which has no room for more than 4 × 4 sums of each member.
        sums = [(4, 1), (tiles.rows, tiles.columns // 4)] if slices == 1 else [(4, 1)]
        if across == 1:  # so that a member of the narrowest tile need not load four rows
            sums.append((2, 1))
        for (rows, vectors), steps in itertools.product(sums, (4, 8, 16, 32) if slices > 1 else (8, 16, 32)):
            # No more fours in a slab than members, so that all of a member's loads have one place along the depth.
            if slices and steps <= tiles.slab:
                yield Tile(across, down, slices, rows, vectors, min(slices * steps, 4 * tiles.group))
