"""Make a workflow to edit of a model or a bundle, in a folder of its own."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from clflow.app.editor.core import (
    BUNDLE_SUFFIX,
    MOST_BYTES,
    EditError,
    OpError,
    PathRead,
    Problems,
    Tree,
    load_graph,
    paths_read,
    require_file,
    require_inside_bundle,
    save_bundle,
    text_of,
    unpack_files,
    write_workflow,
)
from clflow.app.editor.engine.answers import Imported
from clflow.app.editor.engine.requests import UNPACKED, Import


def import_file(request: Import) -> Imported:
    request.folder.mkdir(parents=True, exist_ok=True)
    if request.file.suffix.lower() != BUNDLE_SUFFIX:
        return _import_model(request.file, request.folder)
    folder = Path(tempfile.mkdtemp(prefix=UNPACKED, dir=request.folder))
    try:
        workflow = folder / unpack_files(request.file, folder).workflow
        if workflow.suffix.lower() != ".onnx":
            return Imported(_self_contained(workflow, request.file), workflow, None)
        imported = replace(_import_model(workflow, request.folder), model=None)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    shutil.rmtree(folder, ignore_errors=True)
    return imported


def _import_model(model: Path, imports: Path) -> Imported:
    graph = load_graph(str(model))
    place = Path(tempfile.mkdtemp(dir=imports), model.with_suffix(".yaml").name)
    weights = place.with_suffix(".weights.npz")
    written = write_workflow(graph, weights.name)
    if written.weights:
        save_bundle(written.weights, weights)
    return Imported(written.text, place, model)


def _self_contained(workflow: Path, bundle: Path) -> str:
    """Its text, unless a path in it leaves the bundle. Once it is open, its user may give it any path."""
    trees = {workflow: _tree(workflow)}

    def open_body(read: PathRead) -> tuple[Path, dict[str, Any]] | None:
        require_inside_bundle(read.written.text)
        file = read.file.parent / read.written.text
        if file.suffix.lower() == ".onnx":
            return None
        if file not in trees:
            trees[file] = _tree(file)
        return file, trees[file].data

    problems = Problems()
    for read in paths_read(workflow, trees[workflow].data, open_body):
        with problems.at(bundle, node=read.owner):
            require_inside_bundle(read.written.text)
    problems.refuse()
    return trees[workflow].text


def _tree(file: Path) -> Tree:
    if require_file(file).stat().st_size > MOST_BYTES:
        raise OpError(f"{file.name} is over the limit of {MOST_BYTES >> 20} MiB for a workflow")
    try:
        return Tree(text_of(file.read_bytes()))
    except (EditError, UnicodeError):
        raise OpError(f"the bundle's {file.name} is not a workflow") from None
