"""Continue a prompt with a language model, a token at a time."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from numpy.typing import NDArray

from clflow.ops.declare.binding import as_tensor
from clflow.ops.declare.notices import TEXT_LOG
from clflow.ops.declare.ports import Arguments, Indices, Model, Range, Share
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError
from clflow.ops.io import records
from clflow.ops.primitives import scope
from clflow.ops.primitives.evaluate import number
from clflow.ops.primitives.indexing import concatenate, pad, require, take
from clflow.ops.primitives.lazy import BOOL, INT32, INT64, Lazy, constant, full
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.scan_sort import true_places
from clflow.ops.primitives.tracer import Loop, Turn, tracer
from clflow.ops.text import sampling
from clflow.ops.text.caches import Cache
from clflow.ops.text.decoders import Decoder
from clflow.ops.text.tokens import NO_TOKEN, texts_of


@op("text.Generate", output="ids")
def generate(
    path: Model,
    ids: Indices,
    args: Arguments,
    max_tokens: Annotated[int, Range(1, 1 << 20)] = 128,
    stop: list[int] | None = None,
    temperature: Annotated[float, Range(0, 100)] = 0.0,
    top_p: Share = 1.0,
    seed: int | None = None,
    config: Path | None = None,
    tokenizer: Path | None = None,
) -> Lazy:
    """Continue each row of `ids` with a decoder model, up to a `stop` token. The result is the new ones.

    A row that stops before the others is filled out with -1. `args` go to the model, such as an encoder's output. A
    `temperature` of 0 takes the likeliest token. `config` is a generation_config.json, which gives the tokens to stop
    at and those to suppress. With a `tokenizer`, a terminal or the editor shows the text as it comes.
    """
    if ids.rank not in (1, 2):
        raise OpError(f"expected a prompt's tokens, or a batch of them, not {ids}", "ids")
    if not isinstance(args, Mapping) and args:
        raise OpError("args: give each by its name")
    given = dict(args) if isinstance(args, Mapping) else {}
    decoder = Decoder(path, given)
    prompts = ids.cast(INT64).along(2 - ids.rank, 2)
    if prompts.shape[0] == 0:
        return full((0, 0), 0, INT64)
    listed = _listed_in(config)
    job = _Generation(
        decoder=decoder,
        max_tokens=max_tokens,
        stops=listed["eos_token_id"] if stop is None else stop,
        suppressed=listed["suppress_tokens"],
        suppressed_first=listed["begin_suppress_tokens"],
        temperature=temperature,
        top_p=top_p,
        seed=seed,
        tokenizer=tokenizer,
    )
    mask = given.pop(decoder.mask, None)
    mask = None if mask is None else as_tensor(mask).cast(BOOL).expand(prompts.shape)
    if mask is None or number(reduce(mask, "minimum")):
        new = job.continued(prompts, given)
    else:
        new = job.row_by_row(prompts, mask, given)
    count = number(reduce(reduce(new >= 0, "maximum", [0]).cast(INT32), "add"))
    new = new.slice(1, 0, count)
    return new if ids.rank == 2 else new.at(0, 0)


def _listed_in(config: Path | None) -> dict[str, list[int]]:
    try:
        settings = {} if config is None else json.loads(records.text_of(config))
        found = {key: settings.get(key) for key in ("eos_token_id", "suppress_tokens", "begin_suppress_tokens")}
        return {key: [int(x) for x in ([each] if isinstance(each, int) else each or ())] for key, each in found.items()}
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise OpError(f"this is not a generation_config.json: {error}", "config") from None


@dataclass(frozen=True)
class _Generation:
    decoder: Decoder
    max_tokens: int
    stops: Sequence[int]
    suppressed: Sequence[int]
    suppressed_first: Sequence[int]
    temperature: float
    top_p: float
    seed: int | None
    tokenizer: Path | None

    def continued(self, prompts: Lazy, given: Mapping[str, Any]) -> Lazy:
        """The prompt is one pass. Each later token is a turn of a loop, whose state is the tokens and the cache."""
        decoder = self.decoder
        length = prompts.shape[1]
        if length == 0:
            raise OpError("a prompt needs at least one token", "ids")
        scores, presents = decoder(prompts, 0, given, None)
        tokens = concatenate([prompts, self._next(scores, [*self.suppressed, *self.suppressed_first])], 1)
        # Copied so that each head's keys lie together, since every token reads them all.
        lasting = {name: concatenate([presents[name]], 0) for name in decoder.lasting}
        cache = Cache([presents[name] for name in decoder.growing], length + self.max_tokens)

        def step(_turn: Lazy, state: Sequence[Lazy]) -> Turn:
            tokens, *buffers = state
            before = tokens.shape[1] - 1
            assert tokens.shape[0] == prompts.shape[0]  # as the loop's trace must know
            self._show(tokens, length, is_whole=False)
            last = tokens.slice(1, before)
            if buffers:
                pasts = cache.pasts(buffers, before)
                scores, presents = decoder(
                    last.maximum(0), before, given, lasting | dict(zip(decoder.growing, pasts, strict=True))
                )
                buffers, scores = cache.grown(buffers, pasts, [presents[name] for name in decoder.growing], scores)
            else:
                scores, _ = decoder(tokens.maximum(0), 0, given, None)
            new = self._has_ended(last).where(NO_TOKEN, self._next(scores, self.suppressed))
            has_room = full([], before + 2 - length, INT64) < self.max_tokens
            again = has_room & reduce(~self._has_ended(new), "maximum", keep=False)
            return Turn([concatenate([tokens, new], 1), *buffers], [], again)

        if self.max_tokens > 1:
            tokens = tracer().repeat(Loop(step, [tokens, *cache.buffers], [given, lasting], None, 0)).state[0]
        self._show(tokens, length, is_whole=True)
        return tokens.slice(1, length)

    def row_by_row(self, prompts: Lazy, mask: Lazy, given: Mapping[str, Any]) -> Lazy:
        """For padded prompts. Models differ in how they count positions and place new tokens among padding."""
        batch = prompts.shape[0]

        def step(turn: Lazy, _state: Sequence[Lazy]) -> Turn:
            own = {
                name: take(x, 0, turn.reshape([1])) if isinstance(x, Lazy) and x.shape[:1] == (batch,) else x
                for name, x in given.items()
            }
            prompt = take(take(prompts, 0, turn), 0, true_places(take(mask, 0, turn)))
            new = self.continued(prompt.along(1, 2), own).at(0, 0)
            return Turn([], [pad(new, {0: (0, self.max_tokens - new.size)}, fill=NO_TOKEN)])

        return tracer().repeat(Loop(step, [], [prompts, mask, given], batch, 1)).rows[0]

    def _next(self, scores: Lazy, suppressed: Sequence[int]) -> Lazy:
        with scope.full_precision():
            require(scores.equal(scores), "the model's scores are NaN; if it runs in float16, try float32")
            return sampling.chosen(sampling.without(scores, suppressed), self.temperature, self.top_p, self.seed)

    def _has_ended(self, column: Lazy) -> Lazy:
        return reduce(column.equal(constant([NO_TOKEN, *self.stops], INT64)), "maximum", [1])

    def _show(self, tokens: Lazy, start: int, *, is_whole: bool) -> None:
        if self.tokenizer:
            report = partial(_report, scope.current.get().origin.name, self.tokenizer, is_whole)
            tracer().on_host(report, [tokens, full([], start, INT64)], [])


def _report(node: str, tokenizer: Path, is_whole: bool, tokens: NDArray[Any], start: NDArray[Any]) -> list[Any]:
    if TEXT_LOG.handlers:
        text = "\n".join(texts_of(tokens[:, start:], tokenizer))
        TEXT_LOG.info("%s", text, extra={"node": node, "is_whole": is_whole})
    return []
