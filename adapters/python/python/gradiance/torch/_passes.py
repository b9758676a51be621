"""The values of a call, one for each slot, and keeping them apart from its tensors for autograd and the compiler."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from ._schema import Operator

# A tensor's slot, and its place in the list there if it is in one.
Place = tuple[int, int | None]
# An output's name, its place in a list or 0, and the tensor or plan.
Output = tuple[str, int, Any]


class Call:
    """`options` has an item for each slot, with the tensors taken out. `places` says where each of those goes."""

    __slots__ = ("operator", "options", "places")

    def __init__(self, operator: Operator, options: list[Any], places: list[Place]) -> None:
        self.operator = operator
        self.options = options
        self.places = places

    def values(self, tensors: Sequence[Tensor]) -> list[Any]:
        values = self.options.copy()
        for number, (slot, index) in enumerate(self.places):
            values[slot] = tensors[number] if index is None else (*values[slot], tensors[number])
        return values

    def backward(
        self, tensors: Sequence[Tensor], saved: Iterable[tuple[int, Any]], upstream: list[Output], wanted: Iterable[int]
    ) -> list[Tensor]:
        """The gradients of the tensors numbered `wanted`. `saved` holds slots and what the forward pass left them."""
        values = self.values(tensors)
        for slot, state in saved:
            values[slot] = state
        parameters = self.operator.parameters
        places = [(parameters[slot].name, index or 0) for slot, index in map(self.places.__getitem__, wanted)]
        return self.operator.native.backward(tensors[0].device, values, upstream, places)


def device_of(operator: Operator, values: Sequence[Any]) -> torch.device:
    for slot in operator.tensor_slots:
        value = values[slot]
        if isinstance(value, Tensor):
            return value.device
        if isinstance(value, (list, tuple)) and value and isinstance(value[0], Tensor):
            return value[0].device
    given = [values[slot] for slot in operator.device_slots]
    return resolved(given[0] if given else None)


def resolved(device: torch.device | str | None) -> torch.device:
    """With torch's default device, and the current card's number, filled in."""
    return torch.empty(0, device=device).device


def is_tracked(operator: Operator, values: Sequence[Any]) -> bool:
    """Whether autograd follows this call. It refuses a tensor that needs a gradient which the operator lacks."""
    if not (operator.upstream and torch.is_grad_enabled()):
        return False
    for slot in operator.fixed_slots:
        if needs_gradient(values[slot]):
            raise RuntimeError(f"{operator.name}: `{operator.parameters[slot].name}` gets no gradient, so detach it")
    for slot in operator.differentiable_slots:  # noqa: SIM110 (a generator is slower)
        if needs_gradient(values[slot]):
            return True
    return False


def needs_gradient(value: object) -> bool:
    if isinstance(value, Tensor):
        return value.requires_grad
    return isinstance(value, (list, tuple)) and any(needs_gradient(item) for item in value)


def split(operator: Operator, values: Sequence[Any]) -> tuple[Call, list[Tensor]]:
    """Whatever is no tensor stays among the options, for the native module to take or refuse."""
    options = list(values)
    places: list[Place] = []
    tensors = []
    for slot in operator.tensor_slots:
        value = values[slot]
        if isinstance(value, Tensor):
            options[slot] = None
            places.append((slot, None))
            tensors.append(value)
        elif isinstance(value, (list, tuple)) and all(isinstance(item, Tensor) for item in value):
            options[slot] = ()
            places.extend([(slot, index) for index in range(len(value))])
            tensors.extend(value)
    return Call(operator, options, places), tensors
