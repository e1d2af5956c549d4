"""A function as a series of programs, in which a stage that repeats is one program.

XLA inlines every call. It would compile, load and prepare each block of a Transformer anew, which
takes longer than a short video does.
"""

import collections
import dataclasses
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core

from vidjax.base import compiling
from vidjax.models.backbones.base import apply_stage

_STAGE_CALL = apply_stage.__name__  # type: ignore[attr-defined]


class Program(NamedTuple):
    call: Any  # jitted, from arrays to a list of arrays
    inputs: Sequence[Any]  # their shapes and types

    @classmethod
    def of(cls, function: Callable[..., Any], inputs: Sequence[Any]) -> "Program":
        return cls(jax.jit(function, compiler_options=compiling.WIDE_VECTORS), inputs)


class Step(NamedTuple):
    """Programs and values are known by number. The first values are the function's arguments."""

    program: int
    inputs: list[int]
    outputs: list[int]


@dataclasses.dataclass(frozen=True)
class Series:
    programs: Sequence[Program]
    steps: Sequence[Step]

    def __call__(self, *arguments: Any) -> list[jax.Array]:
        """Returns the leaves of the function's result."""
        values = dict(enumerate(jax.tree.leaves(arguments)))
        last_readers = {number: step for step in self.steps for number in step.inputs}
        for step in self.steps:
            inputs = [values[number] for number in step.inputs]
            results: list[jax.Array] = self.programs[step.program].call(*inputs)
            values = {n: x for n, x in values.items() if last_readers.get(n, step) is not step}
            values.update(zip(step.outputs, results, strict=True))
        return results

    @classmethod
    def traced(cls, function: Callable[..., Any], *arguments: Any) -> "Series":
        whole = jax.make_jaxpr(function)(*arguments)
        numbers = {id(variable): number for number, variable in enumerate(whole.jaxpr.invars)}
        bodies: dict[core.ClosedJaxpr, int] = {}
        steps = []
        for part in _parts(whole):
            inputs = [numbers[id(variable)] for variable in part.inputs]
            outputs = [numbers.setdefault(id(variable), len(numbers)) for variable in part.outputs]
            steps.append(Step(bodies.setdefault(part.body, len(bodies)), inputs, outputs))
        return cls([Program.of(core.jaxpr_as_fun(body), body.in_avals) for body in bodies], steps)

    def serialized(self) -> dict[str, np.ndarray]:
        contents: dict[str, bytes | bytearray] = {"steps": json.dumps(self.steps).encode()}
        for number, program in enumerate(self.programs):
            contents[str(number)] = jax.export.export(program.call)(*program.inputs).serialize()
        return {name: np.frombuffer(content, np.uint8) for name, content in contents.items()}

    @classmethod
    def deserialized(cls, stored: dict[str, np.ndarray]) -> "Series":
        steps = [Step(*step) for step in json.loads(stored["steps"].tobytes())]
        contents = (bytearray(stored[str(number)]) for number in range(len(stored) - 1))
        exports = map(jax.export.deserialize, contents)
        return cls([Program.of(export.call, export.in_avals) for export in exports], steps)


class _Part(NamedTuple):
    body: core.ClosedJaxpr
    inputs: Sequence[Any]  # variables of the whole function
    outputs: Sequence[Any]


def _parts(whole: core.ClosedJaxpr) -> list[_Part]:
    """Cuts a function before and after each repeated stage, and drops what nothing reads."""
    *earlier, last = _groups(whole.jaxpr)
    parts = [_joined(whole, last, whole.jaxpr.outvars)]
    for group in reversed(earlier):
        if isinstance(group, core.JaxprEqn):
            parts.insert(0, _Part(group.params["jaxpr"], group.invars, group.outvars))
            continue
        read_later = {variable for part in parts for variable in part.inputs}
        outputs = [made for equation in group for made in equation.outvars if made in read_later]
        if outputs:
            parts.insert(0, _joined(whole, group, outputs))
    return parts


def _groups(jaxpr: core.Jaxpr) -> list[Any]:
    """Returns in turn a list of other equations, perhaps empty, and a repeated stage's call."""
    constants = set(jaxpr.constvars)

    def stage_of(equation: core.JaxprEqn) -> core.ClosedJaxpr | None:
        is_stage = equation.params.get("name") == _STAGE_CALL
        is_open = all(isinstance(x, core.Var) and x not in constants for x in equation.invars)
        return equation.params["jaxpr"] if is_stage and is_open else None

    uses = collections.Counter(map(stage_of, jaxpr.eqns))
    del uses[None]
    groups: list[Any] = [[]]
    for equation in jaxpr.eqns:
        if uses[stage_of(equation)] > 1:
            groups += [equation, []]
        else:
            groups[-1].append(equation)
    return groups


def _joined(
    whole: core.ClosedJaxpr, equations: Sequence[core.JaxprEqn], outputs: Sequence[Any]
) -> _Part:
    own = {*whole.jaxpr.constvars, *(made for equation in equations for made in equation.outvars)}
    read = [*(x for equation in equations for x in equation.invars), *outputs]
    inputs = list(dict.fromkeys(x for x in read if isinstance(x, core.Var) and x not in own))
    jaxpr = whole.jaxpr.replace(invars=inputs, outvars=outputs, eqns=equations)
    return _Part(core.ClosedJaxpr(jaxpr, whole.consts), inputs, outputs)
