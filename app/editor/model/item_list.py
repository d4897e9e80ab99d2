"""The items of the document's sources, with their thumbnails and the verdicts of the latest run."""

from collections import Counter, OrderedDict
from collections.abc import Mapping, Sequence

from clflow.app.editor.engine.answers import Shown, Thumbnail, Verdict

STATES = ("passed", "rejected", "failed")

_MOST_THUMBNAILS = 2000


class ItemList:
    """`shown` are the indices that pass the filter `only`. The verdicts are `stale` once the workflow is edited."""

    def __init__(self) -> None:
        self.is_stream = False
        self.first = 0
        self.count = 0
        self.only: str | None = None
        self.stale = False
        self.verdicts: dict[str, Verdict] = {}
        self.counts = Counter[str]()
        self.thumbnails = OrderedDict[str, Thumbnail | None]()
        self._names: dict[int, str] = {}
        self._indices: dict[str, int] = {}
        self._filtered: list[int] = []

    def name(self, index: int) -> str:
        return self._names.get(index, "")

    def index(self, name: str) -> int | None:
        return self._indices.get(name)

    @property
    def shown(self) -> Sequence[int]:
        return self._filtered if self.only else range(self.first, self.count)

    def relist(self, names: Sequence[str], *, is_stream: bool) -> None:
        if is_stream and self.is_stream:
            return
        self._names = dict(enumerate(names))
        self._indices = {name: index for index, name in self._names.items()}
        self.is_stream, self.first, self.count = is_stream, 0, len(names)
        self.thumbnails.clear()
        self.judge({name: x for name, x in self.verdicts.items() if name in self._indices}, afresh=True)

    def note(self, shown: Shown) -> None:
        """A stream's items are known only as they come."""
        if shown.pixels is not None:
            self.add_thumbnail(shown.name, shown.pixels)
        if self.is_stream and shown.name:
            first = shown.index if shown.in_job else shown.first
            self._names = self._names if self._names.get(shown.index, shown.name) == shown.name else {}
            for gone in range(self.first, first):
                self._names.pop(gone, None)
            self._names[shown.index] = shown.name
            self.first, self.count = first, max(self._names) + 1

    def add_thumbnail(self, name: str, pixels: Thumbnail | None) -> None:
        self.thumbnails[name] = pixels
        if len(self.thumbnails) > _MOST_THUMBNAILS:
            self.thumbnails.popitem(last=False)

    def judge(self, verdicts: Mapping[str, Verdict], *, afresh: bool = False) -> None:
        if afresh:
            self.verdicts, self.counts = {}, Counter()
        self.verdicts |= verdicts
        self.counts.update(each.state for each in verdicts.values())
        self.filter(self.only if self.verdicts else None)

    def filter(self, only: str | None) -> None:
        self.only = only
        found = (self._indices.get(name) for name, x in self.verdicts.items() if x.state == only) if only else ()
        self._filtered = sorted(index for index in found if index is not None)

    def beside(self, index: int, step: int) -> int | None:
        """The next that is shown, or with -1 the one before."""
        if self.only:
            others = [each for each in self._filtered if (each - index) * step > 0]
            return (others[0] if step > 0 else others[-1]) if others else None
        return index + step if self.first <= index + step < self.count else None
