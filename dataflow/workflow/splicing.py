"""Change a YAML text so that it means other data, and leave all else as it is: comments, order and spacing."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from clflow.dataflow.errors import WorkflowError
from clflow.dataflow.workflow import yaml_text
from clflow.dataflow.workflow.spelling import after_key, inline, is_section

_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_ALIAS = re.compile(r"(?:#.*|[^*])*(\*[^\s,\]}]+)")
_RISKY = re.compile(r"\*\w|(?:[\[{]\s*){30}")  # aliases and deep nesting, whose limits only yaml_text checks

Splice = tuple[int, int, str]
Path = tuple[str, ...]


class EditError(Exception):
    """An edit cannot be made, and the document is as it was."""


def same(first: Any, second: Any) -> bool:
    """1, 1.0 and true differ, and NaN is NaN."""
    return repr(first) == repr(second) or json.dumps(first, sort_keys=True) == json.dumps(second, sort_keys=True)


def copied(data: Any) -> Any:
    """With nothing shared, as aliases share."""
    return json.loads(json.dumps(data))


def _plain(node: Any) -> Any:
    if type(node) is yaml.ScalarNode:
        return node.value if node.style else yaml_text.scalar(node.value)
    if type(node) is yaml.SequenceNode:
        return [_plain(item) for item in node.value]
    found = {key.value: _plain(value) for key, value in node.value}
    if "<<" in found:
        merged = found.pop("<<")
        for other in merged if isinstance(merged, list) else [merged]:
            found |= {key: value for key, value in other.items() if key not in found}
    return found


@dataclass(frozen=True)
class _Entry:
    key: str
    start: int
    key_end: int
    node: Any
    end: int
    column: int


class Tree:
    """A text and its `data`. Making one raises EditError unless the text is a YAML mapping."""

    def __init__(self, text: str):
        self.text = text
        try:
            if _RISKY.search(text):
                yaml_text.parse(text.encode(), "")
            self._root = next(iter(yaml.compose_all(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))), None)
            self.data: dict[str, Any] = _plain(self._root) if isinstance(self._root, yaml.MappingNode) else {}
        except (yaml.YAMLError, WorkflowError, TypeError, AttributeError, RecursionError, UnicodeError) as error:
            raise EditError("the YAML has an error; correct it in the YAML tab") from error
        if not self.data:
            raise EditError('a workflow starts with "version: 1"; write that in the YAML tab')
        self._starts = [0, *(match.end() for match in _LINE_BREAK.finditer(text)), len(text)]
        self._newline = "\r\n" if "\r\n" in text else "\n"

    def rewritten(self, data: dict[str, Any]) -> "Tree":
        """The nearest text that means `data`."""
        if same(self.data, data):
            return self
        # An edit of an anchored value would change or orphan its aliases, so a second try spells those out first.
        for spell_out in (False, True):
            try:
                start = self._spliced(self._aliases(self._root, 0)) if spell_out else self
                result = start._spliced(start._mapping(start._root, start.data, data, ()))
            except EditError:
                continue
            if same(result.data, data):
                return result
        raise EditError("this edit does not fit the way the file is written; make it in the YAML tab")

    def _spliced(self, splices: Iterator[Splice]) -> "Tree":
        pieces = []
        done = 0
        for start, end, text in sorted(splices, key=lambda each: each[:2]):
            pieces += [self.text[done:start], text.replace("\n", self._newline)]
            done = max(done, end)
        return Tree("".join([*pieces, self.text[done:]]))

    # Places in the text

    def _place(self, mark: Any) -> int:
        return (
            min(len(self.text), self._starts[mark.line] + int(mark.column))
            if mark.line < len(self._starts)
            else len(self.text)
        )

    def _alias(self, node: Any, after: int) -> tuple[int, int] | None:
        """An alias is its anchor's node, so its marks lie before the place where it is expected."""
        match = _ALIAS.match(self.text, after) if self._place(node.start_mark) < after else None
        return match.span(1) if match else None

    def _span(self, node: Any, after: int) -> tuple[int, int]:
        if alias := self._alias(node, after):
            return alias
        start, end = self._place(node.start_mark), self._place(node.end_mark)
        if type(node) is yaml.ScalarNode:
            return start, start + len(self.text[start:end].rstrip())
        if node.flow_style:
            return start, end
        # A block's own end mark lies past the comments that follow it.
        if type(node) is yaml.MappingNode:
            key, last = node.value[-1]
            return start, self._span(last, self._place(key.end_mark))[1]
        return start, list(self._items(node))[-1][2]

    def _items(self, node: Any) -> Iterator[tuple[Any, int, int]]:
        """Each with the place after which it is expected, and its end."""
        after = self._place(node.start_mark)
        for item in node.value:
            end = self._span(item, after)[1]
            yield item, after, end
            after = end

    def _entries(self, node: Any) -> list[_Entry]:
        found = []
        for key, value in node.value:
            end = self._place(key.end_mark)
            found.append(
                _Entry(
                    key.value, self._place(key.start_mark), end, value, self._span(value, end)[1], key.start_mark.column
                )
            )
        return found

    def _line_end(self, place: int) -> int:
        match = _LINE_BREAK.search(self.text, place)
        return match.start() if match else len(self.text)

    # Splices

    def _aliases(self, node: Any, after: int) -> Iterator[Splice]:
        if alias := self._alias(node, after):
            yield *alias, inline(_plain(node))
        elif type(node) is yaml.MappingNode:
            for entry in self._entries(node):
                yield from self._aliases(entry.node, entry.key_end)
        elif type(node) is yaml.SequenceNode:
            for item, before, _ in self._items(node):
                yield from self._aliases(item, before)

    def _inside(self, node: Any, after: int, old: Any, new: Any, path: Path) -> list[Splice] | None:
        """The splices within a collection, or None if it is to be written anew."""
        if self._alias(node, after) or type(old) is not type(new) or not old or not new:
            return None
        if isinstance(old, dict):
            own = {key.value for key, _ in node.value}
            merged_again = "<<" in own and old.keys() - new.keys()
            return list(self._mapping(node, old, new, path)) if own & new.keys() and not merged_again else None
        if not isinstance(old, list) or len(old) != len(new):
            return None
        splices = []
        for (item, before, _), was, now in zip(self._items(node), old, new, strict=True):
            if not same(was, now):
                splices += self._inside(item, before, was, now, (*path, "")) or [
                    (*self._span(item, before), inline(now))
                ]
        return splices

    def _value(self, entry: _Entry, old: Any, new: Any, path: Path, flow: bool) -> Iterator[Splice]:
        if same(old, new):
            return
        if (splices := self._inside(entry.node, entry.key_end, old, new, path)) is not None:
            yield from splices
            return
        start = self._span(entry.node, entry.key_end)[0]
        text = f" {inline(new)}" if flow else after_key(new, path, entry.column)
        if start < entry.end and "\n" not in text + self.text[entry.key_end : entry.end]:
            yield start, entry.end, text[1:]  # which keeps the spaces that line it up
        elif "\n" in text and "\n" not in self.text[entry.key_end : entry.end] and is_section(path):
            yield from [(entry.key_end, entry.end, ":"), (self._line_end(entry.end), self._line_end(entry.end), text)]
        else:
            yield entry.key_end, entry.end, f":{text}"

    def _mapping(self, node: Any, old: dict[str, Any], new: dict[str, Any], path: Path) -> Iterator[Splice]:
        entries = self._entries(node)
        flow = bool(node.flow_style)
        keys = list(new)
        renamed = {
            a: b for a, b in zip(old, keys, strict=False) if a not in new and b not in old and len(old) == len(new)
        }
        kept = {renamed.get(x.key, x.key): x for x in entries if x.key == "<<" or renamed.get(x.key, x.key) in new}
        first = next(iter(kept.values()))
        staying = {id(each) for each in kept.values()}
        for before, entry in zip([None, *entries], entries, strict=False):
            if id(entry) in staying:
                continue
            if not flow:
                # With the line break before it, since what is inserted behind it brings its own.
                start = entry.start - entry.column
                yield max(0, start - 1 - self.text.endswith("\r\n", 0, start)), self._line_end(entry.end), ""
            elif before is None:
                yield entry.start, first.start, ""
            elif entry.start > first.start:
                yield before.end, entry.end, ""
        last = None
        for key, value in new.items():
            if key in kept:
                last = kept[key]
                if last.key != key:
                    yield last.start, last.key_end, inline(key)
                yield from self._value(last, old[last.key], value, (*path, key), flow)
            elif key not in old or not same(old[key], value):
                yield self._insertion(key, value, path, first, last, flow)

    def _insertion(self, key: str, value: Any, path: Path, first: _Entry, last: _Entry | None, flow: bool) -> Splice:
        if flow:
            text = f"{inline(key)}: {inline(value)}"
            return (last.end, last.end, f", {text}") if last else (first.start, first.start, f"{text}, ")
        text = f"{inline(key)}:{after_key(value, (*path, key), first.column)}"
        margin = "\n" + " " * first.column
        place = self._line_end(last.end) if last else first.start
        return place, place, margin + text if last else text + margin
