"""Arranging a gradient's matrix products so that XLA runs them at full speed on a CPU.

Left to itself, XLA copies both factors of a weight's gradient into another order, merges products
into sums that run at half their speed, and computes a factor anew for each of its readers, which
in a residual network means adding up all the earlier blocks again.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core
from jaxtyping import Array

from vidjax.base import compiling


def jit(function: Callable[..., Any], quickly: bool = False, **options: Any) -> Callable[..., Any]:
    """Compiles a function with its products rearranged. Those within loops stay as they are."""

    def rearranged(*args: Any) -> Any:
        program, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
        results = _evaluate(program.jaxpr, program.consts, jax.tree.leaves(args))
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    compiler_options = compiling.KEEPING_BARRIERS | (compiling.QUICKLY if quickly else {})
    return jax.jit(rearranged, compiler_options=compiler_options, **options)


def _evaluate(jaxpr: core.Jaxpr, constants: Sequence[Any], arguments: Sequence[Any]) -> list[Array]:
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

    def read(variable: Any) -> Any:
        return variable.val if isinstance(variable, core.Literal) else values[variable]

    for equation in jaxpr.eqns:
        primitive, params = equation.primitive, equation.params
        if primitive is core.primitives.dot_general_p:
            # Later readers too get the factors from behind the barrier, and so from memory.
            for factor in equation.invars:
                if isinstance(factor, core.Var):
                    values[factor] = jax.lax.optimization_barrier(values[factor])
            results: Any = _product(*map(read, equation.invars), **params)
        elif primitive is core.primitives.remat_p:
            # The barrier keeps XLA from storing what is meant to be computed again.
            inputs = jax.lax.optimization_barrier(list(map(read, equation.invars)))
            results = _evaluate(params["jaxpr"], (), inputs)
        else:
            inputs = list(map(read, equation.invars))
            results = primitive.bind(*inputs, **primitive.get_bind_params(params))
        results = results if primitive.multiple_results else [results]
        values.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


class _Factor:
    """An array as a batch of matrices, which moves no data if its axes lie in a suitable order."""

    def __init__(self, array: Array, batch: Sequence[int], summed: Sequence[int]):
        free = [axis for axis in range(array.ndim) if axis not in (*batch, *summed)]
        self.batch_shape = [array.shape[axis] for axis in batch]
        self.free_shape = [array.shape[axis] for axis in free]
        self.width = math.prod(self.free_shape)
        self.sums_along_rows = array.ndim - 1 in summed
        rows, columns = (free, summed) if self.sums_along_rows else (summed, free)
        groups = [batch, rows, columns] if batch else [rows, columns]
        shape = [math.prod(array.shape[axis] for axis in group) for group in groups]
        self.matrices = array.transpose(*batch, *rows, *columns).reshape(shape)
        self.summed_axis = len(shape) - (1 if self.sums_along_rows else 2)


def _product(left: Array, right: Array, *, dimension_numbers: Any, **options: Any) -> Array:
    """Returns what `lax.dot_general` does."""
    (left_summed, right_summed), (left_batch, right_batch) = dimension_numbers
    a = _Factor(jnp.asarray(left), left_batch, left_summed)
    b = _Factor(jnp.asarray(right), right_batch, right_summed)
    # The best first factor is summed along its rows. Failing that, it is the narrower.
    if a.sums_along_rows or not (b.sums_along_rows or b.width <= a.width):
        return _multiply(a, b, options)
    swapped = _multiply(b, a, options)
    b_begins, a_begins = len(left_batch), len(left_batch) + len(b.free_shape)
    axes = range(swapped.ndim)
    return swapped.transpose(*axes[:b_begins], *axes[a_begins:], *axes[b_begins:a_begins])


def _multiply(a: _Factor, b: _Factor, options: dict[str, Any]) -> Array:
    batch = [0] if a.batch_shape else []
    dimensions = ([a.summed_axis], [b.summed_axis]), (batch, batch)
    product = jax.lax.dot_general(a.matrices, b.matrices, dimensions, **options)
    shape = a.batch_shape + a.free_shape + b.free_shape
    return jax.lax.optimization_barrier(product.reshape(shape))
