"""What goes wrong in an op, and how names and shapes are put in its message."""

import difflib
import re
from collections.abc import Iterable, Sequence
from enum import StrEnum

from clflow.devices.errors import DeviceError

# A path that was made of an address has lost a slash.
_ADDRESS = re.compile(r"""(\b(?:rts?[mp]\w*|srt|udp|https?):/+)(?:\S*@)?([^\s?"']*)(?:\?[^\s"']*)?""", re.IGNORECASE)


class Code(StrEnum):
    """The kinds of problem that a program acts on, so that none has to read a message."""

    CODE_NOT_ALLOWED = "code_not_allowed"
    NO_BROADCAST = "no_broadcast"
    NO_NODES = "no_nodes"
    STREAM_NOT_ALLOWED = "stream_not_allowed"


class OpError(Exception):
    """An op cannot take what it was given. Whoever called it adds the file, line and node.

    One in a user's code has its `line`: in `file`, or without one, counted from the line of `port`.
    """

    def __init__(
        self,
        message: str,
        port: str | None = None,
        *,
        file: str | None = None,
        line: int | None = None,
        code: Code | None = None,
    ):
        super().__init__(message)
        self.port, self.file, self.line = port, file, line
        self.code = code


def describe(error: Exception) -> str:
    """An error's message. One that is neither an op's nor the system's was not foreseen, and says so."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, OpError | OSError | DeviceError):
        return str(error)
    return f"clflow failed unexpectedly ({type(error).__name__}: {error})"


def without_passwords(text: str) -> str:
    """With any address in it cut short of its user, its password and its query, where secrets go too."""
    return _ADDRESS.sub(r"\1\2", text)


def describe_shape(shape: Sequence[object]) -> str:
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"


def suggest(word: object, valid: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest valid one, or a short list of them all."""
    names = {name.casefold(): name for name in valid}
    if nearest := difflib.get_close_matches(str(word).casefold(), names, n=1):
        return f'; did you mean "{names[nearest[0]]}"?'
    return f"; choose from {', '.join(names.values())}" if 0 < len(names) <= 12 else ""
