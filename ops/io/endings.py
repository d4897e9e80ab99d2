"""Tell which ending a file would have, from its bytes and the node that is to read them."""

import json
import re
from collections.abc import Mapping
from typing import Any

from clflow.ops.io import picture_kinds

_TENSORS = {".npy": rb"\x93NUMPY", ".npz": rb"PK", ".safetensors": rb".{4}\0{4}\{"}
# FFmpeg goes by the content, so most of these only give a result that is called {name} its format.
_MEDIA = {
    ".m4a": rb".{4}ftypM4A",
    ".mov": rb".{4}ftypqt",
    ".mp4": rb".{4}ftyp",
    ".mkv": rb"\x1a\x45\xdf\xa3",
    ".avi": rb"RIFF.{4}AVI ",
    ".wav": rb"RIFF.{4}WAVE",
    ".flac": rb"fLaC",
    ".ogg": rb"OggS",
    ".mp3": rb"ID3",
    ".svgz": rb"\x1f\x8b",
}
_NEXT_JPEG = re.compile(rb"\xff\xd9[\0\r\n]*+\xff\xd8\xff")
_HAS_PREVIEW = re.compile(rb"\xff\xe2..MPF\0", re.DOTALL)  # a photo, whose further pictures are no frames
_TWO_LINES = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:sep=.\r?\n)?([^\r\n]*+)\s*+(.?)")


def ending_of(data: bytes, op: str, settings: Mapping[str, Any]) -> str:
    if op == "io.ReadText":
        return _of_text(data, settings["column"])
    if op == "io.ReadTensor":
        return _matching(_TENSORS, data) or ".pb"  # which has no signature
    kind = picture_kinds.kind_by_signature(data)
    if kind == "JPEG" and op == "io.ReadVideo" and _NEXT_JPEG.search(data) and not _HAS_PREVIEW.search(data):
        return ".mjpeg"
    return picture_kinds.READABLE[kind][0] if kind in picture_kinds.READABLE else _matching(_MEDIA, data)


def _matching(signatures: Mapping[str, bytes], data: bytes) -> str:
    return next((ending for ending, signature in signatures.items() if re.match(signature, data, re.DOTALL)), "")


def _of_text(data: bytes, column: str | None) -> str:
    """Plain lines, unless the first is a JSON object, or a header where a `column` is wanted."""
    found = _TWO_LINES.match(data)
    assert found is not None
    first = found[1].decode(errors="replace")
    if _is_json_object(first):
        return ".jsonl"
    if column is None or not found[2]:
        return ".txt"
    names_it = column.lower() in (cell.strip(' "').lower() for cell in re.split("[,;\t]", first))
    is_bare_names = re.fullmatch(r'"?[^\W\d]\w*"?([,;\t]"?[^\W\d]\w*"?)+', first)  # then the lack of it is an error
    if not (names_it or is_bare_names):
        return ".txt"
    return ".tsv" if "\t" in first else ".csv"


def _is_json_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False
