"""Find out whether a device works by launching a fresh kernel on it in another process.

A broken driver does not raise: PoCL without a linker builds a program and then aborts at its launch.
"""

import hashlib
import json
import platform
import re
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from clflow.devices import kits
from clflow.devices.addresses import library_of, system_address, walker_text, with_addresses
from clflow.devices.building import Builder
from clflow.devices.cures import cures
from clflow.devices.description import Description
from clflow.devices.driver import CACHE, cl, is_pocl, lacks_the_cpu, native_devices
from clflow.devices.kernel_objects import launch_once
from clflow.devices.replacing import replace_file

_IN_KIT = "verdict.json"
_SECONDS = 120
_TURNS = 70_000  # llvmpipe leaves a loop after 65,535
_CUT_SHORT = "it stops long loops early, which gives wrong results with no error; use another device"
_CLOCK_SECONDS = 0.02

# It answers the width that the compiler targets, which is less than the CPU's if the CPU is newer than it.
_PROBE = """
kernel void probe(global int *answer) {
    answer[0] = TOKEN;
#if defined(__AVX512F__)
    answer[1] = 16;
#elif defined(__AVX__)
    answer[1] = 8;
#else
    answer[1] = 4;
#endif
}
"""
_WIDE_PROBE = """
__attribute__((noinline, target("avx512f"), min_vector_width(512))) void add(global int *answer) {
    *(global int16 *)answer += (int16)(TOKEN, 16, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1);
}
kernel void probe(global int *answer) { add(answer); }
"""
_VNNI_PROBE = """
typedef int Ints __attribute__((vector_size(64)));
__attribute__((noinline, target("avx512vnni"), min_vector_width(512))) void add(global int *answer) {
    Ints zeros = *(global Ints *)answer;
    answer[0] = __builtin_ia32_vpdpbusd512(zeros + (TOKEN - 6), zeros + 2, zeros + 3)[0], answer[1] = 16;
}
kernel void probe(global int *answer) { add(answer); }
"""
_LOOP_PROBE = """
kernel void probe(global uint *answer) {
    uint power = 1;
    for (uint turn = answer[0]; turn; turn--) power *= 3;
    answer[0] = power;
}
"""
_ITEMS_PROBE = "ITEMS(count, POINTER(global int *, 0)[ID0] += NUMBER(int, 1))"


@dataclass(frozen=True)
class Verdict:
    """Why a device is unusable (None if it works), and how many floats one of its vector registers holds.

    It runs `sequences` if one of its kernels can call the functions of another program, on the host's memory.
    One that `has_vnni` has AVX-512's instruction for products of bytes. One that `has_clock` times its commands
    truly. One that `needs_binaries` has a driver that keeps no built program itself, and can load those that we keep.
    """

    reason: str | None
    vector_width: int = 4
    sequences: bool = False
    has_vnni: bool = False
    has_clock: bool = True
    needs_binaries: bool = False


def verdict(name: str, engine: str, *, afresh: bool = False) -> Verdict:
    """The remembered verdict on a device, or a new one."""
    record = _record(name, engine)
    if not afresh and (known := _read(record)):
        return known
    result = _test_in_subprocess(name, engine)
    with suppress(OSError):
        record.write_text(json.dumps(asdict(result)))
    return result


def borrowed_verdict(device: Description) -> Verdict | None:
    """A kit's, for a device that has none of its own. It holds for what is loaded, and not for what is compiled."""
    found = (_read(kit / _IN_KIT) for kit in kits.trusted_for(device))
    borrowed = next(filter(None, found), None)
    if borrowed is None or _read(_record(device.name, device.engine)):
        return None
    # PoCL links a loaded kernel again for another size of work-group.
    return None if is_pocl(device._native) and not shutil.which("ld") else borrowed


def add_to_kit(kit: Path, known: Verdict) -> None:
    replace_file(kit / _IN_KIT, json.dumps(asdict(known)).encode())


def _record(name: str, engine: str) -> Path:
    native = native_devices()[name, engine]
    machine = (platform.node(), native.version, native.native_vector_width_float, shutil.which("ld"))
    probes = (with_addresses(_ITEMS_PROBE, ["count"]), _VNNI_PROBE, _LOOP_PROBE)
    circumstances = (name, engine, machine, sys.prefix, probes)
    return CACHE / f"selftest-{hashlib.sha256(repr(circumstances).encode()).hexdigest()[:16]}.json"


def _read(record: Path) -> Verdict | None:
    with suppress(OSError, ValueError, TypeError):
        if (known := Verdict(**json.loads(record.read_bytes()))).vector_width in (4, 8, 16):
            return known
    return None


