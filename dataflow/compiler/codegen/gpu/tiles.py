"""Choose the tile of a product on a GPU: as large as it can be, for its loads' sake, while every unit has one."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from clflow.ops.primitives.sizes.size import is_free

UNIT_LANES = 128  # that run one work-group: NVIDIA's multiprocessor, AMD's work-group processor, Intel's subslice
_PANEL = 64
_TYPICAL = 128  # stands for a free size
_RANGES = [4**power for power in range(1, 17)]  # of free work; a network's layers differ by fours, so change together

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
    def local_bytes(self) -> int:
        slabs = self.height * (self.slab + 4) + self.width * self.slab
        return 4 * max(slabs, self.height * self.width * self.slices if self.slices > 1 else 0)

    @property
    def registers(self) -> int:
        """A member's sums, the factors of one step, and the next slab with its places."""
        lefts, rights = (-(-side * self.slab // (4 * self.group)) for side in (self.height, self.width))
        return 4 * self.vectors * (self.rows + 4) + 7 * lefts + 4 * rights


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

    def panel(self, columns: int | None) -> int:
        if columns is None:
            return _PANEL
        widest = _PANEL * self.columns // 4
        return widest if columns % widest == 0 else min(_PANEL, max(4, 1 << (columns - 1).bit_length()))

    def chosen(self, batch: int, rows: int, columns: int, depth: int, panel: int) -> Tile:
        """Free sizes count only by their product, and a choice holds for as many of its ranges as it can."""
        work, share = batch, 1
        for size in filter(is_free, (rows, columns)):
            work, share = work * size, share * _TYPICAL
        sizes = [_TYPICAL if is_free(size) else int(size) for size in (rows, columns, depth)]
        if not is_free(work):
            return _quickest(self, int(work), *sizes, panel)
        choices = [_quickest(self, end / 2 / share, *sizes, panel) for end in _RANGES]
        for end, (tile, following) in zip(_RANGES, itertools.pairwise(choices), strict=False):
            if tile != following and work <= end:
                return tile
        return choices[-1]


@lru_cache(4096)
def _quickest(tiles: Tiles, batch: float, rows: int, columns: int, depth: int, panel: int) -> Tile:
    def cycles(tile: Tile) -> float:
        groups = batch * -(-rows // tile.height) * -(-columns // tile.width)
        local_reads = 1 / tile.rows + 1 / (4 * tile.vectors)  # for each multiply-add
        step = tile.height * tile.width * (1 + local_reads) / UNIT_LANES + (tile.height + tile.width) / _LOADS_A_CYCLE
        slabs = -(-depth // tile.slab)
        return -(-groups // tiles.units) * (_START_CYCLES + slabs * (_SLAB_CYCLES + tile.slab * step))

    return min(_possible(tiles, panel), key=cycles)


@lru_cache
def _possible(tiles: Tiles, panel: int) -> list[Tile]:
    """Those within the limits. A very small group overruns its registers with any tile, which only costs time."""
    every = [tile for tile in _shapes(tiles) if tile.width <= panel and tile.local_bytes <= tiles.local_bytes]
    return [tile for tile in every if tile.registers <= tiles.registers] or every


def _shapes(tiles: Tiles) -> Iterator[Tile]:
    powers = [1 << power for power in range(tiles.group.bit_length())]
    for across, down in itertools.product(powers, powers):
        slices = tiles.group // (across * down)
        # Slices add up through local memory, which has no room for more than 4 × 4 sums of each member.
        sums = [(4, 1), (tiles.rows, tiles.columns // 4)] if slices == 1 else [(4, 1)]
        for (rows, vectors), steps in itertools.product(sums, (4, 8, 16, 32)):
            # No more fours in a slab than members, so that all of a member's loads have one place along the depth.
            if steps <= tiles.slab and 0 < slices * steps <= 4 * tiles.group:
                yield Tile(across, down, slices, rows, vectors, slices * steps)
