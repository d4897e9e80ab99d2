"""Text to tokens and back, and a recogniser's scores to text."""

import json
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from clflow.ops.declare.ports import Indices, Range, Text
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError
from clflow.ops.io import paths, records
from clflow.ops.onnx.reductions import arg_max
from clflow.ops.primitives.lazy import FLOAT32, Lazy, constant, full
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.tracer import tracer
from clflow.ops.primitives.types import TEXT
from clflow.ops.table.tables import names_in

NO_TOKEN = -1  # fills out a row that ended early

_PADDING = {"direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "[PAD]"}


class Tokens(NamedTuple):
    input_ids: Lazy
    attention_mask: Lazy
    token_type_ids: Lazy


class Reading(NamedTuple):
    text: Lazy
    score: Lazy


@op("text.Tokenize", host=True)
def tokenize(
    text: Text,
    path: Path,
    max_length: Annotated[int, Range(2)] | None = None,
    multiple: Annotated[int, Range(1, 4096)] = 1,
) -> Tokens:
    """Turn lines into int64 tokens with a tokenizer.json, padded to the longest line and up to a `multiple`.

    Lines are cut at `max_length`, or where the file says.
    """
    tokenizer = _tokenizer(path, paths.stamp(path), max_length, multiple)

    def encode(lines: NDArray[Any]) -> list[NDArray[np.int64]]:
        rows = tokenizer.encode_batch(lines.ravel().tolist())
        shape = (len(rows), len(rows[0].ids) if rows else 0)
        parts = ("ids", "attention_mask", "type_ids")
        return [np.array([getattr(row, part) for row in rows], np.int64).reshape(shape) for part in parts]

    return Tokens(*tracer().on_host(encode, [text]))


@op("text.Detokenize", output="text", host=True)
def detokenize(ids: Indices, path: Path) -> Lazy:
    """Turn each row of tokens into text with a tokenizer.json. Special tokens are left out, and so is -1."""
    if ids.rank not in (1, 2):
        raise OpError(f"expected a row of tokens, or a batch of them, not {ids}", "ids")
    _tokenizer(path, paths.stamp(path), None, 1)

    def decode(tokens: NDArray[Any]) -> NDArray[Any]:
        return np.array(texts_of(np.atleast_2d(tokens), path), TEXT).reshape(tokens.shape[:-1])

    texts: Lazy = tracer().on_host(decode, [ids], constant("", TEXT).expand(ids.shape[:-1]))
    return texts


def texts_of(rows: NDArray[Any], path: Path) -> list[str]:
    if rows.size and not NO_TOKEN <= rows.min() <= rows.max() < 1 << 32:
        raise OpError(f"{rows.min() if rows.min() < NO_TOKEN else rows.max()} is not a token", "ids")
    tokenizer = _tokenizer(path, paths.stamp(path), None, 1)
    return [tokenizer.decode(row[row != NO_TOKEN].tolist()) for row in rows]


@lru_cache(4)
def _tokenizer(path: Path, _stamp: str, max_length: int | None, multiple: int) -> Any:
    """The settings are changed in the file's own form, which all versions of the library read alike."""
    tokenizers = paths.extra("tokenizers", "models")
    text = records.text_of(path)
    try:
        settings = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise OpError(f"{path.name} is not a tokenizer.json: {error}", "path") from None
    if not isinstance(settings, dict) or "model" not in settings:
        raise OpError(f'{path.name} is not a tokenizer.json: it has no "model"', "path")
    settings["padding"] = (settings.get("padding") or _PADDING) | {
        "strategy": "BatchLongest",
        "pad_to_multiple_of": multiple,
    }
    if max_length:
        settings["truncation"] = {
            "direction": "Right",
            "max_length": max_length,
            "strategy": "LongestFirst",
            "stride": 0,
        }
    try:
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(settings))
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from version 1 on
    except Exception as error:  # it raises nothing narrower
        raise OpError(f"tokenizers {version('tokenizers')} cannot load {path.name}: {error}", "path") from error


@op("text.CtcDecode", host=True)
def ctc_decode(scores: Lazy, path: Path, blank: int = 0) -> Reading:
    """Read text from a CTC model's batch × steps × classes. `score` is the mean over the characters read.

    `path` is the alphabet: a line for each class, a JSON list or vocabulary, or an ONNX model with a `character`
    entry. If it is short of one class, that is the `blank`; if of two, the last is a space.
    """
    if scores.rank not in (2, 3) or scores.dtype == TEXT or not -scores.shape[-1] <= blank < scores.shape[-1]:
        raise OpError(f"expected batch × steps × classes, with the blank among those, not {scores}", "scores")
    classes = int(scores.shape[-1])
    alphabet = list(_alphabet(path, paths.stamp(path)))
    if not 0 <= classes - len(alphabet) <= 2:
        raise OpError(f"{path.name} has {len(alphabet):,} characters, and the model {classes:,} classes", "path")
    blank, missing = blank % classes, classes - len(alphabet)
    if missing == 2:
        alphabet.append(" ")
    alphabet[blank : blank + (not missing)] = [""]

    def decode(best: NDArray[Any], peaks: NDArray[Any]) -> list[NDArray[Any]]:
        read = (best != blank) & (np.diff(best, prepend=-1) != 0)
        lines = ["".join(alphabet[each] for each in row[marks]) for row, marks in zip(best, read, strict=True)]
        return [np.array(lines, TEXT), ((peaks * read).sum(1) / np.maximum(1, read.sum(1))).astype(FLOAT32)]

    scores = scores.along(3 - scores.rank, 3)
    best = [arg_max(scores, axis=2, keepdims=0), reduce(scores.cast(FLOAT32), "maximum", [2], keep=False)]
    foreseen = [constant("", TEXT).expand(scores.shape[:1]), full(scores.shape[:1], 0, FLOAT32)]
    return Reading(*tracer().on_host(decode, best, foreseen))


@lru_cache(4)
def _alphabet(path: Path, _stamp: str) -> list[str]:
    if path.suffix.lower() != ".onnx":
        return [name for _, name in sorted(names_in(path).items())]
    try:
        entries = onnx.load(paths.require_file(path), "protobuf", load_external_data=False).metadata_props
    except OpError:
        raise
    except Exception as error:  # protobuf's errors differ between its implementations
        raise OpError(f"{path.name} is not an ONNX model", "path") from error
    if found := next((each.value for each in entries if each.key == "character"), None):
        return list(found.rstrip("\n").split("\n"))
    raise OpError(f'{path.name} has no "character" entry in its metadata; give the alphabet as a text file', "path")
