"""The one training step, for frozen, fine-tuned, from-scratch and adapted models alike."""

import dataclasses
from collections.abc import Collection

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float, Int, UInt32

from vidjax.data.batches import Batch
from vidjax.models import arrays, precision
from vidjax.models.arrays import Arrays, Skeleton
from vidjax.models.heads.base import Logits
from vidjax.models.video_model import VideoModel
from vidjax.tasks import Task
from vidjax.training import adaptation
from vidjax.training.sharding import Layout, place

# Sums over a batch's real clips: "loss", the task's selection metric, and their "count".
Metrics = dict[str, Float[Array, ""]]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class TrainState:
    step: Int[Array, ""]  # how many have been taken
    params: Arrays  # those that train
    opt_state: optax.OptState
    fixed: Arrays  # the rest of the model
    key: UInt32[Array, " 2"]
    skeleton: Skeleton[VideoModel] = dataclasses.field(metadata={"static": True})

    @classmethod
    def create(
        cls,
        model: VideoModel,
        trainable: Collection[str],
        optimizer: optax.GradientTransformation,
        seed: int,
        layout: Layout | None = None,
    ) -> "TrainState":
        """Returns the state before the first step, by default on all the devices."""
        layout = layout or Layout()
        skeleton, everything = arrays.split(model)
        everything = layout.place_state(everything)
        params = {name: x for name, x in everything.items() if name in trainable}
        fixed = {name: x for name, x in everything.items() if name not in trainable}
        opt_shardings = layout.of_state(jax.eval_shape(optimizer.init, params))
        opt_state = jax.jit(optimizer.init, out_shardings=opt_shardings)(params)
        step = place(np.int32(0), layout.replicated)
        key = place(jax.random.PRNGKey(seed), layout.replicated)
        return cls(step, params, opt_state, fixed, key, skeleton)

    def model(self, params: Arrays) -> VideoModel:
        return self.skeleton.fill(self.fixed | params)


def train_step(
    state: TrainState, batch: Batch, *, task: Task, optimizer: optax.GradientTransformation
) -> tuple[TrainState, Metrics]:
    """Takes one optimiser step on the trainable parameters."""
    grads, metrics = compute_gradients(state, batch, task=task)
    return apply_gradients(state, grads, optimizer=optimizer), metrics


def compute_gradients(state: TrainState, batch: Batch, *, task: Task) -> tuple[Arrays, Metrics]:
    """Returns the gradient of the mean loss over a batch's real clips."""

    def objective(params: Arrays) -> tuple[Array, Metrics]:
        model = state.model(params)
        rngs = nnx.Rngs(dropout=jax.random.fold_in(state.key, state.step + 1))
        outputs = model.trainable(batch.features, rngs=rngs)
        metrics = _measure(outputs.logits, batch, task)
        loss = metrics["loss"] / jnp.maximum(metrics["count"], 1)
        if batch.unlabelled_domain is not None:
            features, weight = batch.unlabelled_domain
            other_outputs = model.trainable(features, rngs=rngs)
            masks = batch.features.mask, features.mask
            with precision.products_in("float32"):
                loss += weight * adaptation.domain_gap(outputs, other_outputs, *masks)
        return loss, metrics

    return jax.grad(objective, has_aux=True)(state.params)


def apply_gradients(
    state: TrainState, grads: Arrays, *, optimizer: optax.GradientTransformation
) -> TrainState:
    with precision.products_in("float32"):
        updates, opt_state = optimizer.update(grads, state.opt_state, state.params)
    params = optax.apply_updates(state.params, updates)
    return dataclasses.replace(state, step=state.step + 1, params=params, opt_state=opt_state)


def eval_step(state: TrainState, batch: Batch, *, task: Task) -> Metrics:
    return _measure(state.model(state.params).trainable(batch.features).logits, batch, task)


def _measure(logits: Logits, batch: Batch, task: Task) -> Metrics:
    real = jnp.any(batch.features.mask, axis=1)
    losses = task.loss(logits, batch.targets) * batch.weights
    scores = task.score(logits, batch.targets).astype(jnp.float32)
    return {
        "loss": losses.sum(where=real),
        task.selection_metric: scores.sum(where=real),
        "count": real.sum(dtype=jnp.float32),
    }
