"""Running a call at once, under autograd if it needs a gradient."""

from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ._passes import Call, Output, device_of, is_tracked, needs_gradient, split
from ._schema import OPERATORS, Operator


class _NoSecondDerivative(torch.autograd.Function):
    """Ties gradients to all that they depend on. `once_differentiable` leaves out the inputs, which gives zeros."""

    @staticmethod
    def forward(ctx: Any, name: str, gradients: list[Tensor], *dependencies: Tensor) -> tuple[Tensor, ...]:
        ctx.operator_name = name
        return tuple(gradients)

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> NoReturn:
        raise NotImplementedError(f"{ctx.operator_name} has no second derivative")


def _tracked(
    call: Call, tensors: Sequence[Tensor], upstream: list[Tensor], wanted: list[int], gradients: list[Tensor]
) -> list[Tensor]:
    """The gradients as part of a new graph.

    An operator named `NAME_gradient` gives that of the first input of `NAME`, with a backward pass of its own.
    """
    tracked = list(_NoSecondDerivative.apply(call.operator.name, gradients, *tensors, *upstream))
    companion = OPERATORS.get(f"{call.operator.name}_gradient")
    if companion is not None and wanted[0] == 0:
        names = [parameter.name for parameter in call.operator.parameters]
        given = dict(zip(names, call.values(tensors), strict=True), cotangent=upstream[0])
        ((*_, tracked[0]),) = run(companion, [given.get(parameter.name) for parameter in companion.parameters])
    return tracked


class _Node:
    """What the backward pass needs, but for the tensors, which autograd keeps."""

    __slots__ = ("call", "kept_slots", "outputs", "states")

    def __init__(self, call: Call) -> None:
        self.call = call
        self.outputs: list[tuple[str, int]] = []
        self.kept_slots: list[int] = []
        self.states: list[tuple[int, Any]] = []


class Operation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, node: _Node, values: Sequence[Any], *tensors: Tensor) -> tuple[Tensor, ...]:
        operator = node.call.operator
        results = []
        fixed = []
        for name, index, result in operator.native.forward(tensors[0].device, values, True, False):
            if not isinstance(result, Tensor):
                node.states.append((operator.saved_slots[name], result))
                continue
            node.outputs.append((name, index))
            results.append(result)
            if name in operator.saved_slots:
                node.kept_slots.append(operator.saved_slots[name])
                tensors += (result,)
            if name not in operator.upstream:
                fixed.append(result)
        ctx.node = node
        ctx.save_for_backward(*tensors)
        if len(results) > 1:
            ctx.mark_non_differentiable(*fixed)
            ctx.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *d_results: Tensor | None) -> tuple[Tensor | None, ...]:
        node: _Node = ctx.node
        count = len(node.call.places)
        upstream = [(*node.outputs[number], d) for number, d in enumerate(d_results) if d is not None]
        answers: list[Tensor | None] = [None] * (2 + count)
        if not upstream:
            return tuple(answers)
        stored = ctx.saved_tensors
        tensors = stored[:count]
        # The node outlives this pass, and the state can be large. Another pass would work it out again.
        saved, node.states = node.states, []
        saved += [(slot, stored[number]) for number, slot in enumerate(node.kept_slots, count)]
        wanted = [number for number, is_needed in enumerate(ctx.needs_input_grad[2:]) if is_needed]
        gradients = node.call.backward(tensors, saved, upstream, wanted)
        if torch.is_grad_enabled():
            gradients = _tracked(node.call, tensors, [d for *_, d in upstream], wanted, gradients)
        for place, number in enumerate(wanted):
            answers[2 + number] = gradients[place]
        return tuple(answers)


def run(operator: Operator, values: Sequence[Any]) -> list[Output]:
    # Forward-mode tangents would be dropped in silence, where a custom function refuses them.
    if not (is_tracked(operator, values) or forward_ad._current_level >= 0 and operator.upstream):
        return operator.native.forward(device_of(operator, values), values, False, False)
    call, tensors = split(operator, values)
    node = _Node(call)
    results = Operation.apply(node, values, *tensors)
    return [(name, index, results[number]) for number, (name, index) in enumerate(node.outputs)]


def update(operator: Operator, values: Sequence[Any], targets: Sequence[Tensor]) -> None:
    """Runs an operator that works in place."""
    if torch.is_grad_enabled() and needs_gradient((*values, *targets)):
        raise RuntimeError(f"{operator.name} works in place and has no gradient: call it under torch.no_grad()")
    operator.native.apply(device_of(operator, values), values, targets)
    for target in targets:
        if not target.is_inference():
            torch.autograd.graph.increment_version(target)
