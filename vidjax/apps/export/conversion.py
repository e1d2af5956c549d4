"""From a JAX function of fixed shapes to an ONNX graph, with jax2onnx.

Left to itself, jax2onnx traces with its own stand-ins for much of JAX and Flax, which lack options
that the models use. So the function is traced by JAX alone first, and brought down to the basic
operations that jax2onnx converts well.
"""

import contextlib
import functools
import logging
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax2onnx
import onnx_ir as ir
from onnx_ir.passes import common as passes

from vidjax.apps.export import rewrites
from vidjax.base import progress

OPSET = 20


def converted(function: Callable[..., Any], *inputs: Any) -> tuple[ir.Graph, Any]:
    """Returns the graph of a function of arrays, and the shapes and types of what it returns."""
    with jax.disable_jit():  # This unrolls the loops.
        traced, outputs = jax.make_jaxpr(function, return_shape=True)(*inputs)
    basic = jax.make_jaxpr(functools.partial(rewrites.evaluate, rewrites.BASIC, traced))(*inputs)
    shielded = functools.partial(rewrites.evaluate, rewrites.SHIELDS, basic)
    with _quietly():
        model = jax2onnx.to_onnx(shielded, inputs, opset=OPSET, return_mode="ir")
    passes.IdentityEliminationPass()(model)
    _tidy(model.graph)
    return model.graph, outputs


def _tidy(graph: ir.Graph) -> None:
    """Removes what runtimes would warn of: unused constants, and shapes that lack a type."""
    used = {*graph.outputs, *(value for node in graph.all_nodes() for value in node.inputs)}
    for name in [name for name, value in graph.initializers.items() if value not in used]:
        del graph.initializers[name]
    for value in (value for node in graph for value in node.outputs):
        if not value.is_graph_output():
            value.type = value.shape = None


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """jax2onnx logs a traceback for each of its plugins that does not suit this release of JAX."""
    logger = logging.getLogger("jax2onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with progress.keeping_root_logger(), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
