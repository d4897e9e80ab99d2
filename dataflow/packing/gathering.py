"""Collect what a workflow reads, and rewrite it to read that from one folder, with the values given as its defaults."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from modulefinder import ModuleFinder
from pathlib import Path
from typing import Any

from clflow.dataflow.errors import Problems
from clflow.dataflow.loading import read_graph, runnable
from clflow.dataflow.packing.layout import Layout, settled
from clflow.dataflow.packing.sources import main_sources, packed_sample
from clflow.dataflow.workflow.entries import entries, entry, key_in, text_of
from clflow.dataflow.workflow.graph import Graph
from clflow.dataflow.workflow.inputs import INPUT_TYPES, Typed, locate, resolve_inputs
from clflow.dataflow.workflow.naming import Names
from clflow.dataflow.workflow.reads import PathRead, Section, Written, paths_read
from clflow.dataflow.workflow.spelling import after_key
from clflow.dataflow.workflow.splicing import EditError, Tree, copied, same
from clflow.ops.errors import OpError, without_passwords
from clflow.ops.io import tensors
from clflow.ops.io.paths import files_under, is_address

_COMMENT = re.compile(r"(?<!\S)#.*")


@dataclass
class Gathered:
    """`files` has the original of each name in the bundle, and `texts` the workflows that take their place.

    `samples` are the sources that are not packed, by input, and `needed` the inputs that lost their default to that.
    """

    workflow: str
    files: dict[str, Path]
    texts: dict[str, str] = field(default_factory=dict)
    defaults: dict[str, str] = field(default_factory=dict)  # of a model
    samples: dict[str, str] = field(default_factory=dict)
    needed: list[str] = field(default_factory=list)


def gather(graph: Graph, given: Mapping[str, str], precision: str | None, allow_code: bool) -> Gathered:
    values = resolve_inputs(graph, given, partial=True)
    if graph.is_model:
        return _gather_model(graph, given)
    main = main_sources(graph, values)
    draft = _Documents(graph, allow_code)
    draft.set_defaults(given, values)
    readers = draft.readers()
    samples = {}
    for name, text in given.items():
        reads = readers.get(draft.default_of(name), ())
        if _only_sources(reads, main, graph) or (graph.inputs[name].type == "path" and is_address(text)):
            samples[name] = text

    # Again, now that it is known which inputs keep their own default.
    documents = _Documents(graph, allow_code)
    documents.set_defaults({name: text for name, text in given.items() if name not in samples}, values)
    layout = Layout(graph.file)
    gathered = Gathered(layout.add_workflow(graph.file), layout.files, samples=samples)
    problems = Problems()
    nodes = {node.name: node for node in graph.nodes}
    for written, reads in documents.readers().items():
        first = reads[0]
        with problems.at(first.file, node=first.owner):
            if not _only_sources(reads, main, graph):
                written.replace(documents.packed(reads, layout))
            elif sample := packed_sample(written.text, nodes[first.owner], graph, values, layout):
                written.replace(sample)
            else:
                documents.leave_out(first, gathered)
    problems.refuse()
    for file, (tree, data) in documents.opened.items():
        _drop_addresses(data)
        if precision:
            _set_precision(data, precision, is_top=data is documents.top)
        gathered.texts[layout.add_workflow(file)] = _text(tree, data)
    return gathered


def _only_sources(reads: Sequence[PathRead], main: set[str], graph: Graph) -> bool:
    return bool(reads) and all(
        x.file == graph.file and x.op and x.op.role == "source" and x.owner in main for x in reads
    )


def _gather_model(graph: Graph, given: Mapping[str, str]) -> Gathered:
    layout = Layout(graph.file)
    gathered = Gathered(layout.add(graph.file, graph.files), layout.files)
    earlier = graph.bundle.manifest.defaults if graph.bundle else {}
    for name, text in {**earlier, **{name: Typed.here(text) for name, text in given.items()}}.items():
        is_file = text.lower().endswith(tensors.SUFFIXES)
        gathered.defaults[name] = layout.add(locate(text, graph.file)) if is_file else str(text)
    return gathered


class _Documents:
    """A workflow's file and those of its bodies. `opened` has each one's text, and a copy of its data to change."""

    def __init__(self, graph: Graph, allow_code: bool):
        self._graph, self._allow_code = graph, allow_code
        self.opened: dict[Path, tuple[Tree, Section]] = {}
        self.top = self._open(graph.file)

    def _open(self, file: Path) -> Section:
        if settled(file) not in self.opened:
            try:
                tree = Tree(text_of(file.read_bytes()))
            except EditError:
                raise OpError(f"{file} has an empty YAML document beside its workflow; remove that") from None
            self.opened[settled(file)] = (tree, copied(tree.data))
        return self.opened[settled(file)][1]

    def _open_body(self, read: PathRead) -> tuple[Path, Section] | None:
        file = locate(read.written.text, read.file)
        if file.suffix.lower() == ".onnx":
            return None
        runnable(read_graph(file, self._allow_code), self._allow_code)
        return file, self._open(file)

    def readers(self) -> dict[Written, list[PathRead]]:
        found = defaultdict(list)
        for read in paths_read(self._graph.file, self.top, self._open_body):
            found[read.written].append(read)
        return found

    def default_of(self, name: str) -> Written:
        declared = entries(self.top, "inputs")[name]
        return Written(declared, key_in(declared, "default"))

    def set_defaults(self, given: Mapping[str, str], values: Mapping[str, Any]) -> None:
        for name, text in given.items():
            default = self.default_of(name)
            is_scalar = INPUT_TYPES[self._graph.inputs[name].type] is not None
            value = values[name] if is_scalar else Typed.here(text)
            is_plain_text = isinstance(value, str) and not isinstance(value, Typed)
            default.holder[default.key] = value.replace("$", "$$") if is_plain_text else value

    def packed(self, reads: Sequence[PathRead], layout: Layout) -> str:
        """The name in the bundle of the file that they read."""
        text = reads[0].written.text
        files = {settled(file): file for file in (locate(text, read.file) for read in reads)}
        if len(files) > 1:
            raise OpError(f'"{text}" means {" and ".join(map(str, files))}, in bodies that lie in different folders')
        (file,) = files.values()
        if any(read.is_body for read in reads):
            is_model = file.suffix.lower() == ".onnx"
            return layout.add(file, read_graph(file).files) if is_model else layout.add_workflow(file)
        if file.is_dir():  # for a plugin's op
            layout.add_under(file, files_under(file, recursive=True)[1])
            return str(layout.folder(file))
        is_plugin = reads[0].op is None and reads[0].owner == "plugins" and file.suffix == ".py"
        return layout.add(file, _imported_by(file) if is_plugin else ())

    def leave_out(self, read: PathRead, gathered: Gathered) -> None:
        """Make a source's path an input without a default. What it named serves as the sample, unless it is live."""
        written = read.written
        text = written.text
        inputs = self.top[key_in(self.top, "inputs")] = entries(self.top, "inputs")
        name = next((name for name, declared in inputs.items() if declared is written.holder), None)
        if name:
            del written.holder[written.key]
        elif isinstance(written.holder, list):  # one of an input's choices
            return
        else:
            names = Names()
            for taken in (*inputs, *entries(self.top, "nodes")):
                names.take(taken)
            name = names.take(f"{read.owner}_path")
            inputs[name] = {"type": "path"}
            written.holder[written.key] = f"${name}"
        gathered.needed.append(name)
        if not is_address(text) and ((path := locate(text, read.file)).exists() or "*" in text):
            gathered.samples.setdefault(name, str(path))


