"""Build kernels with the GPU vendors' compilers, and say what each one needs of the hardware."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from tests.drivers.install import MissingDriverError, library


@dataclass(frozen=True)
class Needs:
    """`stack` is the bytes of memory that a work-item takes for its arrays and for registers that are spilled."""

    stack: int
    registers: int = 0
    simd: int = 0


def _found(tool):
    try:
        return library(tool)
    except MissingDriverError as error:
        pytest.skip(f"needs {tool}: {error}")


def _program(sources):
    """One file of them all, whose kernels are k0, k1 and so on."""
    (prelude,) = {source.prelude for source in sources}
    texts = (source.text.replace("KERNEL", f"k{number}") for number, source in enumerate(sources))
    Path("all.cl").write_text(prelude + "".join(texts), "utf-8")
    return "all.cl"


def _run(*command, **environment):
    ended = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=os.environ | environment)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout + ended.stderr


def _clang(sources, built_ins, *options):
    clang = shutil.which("clang-19") or pytest.skip("needs clang-19")
    linked = ("-Xclang", "-mlink-builtin-bitcode", "-Xclang", _found("libclc").with_name(built_ins))
    return _run(clang, "-x", "cl", "-cl-std=CL1.2", "-O3", "-S", "-o", "all.s", *linked, *options, _program(sources))


def nvidia(sources):
    """LLVM's PTX, and then NVIDIA's own assembler, which gives out the registers."""
    assembler = _found("ptxas")
    _clang(sources, "nvptx64--nvidiacl.bc", "-target", "nvptx64-nvidia-nvcl", "-march=sm_80")
    log = _run(assembler, "-v", "-arch=sm_86", "all.s", "-o", "all.cubin")
    found = re.findall(r"properties for k(\d+)\n\s*(\d+) bytes stack frame.*\n.*Used (\d+) registers", log)
    return _in_order({number: Needs(int(stack), int(registers)) for number, stack, registers in found}, sources)


def amd(sources):
    """LLVM, as in AMD's own drivers."""
    target = ("-target", "amdgcn-mesa-mesa3d", "-mcpu=gfx1030", "-nogpulib", "-Rpass-analysis=kernel-resource-usage")
    log = _clang(sources, "gfx1030-amdgcn-mesa-mesa3d.bc", *target)
    found = re.findall(r"Name: k(\d+) .*? VGPRs: (\d+).*?ScratchSize \[bytes/lane\]: (\d+)", log, re.DOTALL)
    return _in_order({number: Needs(int(stack), int(registers)) for number, registers, stack in found}, sources)


def intel(sources):
    """The compiler of Intel's driver, for an Iris Xe."""
    ocloc = _found("ocloc")
    libraries = os.pathsep.join({str(each.parent) for each in ocloc.parents[1].rglob("lib*.so*")})
    options = ("-device", "tgllp", "--format", "zebin", "-output", "all", "-output_no_suffix")
    _run(ocloc, "compile", "-file", _program(sources), *options, LD_LIBRARY_PATH=libraries)
    binary = next(path for path in (Path("all.bin"), Path("all")) if path.exists()).read_bytes()  # by its version
    kernels = yaml.safe_load(re.search(rb"\nkernels:\n(?: .*\n)+", binary)[0])["kernels"]
    found = {
        each["name"][1:]: Needs(
            stack=sum(buffer["size"] for buffer in each.get("per_thread_memory_buffers", ())),
            simd=each["execution_env"]["simd_size"],
        )
        for each in kernels
    }
    return _in_order(found, sources)


def _in_order(found, sources):
    return [found[str(number)] for number in range(len(sources))]
