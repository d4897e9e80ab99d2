"""Errors that say where: file, line and node."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from clflow.devices import DeviceError
from clflow.devices.errors import SMALLER_PARTS
from clflow.ops.errors import Code, OpError, describe, without_passwords
from clflow.ops.io.paths import as_known_to_user
from clflow.ops.primitives.tracer import TracersError


@dataclass(frozen=True)
class Problem:
    """`node` ends with `_key` if the problem is in one of the node's own keys, as in "blur: device"."""

    message: str
    file: str = ""
    line: int | None = None
    node: str | None = None
    code: Code | None = None
    _key: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", without_passwords(self.message))

    @property
    def _owner(self) -> str:
        """The name of the node alone."""
        node = self.node or ""
        return node.removesuffix(f": {self._key}") if self._key else node

    def __str__(self) -> str:
        file = as_known_to_user(self.file).removeprefix(f"{Path.cwd()}{os.sep}")
        place = f"{file}:{self.line}" if self.line else file
        message = as_known_to_user(self.message)
        return without_passwords(": ".join(part for part in (place, self.node, message) if part))


class WorkflowError(TracersError):
    """The workflow or its inputs are wrong, and nothing ran. `problems` lists all that were found."""

    def __init__(self, problems: Iterable[Problem]):
        self.problems = tuple(sorted(dict.fromkeys(problems), key=lambda each: (each.file, each.line or 0)))
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class RunError(TracersError):
    """Something failed while an item was being read, computed or written."""

    def __init__(self, problem: Problem):
        super().__init__(problem)
        self.node, self.message = problem.node, problem.message


class WriteError(RunError):
    """The file system refused a result in a way that ends the run."""


class Problems(list[Problem]):
    """Collects problems, so that the user sees them all at once."""

    @contextmanager
    def at(
        self, file: object, line: int | None = None, node: str | None = None, key: str | None = None
    ) -> Iterator[None]:
        """Turn an error in the block into a problem at this place, and carry on after the block."""
        try:
            yield
        except (OpError, DeviceError, OSError) as error:
            problem = problem_of(error, file, line, node)
            self.append(replace(problem, node=f"{node}: {key}", _key=key) if key else problem)
        except WorkflowError as error:
            self.extend(error.problems)

    def refuse(self) -> None:
        """Raise them, if there are any."""
        if self:
            raise WorkflowError(self)


def problem_of(error: Exception, file: object, line: int | None, node: str | None) -> Problem:
    """At the given place, unless the error is in a user's code and knows its own."""
    if isinstance(error, OpError) and error.file:
        file, line = error.file, error.line
    elif isinstance(error, OpError) and error.line and line:
        line += error.line
    return Problem(describe(error), str(file), line, node, error.code if isinstance(error, OpError) else None)


@contextmanager
def failing_at(file: object = "", line: int | None = None, node: str | None = None) -> Iterator[None]:
    """Turn any error in the block into the failure of the item."""
    try:
        yield
    except TracersError:
        raise
    except MemoryError as error:
        raise RunError(Problem(f"the computer is out of memory; {SMALLER_PARTS}", str(file), line, node)) from error
    except Exception as error:
        raise RunError(problem_of(error, file, line, node)) from error
