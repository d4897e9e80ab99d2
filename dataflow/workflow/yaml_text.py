"""Parse YAML 1.2 into plain values that remember their lines, and explain the usual slips."""

import re
from collections.abc import Iterator
from typing import Any, NoReturn

import yaml

from clflow.dataflow.errors import Problem, WorkflowError

MOST_DEPTH = 100
MOST_VALUES = 5_000_000  # with aliases expanded

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?[0-9]{1,400}")
_BASED = re.compile(r"0o[0-7]+|0x[0-9a-fA-F]+")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_SPECIAL = re.compile(r"[-+]?\.inf|\.nan", re.IGNORECASE)

_ODD_SPACE = "[\u00a0\u2000-\u200b\u202f\u3000]"
_NO_BREAK = "this line has a no-break space, as text copied from a web page may; retype it as a plain space"
_UNQUOTED = 'a path with {stem}, {name} or {index} needs quotes, as in "{stem}.png"'
_SLIPS = {
    r"^\s*(```|~~~)": "this line is a Markdown fence; remove it, and its twin",
    r"^ *\t": "this line is indented with a tab; YAML needs spaces",
    _ODD_SPACE: _NO_BREAK,
    r":\s+[^\s\"',]*\{(stem|name|index)[:}]": _UNQUOTED,
}


class YamlMapping(dict[str, Any]):
    """A mapping that knows the line of each key."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str, int] = {}


def parse(text: bytes, file: str) -> Any:
    """The one document in `text`; None if there is none."""
    try:
        return _Builder(yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)), file).document()
    except yaml.MarkedYAMLError as error:
        raise WorkflowError([_explained(error, text.decode("utf-8-sig", "replace").splitlines(), file)]) from None
    except yaml.reader.ReaderError as error:
        line = text[: error.position].count(b"\n") + 1
        raise WorkflowError([Problem(f"this is not UTF-8 text ({error.reason})", file, line)]) from None


def _explained(error: yaml.MarkedYAMLError, lines: list[str], file: str) -> Problem:
    last = error.problem_mark.line if error.problem_mark else 0
    for number in (last, last - 1):  # the parser often stumbles on the line after the slip
        for pattern, message in _SLIPS.items():
            if 0 <= number < len(lines) and re.search(pattern, lines[number].partition(" #")[0]):
                return Problem(message, file, number + 1)
    start = f", {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
    return Problem(f"this is not valid YAML: {error.problem}{start}", file, last + 1)


def scalar(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if text[0] not in "+-.0123456789":
        return text
    if _INTEGER.fullmatch(text) or _BASED.fullmatch(text):
        return int(text, 0 if _BASED.fullmatch(text) else 10)
    if _SPECIAL.fullmatch(text):
        return float(text.replace(".", ""))
    return float(text) if _FLOAT.fullmatch(text) else text


class _Builder:
    """Builds from the parser's events, since PyYAML's own composer follows YAML 1.1 and has no limits."""

    def __init__(self, events: Iterator[Any], file: str):
        self._events, self._file = events, file
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # value, count of values, depth
        self._values = self._deepest = 0
        self._problems: list[Problem] = []

    def document(self) -> Any:
        found = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                content = self._value(next(self._events), 0)
                if content is not None and found is not None:
                    self._stop("a file holds one workflow, and a second document starts here", event)
                found = found if content is None else content
        if self._problems:
            raise WorkflowError(self._problems)
        return found

    def _note(self, message: str, event: Any) -> None:
        self._problems.append(Problem(message, self._file, event.start_mark.line + 1))

    def _stop(self, message: str, event: Any) -> NoReturn:
        self._note(message, event)
        raise WorkflowError(self._problems)

    def _count(self, values: int, depth: int, event: Any) -> None:
        self._values = self._values + values
        self._deepest = max(self._deepest, depth)
        if depth > MOST_DEPTH:
            self._stop(f"values are nested deeper than the limit of {MOST_DEPTH}", event)
        if self._values > MOST_VALUES:
            self._stop(f"with its aliases expanded, the file is over the limit of {MOST_VALUES:,} values", event)

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                self._stop(
                    f"no anchor &{event.anchor} comes before this; text that starts with * needs quotes",
                    event,
                )
            value, count, height = self._anchors[str(event.anchor)]
            self._count(count, depth + height, event)
            return value
        before = self._values
        deepest = self._deepest
        self._deepest = 0
        self._count(1, depth, event)
        if event.tag and not re.fullmatch("tag:yaml.org,2002:(str|int|float|bool|null|seq|map)", event.tag):
            self._stop(f"the tag {event.tag} is not supported", event)
        if isinstance(event, yaml.ScalarEvent):
            plain = not event.style and not str(event.tag).endswith("str")
            if (
                plain
                and not event.value.isascii()
                and re.search(f"(^|:|^[-+.0-9]+){_ODD_SPACE}|{_ODD_SPACE}$", event.value)
            ):
                self._note(_NO_BREAK, event)
            value = scalar(event.value) if plain else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._until(yaml.SequenceEndEvent)]
        else:
            value = self._table(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._values - before, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return value

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self._events), end):
            yield event

    def _table(self, depth: int) -> YamlMapping:
        table = YamlMapping()
        merged: list[Any] = []
        previous: Any = None
        for event in self._until(yaml.MappingEndEvent):
            if not hasattr(event, "value"):
                self._stop("a key must be a word", event)
            key = event.value
            value_event = next(self._events)
            value = self._value(value_event, depth)
            bare = isinstance(value_event, yaml.ScalarEvent) and not value_event.value and not value_event.style
            if not key.isascii() and re.search(_ODD_SPACE, key):
                self._note(_NO_BREAK, event)
            elif bare and key.isdigit() and type(previous) is int:
                advice = f"write a decimal point, as in {previous}.{key}, or a list in brackets"
                self._note(f'"{previous},{key}" has a comma; {advice}', event)
            elif bare and key in ("stem", "name", "index") and value_event.start_mark.index == event.end_mark.index:
                self._note(_UNQUOTED, event)
            elif key == "<<":
                merged += value if isinstance(value, list) else [value]
                if not all(isinstance(each, YamlMapping) for each in merged):
                    self._stop("only mappings can be merged with <<", event)
            elif key in table:
                self._note(f'"{key}" is repeated; it is also on line {table.lines[key]}', event)
            else:
                table[key] = value
                table.lines[key] = event.start_mark.line + 1
            previous = value
        for other in merged:
            for key in other:
                table.setdefault(key, other[key])
                table.lines.setdefault(key, other.lines[key])
        return table
