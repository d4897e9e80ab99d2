"""Read the usual forms of run-workflow without Typer, which takes as long to load as a small model takes to start.

Help, completion, mistakes and any other flag are left to it.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_VALUES = {"--out": "out", "--device": "device", "--precision": "precision", "--mode": "mode"}
_SWITCHES = {"--json": "as_json", "--resume": "resume", "--fail-fast": "fail_fast", "--allow-code": "allow_code"}
_SWITCHES["--watch"] = "watch"


def parsed(arguments: Sequence[str]) -> dict[str, Any] | None:
    """The keywords of `running.run`."""
    options: dict[str, Any] = {}
    words = []
    remaining = iter(arguments)
    for word in remaining:
        if word in _SWITCHES:
            options[_SWITCHES[word]] = True
        elif word in _VALUES and (value := next(remaining, "")):
            options[_VALUES[word]] = Path(value) if word == "--out" else value
        elif word.startswith("-"):
            return None
        else:
            words.append(word)
    if not words or "_RUN_WORKFLOW_COMPLETE" in os.environ:
        return None
    return {"file": words[0], "words": words[1:], **options}
