"""Running a call at once, under autograd if it needs a gradient."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .._native import Node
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
    node: Node, tensors: Sequence[Tensor], upstream: list[Tensor], gradients: list[Tensor | None]
) -> list[Tensor | None]:
    """The gradients as part of a new graph.

    An operator named `NAME_gradient` gives that of the first input of `NAME`, with a backward pass of its own.
    """
    found = [gradient for gradient in gradients if gradient is not None]
    tied = iter(_NoSecondDerivative.apply(node.name, found, *tensors, *upstream))
    tracked = [None if gradient is None else next(tied) for gradient in gradients]
    companion = OPERATORS.get(f"{node.name}_gradient")
    if companion is not None and tracked[0] is not None:
        names = [parameter.name for parameter in OPERATORS[node.name].parameters]
        given = dict(zip(names, node.values(tensors), strict=True), cotangent=upstream[0])
        (tracked[0],) = run(companion, tuple(given.get(parameter.name) for parameter in companion.parameters))
    return tracked


class Operation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, node: Node, *tensors: Tensor) -> tuple[Tensor, ...]:
        results, stored = node.forward(tensors)
        ctx.node = node
        ctx.save_for_backward(*stored)
        if len(results) > 1:
            ctx.mark_non_differentiable(*node.fixed(results))
            ctx.set_materialize_grads(False)
        return results

    @staticmethod
    def backward(ctx: Any, *d_results: Tensor | None) -> tuple[Tensor | None, ...]:
        stored = ctx.saved_tensors
        gradients = ctx.node.backward(stored, d_results, ctx.needs_input_grad[1:])
        if torch.is_grad_enabled() and (upstream := [d for d in d_results if d is not None]):
            gradients = _tracked(ctx.node, stored[: len(gradients)], upstream, gradients)
        return None, *gradients


def lean_apply(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """`function.apply` without its layer for `torch.func`, which is a tenth of a small call's time."""
    base: Any = super(torch.autograd.Function, function)
    apply: Callable[..., Any] = base.apply
    return apply


_apply = lean_apply(Operation)


def run(operator: Operator, values: tuple[Any, ...]) -> Sequence[Any]:
    """An item for each output of the schema."""
    # Forward-mode tangents would be dropped in silence, where a custom function refuses them.
    recorded = operator.native.record(values, forward_ad._current_level >= 0)
    if recorded is None:
        return operator.native.forward(values, False)
    node, tensors = recorded
    try:
        results: tuple[Tensor, ...] = _apply(node, *tensors)
    except RuntimeError:
        # torch refuses them too, but as a failed assertion of its own.
        if torch._C._are_functorch_transforms_active():
            raise NotImplementedError(f"{operator.name} does not work under the transforms of torch.func") from None
        raise
    return results if operator.gives_tensors else node.grouped(results)


def needs_gradient(value: object) -> bool:
    if isinstance(value, Tensor):
        return value.requires_grad
    return isinstance(value, (list, tuple)) and any(needs_gradient(item) for item in value)


def update(operator: Operator, values: Sequence[Any], targets: Sequence[Tensor]) -> None:
    """Runs an operator that works in place."""
    if torch.is_grad_enabled() and needs_gradient((*values, *targets)):
        raise RuntimeError(f"{operator.name} works in place and has no gradient: call it under torch.no_grad()")
    operator.native.apply(values, targets)
    for target in targets:
        if not target.is_inference():
            torch.autograd.graph.increment_version(target)
