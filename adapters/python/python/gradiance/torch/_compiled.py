"""Calls as nodes of `torch.compile`'s graphs, through two custom operations that serve all operators.

A graph holds only tensors, numbers and text. So a call travels as a literal of its operator, places and options,
with its numbers, which the compiler may treat as symbols, in lists beside it.
"""

import ast
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from ._eager import needs_gradient
from ._schema import OPERATORS, Operator

Function = TypeVar("Function", bound=Callable[..., Any])
# A tensor's slot, and its place in the list there if it is in one.
Place = tuple[int, int | None]

# Spelt out, since older versions of torch cannot infer it from these annotations.
_CALL = "Tensor[] tensors, str text, SymInt[] integers, float[] reals"


def outside_graph(function: Function) -> Function:
    """`torch.compiler.disable`, but for the seconds that importing the compiler would add to every program."""
    return cast(Function, torch._compile._disable_dynamo(function))


def _fits_a_graph(value: object) -> bool:
    """A plan does not, nor does a number or an array of numpy's."""
    if isinstance(value, (list, tuple)):
        return all(_fits_a_graph(item) for item in value)
    return value is None or isinstance(value, (Tensor, str, int, float, torch.SymInt, torch.SymFloat))


def can_trace(operator: Operator, values: Sequence[Any]) -> bool:
    is_plain = not operator.device_slots and _fits_a_graph(values)
    return is_plain and operator.has_known_shapes and operator.gives_tensors


def _encode(option: Any, integers: list[int], reals: list[float]) -> str:
    if option is None or isinstance(option, (bool, str)):
        return repr(option)
    if isinstance(option, (list, tuple)):
        return "[" + ",".join([_encode(item, integers, reals) for item in option]) + "]"
    if isinstance(option, float):
        reals.append(option)
        return "0.0"
    integers.append(option)
    return "0"


def _decode(option: Any, integers: Iterator[int], reals: Iterator[float]) -> Any:
    if isinstance(option, list):
        return [_decode(item, integers, reals) for item in option]
    if isinstance(option, float):
        return float(next(reals))
    return int(next(integers)) if type(option) is int else option


_parse = lru_cache(maxsize=None)(ast.literal_eval)


def _call(
    tensors: Sequence[Tensor], text: str, integers: Sequence[int], reals: Sequence[float]
) -> tuple[Operator, list[Place], list[Any]]:
    """The operator, the places of the tensors, and a value for each slot."""
    name, places, options = _parse(text)
    values = _decode(options, iter(integers), iter(reals))
    for (slot, index), tensor in zip(places, tensors, strict=True):
        values[slot] = tensor if index is None else [*values[slot], tensor]
    return OPERATORS[name], places, values


@torch.library.custom_op("gradiance::forward", mutates_args=(), schema=f"({_CALL}) -> Tensor[]")
def _forward(tensors: list[Tensor], text: str, integers: list[int], reals: list[float]) -> list[Tensor]:
    operator, _, values = _call(tensors, text, integers, reals)
    return operator.native.forward(tuple(values), only_shapes=False)


@_forward.register_fake
def _(tensors: list[Tensor], text: str, integers: list[int], reals: list[float]) -> list[Tensor]:
    operator, _, values = _call(tensors, text, integers, reals)
    return operator.native.forward(tuple(values), only_shapes=True)


@torch.library.custom_op(
    "gradiance::backward",
    mutates_args=(),
    schema=f"({_CALL}, Tensor[] kept, Tensor[] upstream, int[] wanted) -> Tensor[]",
)
def _backward(
    tensors: list[Tensor],
    text: str,
    integers: list[int],
    reals: list[float],
    kept: list[Tensor],
    upstream: list[Tensor],
    wanted: list[int],
) -> list[Tensor]:
    operator, places, values = _call(tensors, text, integers, reals)
    names = [output.name for output in operator.outputs]
    for name, result in zip([name for name in names if name in operator.saved_slots], kept, strict=True):
        values[operator.saved_slots[name]] = result
    named = list(zip([name for name in names if name in operator.upstream], upstream, strict=True))
    inputs = [(operator.parameters[slot].name, index or 0) for slot, index in (places[number] for number in wanted)]
    return operator.native.backward(values, named, inputs)


@_backward.register_fake
def _(
    tensors: list[Tensor],
    text: str,
    integers: list[int],
    reals: list[float],
    kept: list[Tensor],
    upstream: list[Tensor],
    wanted: list[int],
) -> list[Tensor]:
    return [tensors[number].new_empty(tensors[number].shape, dtype=torch.float32) for number in wanted]


def _keep(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    tensors, *ctx.encoded = inputs
    ctx.operator = OPERATORS[_parse(ctx.encoded[0])[0]]
    ctx.wanted = [number for number, tensor in enumerate(tensors) if tensor.requires_grad]
    ctx.count = len(tensors)
    named = zip(ctx.operator.outputs, output, strict=True)
    ctx.save_for_backward(*tensors, *(result for field, result in named if field.name in ctx.operator.saved_slots))


def _differentiate(ctx: Any, d_results: list[Tensor]) -> tuple[Any, ...]:
    stored = list(ctx.saved_tensors)
    upstream = [d for field, d in zip(ctx.operator.outputs, d_results, strict=True) if field.is_differentiable]
    gradients = _backward(stored[: ctx.count], *ctx.encoded, stored[ctx.count :], upstream, ctx.wanted)
    by_number = dict(zip(ctx.wanted, gradients, strict=True))
    # torch takes an empty list for one of tensors, and wants a list back.
    constants: list[Any] = [[] if value == [] else None for value in ctx.encoded]
    return [by_number.get(number) for number in range(ctx.count)], *constants


_forward.register_autograd(_differentiate, setup_context=_keep)


def _split(operator: Operator, values: Sequence[Any]) -> tuple[list[Any], list[Place], list[Tensor]]:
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
    return options, places, tensors


def run(operator: Operator, values: Sequence[Any]) -> list[Tensor]:
    options, places, tensors = _split(operator, values)
    if operator.upstream and torch.is_grad_enabled():
        for field, value in zip(operator.parameters, values, strict=True):
            if not field.is_differentiable and needs_gradient(value):
                raise RuntimeError(f"{operator.name}: `{field.name}` gets no gradient, so detach it")
    else:
        tensors = [tensor.detach() for tensor in tensors]
    integers: list[int] = []
    reals: list[float] = []
    listed = "".join([f"({slot},{index})," for slot, index in places])
    text = f"'{operator.name}',[{listed}],{_encode(options, integers, reals)}"
    named = zip(operator.outputs, _forward(tensors, text, integers, reals), strict=True)
    return [result if field.is_differentiable else result.detach() for field, result in named]
