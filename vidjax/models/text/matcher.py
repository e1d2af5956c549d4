"""A checkpoint's tokenizer, text tower and scorer, behind one interface of NumPy arrays."""

import functools
import math
import reprlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import tokenizers
from flax import nnx
from jaxtyping import Bool, Float, Int

from vidjax.base.errors import UserError
from vidjax.models import arrays, precision, pretrained, weights
from vidjax.models.backbones.spec import BackboneSpec, Family, abstract
from vidjax.models.text import transformers_names
from vidjax.models.text.scorers import Scorer

Frames = Float[np.ndarray, "clips frames features"]
FrameMask = Bool[np.ndarray, "clips frames"]
Sentences = Float[np.ndarray, "sentences joint"]

_SENTENCE_BATCH, _CLIP_BATCH = 4, 16  # Fixed batches compile once.
_TOKEN_STEP = 32  # A causal tower's sentences are padded only to a multiple of this.


class Matcher:
    """Compares sentences with the features of one backbone. Each part is read on first use.

    The features are those that the backbone gives and the cache stores, before any
    standardisation. Clips may have any number of frames, and a still has one. Where their lengths
    differ, `mask` is True on the real frames, which come first.
    """

    def __init__(self, model_type: str, checkpoint: pretrained.Checkpoint):
        self.model_type = model_type  # "xclip" or "siglip"
        self.checkpoint = checkpoint

    def embed_text(self, sentences: Sequence[str]) -> Sentences:
        """Returns the sentences in the joint space.

        `logits` takes them as they are, or a mean of several. Do not scale them to unit length.
        """
        ids, lengths = self._tokenize(sentences)
        return _in_batches(self._embed_text, [ids, lengths], _SENTENCE_BATCH)

    def embed_clips(
        self, features: Frames, mask: FrameMask | None = None
    ) -> Float[np.ndarray, "clips joint"]:
        """Returns unit vectors in the joint space, whose product says how alike two clips are."""
        return _in_batches(self._embed_clips, _masked(features, mask), _CLIP_BATCH)

    def logits(
        self, features: Frames, sentences: Sentences, mask: FrameMask | None = None
    ) -> Float[np.ndarray, "clips sentences"]:
        """Returns how well each clip matches each embedded sentence, on the makers' scale.

        A softmax over the sentences chooses among them. With SigLIP, the sigmoid of one logit is
        also the probability of that match by itself.
        """

        def score(features: Frames, mask: FrameMask) -> jax.Array:
            return self._score(features, mask, sentences)

        return _in_batches(score, _masked(features, mask), _CLIP_BATCH)

    @functools.cached_property
    def scorer(self) -> Scorer:
        """Returns the module behind `embed_clips` and `logits`, for use inside a model."""
        return self._load("scoring", self.scorer_spec)

    @property
    def scorer_spec(self) -> BackboneSpec:
        return self._sized(transformers_names.SCORERS)

    def fetch(self) -> None:
        """Downloads all that it may need later."""
        self.checkpoint.config()
        self.checkpoint.file("tokenizer.json")
        self.checkpoint.file("tokenizer_config.json")

    def _tokenize(
        self, sentences: Sequence[str]
    ) -> tuple[Int[np.ndarray, "sentences tokens"], Int[np.ndarray, " sentences"]]:
        if isinstance(sentences, str) or not len(sentences):
            raise UserError(f"Give a list of one or more sentences, not {reprlib.repr(sentences)}.")
        tower = abstract(self._sized(transformers_names.TOWERS))
        encoded = [self._ids(sentence, tower.length) for sentence in sentences]
        lengths = np.array([len(ids) for ids in encoded], np.int32)
        count = tower.length
        if tower.causal:
            count = min(count, math.ceil(lengths.max() / _TOKEN_STEP) * _TOKEN_STEP)
        padded = [ids + [self._padding] * (count - len(ids)) for ids in encoded]
        return np.array(padded, np.int32), lengths

    def _ids(self, sentence: str, most: int) -> list[int]:
        if not isinstance(sentence, str):
            raise UserError(f"A sentence must be text, not {reprlib.repr(sentence)}.")
        # Every one of these models was trained on lower case.
        encoding = self._tokenizer.encode(sentence.lower().encode(errors="replace").decode())
        if all(encoding.special_tokens_mask):
            raise UserError(f"{sentence!r} has no words in it.")
        if len(encoding) > most:
            raise UserError(
                f"{reprlib.repr(sentence)} is {len(encoding)} tokens long, and this model reads "
                f"at most {most}. Use fewer words."
            )
        return encoding.ids

    @functools.cached_property
    def _tokenizer(self) -> tokenizers.Tokenizer:
        path = self.checkpoint.file("tokenizer.json")
        try:
            tokenizer = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # The library raises no narrower class.
            raise UserError(f"{path} is not a tokenizer ({error}).") from error
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # A "</s>" in a user's words is then only text.
        return tokenizer

    @functools.cached_property
    def _padding(self) -> int:
        path = self.checkpoint.file("tokenizer_config.json")
        token = pretrained.read_object(path).get("pad_token", "")
        number = self._tokenizer.token_to_id(token["content"] if isinstance(token, dict) else token)
        if number is None:
            raise UserError(f"{path} names no pad_token that the tokenizer has.")
        return number

    @functools.cached_property
    def _embed_text(self) -> Callable[..., jax.Array]:
        return _compiled(self._load("text", self._sized(transformers_names.TOWERS)), "__call__")

    @functools.cached_property
    def _embed_clips(self) -> Callable[..., jax.Array]:
        return _compiled(self.scorer, "embed")

    @functools.cached_property
    def _score(self) -> Callable[..., jax.Array]:
        return _compiled(self.scorer, "__call__")

    def _sized(self, families: dict[str, Family]) -> BackboneSpec:
        return families[self.model_type].checked(self.checkpoint.config(), str(self.checkpoint))

    def _load(self, part: str, spec: BackboneSpec) -> Any:
        return weights.load(f"{self.model_type} {part}", spec, *self.checkpoint.weight_files())


def _masked(features: Frames, mask: FrameMask | None) -> list[np.ndarray]:
    features = np.asarray(features, np.float32)
    if features.ndim != 3 or not features.size:
        raise UserError(f"Features must be [clips, frames, width], not {list(features.shape)}.")
    return [features, np.ones(features.shape[:2], bool) if mask is None else np.asarray(mask, bool)]


def _compiled(module: nnx.Module, method: str) -> Callable[..., jax.Array]:
    skeleton, values = arrays.split(module)

    @jax.jit
    def call(values: arrays.Arrays, *inputs: jax.Array) -> jax.Array:
        with precision.products_in("float32"):
            return getattr(skeleton.fill(values), method)(*inputs)

    return functools.partial(call, jax.device_put(values))


def _in_batches(
    function: Callable[..., jax.Array], inputs: Sequence[np.ndarray], size: int
) -> np.ndarray:
    """Applies a function to rows, `size` at a time. The last row is repeated to fill its batch."""
    count = len(inputs[0])
    rows = np.minimum(np.arange(math.ceil(count / size) * size), count - 1).reshape(-1, size)
    outputs = [np.asarray(function(*(part[batch] for part in inputs))) for batch in rows]
    return np.concatenate(outputs)[:count]
