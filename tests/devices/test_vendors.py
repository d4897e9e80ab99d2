"""Devices that are not to hand, as their drivers describe them."""

from types import SimpleNamespace

import pyopencl as cl
import pytest

from clflow.devices import description, discovery, driver
from clflow.devices.description import Description


def native(name, vendor, units, extensions="", platform="OpenCL", **facts):
    usual = {
        "type": cl.device_type.GPU,
        "version": "OpenCL 3.0",
        "host_unified_memory": False,
        "global_mem_size": 1 << 32,
        "local_mem_size": 1 << 15,
        "max_work_group_size": 256,
        "max_work_item_sizes": [256] * 3,
        "native_vector_width_float": 1,
    }
    named = {"name": name, "vendor": vendor, "extensions": extensions, "platform": SimpleNamespace(name=platform)}
    return SimpleNamespace(max_compute_units=units, **named, **usual | facts)


def nvidia(name, units, major, minor):
    capability = {"compute_capability_major_nv": major, "compute_capability_minor_nv": minor}
    return native(name, "NVIDIA Corporation", units, "cl_nv_device_attribute_query", **capability)


def processor(platform):
    facts = {"type": cl.device_type.CPU, "host_unified_memory": True, "native_vector_width_float": 8}
    return native("Core i7", "GenuineIntel", 8, platform=platform, **facts)


AMD, INTEL = "Advanced Micro Devices, Inc.", "Intel(R) Corporation"
RTX_3060 = nvidia("NVIDIA GeForce RTX 3060", 28, 8, 6)
ARC_A380 = native("Intel(R) Arc(TM) A380 Graphics", INTEL, 128)
RX_6800 = native("gfx1030", AMD, 30, "cl_amd_device_attribute_query", board_name_amd="AMD Radeon RX 6800")


@pytest.fixture
def described(monkeypatch):
    def described(*natives):
        listed = {(each.name, each.platform.name): each for each in natives}
        monkeypatch.setattr(description, "native_devices", lambda: listed)
        return [Description(identity) for identity in listed]

    return described


@pytest.mark.parametrize(
    ("card", "shaders"),
    [
        (RTX_3060, 3584),
        (nvidia("NVIDIA GeForce RTX 4090", 128, 8, 9), 16384),
        (nvidia("Tesla T4", 40, 7, 5), 2560),
        (nvidia("NVIDIA A100", 108, 8, 0), 6912),
        (RX_6800, 3840),
        (native("gfx906:sramecc+:xnack-", AMD, 60), 3840),
        (native("AMD Radeon RX 6800 (radeonsi, navi21)", "AMD", 60), 3840),
        (ARC_A380, 1024),
        (native("Intel(R) Arc(TM) B580 Graphics", INTEL, 160, "cl_intel_subgroup_2d_block_io"), 2560),
        (native("Apple M2", "Apple", 10), 1280),
        (native("QUALCOMM Adreno(TM) 740", "QUALCOMM", 6), 1536),
        (native("Mali-G610 r0p0", "ARM", 4), 256),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
def test_lanes_are_the_shaders_of_the_data_sheet(described, card, shaders):
    assert described(card)[0]._lanes == shaders


def test_cards_are_ranked_by_lanes_and_not_by_what_their_vendors_call_a_unit(described):
    assert [str(each) for each in described(ARC_A380, RTX_3060, RX_6800)] == ["gpu:2", "gpu:1", "gpu:0"]


@pytest.mark.parametrize("board", ["AMD Radeon RX 6800", ""])
@pytest.mark.parametrize("wish", ["radeon", "amd", "gfx1030", "gfx1030 (ROCm 3.6)"])
def test_a_card_that_rocm_names_by_its_instruction_set_is_found_by_its_make(wish, board, monkeypatch):
    cards = [native("gfx1030", AMD, 30, RX_6800.extensions, board_name_amd=board, driver_version="3.6")]
    monkeypatch.setattr(cl, "get_platforms", lambda: [SimpleNamespace(name="ROCm", get_devices=lambda: cards)])
    listed = driver.native_devices.__wrapped__()
    monkeypatch.setattr(description, "native_devices", lambda: listed)
    monkeypatch.setattr(discovery, "_devices", lambda: list(map(Description, listed)))
    assert [each._native for each in discovery.matching_devices(wish)] == cards


def test_pocl_comes_before_intels_runtime(described):
    intel, pocl = described(processor("Intel(R) OpenCL"), processor("Portable Computing Language"))
    assert (str(pocl), str(intel), pocl._lanes) == ("cpu:0", "cpu:1", 64)
