"""Call a language model's decoder, whose inputs and outputs are known by their usual names."""

import re
from collections.abc import Mapping
from typing import Any

from clflow.ops.declare.ports import Body
from clflow.ops.errors import OpError
from clflow.ops.primitives.lazy import BOOL, FLOAT32, INT64, Lazy, arange, full

_IDS = ("decoder_input_ids", "input_ids")
_MASKS = ("decoder_attention_mask", "attention_mask")
_POSITIONS = ("position_ids", "decoder_position_ids")
_MADE = (*_POSITIONS, "cache_position", "use_cache_branch")
_PAST = re.compile(r"past(?:_key_values)?[._]?(.*)")
_PRESENT = re.compile(r"present(?:_key_values)?[._]?(.*)")
_CROSS = re.compile("encoder|cross")


def is_supplied(name: str) -> bool:
    """Whether text.Generate makes this input of a decoder itself."""
    return name in (*_IDS, *_MADE) or bool(_PAST.fullmatch(name))


class Decoder:
    """`growing` are the inputs of the cache that gain each token, and `lasting` those that follow from an encoder."""

    def __init__(self, model: Body, given: Mapping[str, Any]):
        self._model = model
        ids = next((name for name in _IDS if name in model.inputs), None)
        if ids is None:
            raise OpError(f"a decoder has an input called input_ids; this model has {', '.join(model.inputs)}", "path")
        self._ids = ids
        self.mask = _MASKS[ids != _IDS[0]]  # beside decoder_input_ids, the plain one is the encoder's
        presents = {found[1]: name for name in model.outputs if (found := _PRESENT.fullmatch(name))}
        pasts = {name: found[1] for name in model.inputs if name not in given and (found := _PAST.fullmatch(name))}
        if lacking := [name for name, part in pasts.items() if part not in presents]:
            raise OpError(f'the model gives nothing for "{lacking[0]}"; use the export whose name has "merged"', "path")
        self._presents = {name: presents[part] for name, part in pasts.items()}
        self.lasting = [name for name in pasts if _CROSS.search(name)]
        self.growing = [name for name in pasts if name not in self.lasting]
        if own := {ids, *_MADE}.intersection(given):
            raise OpError(f'args: "{min(own)}" is made for each token, so it cannot be given')

    def __call__(
        self, ids: Lazy, before: int, given: Mapping[str, Any], cache: Mapping[str, Lazy] | None
    ) -> tuple[Lazy, dict[str, Lazy]]:
        """The scores of the token after `ids`, which follow `before` others; and by its inputs' names, the cache."""
        model = self._model
        batch, count = ids.shape
        places = arange(count) + before
        made = {
            self._ids: ids,
            self.mask: full((batch, before + count), 1, INT64),
            **dict.fromkeys(_POSITIONS, places.expand(ids.shape)),
            "cache_position": places,
            "use_cache_branch": full([1], cache is not None, BOOL),
        }
        fed = {name: x.cast(model.declared(name)[0] or x.dtype) for name, x in made.items() if name in model.inputs}
        fed |= {name: self._empty(name, batch) for name in self._presents} if cache is None else cache
        outputs = model({**given, **fed})
        scores = outputs.get("logits", next(iter(outputs.values())))
        if not isinstance(scores, Lazy) or scores.rank not in (2, 3) or scores.shape[0] != batch or not scores.size:
            raise OpError(f"the model's logits should be batch × tokens × vocabulary, not {scores}", "path")
        scores = scores.at(1, scores.shape[1] - 1) if scores.rank == 3 else scores
        return scores.cast(FLOAT32), {name: outputs[present] for name, present in self._presents.items()}

    def _empty(self, name: str, batch: int) -> Lazy:
        dtype, sizes = self._model.declared(name)
        sizes = list(sizes or ())
        free = [axis for axis, size in enumerate(sizes[:-2]) if not isinstance(size, int)]
        if len(sizes) < 3 or len(free) > 1 or isinstance(sizes[-2], int):
            raise OpError(f'"{name}" should be declared as batch × heads × a free count of tokens × features', "path")
        sizes[-2] = 0
        # Where the count of features is left free, an empty cache suits any.
        shape = [size if isinstance(size, int) else batch if axis in free else 0 for axis, size in enumerate(sizes)]
        return full(shape, 0, dtype or FLOAT32)
