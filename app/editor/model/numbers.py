"""The numbers of a node that can be dragged: where each is kept, and over what range it goes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from clflow.app.editor.core import Port, Range, entry, reference_in
from clflow.app.editor.engine.forms import Digest, Form, Span
from clflow.app.editor.model import edits
from clflow.app.editor.model.findings import Findings
from clflow.app.editor.model.outline import Member, Outline, Place
from clflow.app.editor.model.port_hints import LENGTHS, LEVELS, NUMBERS, ODD_SIZES

_WIDEST_LIMITS = 2000  # wider ones only guard against mistakes


@dataclass(frozen=True)
class Scale:
    """With a `power` over 1, it gets finer towards its low end."""

    low: float
    high: float
    whole: bool = False
    power: int = 1
    odd: bool = False

    def value_at(self, share: float) -> float:
        value = self.low + (self.high - self.low) * min(1, max(0, share)) ** self.power
        if self.odd:
            return round((value - 1) / 2) * 2 + 1
        return round(value) if self.whole else rounded(value, self.high - self.low if self.power == 1 else value)

    def share_of(self, value: float) -> float:
        return float(min(1, max(0, (value - self.low) / (self.high - self.low))) ** (1 / self.power))


def rounded(value: float, span: float) -> float:
    """To about a thousandth of the `span`, and as a whole number if it is one."""
    result = round(value, 2 - math.floor(math.log10(abs(span)))) if span else value
    return int(result) if result == int(result) and abs(result) < 1e15 else result


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def limits_of(declared: Any) -> Range:
    """Of a workflow's input."""
    return Range(*(x if is_number(x := entry(declared, key)) else None for key in ("min", "max")))


@dataclass(frozen=True)
class Setting:
    """Where a port's value is written: in its node, or as the default of the input that it names."""

    owner: str
    place: Place
    value: Any
    declared: Any = None

    @classmethod
    def of(cls, outline: Outline, member: Member, port: str) -> "Setting":
        value = member.given(port)
        source = reference_in(value)
        if source and not source.port and source.name in outline.inputs and source.name not in outline.members:
            declared = outline.inputs[source.name]
            return cls(source.name, ("default",), entry(declared, "default"), declared)
        return cls(member.name, ("with", port), value)

    def write(self, section: edits.Section, value: Any) -> None:
        if is_number(value) and str(entry(self.declared, "type")).lower() == "int":
            value = round(value)
        low, high = (entry(self.declared, key) for key in ("min", "max"))
        if is_number(value):
            value = min(max(value, low) if is_number(low) else value, high if is_number(high) else math.inf)
        edits.set_value(section, self.owner, self.place, value)


def holds_number(member: Member, port: Port, value: Any) -> bool:
    if port.annotation in (int, float):
        return value is None or is_number(value)
    if not port.takes_tensor or port.variadic:
        return False
    return is_number(value) or (value is None and port.name in NUMBERS.get(member.op_name, ()))


def data_of(outline: Outline, findings: Findings, member: Member) -> tuple[Form, Digest]:
    """Of the first value that is wired to it."""
    source = next((each.source for each in member.sockets if each.source), None)
    forms = findings.forms(source.name) if source else {}
    if source is None or not forms:
        return Form(), Digest()
    port = next((each for each in forms if each.lower() == (source.port or "").lower()), None)
    if port is None and source.port:  # a column
        columns = findings.digest(source.name, next(iter(forms))).columns
        return Form(), Digest(span=columns.get(source.port.rpartition(".")[2]))
    port = port or next(iter(forms))
    return forms[port], findings.digest(source.name, port)


def scale_of(outline: Outline, findings: Findings, member: Member, port: Port) -> Scale:
    """An input's own limits come first, then the op's, then the data's range, and then the value's own size."""
    setting = Setting.of(outline, member, port.name)
    limits = port.limits or Range()
    own = limits_of(setting.declared)
    whole = port.annotation is int or str(entry(setting.declared, "type")).lower() == "int"
    whole = whole or bool(port.dtypes and all(each.kind in "iu" for each in port.dtypes))
    odd = port.name == "size" and member.op_name in ODD_SIZES
    for each in (own, limits):
        if each.low is not None and each.high is not None and 0 < each.high - each.low <= _WIDEST_LIMITS:
            return within(each, whole=whole, odd=odd)
    form, digest = data_of(outline, findings, member)
    value = port.default if setting.value is None else setting.value
    span = _span_in_data(member, port, form, digest)
    if span is None or span[1] <= span[0]:
        return around(value, limits, whole=whole)
    whole = whole or (port.takes_tensor and form.dtype is not None and form.dtype.kind in "iu")
    low, high = (min(span[0], value), max(span[1], value)) if is_number(value) else span
    low = low if limits.low is None else max(low, limits.low)
    return Scale(low, max(high, low + 1e-6), whole, odd=odd)


def within(limits: Range, *, whole: bool, odd: bool = False) -> Scale:
    assert limits.low is not None and limits.high is not None
    span = limits.high - limits.low
    return Scale(limits.low, limits.high, whole, 1 if span <= 10 else 2 if span <= 300 else 4, odd)


def around(value: Any, limits: Range, *, whole: bool) -> Scale:
    """Up to the next power of ten, which grows once the value reaches it."""
    size = abs(value) if is_number(value) else 0
    reach = 10.0 ** min(300, math.floor(math.log10(size)) + 1) if size else 10 if whole else 1
    low = limits.low if limits.low is not None else -reach if is_number(value) and value < 0 else 0
    high = max(reach, low + reach / 10)
    return Scale(low, high if limits.high is None or limits.high <= low else min(high, limits.high), whole)


def _span_in_data(member: Member, port: Port, form: Form, digest: Digest) -> Span | None:
    if member.op_name == "table.Filter":
        return digest.columns.get(str(member.given("column")))
    if member.op_name == "image.Channel" and form.shape:
        return 0, form.shape[-1] - 1
    if port.name in LENGTHS and form.is_plane:
        return 0, max(form.shape[:2]) * (2 if member.op_name in ("image.Resize", "image.Letterbox") else 1)
    if port.name not in LEVELS or member.op_name in ("Add", "Sub", "Mul", "Div", "Pow"):
        return None
    low, high = (0, 255) if form.dtype == np.uint8 else digest.span or (0, 0)
    if str(member.given("method")).lower() == "adaptive":  # then it is a difference
        return (low - high) / 4, (high - low) / 4
    return low, high
