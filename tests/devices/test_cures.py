"""What `clflow devices` advises on each system."""

import os
import platform
from pathlib import Path

import pytest

from clflow.app.cli import listings
from tests.app.test_commands import command


def no_release():
    raise FileNotFoundError


@pytest.mark.parametrize(
    ("system", "release", "for_gpu", "for_cpu"),
    [
        ("Linux", lambda: {"ID": "debian"}, "apt install intel-opencl-icd", "apt install pocl-opencl-icd"),
        ("Linux", lambda: {"ID": "pop", "ID_LIKE": "ubuntu debian"}, "apt install intel", "apt install pocl"),
        ("Linux", lambda: {"ID": "fedora"}, "compute-runtime", "packages of PoCL"),
        ("Linux", no_release, "compute-runtime", "packages of PoCL"),
        ("Windows", no_release, "graphics driver", "Intel CPU Runtime"),
        ("Darwin", no_release, "macOS", "conda"),
    ],
)
def test_the_cure_is_for_this_system(system, release, for_gpu, for_cpu, cpu, monkeypatch, capsys):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "freedesktop_os_release", release)
    monkeypatch.setattr(listings, "list_devices", list)
    with pytest.raises(SystemExit):
        listings.show_devices(as_json=False)
    said = capsys.readouterr().err
    assert for_gpu in said and for_cpu in said and ("apt" in said) == ("apt" in for_cpu)

    monkeypatch.setattr(listings, "list_devices", lambda: [cpu])
    listings.show_devices(as_json=False)
    said = capsys.readouterr().out
    assert "No GPU was found" in said and for_gpu in said and for_cpu not in said


def test_a_system_with_no_opencl_library_gets_the_cure_and_no_traceback():
    """pyopencl's extension then fails to load, as on a Windows with no driver."""
    Path("pyopencl").mkdir()
    Path("pyopencl/__init__.py").write_text("from pyopencl import _cl")
    Path("pyopencl/_cl.so").write_text("")
    for words in (["clflow", "devices"], ["run-workflow", "edges"]):
        said = command(*words, status=1, env=os.environ | {"PYTHONPATH": str(Path.cwd())}).stderr
        assert said.startswith("OpenCL is not installed") and "For the CPU" in said
