"""Which kernel family serves a device, and with which tiles."""

from clflow.dataflow.compiler.codegen import tuning
from clflow.dataflow.compiler.codegen.cpu.contraction import Blocks
from clflow.dataflow.compiler.codegen.cpu.family import CpuFamily
from clflow.dataflow.compiler.codegen.gpu.family import GpuFamily
from clflow.dataflow.compiler.codegen.gpu.tiles import UNIT_LANES, Tiles
from clflow.devices import Device

Family = CpuFamily | GpuFamily


def family_name(device: Device, forced: str | None = None) -> str:
    """`forced`, "cpu" or "gpu", lets tests run either family on any device."""
    return "cpu" if (forced or device.type) == "cpu" else "gpu"


def family_for(device: Device, forced: str | None = None) -> Family:
    name = family_name(device, forced)
    chosen = tuning.chosen(device, name)
    if name == "cpu":
        sizes = (chosen["band_kib"] << 10, chosen["block_kib"] << 10, chosen["items_per_core"] * device._cores)
        return CpuFamily(Blocks(device._verdict.vector_width, device._verdict.has_vnni, *sizes))
    maps, rows, tile = (min(chosen[f"{each}_group"], device._largest_group) for each in ("map", "row", "tile"))
    sizes = (chosen["rows"], chosen["columns"], chosen["slab"])
    limits = (device._local_bytes, device._registers, -(-device._lanes // UNIT_LANES))
    return GpuFamily(maps, rows, Tiles(tile, *sizes, *limits), are_aligned=device._has_own_memory)
