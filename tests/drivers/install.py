"""Unpack two more OpenCL drivers, and the GPU vendors' compilers, into the user's cache, where only tests see them.

`python -m tests.drivers.install` fetches those that are missing. One that cannot be had leaves the reason instead.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import platformdirs

FOLDER = platformdirs.user_cache_path("clflow") / "test-drivers"
_INTEL = "2026.2.1"
_PTXAS = "12.9.86"
_AS_ROOT = ["sudo"] if os.geteuid() else []
_LIBRARIES = {
    "intel": "libintelocl.so",
    "rusticl": "libRusticlOpenCL.so.1",
    "ocloc": "bin/ocloc",
    "libclc": "nvptx64--nvidiacl.bc",
    "ptxas": "bin/ptxas",
}


class MissingDriverError(Exception):
    """It says why."""


def _home(driver):
    """Debian's files fit only the release that they are from."""
    if version := {"intel": _INTEL, "ptxas": _PTXAS}.get(driver):
        return FOLDER / f"{driver}-{version}"
    return FOLDER / f"{driver}-{platform.machine()}-{'-'.join(platform.libc_ver())}"


def library(driver):
    home = _home(driver)
    if found := next(home.rglob(_LIBRARIES[driver]), None):
        return found
    reason = home.with_name(f"{home.name}.failed")
    raise MissingDriverError(reason.read_text() if reason.exists() else "./dev test installs it")


def _run(*command, **options):
    ended = subprocess.run(command, capture_output=True, text=True, **options)
    if ended.returncode:
        last_words = ended.stderr.strip().rpartition("\n")[2]
        raise MissingDriverError(f"{' '.join(map(str, command[:4]))} failed: {last_words}")
    return ended.stdout


def _unpack_wheels(folder, *wheels):
    options = ["--no-cache-dir", "--ignore-installed", "--only-binary", ":all:", "--prefix", folder]
    _run(sys.executable, "-m", "pip", "install", *options, *wheels)


def _unpack_package(folder, name):
    """With what the system lacks of its dependencies.

    Installing a driver would give it to every program, and one libclc would remove any other, with what needs that.
    """
    subprocess.run([*_AS_ROOT, "apt-get", "update", "-qq"], capture_output=True)  # one stale source need not stop it
    planned = _run("apt-get", "install", "--simulate", "--no-install-recommends", name)
    _run("apt-get", "download", *{name, *re.findall(r"^Inst (\S+) \(", planned, re.MULTILINE)}, cwd=folder)
    for package in list(folder.glob("*.deb")):
        _run("dpkg-deb", "--extract", package, folder)
        package.unlink()


def _unpack_rusticl(folder):
    _unpack_package(folder, "mesa-opencl-icd")
    found = next(folder.rglob(_LIBRARIES["rusticl"]), None)
    if found is None:
        raise MissingDriverError("this release's mesa-opencl-icd has no rusticl")
    found.with_name("vendors").mkdir()
    (found.with_name("vendors") / "rusticl.icd").write_text(f"{_home('rusticl') / found.relative_to(folder)}\n")
    # It looks for its built-in functions at a fixed path.
    for built_ins in folder.glob("usr/lib/clc/spirv64-*.spv"):
        if not (wanted := "/" / built_ins.relative_to(folder)).exists():
            _run(*_AS_ROOT, "install", "-D", "--mode=644", built_ins, wanted)


def install(driver, unpack):
    home = _home(driver)
    if home.exists():
        return
    sys.stderr.write(f"dev: installing {driver}, for the tests, into {home}\n")
    FOLDER.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=FOLDER))
    try:
        unpack(draft)
        draft.rename(home)
    except (MissingDriverError, OSError) as error:
        home.with_name(f"{home.name}.failed").write_text(str(error))
        sys.stderr.write(f"dev: its tests will be skipped: {error}\n")
    finally:
        shutil.rmtree(draft, ignore_errors=True)


if __name__ == "__main__":
    runtime = (f"intel-opencl-rt=={_INTEL}", f"intel-cmplr-lib-rt=={_INTEL}")
    install("intel", lambda folder: _unpack_wheels(folder, *runtime))
    install("ptxas", lambda folder: _unpack_wheels(folder, f"nvidia-cuda-nvcc-cu12=={_PTXAS}"))
    install("ocloc", lambda folder: _unpack_package(folder, "intel-opencl-icd"))
    install("libclc", lambda folder: _unpack_package(folder, "libclc-19"))
    install("rusticl", _unpack_rusticl)
