#!/usr/bin/env bash
# Install this checkout into Windows' Python under Wine, and run the checks beside this file. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

INTEL=(intel-opencl-rt==2026.2.1 intel-cmplr-lib-rt==2026.2.1)
VERSION=3.12 # with 3.13, this set-up crashes in Wine 8
EXTRAS=cluster,codes,heic,models,video
PYTHON='C:\venv\Scripts\python.exe'
home=${XDG_CACHE_HOME:-$HOME/.cache}/clflow/windows
drive=$home/wine/drive_c

export WINEPREFIX=$home/wine WINEDEBUG=-all WINEPATH='C:\intel'
# Python's C library and Intel's loader take the place of Wine's. The last two would ask to download .NET and a browser.
export WINEDLLOVERRIDES='ucrtbase=n,b;opencl=n;mscoree=;mshtml='

say() { echo "dev: $*" >&2; }

# Under Wine, Python cannot start with a file as a standard stream, so all three are pipes.
windows() { : | wine "$@" 2>&1 | cat; }
windows_pip() { windows "$PYTHON" -m pip --isolated install --quiet --no-index --find-links 'C:\wheels' "$@"; }
download() { .venv/bin/python -m pip download --quiet --platform win_amd64 --python-version "$VERSION" --only-binary :all: "$@"; }

set_up_wine() {
  windows winecfg -v win10
  # Rust's standard library imports this one, which Wine 8 lacks.
  if [ ! -f "$drive/windows/system32/bcryptprimitives.dll" ]; then
    as /dev/null -o "$home/empty.o"
    objcopy --add-symbol empty=0 -O pe-x86-64 "$home/empty.o" "$home/empty.obj"
    lld-link /dll /noentry /machine:x64 "/out:$drive/windows/system32/bcryptprimitives.dll" \
      /export:ProcessPrng=advapi32.SystemFunction036 "$home/empty.obj"
  fi
}

set_up_python() {
  command -v micromamba >/dev/null || { say "please install micromamba, which fetches Windows' Python"; exit 1; }
  micromamba create --yes --quiet --prefix "$drive/python" --platform win-64 --channel conda-forge "python=$VERSION"
  # On Linux it puts a pip into lib, which Windows cannot tell from Lib. The virtual environment brings its own.
  rm -rf "$drive/python/lib"
  rm "$drive/python/DLLs/_wmi.pyd" # the platform module does without, and Wine's WMI fails it
  # As users have one. Its python.exe only starts the real one, which the editor's link must allow for.
  windows 'C:\python\python.exe' -m venv 'C:\venv'
}

set_up_driver() {
  download --dest "$home/intel" "${INTEL[@]}"
  for wheel in "$home"/intel/*.whl; do .venv/bin/python -m zipfile --extract "$wheel" "$home/intel"; done
  mkdir "$drive/intel"
  cp -r "$home"/intel/*.data/data/Library/bin/* "$drive/intel"
  rm -r "$home/intel"
  cp "$drive/intel/OpenCL.dll" "$drive/python"
  windows reg add 'HKLM\SOFTWARE\Khronos\OpenCL\Vendors' /v 'C:\intel\intelocl64.dll' /t REG_DWORD /d 0 /f >/dev/null
}

# pip judges a requirement's marker by the system that it runs on. So Linux's fetches, and Windows' chooses.
fetch_packages() {
  .venv/bin/python - >"$home/requirements.txt" <<'END'
import tomllib
with open("pyproject.toml", "rb") as file:
    project = tomllib.load(file)["project"]
wanted = project["dependencies"] + sum(project["optional-dependencies"].values(), [])
print("\n".join(each for each in wanted if "'linux'" not in each))
END
  # pyvips is published only as source. Built where there is no libvips, it is plain Python.
  PKG_CONFIG=false .venv/bin/python -m pip wheel --quiet --no-deps --wheel-dir "$drive/wheels" --constraint constraints.txt pyvips
  download --dest "$drive/wheels" --find-links "$drive/wheels" --constraint constraints.txt \
    --requirement "$home/requirements.txt" pytest colorama tzdata
}

# From a copy, since a build leaves files beside its sources.
install_checkout() {
  rm -rf "$home/source" "$drive"/wheels/clflow-*
  mkdir "$home/source"
  cp -r app dataflow devices ops workflows pyproject.toml README.md "$home/source"
  .venv/bin/python -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir "$drive/wheels" "$home/source"
  windows_pip --force-reinstall --no-deps clflow
  windows_pip "clflow[$EXTRAS]" pytest
}

stamp=$(cat pyproject.toml constraints.txt tests/windows/wine.sh | cksum)
if [ "$(cat "$home/stamp" 2>/dev/null)" != "$stamp" ]; then
  say "setting up Wine, Windows' Python and Intel's OpenCL runtime in $home"
  rm -rf "$home"
  mkdir -p "$home"
  set_up_wine
  set_up_python
  set_up_driver
  fetch_packages
  echo "$stamp" >"$home/stamp"
fi
install_checkout
WINEDLLOVERRIDES+=';explorer.exe=' # Wine's desktop would outlive the command that starts it, and keep its pipes open
windows "$PYTHON" -m pytest --noconftest -p no:cacheprovider -o 'testpaths=tests/windows/check_*.py tests/editor/test_engine.py' \
  -W 'ignore:Unknown config option' "$@"