def _imported_by(plugin: Path) -> list[Path]:
    """The modules beside it that it imports, however indirectly."""
    finder = ModuleFinder([str(plugin.parent)])
    finder.run_script(str(plugin))
    return [Path(file) for module in finder.modules.values() if (file := vars(module)["__file__"])]


def _drop_addresses(section: Section) -> None:
    """Those that no source reads. A file's own are never opened, and may hold a password."""
    for declared in entries(section, "inputs").values():
        if str(entry(declared, "type")).lower() == "path":
            for key in (key_in(declared, "default"), key_in(declared, "choices")):
                value = declared.get(key)
                if any(is_address(str(each)) for each in (value if isinstance(value, list) else [value])):
                    del declared[key]


def _set_precision(section: Section, precision: str, *, is_top: bool = False) -> None:
    """In place of every choice in the file, as the flag of a run is."""
    for part in (section, *entries(section, "nodes").values()):
        if entry(part, "precision") or (is_top and part is section):
            part[key_in(part, "precision")] = precision
    for subflow in entries(section, "subflows").values():
        _set_precision(subflow, precision)


def _text(tree: Tree, data: Section) -> str:
    """With its comments and its lines, as far as they can be kept."""
    data = copied(_escaped(data))
    with suppress(EditError):
        text = _COMMENT.sub(lambda comment: without_passwords(comment[0]), tree.rewritten(data).text)
        if same(Tree(text).data, data):
            return text
    return after_key(data, (), -2).lstrip("\n") + "\n"


def _escaped(value: Any) -> Any:
    """With what the user typed as a file must write it."""
    if isinstance(value, dict):
        return {key: _escaped(each) for key, each in value.items()}
    return value.replace("$", "$$") if isinstance(value, Typed) else value
