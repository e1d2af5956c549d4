"""The head that codes frames with PCA and stacked RBMs, and classifies the codes with an SVM."""

import dataclasses
import itertools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from vidjax.classical import rbm
from vidjax.config.settings import AT_LEAST_0, AT_LEAST_1, setting
from vidjax.models.heads.base import (
    EmbeddingHead,
    Head,
    Mask,
    Outputs,
    Sequences,
    TrainingClips,
    dropout,
    mean_over_time,
)

RBM_STEPS, SVM_C = 2000, 1.0
FRAMES_TO_PRETRAIN = 50_000


class Coder(EmbeddingHead):
    """It is fitted in three parts: `pretrain`, the training loop, and `fit`."""

    @dataclasses.dataclass(frozen=True)
    class Settings(Head.Settings):
        width: int = setting(128, AT_LEAST_0)  # values that the PCA keeps
        depth: int = setting(1, AT_LEAST_1)  # machines
        hidden: int = setting(128, AT_LEAST_1)  # units in each: the size of the dictionary
        finetune_codes: bool = True  # whether labels tune the machines

    needs_fixed_features = True
    needs_exclusive_outputs = True

    def __init__(self, settings: Settings, rngs: nnx.Rngs):
        sizes = [min(settings.width or 128, settings.features)] + [settings.hidden] * settings.depth
        kind = nnx.Param if settings.finetune_codes else nnx.Variable
        self.mean = nnx.Variable(jnp.zeros(settings.features))
        self.axes = nnx.Variable(jnp.zeros((settings.features, sizes[0])))
        self.weights = nnx.List([kind(jnp.zeros(shape)) for shape in itertools.pairwise(sizes)])
        self.biases = nnx.List([kind(jnp.zeros(size)) for size in sizes[1:]])
        self.classes = nnx.Param(jnp.zeros((settings.hidden, settings.classes)))
        self.offsets = nnx.Param(jnp.zeros(settings.classes))
        self.rate = settings.dropout

    def outputs(self, x: Sequences, mask: Mask, rngs: nnx.Rngs | None) -> Outputs:
        codes = self.codes(x, mask)
        logits = dropout(codes, self.rate, rngs) @ self.classes[...] + self.offsets[...]
        return Outputs(logits, codes)

    def codes(self, x: Sequences, mask: Mask) -> Float[Array, "clips hidden"]:
        x = (x - self.mean[...]) @ self.axes[...]
        for weights, bias in zip(self.weights, self.biases, strict=True):
            x = nnx.sigmoid(x @ weights[...] + bias[...])
        return mean_over_time(x, mask)

    def pretrain(self, clips: TrainingClips, seed: int) -> None:
        """Fits the PCA, and then each RBM to the output of what is below it, without labels."""
        from sklearn.decomposition import PCA  # Late, since it would delay every run's start.

        every = math.ceil(len(clips) * len(clips[0]) / FRAMES_TO_PRETRAIN)
        frames = np.concatenate(list(clips[::every]))
        size = self.axes.shape[1]
        pca = PCA(min(size, len(frames)), random_state=seed).fit(frames)
        # One scale for all the axes: whitening would raise the noise to the level of the signal.
        axes = 2 * pca.components_.T / np.sqrt(pca.explained_variance_.mean() + 1e-12)
        self.mean[...] = jnp.asarray(pca.mean_)
        self.axes[...] = jnp.pad(axes, [(0, 0), (0, size - axes.shape[1])])
        x = (frames - self.mean[...]) @ self.axes[...]
        keys = jax.random.split(jax.random.key(seed), len(self.weights))
        for level, (weights, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            machine = rbm.train(x, len(bias), level == 0, keys[level], RBM_STEPS)
            weights[...], bias[...] = machine.weights, machine.hidden_bias
            x = rbm.hidden_probabilities(machine, x)

    def fit(
        self,
        clips: TrainingClips,
        targets: Sequence[Float[np.ndarray, " outputs"]],
        weights: Float[np.ndarray, " clips"],
    ) -> None:
        """Puts a linear SVM in the place of the softmax layer, which served the fine-tuning."""
        from sklearn.svm import LinearSVC

        code = jax.jit(self.codes)
        codes = np.concatenate([code(clip[None], np.ones((1, len(clip)), bool)) for clip in clips])
        centre = codes.mean(axis=0)
        length = np.linalg.norm(codes - centre, axis=1).mean() + 1e-12
        svm = LinearSVC(C=SVM_C, dual=False)
        svm.fit((codes - centre) / length, [t.argmax() for t in targets], sample_weight=weights)
        # For two classes there is one margin, which is the second's.
        signs = np.array([-1, 1]) if len(svm.classes_) == 2 else 1
        normals = svm.coef_.T * signs / length
        self.classes.set_value(jnp.asarray(normals, jnp.float32))
        self.offsets.set_value(jnp.asarray(svm.intercept_ * signs - centre @ normals, jnp.float32))
