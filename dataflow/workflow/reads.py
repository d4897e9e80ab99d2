"""Find every path to read in a workflow file and in its bodies' files, whichever branches a run would take."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clflow.dataflow.errors import Problems
from clflow.dataflow.workflow.entries import entries, entry, key_in, reference_in
from clflow.dataflow.workflow.inputs import INPUT_TYPES, Typed
from clflow.dataflow.workflow.values import listed
from clflow.ops.declare.ports import Body, Model, Op
from clflow.ops.declare.registry import find_op
from clflow.ops.errors import OpError
from clflow.ops.io import tensors

Section = dict[str, Any]


class Written:
    """A value at its place in a file's data. Two are equal if the place is the same."""

    def __init__(self, holder: Any, key: str | int):
        self.holder, self.key = holder, key

    def __hash__(self) -> int:
        return hash((id(self.holder), self.key))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Written) and self.holder is other.holder and self.key == other.key

    @property
    def text(self) -> str:
        value = self.holder[self.key]
        return value if isinstance(value, Typed) else str(value).replace("$$", "$")

    def replace(self, text: str) -> None:
        self.holder[self.key] = text.replace("$", "$$")


@dataclass(frozen=True)
class PathRead:
    """The path starts beside `file`, where `owner` reads it: a node with its `op`, an input, or "plugins"."""

    written: Written
    file: Path
    owner: str
    op: Op | None = None
    is_body: bool = False


@dataclass(frozen=True)
class _Body:
    section: Section
    file: Path
    outer: _Body | None = None

    def subflow(self, name: object) -> _Body | None:
        content = entries(self.section, "subflows").get(str(name))
        if isinstance(content, dict):
            return _Body(content, self.file, self)
        return self.outer and self.outer.subflow(name)


# For each input, the values that it may have; None if only a run knows them.
_Values = Mapping[str, tuple[Written, ...] | None]


def paths_read(
    file: Path, data: Section, open_body: Callable[[PathRead], tuple[Path, Section] | None]
) -> list[PathRead]:
    """`open_body` gives a body's file and its data, always the same for one file; or None for a model."""
    search = _Search(open_body)
    values = {}
    for name, declared in entries(data, "inputs").items():
        values[name] = _own_values(declared)
        search.found += [PathRead(each, file, name) for each in _data_files(declared)]
    search.visit(_Body(data, file), values)
    search.problems.refuse()
    return list(dict.fromkeys(search.found))


def _written_in(holder: Any, key: str) -> tuple[Written, ...]:
    """The value under a key, or each of a list of them."""
    value = entry(holder, key)
    if isinstance(value, list):
        return tuple(Written(value, place) for place in range(len(value)))
    return () if value is None else (Written(holder, key_in(holder, key)),)


def _own_values(declared: Any) -> tuple[Written, ...]:
    return _written_in(declared, "default") + _written_in(declared, "choices")


def _data_files(declared: Any) -> list[Written]:
    """Those that the default of a tensor, a sequence, a bundle or a table names."""
    kind = str(entry(declared, "type")).lower()
    texts = [each for each in _written_in(declared, "default") if isinstance(each.holder[each.key], str)]
    if INPUT_TYPES.get(kind) or (kind != "sequence" and isinstance(entry(declared, "default"), list)):
        return []
    return [each for each in texts if kind == "table" or each.text.lower().endswith(tensors.SUFFIXES)]


@dataclass
class _Search:
    open_body: Callable[[PathRead], tuple[Path, Section] | None]
    found: list[PathRead] = field(default_factory=list)
    problems: Problems = field(default_factory=Problems)
    visited: set[object] = field(default_factory=set)

    def visit(self, body: _Body, values: _Values) -> None:
        if (state := (id(body.section), *values.items())) in self.visited:
            return
        self.visited.add(state)
        self.found += [PathRead(each, body.file, "plugins") for each in _written_in(body.section, "plugins")]
        for name, node in entries(body.section, "nodes").items():
            op = None
            with suppress(OpError):  # a plugin's, while that is not loaded
                op = find_op(str(entry(node, "op")))
            if op and (op.role == "source" or entry(node, "bypass") is not True):
                with self.problems.at(body.file, node=name):
                    self._node(name, node, op, body, values)

    def _node(self, name: str, node: Section, op: Op, body: _Body, values: _Values) -> None:
        ports = entries(node, "with")
        for port in op.ports:
            value = entry(ports, port.name)
            if port.annotation not in (Path, Model, Body) or value is None:
                continue
            if port.annotation is Body and (subflow := body.subflow(value)):
                self.visit(subflow, _passed(node, op, values, subflow))
                continue
            possible = _possible(Written(ports, key_in(ports, port.name)), values)
            if possible is None:
                raise OpError(f"{port.name}: this path is known only in a run, so a bundle cannot hold its file")
            for written in possible:
                read = PathRead(written, body.file, name, op, is_body=port.annotation is not Path)
                self.found.append(read)
                if read.is_body and (opened := self.open_body(read)):
                    inner = _Body(opened[1], opened[0])
                    self.visit(inner, _passed(node, op, values, inner))


def _possible(written: Written, values: _Values) -> tuple[Written, ...] | None:
    reference = reference_in(written.holder[written.key])
    return values.get(reference.name) if reference else (written,)


def _passed(node: Section, op: Op, values: _Values, body: _Body) -> _Values:
    """The values of a body's inputs that could be paths."""
    declared = entries(body.section, "inputs")
    args = entry(node, "args") or {}
    names: Sequence[str] = list(declared)[_own_count(node, op) :]
    keys = {key: key for key in args} if isinstance(args, dict) else dict(zip(names, range(len(args)), strict=False))
    passed = {}
    for name, declaration in declared.items():
        if INPUT_TYPES.get(str(entry(declaration, "type")).lower()) is not str:
            continue
        if name in keys and args[keys[name]] is not None:
            given = _possible(Written(args, keys[name]), values)
            passed[name] = given and given + _written_in(declaration, "choices")
        else:
            passed[name] = _own_values(declaration) or None
    return passed


def _own_count(node: Section, op: Op) -> int:
    """How many of a body's first inputs its op fills, before those that a list of `args` does."""
    if op.name == "If":
        return 0
    ports = entries(node, "with")
    counts = (len(listed(entry(ports, x.name) or [])) if x.variadic else 1 for x in op.ports if x.takes_tensor)
    return sum(counts)
