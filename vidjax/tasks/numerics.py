"""What lets one `Task.predict` run in NumPy and be traced by JAX, as an export needs."""

from types import ModuleType
from typing import Any

from jaxtyping import Float


def namespace(x: Any) -> ModuleType:
    """Returns numpy or jax.numpy, whichever the array belongs to."""
    return x.__array_namespace__()


def widened(x: Float[Any, "*shape"]) -> Float[Any, "*shape"]:
    """Returns NumPy's arrays in float64, and JAX's in float32."""
    return x.astype(float)


def softmax(logits: Float[Any, "*rows outputs"]) -> Float[Any, "*rows outputs"]:
    weights = namespace(logits).exp(widened(logits) - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def log_sum_exp(x: Float[Any, "*shape"], axis: int) -> Float[Any, "..."]:
    """Keeps the axis, with a length of 1."""
    xp, largest = namespace(x), x.max(axis=axis, keepdims=True)
    return largest + xp.log(xp.exp(widened(x) - largest).sum(axis=axis, keepdims=True))


def sigmoid(logits: Float[Any, "*shape"]) -> Float[Any, "*shape"]:
    xp = namespace(logits)
    return softmax(xp.stack([logits, xp.zeros_like(logits)], axis=-1))[..., 0]
