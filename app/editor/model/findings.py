"""What the engine has found out about the document, looked up for the nodes of one graph."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from clflow.app.editor.core import NodeReport, Problem, describe_size
from clflow.app.editor.engine.answers import Checked, Compared, Measured, Previewed, Thumbnail
from clflow.app.editor.engine.forms import Digest, Form

_NO_FORMS: Mapping[str, Form] = {}
_NO_DIGEST = Digest()


@dataclass(frozen=True)
class Findings:
    """`prefix` leads the names of the graph's nodes, and `colouring` is category, time, memory or error.

    While it is `behind`, the results are another item's, so none is given.
    """

    checked: Checked = field(default_factory=Checked)
    previewed: Previewed = field(default_factory=Previewed)
    measured: Measured = field(default_factory=Measured)
    compared: Compared = field(default_factory=Compared)
    failures: tuple[Problem, ...] = ()  # of a crash
    failed_items: tuple[Problem, ...] = ()  # of the latest job; each is on its card only while its item is shown
    prefix: str = ""
    colouring: str = "category"
    behind: bool = False

    def completed(self, latest: Previewed) -> Previewed:
        """With the thumbnails that were sent before."""
        known = self.previewed.thumbnails
        return replace(
            latest, thumbnails={key: known.get(key, x) if x[1] is None else x for key, x in latest.thumbnails.items()}
        )

    @cached_property
    def problems(self) -> list[Problem]:
        named = {each.node for each in self.checked.problems}
        later = [x for x in self.previewed.problems if x.node not in named]
        return [*self.checked.problems, *later, *self.failures, *self.failed_items]

    @cached_property
    def _messages(self) -> dict[str, list[str]]:
        """A node with a body has the problems of the nodes inside too. The reader names those of a subflow alone."""
        found = defaultdict(list)
        for problem in self.problems[: len(self.problems) - len(self.failed_items)]:
            name = problem._owner.removeprefix(self.prefix)
            message = f"{problem._key}: {problem.message}" if problem._key else problem.message
            found[name].append(message)
            if (outer := name.partition("/"))[2]:
                found[outer[0]].append(f"{outer[2].lstrip('/')}: {message}")
        return found

    def problem(self, name: str) -> str:
        return "; ".join(self._messages.get(name, ()))

    @cached_property
    def _notes(self) -> dict[str, str]:
        """A node with a body has those of the nodes inside too."""
        return {str(note.node).removeprefix(self.prefix).partition("/")[0]: note.message for note in self.checked.notes}

    def note(self, name: str) -> str:
        """What is allowed, but is probably not meant."""
        return self._notes.get(name, "")

    def forms(self, name: str) -> Mapping[str, Form]:
        """From the check, or where that cannot know, from the latest run."""
        name = self.prefix + name
        return self.checked.forms.get(name) or self.previewed.forms.get(name, _NO_FORMS)

    def digest(self, name: str, port: str) -> Digest:
        return _NO_DIGEST if self.behind else self.previewed.digests.get((self.prefix + name, port), _NO_DIGEST)

    def wants(self, name: str) -> Mapping[str, Form]:
        return self.checked.wants.get(self.prefix + name, _NO_FORMS)

    def precision(self, name: str) -> str:
        return self.checked.precisions.get(self.prefix + name, "")

    def device(self, name: str) -> str:
        return self.checked.devices.get(self.prefix + name, "")

    def thumbnail(self, name: str, port: str) -> tuple[int, Thumbnail | None]:
        return (0, None) if self.behind else self.previewed.thumbnails.get((self.prefix + name, port), (0, None))

    def report(self, name: str) -> NodeReport | None:
        return self.measured.reports.get(self.prefix + name)

    def status(self, name: str) -> str:
        name = self.prefix + name
        if self.behind:
            return ""
        if name in self.previewed.rejections:
            return "rejected"
        return "assumed" if name in self.checked.assumed else "done" if name in self.previewed.forms else ""

    def heat(self, names: Iterable[str]) -> dict[str, tuple[float | None, str]]:
        """Each node's share of the scale, and its figure."""
        figures = {name: found for name in names if (found := self._figure(name))}
        sizes = [size for size, _ in figures.values() if size and math.isfinite(size)]
        low, high = (min(sizes), max(sizes)) if sizes else (1, 1)

        def share(size: float | None) -> float | None:
            if size is None or self.colouring == "category":
                return None
            if self.colouring != "error" or not size:
                return size / high
            return min(1, math.log(10 * size / low) / math.log(10 * high / low))  # errors span orders of magnitude

        return {name: (share(size), text) for name, (size, text) in figures.items()}

    def _figure(self, name: str) -> tuple[Any, str] | None:
        report = self.report(name)
        if self.colouring == "error":
            error = self.compared.errors.get(self.prefix + name)
            return None if error is None else (error, f"error {error:.1e}" if error else "no error")
        if self.colouring == "memory":
            size = sum(form.nbytes for form in self.forms(name).values()) + (report.workspace if report else 0)
            return (size, describe_size(size)) if size else None
        if report and report.seconds is not None:
            return report.seconds, milliseconds(report.seconds)
        return (None, "fused") if report and report.fused_into else None


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.{2 if seconds < 1e-3 else 1}f} ms"
