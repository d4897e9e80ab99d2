"""Turn a parsed workflow file into a Graph, checking every key and value on the way."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from clflow.dataflow.errors import Problem, Problems, WorkflowError
from clflow.dataflow.workflow import wiring, yaml_text
from clflow.dataflow.workflow.graph import (
    MODES,
    MOST_NESTING,
    MOST_NODES,
    PRECISIONS,
    Graph,
    Input,
    Node,
    Reference,
    references,
)
from clflow.dataflow.workflow.inputs import INPUT_TYPES, host_input, locate
from clflow.dataflow.workflow.values import declared_size, listed, parsed_entries, parsed_value, unbracketed
from clflow.dataflow.workflow.yaml_text import YamlMapping
from clflow.ops.declare import literals
from clflow.ops.declare.binding import host_value
from clflow.ops.declare.plugins import load_plugin
from clflow.ops.declare.ports import Body, Op, Port, Range
from clflow.ops.declare.registry import DEFAULT_OPSET, find_op, op_names
from clflow.ops.errors import Code, OpError, suggest
from clflow.ops.io.paths import bundle_folder, require_file
from clflow.ops.primitives.types import TEXT, dtype_named

VERSION = 1
MOST_BYTES = 32 << 20

_GRAPH_KEYS = (
    "name",
    "description",
    "inputs",
    "nodes",
    "outputs",
    "device",
    "precision",
    "opset",
    "subflows",
    "layout",
)
_FILE_KEYS = ("version", *_GRAPH_KEYS, "mode", "plugins")
_LIST_ITEM = re.compile(r"[-+.\d][-+.\de]*\)?|\$.+")
_NO_EFFECT = ("name", "description", "layout", "mode")
_INPUT_KEYS = ("type", "default", "help", "min", "max", "choices", "dtype", "shape", "optional")
_NODE_KEYS = ("op", "with", "args", "device", "precision", "after", "bypass", "outputs")


def read_workflow(file: Path, allow_code: bool) -> Graph:
    if file.stat().st_size > MOST_BYTES:
        raise _refusal(f"the file is over the limit of {MOST_BYTES >> 20} MiB for a workflow", file)
    graph, problems = read_partly(file.read_bytes(), file, allow_code)
    problems.refuse()
    return graph


def read_partly(text: bytes, file: Path, allow_code: bool) -> tuple[Graph, Problems]:
    """The graph without the nodes that have problems. Raises only if nothing can be made of the text."""
    document = yaml_text.parse(text, str(file))
    if document is None:
        raise _refusal("the file is empty", file)
    if not isinstance(document, YamlMapping):
        raise _refusal('this is not a workflow, which is a YAML mapping that starts with "version: 1"', file)
    return _Reader(file).read(document, allow_code)


def _refusal(message: str, file: Path) -> WorkflowError:
    return WorkflowError([Problem(message, str(file))])


@dataclass
class _Subflow:
    """Read when first used, which finds one that uses itself."""

    content: Any
    line: int
    visible: Mapping[str, _Subflow]
    opset: int
    graph: Graph | None = None


class _Reader:
    def __init__(self, file: Path):
        self._file = file
        self._problems = Problems()
        self._opset = DEFAULT_OPSET
        self._reading: list[_Subflow] = []
        self._unloaded: int | None = None

    def read(self, document: YamlMapping, allow_code: bool) -> tuple[Graph, Problems]:
        keys = self._keys(document, _FILE_KEYS, 1)
        if keys.get("version") is None:
            self._note(f'the file must state its version; add "version: {VERSION}"', 1)
        elif (version := self._setting(keys, "version", int, Range(1)) or VERSION) > VERSION:
            # Alone, since a newer file's other keys may well be unknown here.
            message = f"the file is version {version}, newer than this clflow reads ({VERSION}); upgrade clflow"
            raise WorkflowError([Problem(message, str(self._file), keys.lines["version"])])
        plugins = []
        for name in self._setting(keys, "plugins", list[str]) or ():
            with self._at(keys.lines["plugins"], "plugins"):
                plugin = locate(name, self._file)
                is_still_packed = not allow_code and bundle_folder(plugin)
                plugins.append(plugin if is_still_packed else require_file(plugin))
                if allow_code:
                    load_plugin(plugins[-1])
        if plugins and (self._problems or not allow_code):
            self._unloaded = keys.lines["plugins"]
        graph = replace(self._graph(keys, {}), mode=self._choice(keys, "mode", MODES) or "pipeline")
        meaning = repr({key: value for key, value in keys.items() if key not in _NO_EFFECT})
        digest = hashlib.sha256(meaning.encode(errors="replace")).hexdigest()
        return replace(graph, digest=digest, files=tuple(plugins), unloaded=self._unloaded), self._problems

    def _at(self, line: int | None, node: str | None = None) -> AbstractContextManager[None]:
        return self._problems.at(self._file, line, node)

    def _at_key(self, keys: YamlMapping, key: str, owner: str | None) -> AbstractContextManager[None]:
        return self._problems.at(self._file, keys.lines[key], owner or key, key if owner else None)

    def _note(self, message: str, line: int | None, node: str | None = None) -> None:
        self._problems.append(Problem(message, str(self._file), line, node))

    def _table(self, value: Any, line: int | None, owner: str | None) -> YamlMapping:
        if value is not None and not isinstance(value, YamlMapping):
            self._note(f'expected "name: value" entries here, not {value!r:.40}', line, owner)
        return value if isinstance(value, YamlMapping) else YamlMapping()

    def _keys(self, value: Any, allowed: Sequence[str], line: int | None, owner: str | None = None) -> YamlMapping:
        """A mapping with fixed keys, in lower case."""
        given = self._table(value, line, owner)
        found = YamlMapping()
        for key in given:
            if key.lower() not in allowed:
                self._note(f'unknown key "{key}"{suggest(key, allowed)}', given.lines[key], owner)
            elif key.lower() in found:
                self._note(
                    f'"{key}" is repeated; it is also on line {found.lines[key.lower()]}',
                    given.lines[key],
                    owner,
                )
            else:
                found[key.lower()] = given[key]
                found.lines[key.lower()] = given.lines[key]
        return found

    def _section(self, keys: YamlMapping, key: str) -> YamlMapping:
        """A mapping whose keys are the user's names."""
        section = self._table(keys.get(key), keys.lines.get(key), key)
        for name in section:
            if not name.isidentifier():
                self._note(
                    f'"{name}" cannot be a name; use letters, digits and _, and no digit first',
                    section.lines[name],
                )
        return section

    def _setting(
        self, keys: YamlMapping, key: str, kind: Any, limits: Range | None = None, owner: str | None = None
    ) -> Any:
        if keys.get(key) is not None:
            with self._at_key(keys, key, owner):
                return literals.convert(keys[key], kind, limits)
        return None

    def _choice(self, keys: YamlMapping, key: str, choices: Sequence[str], owner: str | None = None) -> Any:
        if keys.get(key) is not None:
            with self._at_key(keys, key, owner):
                return literals.choose(keys[key], choices)
        return None

    def _graph(self, keys: YamlMapping, outer: Mapping[str, _Subflow]) -> Graph:
        self._opset = self._setting(keys, "opset", int, Range(1, DEFAULT_OPSET)) or self._opset
        inputs, nodes, outputs, subflows = (
            self._section(keys, key) for key in ("inputs", "nodes", "outputs", "subflows")
        )
        if len(nodes) > MOST_NODES:
            raise WorkflowError([Problem(f"there are more nodes than the limit of {MOST_NODES:,}", str(self._file))])
        visible = dict(outer)
        visible |= {name: _Subflow(subflows[name], subflows.lines[name], visible, self._opset) for name in subflows}
        for name in subflows:
            with self._at(subflows.lines[name], name):
                self._subflow(name, visible[name])
        for name in nodes.keys() & inputs.keys():
            self._note("an input has this name too", nodes.lines[name], name)
        earlier = len(self._problems)
        read = {name: self._node(name, nodes[name], nodes.lines[name], visible) for name in nodes}
        declared = {name: self._input(name, inputs[name], inputs.lines[name]) for name in inputs}
        results = {}
        for name in outputs:
            with self._at(outputs.lines[name], name):
                results[name] = parsed_value(outputs[name])
                if not isinstance(results[name], Reference):
                    raise OpError(f'an output is a reference, such as "${outputs[name]}"')
                wiring.check_reference(results[name], declared, read)
        if not nodes and not outputs and not self._problems:
            line = keys.lines.get("nodes")
            self._problems.append(Problem('there are no "nodes"', str(self._file), line, code=Code.NO_NODES))
        ordered = wiring.connect(declared, read, self._file, self._problems)
        faulty = {problem._owner for problem in self._problems[earlier:]}
        return Graph(
            file=self._file,
            inputs=declared,
            nodes=tuple(node for node in ordered if node.name not in faulty),
            outputs=results,
            description=self._setting(keys, "description", str) or "",
            device=tuple(self._setting(keys, "device", list[str]) or ()) or None,
            precision=self._choice(keys, "precision", PRECISIONS),
            opset=self._opset,
        )

    def _subflow(self, name: str, subflow: _Subflow) -> Graph:
        if any(subflow is each for each in self._reading):
            raise OpError(f'the subflow "{name}" uses itself')
        if len(self._reading) >= MOST_NESTING:
            raise OpError(f"subflows are nested deeper than the limit of {MOST_NESTING}")
        if subflow.graph is None:
            self._reading.append(subflow)
            keys = self._keys(subflow.content, _GRAPH_KEYS, subflow.line, name)
            opset = self._opset
            self._opset = subflow.opset
            subflow.graph = self._graph(keys, subflow.visible)
            self._opset = opset
            self._reading.pop()
        return subflow.graph

    def _input(self, name: str, content: Any, line: int) -> Input:
        keys = self._keys(content, _INPUT_KEYS, line, name)
        if keys.get("type") is None:
            self._note(f'an input needs a "type": {", ".join(INPUT_TYPES)}', line, name)
        kind = self._choice(keys, "type", tuple(INPUT_TYPES), name)
        low, high = (self._setting(keys, key, float, owner=name) for key in ("min", "max"))
        found = Input(
            name,
            kind or "tensor",
            None,
            self._setting(keys, "help", str, owner=name) or "",
            Range(low, high),
            line=line,
            optional=bool(self._setting(keys, "optional", bool, owner=name)),
        )
        if found.optional and found.type not in ("tensor", "sequence"):
            self._note('only a tensor or a sequence can be optional; give this a "default"', line, name)
        with self._at(line, name):
            if keys.get("dtype") is not None:
                found = replace(found, dtype=dtype_named(keys["dtype"]))
            if keys.get("shape") is not None:
                found = replace(found, shape=tuple(map(declared_size, literals.convert(keys["shape"], list[str]))))
            if keys.get("choices") is not None:
                found = replace(found, choices=tuple(host_input(found, each) for each in listed(keys["choices"])))
        with self._at(keys.lines.get("default", line), name):
            if keys.get("default") is not None and kind:
                found = replace(found, default=host_input(found, parsed_value(keys["default"], wired=False)))
        return found

    def _node(self, name: str, content: Any, line: int, subflows: Mapping[str, _Subflow]) -> Node | None:
        keys = self._keys(content, _NODE_KEYS, line, name)
        with self._at(keys.lines.get("op", line), name):
            if keys.get("op") is None:
                raise OpError('a node needs an "op"')
            op_name = literals.convert(keys["op"], str)
            if self._unloaded and op_name.lower() not in map(str.lower, op_names()):
                return None
            op = find_op(op_name, self._opset)
            given = self._table(keys.get("with"), keys.lines.get("with"), name)
            ports = self._ports(op, given, name, line, subflows)
            args: Any = keys.get("args") or ()
            if args and not (op.takes_args and isinstance(args, YamlMapping | list)):
                raise OpError('"args" is a mapping or a list' if op.takes_args else f'{op.name} takes no "args"')
            return Node(
                name=name,
                op=op,
                ports=dict(ports),
                args={key: parsed_value(args[key]) for key in args}
                if isinstance(args, YamlMapping)
                else list(map(parsed_value, args)),
                device=tuple(self._setting(keys, "device", list[str], owner=name) or ()) or None,
                precision=self._choice(keys, "precision", PRECISIONS, name),
                after=tuple(
                    each.removeprefix("$") for each in self._setting(keys, "after", list[str], owner=name) or ()
                ),
                bypass=bool(self._setting(keys, "bypass", bool, owner=name)),
                outputs=self._setting(keys, "outputs", int, Range(1, MOST_NODES), name),
                line=line,
                port_lines=ports.lines,
            )
        return None

    def _ports(self, op: Op, given: YamlMapping, node: str, line: int, subflows: Mapping[str, _Subflow]) -> YamlMapping:
        ports = YamlMapping()
        misspelt = False
        for key in given:
            with self._at(given.lines[key], node):
                port = op.port(key)
                if port is None:
                    misspelt = True
                    if given[key] is None and ports.lines and _LIST_ITEM.fullmatch(key):
                        raise unbracketed(list(ports.lines)[-1], key)
                    raise OpError(f'{op.name} has no port "{key}"{suggest(key, (each.name for each in op.ports))}')
                if port.name in ports.lines:
                    raise OpError(f'"{key}" is repeated; it is also on line {ports.lines[port.name]}')
                if given[key] is not None and not (port.variadic and given[key] == []):
                    ports.lines[port.name] = given.lines[key]
                    value = parsed_entries(given[key]) if port.takes_mapping else parsed_value(given[key])
                    ports[port.name] = self._port_value(port, value, subflows)
        for port in op.ports:
            if port.required and not misspelt and port.name not in ports.lines:
                self._note(f'{op.name} needs a value for "{port.name}"', line, node)
        return ports

    def _port_value(self, port: Port, value: Any, subflows: Mapping[str, _Subflow]) -> Any:
        if port.annotation is Body and not str(value).lower().endswith((".yaml", ".yml", ".onnx")):
            if isinstance(value, Reference):  # an input that holds a file's path
                return value
            if not isinstance(value, str) or value not in subflows:
                raise OpError(f'there is no subflow "{value}"{suggest(value, subflows)}')
            return self._subflow(value, subflows[value])
        if (
            port.takes_tensor
            and port.dtypes != (TEXT,)
            and isinstance(value, str)
            and value.isidentifier()
            and value not in ("inf", "nan", "true", "false")
        ):
            raise OpError(f'{port.name}: "{value}" is text; did you mean "${value}"?')
        return value if port.takes_tensor or any(references(value)) else host_value(port, value)
