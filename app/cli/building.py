"""The build command."""

from collections.abc import Sequence
from pathlib import Path

from clflow.app.cli.arguments import assignments
from clflow.app.cli.terminal import console, counted, say, table
from clflow.dataflow.packing.building import build_bundle
from clflow.devices.memory import describe_size

_MOST_LISTED = 20


def build(
    file: str, out: Path, words: Sequence[str], devices: Sequence[str], precision: str | None, allow_code: bool
) -> None:
    given = assignments(words)
    built = build_bundle(file, out, given, devices, precision, allow_code)
    gathered = built.gathered
    screen = console(stderr=True)
    largest = sorted(built.sizes, key=built.sizes.__getitem__, reverse=True)[:_MOST_LISTED]
    rows = [(name, describe_size(built.sizes[name])) for name in sorted(largest)]
    if more := len(built.sizes) - len(rows):
        rows.append((f"and {counted(more, 'smaller file')}", ""))
    console().print(table(("Packed", "Size"), rows, numeric=("Size",)), "")
    if defaults := [name for name in given if name not in gathered.samples]:
        say(f"New defaults: {', '.join(defaults)}", on=screen)
    if samples := [name for name in given if name in gathered.samples]:
        say(f"Only a sample, and not packed: {', '.join(samples)}", on=screen)
    for name in gathered.needed:
        say(f"A run needs {name}=PATH, since the workflow's own is large, live or not there.", "yellow", screen)
    for device in built.devices:
        say(f"Compiled for {device} {device.full_name}; a run uses that with --allow-code.", on=screen)
    say(f"Wrote {out}: {describe_size(out.stat().st_size)}", "bold", screen)
