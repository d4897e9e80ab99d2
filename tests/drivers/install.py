"""Unpack two more OpenCL drivers into the user's cache, where only the tests of this folder see them.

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
_MESA = "mesa-opencl-icd"
_AS_ROOT = ["sudo"] if os.geteuid() else []
_LIBRARIES = {"intel": "libintelocl.so", "rusticl": "libRusticlOpenCL.so.1"}


class MissingDriverError(Exception):
    """It says why."""


def _home(driver):
    """Mesa's files fit only the release that they are from."""
    if driver == "intel":
        return FOLDER / f"intel-{_INTEL}"
    return FOLDER / f"rusticl-{platform.machine()}-{'-'.join(platform.libc_ver())}"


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


def _unpack_intel(folder):
    wheels = [f"intel-opencl-rt=={_INTEL}", f"intel-cmplr-lib-rt=={_INTEL}"]
    options = ["--no-cache-dir", "--ignore-installed", "--only-binary", ":all:", "--prefix", folder]
    _run(sys.executable, "-m", "pip", "install", *options, *wheels)


def _unpack_rusticl(folder):
    """With what the system lacks of its dependencies.

    Installing it would give its drivers to every program, and its libclc would remove that of any other clang.
    """
    subprocess.run([*_AS_ROOT, "apt-get", "update", "-qq"], capture_output=True)  # one stale source need not stop it
    planned = _run("apt-get", "install", "--simulate", "--no-install-recommends", _MESA)
    _run("apt-get", "download", *{_MESA, *re.findall(r"^Inst (\S+) \(", planned, re.MULTILINE)}, cwd=folder)
    for package in list(folder.glob("*.deb")):
        _run("dpkg-deb", "--extract", package, folder)
        package.unlink()
    found = next(folder.rglob(_LIBRARIES["rusticl"]), None)
    if found is None:
        raise MissingDriverError(f"this release's {_MESA} has no rusticl")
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
    sys.stderr.write(f"dev: installing the {driver} OpenCL driver into {home}\n")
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
    install("intel", _unpack_intel)
    install("rusticl", _unpack_rusticl)
