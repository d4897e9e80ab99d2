"""Run the tests, the examples and the benchmark on the best GPU, and write what they print into one file."""

import argparse
import platform
import subprocess
import sys
import time
from pathlib import Path

from clflow.devices import DeviceError
from clflow.devices.discovery import select_device

ROOT = Path(__file__).parents[2]
_PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-rfEs", "--numprocesses=2"]
PARTS = {
    "devices": [str(Path(sys.executable).with_name("clflow")), "devices"],
    "tests": [*_PYTEST, "tests/devices", "tests/gpu", "tests/ops", "tests/dataflow"],
    "examples": [*_PYTEST, "tests/workflows"],
    "benchmark": ["./dev", "bench", "--device", "gpu"],
}


def write_report(path, device, parts):
    """Line by line, in case a driver takes the machine down. Returns the parts that failed."""
    commit = subprocess.run(["git", "describe", "--always", "--dirty"], cwd=ROOT, capture_output=True, text=True).stdout
    failed = []
    with path.open("w", buffering=1, encoding="utf-8") as report:

        def say(text):
            for stream in (report, sys.stdout):
                print(text.replace(str(ROOT), ".").replace(str(Path.home()), "~"), file=stream, flush=True)

        say(f"# clflow on {device.full_name}\n")
        say(f"- Driver {device._native.driver_version}; about {device._lanes:,} lanes; {', '.join(device.precisions)}")
        say(f"- {platform.platform()}, Python {platform.python_version()}, clflow {commit.strip()}")
        for name, command in parts.items():
            say(f"\n## {name}\n\n```")
            start = time.monotonic()
            output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "errors": "replace"}
            with subprocess.Popen(command, cwd=ROOT, **output) as process:
                for line in process.stdout:
                    say(line.rstrip())
            say(f"```\n\nExit status {process.returncode}, after {time.monotonic() - start:.0f} s.")
            if process.returncode:
                failed.append(name)
    return failed


def main():
    parser = argparse.ArgumentParser("./dev report", description=__doc__)
    parser.add_argument("--without", action="append", choices=PARTS, default=[], help="a part to leave out")
    left_out = parser.parse_args().without
    try:
        device = select_device("gpu")
    except DeviceError as error:
        sys.exit(f"dev: {error}")
    path = ROOT / "gpu-report.md"
    failed = write_report(path, device, {name: command for name, command in PARTS.items() if name not in left_out})
    print(f"\nThe report is {path}")
    sys.exit(f"These parts failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
