"""JAX's operations that jax2onnx lacks or gets wrong, in terms of those that it converts well."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core
from jax.extend.core import primitives
from jaxtyping import Array

Rules = Mapping[str, Callable[..., Any]]  # by a primitive's name, what to call in its place


def evaluate(rules: Rules, traced: Any, *arguments: Array) -> list[Array]:
    """Applies a jaxpr, open or closed, with some of its primitives replaced."""
    jaxpr, constants = getattr(traced, "jaxpr", traced), getattr(traced, "consts", ())
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

    def read(variable: Any) -> Any:
        return variable.val if isinstance(variable, core.Literal) else values[variable]

    for equation in jaxpr.eqns:
        operation = rules.get(equation.primitive.name, equation.primitive.bind)
        results = operation(*map(read, equation.invars), **equation.params)
        values.update(zip(equation.outvars, jax.tree.leaves(results), strict=True))
    return list(map(read, jaxpr.outvars))


def _call(*arguments: Array, **params: Any) -> list[Array]:
    return evaluate(BASIC, params.get("jaxpr") or params["call_jaxpr"], *arguments)


def _concatenate(*parts: Array, dimension: int) -> Array:
    """Leaves out empty parts, since to ONNX's Reshape a size of 0 means "as it was"."""
    return lax.concatenate([part for part in parts if part.size] or parts, dimension)


def _stack(*parts: Array, axis: int) -> Array:
    return lax.concatenate([lax.expand_dims(part, [axis]) for part in parts], axis)


def _unstack(x: Array, axis: int) -> list[Array]:
    return [lax.index_in_dim(x, index, axis, keepdims=False) for index in range(x.shape[axis])]


def _tile(x: Array, reps: Sequence[int]) -> Array:
    for axis, count in enumerate(reps):
        x = lax.concatenate([x] * count, axis)
    return x


def _product(left: Array, right: Array, dimension_numbers: Any, **params: Any) -> Array:
    """Makes it a product of matrices, which runtimes compute faster than the general Einsum."""
    (left_summed, right_summed), (left_batch, right_batch) = dimension_numbers
    left_free = [n for n in range(left.ndim) if n not in (*left_summed, *left_batch)]
    right_free = [n for n in range(right.ndim) if n not in (*right_summed, *right_batch)]
    batch = [left.shape[n] for n in left_batch]
    rows, columns = [left.shape[n] for n in left_free], [right.shape[n] for n in right_free]
    shape = (*batch, *rows, *columns)
    if not jnp.issubdtype(left.dtype, jnp.floating):
        batch = [math.prod(batch)]  # With a batch it is a MatMul, which unlike Gemm takes integers.
    left = lax.transpose(left, [*left_batch, *left_free, *left_summed])
    right = lax.transpose(right, [*right_batch, *right_summed, *right_free])
    left = left.reshape(*batch, math.prod(rows), -1)
    right = right.reshape(*batch, -1, math.prod(columns))
    leading, summed = range(len(batch)), ([len(batch) + 1], [len(batch)])
    return lax.dot_general(left, right, (summed, (leading, leading))).reshape(shape)


def _pool(combine: Callable[..., Array], neutral: float, x: Array, **params: Any) -> Array:
    """Combines strided slices, an axis at a time. ONNX Runtime pools over three axes at most."""
    dilations = zip(params["padding"], params["base_dilation"], strict=True)
    padding = [(before, after, spacing - 1) for (before, after), spacing in dilations]
    if np.any(padding):
        x = lax.pad(x, np.array(neutral, x.dtype), padding)
    windows = (params[key] for key in ("window_dimensions", "window_strides", "window_dilation"))
    for axis, (size, stride, dilation) in enumerate(zip(*windows, strict=True)):
        places = x.shape[axis] - (size - 1) * dilation
        starts = range(0, size * dilation, dilation)
        slices = [lax.slice_in_dim(x, start, start + places, stride, axis) for start in starts]
        x = x if size == stride == 1 else functools.reduce(combine, slices)
    return x


BASIC: Rules = {
    **dict.fromkeys(["jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2"], _call),
    "optimization_barrier": lambda *arguments: arguments,
    "concatenate": _concatenate,
    "stack": _stack,
    "unstack": _unstack,
    "tile": _tile,
    "dot_general": _product,
    "reduce_window_max": functools.partial(_pool, lax.max, -np.inf),
    "reduce_window_sum": functools.partial(_pool, lax.add, 0),
}


def _copied(primitive: core.Primitive, *arguments: Array, **params: Any) -> Array:
    return primitives.copy_p.bind(primitive.bind(*arguments, **params))


# jax2onnx marks these results with the length of their first axis. It then pads with zeros to that
# length whatever should be broadcast against them. A copy has no mark.
SHIELDS: Rules = {
    primitive.name: functools.partial(_copied, primitive)
    for primitive in (lax.slice_p, lax.dynamic_slice_p, lax.concatenate_p, lax.squeeze_p)
}
