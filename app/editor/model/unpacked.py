"""Take a bundle's files along when its workflow is saved."""

import filecmp
import os
import shutil
from functools import partial
from pathlib import Path

from clflow.app.editor.core import OpError, write_whole


def copy_beside(unpacked: Path, saved: Path) -> None:
    """Each keeps its place from the workflow, so no path changes. None replaces a file of the user's."""
    folder = unpacked.parent
    files = [x for x in sorted(folder.rglob("*")) if x.is_file() and x != unpacked and "__pycache__" not in x.parts]
    copies = {saved.parent / file.relative_to(folder): file for file in files}
    for copy, file in copies.items():
        differs = os.path.lexists(copy) and not (copy.is_file() and filecmp.cmp(copy, file, shallow=False))
        if differs or copy == saved:
            name = copy.relative_to(saved.parent)
            raise OpError(f"Not saved: the bundle's {name} would replace another file. Choose another folder.")
    for copy, file in copies.items():
        if not copy.exists():
            write_whole(copy, partial(shutil.copyfile, file))
