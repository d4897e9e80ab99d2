"""Operators on text, and decoding a picture's file. All run on the host."""

import io
import re
from typing import Literal

import numpy as np

from clflow.ops.declare.registry import onnx_op
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.primitives.evaluate import value
from clflow.ops.primitives.lazy import BOOL, FLOAT32, INT64, Lazy, broadcast, constant
from clflow.ops.primitives.tracer import tracer
from clflow.ops.primitives.types import TEXT


@onnx_op("StringConcat", host=True)
def concatenate(x: Lazy, y: Lazy) -> Lazy:
    first, second = broadcast(x, y)
    return constant(value(first) + value(second), TEXT)


@onnx_op("RegexFullMatch", host=True)
def full_match(x: Lazy, *, pattern: str = "") -> Lazy:
    try:
        compiled = re.compile(pattern, re.ASCII)  # as in RE2, \w and \d match ASCII only
    except re.error as error:
        raise OpError(f"this is not a regular expression that Python reads: {error}", "pattern") from None
    return constant([bool(compiled.fullmatch(text)) for text in value(x).ravel()], BOOL).reshape(x.shape)


@onnx_op("StringSplit", host=True)
def split(x: Lazy, *, delimiter: str = "", maxsplit: int = -1) -> tuple[Lazy, Lazy]:
    rows = [text.split(delimiter or None, maxsplit) for text in value(x).ravel()]
    width = max(map(len, rows), default=0)
    padded = constant([row + [""] * (width - len(row)) for row in rows], TEXT)
    return padded.reshape((*x.shape, width)), constant(list(map(len, rows)), INT64).reshape(x.shape)


@onnx_op("StringNormalizer", host=True)
def normalize(
    x: Lazy,
    *,
    case_change_action: Literal["NONE", "LOWER", "UPPER"],
    is_case_sensitive: int,
    stopwords: list[str] | None = None,
    locale: str = "",
) -> Lazy:
    if x.shape[:-1] not in ((), (1,)):
        raise OpError(f"expected one row of words, not {describe_shape(x.shape)}", "X")
    compared = str if is_case_sensitive else str.lower
    changed = str if case_change_action == "NONE" else getattr(str, case_change_action.lower())
    dropped = set(map(compared, stopwords or ()))
    words = [changed(word) for word in value(x).ravel() if compared(word) not in dropped] or [""]
    return constant(words, TEXT).reshape((*x.shape[:-1], len(words)))


@onnx_op("TfIdfVectorizer", host=True)
def count_ngrams(
    x: Lazy,
    *,
    mode: Literal["TF", "IDF", "TFIDF"],
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: list[int],
    ngram_indexes: list[int],
    pool_int64s: list[int] | None = None,
    pool_strings: list[str] | None = None,
    weights: list[float] | None = None,
) -> Lazy:
    pool = list((pool_strings if x.dtype == TEXT else pool_int64s) or ())
    spans = zip(ngram_counts, [*ngram_counts[1:], len(pool)], strict=True)
    grams = [tuple(pool[at : at + n]) for n, (start, end) in enumerate(spans, 1) for at in range(start, end, n)]
    width = max(ngram_indexes, default=-1) + 1
    if x.rank not in (1, 2) or len(grams) != len(ngram_indexes) or min(ngram_indexes, default=0) < 0:
        raise OpError(f"{x} and a pool of {len(grams)} n-grams do not fit {len(ngram_indexes)} ngram_indexes")
    columns = dict(zip(grams, ngram_indexes, strict=True))
    rows = np.atleast_2d(value(x)).tolist()
    counts = np.zeros((len(rows), width), FLOAT32)
    for row, tokens in zip(counts, rows, strict=True):
        for length in range(max(1, min_gram_length), min(max_gram_length, len(tokens)) + 1):
            for step in range(1, 2 if length == 1 else min(max_skip_count, len(tokens)) + 2):
                for start in range(len(tokens) - (length - 1) * step):
                    if (gram := tuple(tokens[start : start + length * step : step])) in columns:
                        row[columns[gram]] += 1
    found = constant(counts).reshape((*x.shape[:-1], width))
    found = found.minimum(1) if mode == "IDF" else found
    return found * constant(weights, FLOAT32) if weights and mode != "TF" else found


@onnx_op("ImageDecoder", host=True)
def decode_image(encoded: Lazy, *, pixel_format: Literal["RGB", "BGR", "Grayscale"]) -> Lazy:
    """As ONNX asks, what cannot be decoded gives an empty picture."""
    from PIL import Image

    gray = pixel_format == "Grayscale"
    stream = io.BytesIO(value(encoded).tobytes())
    try:
        with Image.open(stream, formats=("BMP", "JPEG", "JPEG2000", "TIFF", "PNG", "WEBP", "PPM")) as picture:
            pixels = np.atleast_3d(np.asarray(picture.convert("L" if gray else "RGB")))
    except Image.DecompressionBombError as error:
        raise OpError(str(error), "encoded_stream") from None
    except (OSError, ValueError, SyntaxError):
        tracer().gives_nothing("these bytes are no whole picture in a format that ImageDecoder reads")
        pixels = np.empty((0, 0, 1 if gray else 3), np.uint8)
    return constant(pixels).slice(2, None, None, -1 if pixel_format == "BGR" else 1)
