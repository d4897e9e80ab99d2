"""The edit command."""

import os
import sys
from pathlib import Path

from clflow.dataflow.loading import examples
from clflow.ops.errors import OpError
from clflow.ops.io.paths import require_file


def edit(file: str | None) -> None:
    if file and file.lower() not in examples():
        require_file(Path(file).absolute())
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise OpError("the editor needs a display, and there is none; run-workflow runs a workflow without one")
    from clflow.app.editor.views import window

    raise SystemExit(window.edit(file))
