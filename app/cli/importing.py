"""The import command."""

from pathlib import Path

from clflow.app.cli.terminal import counted, say
from clflow.dataflow.drafts import write_whole
from clflow.dataflow.loading import load_graph
from clflow.dataflow.workflow.reader import MOST_BYTES
from clflow.dataflow.workflow.writer import write_workflow
from clflow.devices.memory import describe_size
from clflow.ops.errors import OpError
from clflow.ops.io.tensors import save_bundle


def import_(model: str, out: Path, force: bool) -> None:
    if not model.lower().endswith(".onnx"):
        raise OpError(f'"{model}" is not a model, which ends in .onnx')
    if out.suffix.lower() not in (".yaml", ".yml"):
        raise OpError(f'"{out}" is the workflow to write, which ends in .yaml')
    weights = out.with_suffix(".weights.npz")
    written = write_workflow(load_graph(model), weights.name)
    text = written.text.encode()
    if len(text) > MOST_BYTES:
        raise OpError(f"the workflow would be over the limit of {MOST_BYTES >> 20} MiB")
    for path in (out, weights) if written.weights else (out,):
        if path.exists() and not force:
            raise OpError(f"{path} exists; choose another name, or replace it with --force")
    if written.weights:
        write_whole(weights, lambda draft: save_bundle(written.weights, draft))
    write_whole(out, lambda draft: draft.write_bytes(text))
    for old, new in written.renamed.items():
        say(f'The model\'s "{old}" is now {new}')
    say(f"Wrote {out}: {counted(written.nodes, 'node')}")
    if written.weights:
        say(f"Wrote {weights}: {counted(len(written.weights), 'tensor')}, {describe_size(weights.stat().st_size)}")
