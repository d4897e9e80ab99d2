"""Make a workflow's names out of those that exporters give a model's nodes and tensors."""

import itertools
import re
from collections import Counter

from clflow.dataflow.workflow.graph import Graph, Node

_LAYERS = ("conv", "conv_transpose", "gemm", "relu", "batch_normalization")  # their scope's name says as much


class Names:
    """Hands out each name once."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._repeats = Counter[str]()

    def take(self, wish: str) -> str:
        name = wish
        while name in self._taken:
            self._repeats[wish] += 1
            name = f"{wish}_{self._repeats[wish] + 1}"
        self._taken.add(name)
        return name


def identifier(text: str, otherwise: str) -> str:
    """The text itself if it can be a name, or else its letters and digits."""
    name = "_".join(re.findall("[A-Za-z0-9]+", text))
    if text.isidentifier() or name.isidentifier():
        return text if text.isidentifier() else name
    return f"_{name}" if re.search("[A-Za-z]", name) else f"{otherwise}_{name}".rstrip("_")


def tidy(text: str, otherwise: str) -> str:
    """/layer1/layer1.0/conv1 becomes layer1_0_conv1."""
    parts = [part for part in re.split("/|::", text) if part]
    parts = [part for part, following in itertools.pairwise([*parts, ""]) if not following.startswith(f"{part}.")]
    return identifier("/".join(parts).lower().replace("_", " "), otherwise)


def node_name(node: Node) -> str:
    body = node.ports.get("body") if node.op.name == "flow.Subflow" else None
    kind = _snake(body.name if isinstance(body, Graph) else node.op.name)
    *scopes, last = filter(None, node.name.split("/")) if node.name.strip("/") else [""]
    # Exporters end a name with the op and a counter, which say nothing that the node does not.
    bare = re.sub(r"^(node|p2o|onnx)[._:]+|[._]*\d+_*$", "", last)
    if bare.lower().replace("_", "") in ("", kind.replace("_", "")):
        last = "" if scopes and kind in _LAYERS else kind
    return tidy("/".join([*scopes, last.removeprefix("node_")]), identifier(kind, "node"))


def weight_name(label: str, use: str) -> str:
    """Its name in the model, with dots between the words; or its use, where an exporter made that name up."""
    made_up = not re.search("[A-Za-z]", label) or re.match(r"onnx::|val_\d|/", label)
    return ".".join(re.findall("[A-Za-z0-9_]+", use if made_up else label)) or "tensor"


def _snake(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name.rpartition(".")[2].replace("MatMul", "Matmul")).lower()