def _test_in_subprocess(name: str, engine: str) -> Verdict:
    command = [sys.executable, "-P", "-c", f"import {__name__} as test; test.probe({name!r}, {engine!r})"]
    try:
        ended = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        return Verdict(f"a test kernel did not finish in {_SECONDS} s; {cures().update}")
    if widths := re.findall(r"^width (\d+)$", ended.stdout, re.MULTILINE):
        works = ended.stdout.splitlines()
        return Verdict(
            _CUT_SHORT if "cut short" in works else None,
            int(widths[-1]),
            sequences="sequences" in works,
            has_vnni="vnni" in works,
            has_clock="clock" in works,
            needs_binaries="binaries" in works,
        )
    said = ended.stderr.strip().splitlines() or [f"exit status {ended.returncode}"]
    last_words = ([line for line in said if "error" in line.lower()] or said)[-1]
    return Verdict(f"a test kernel failed ({last_words}); {_cure(name, engine)}")


def _cure(name: str, engine: str) -> str:
    native = native_devices()[name, engine]
    if not is_pocl(native):
        return cures().update
    if lacks_the_cpu(native):
        return f"this PoCL does not know the CPU, so {cures().cpu}"
    return f"PoCL needs a linker and the C library's link files, so {cures().linker}"


def probe(name: str, engine: str) -> None:
    """Run in the child: write each thing that works. Dying at one leaves those before it."""
    device = Description((name, engine))
    native = device._native
    builder = Builder(device, cl.Context([native]))
    width = _launch(builder, _PROBE)
    if _keeps_time(builder.context):
        _report("clock")
    if not is_pocl(native):
        if device.type == "cpu" and width == 4 and native.native_vector_width_float >= 8:
            _report("width 8")  # Intel's runtime compiles for the CPU, but defines none of its macros
        _run_loop(builder)
    if width == 8 and native.native_vector_width_float == 16:
        _launch(builder, _WIDE_PROBE)
    if is_pocl(native) and device.type == "cpu" and (sys.platform, sys.byteorder) == ("linux", "little"):
        _run_sequence(builder)
        if native.native_vector_width_float == 16 and "avx512_vnni" in Path("/proc/cpuinfo").read_text():
            _launch(builder, _VNNI_PROBE)
            _report("vnni")


def _report(finding: str) -> None:
    sys.stdout.write(f"\n{finding}\n")
    sys.stdout.flush()


def _keeps_time(context: cl.Context) -> bool:
    """Whether the time between two commands lies between the least and the most that the host's clock allows."""
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)

    def sample() -> tuple[float, float, float]:
        before = time.perf_counter()
        marker = cl.enqueue_marker(queue)
        marker.wait()
        return before, marker.profile.end * 1e-9, time.perf_counter()

    try:
        first_before, first, first_after = sample()
        time.sleep(_CLOCK_SECONDS)
        second_before, second, second_after = sample()
    except cl.Error:
        return False
    return 0.9 * (second_before - first_after) < second - first < 1.1 * (second_after - first_before)


def _run_loop(builder: Builder) -> None:
    """Then run it again from its binary, unless the driver is sure to have a cache of its own."""
    program = builder.own(_LOOP_PROBE)
    expected = pow(3, _TURNS, 1 << 32)
    if _answer(program, builder.context, _TURNS)[0] != expected:
        _report("cut short")
    elif builder.device.type != "simulator" and not builder.device.engine.startswith("NVIDIA"):
        with suppress(cl.Error):
            loaded = builder.from_binary(builder.binary_of(program))
            if _answer(loaded, builder.context, _TURNS)[0] == expected:
                _report("binaries")


def _run_sequence(builder: Builder) -> None:
    native = builder.device._native
    queue = cl.CommandQueue(builder.context)
    program = builder.own(with_addresses(_ITEMS_PROBE, ["count"]))
    counts = np.zeros(1000, np.int32)
    step = [*library_of(program, native, 1).addresses, 8, 1, counts.size, 1, 1, counts.ctypes.data, 3]
    table = np.array([*[0] * 32, 35 + 2 * len(step), 2, system_address("usleep"), *step, *step], np.int64)
    launch_once(queue, builder.own(walker_text()), "walker", np.int64(table.ctypes.data), 2).wait()
    if (counts == 6).all():
        _report("sequences")


def _launch(builder: Builder, source: str) -> int:
    token = secrets.randbits(31)  # keeps the driver's cache from answering
    answer = _answer(builder.own(source.replace("TOKEN", str(token))), builder.context)
    if answer[0] != token:
        sys.exit("it computed a wrong answer")
    _report(f"width {answer[1]}")
    return int(answer[1])


def _answer(program: cl.Program, context: cl.Context, first: int = 0) -> NDArray[np.uint32]:
    queue = cl.CommandQueue(context)
    answer = np.zeros(16, np.uint32)
    answer[0] = first
    buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=answer)
    launch_once(queue, program, "probe", buffer)
    cl.enqueue_copy(queue, answer, buffer)
    return answer
