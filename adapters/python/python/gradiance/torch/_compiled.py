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

from .._native import Plan
from ._passes import Call, Output, is_tracked, split
from ._schema import OPERATORS, Operator

Function = TypeVar("Function", bound=Callable[..., Any])

# Spelt out, since older versions of torch cannot infer it from these annotations.
_CALL = "Tensor[] tensors, str text, SymInt[] integers, float[] reals"


def outside_graph(function: Function) -> Function:
    """`torch.compiler.disable`, but for the seconds that importing the compiler would add to every program."""
    return cast(Function, torch._compile._disable_dynamo(function))


def can_trace(operator: Operator, values: Sequence[Any]) -> bool:
    is_plain = not operator.device_slots and not any(isinstance(value, Plan) for value in values)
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


def _call(text: str, integers: Sequence[int], reals: Sequence[float]) -> Call:
    name, places, options = _parse(text)
    return Call(OPERATORS[name], _decode(options, iter(integers), iter(reals)), places)


def _results(call: Call, tensors: list[Tensor], *, only_shapes: bool) -> list[Tensor]:
    outputs = call.operator.native.forward(tensors[0].device, call.values(tensors), False, only_shapes)
    return [result for *_, result in outputs]


@torch.library.custom_op("gradiance::forward", mutates_args=(), schema=f"({_CALL}) -> Tensor[]")
def _forward(tensors: list[Tensor], text: str, integers: list[int], reals: list[float]) -> list[Tensor]:
    return _results(_call(text, integers, reals), tensors, only_shapes=False)


@_forward.register_fake
def _(tensors: list[Tensor], text: str, integers: list[int], reals: list[float]) -> list[Tensor]:
    return _results(_call(text, integers, reals), tensors, only_shapes=True)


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
    call = _call(text, integers, reals)
    names = [output.name for output in call.operator.outputs]
    slots = [call.operator.saved_slots[name] for name in names if name in call.operator.saved_slots]
    named = zip((name for name in names if name in call.operator.upstream), upstream, strict=True)
    return call.backward(tensors, zip(slots, kept, strict=True), [(name, 0, d) for name, d in named], wanted)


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


def run(operator: Operator, values: Sequence[Any]) -> list[Output]:
    call, tensors = split(operator, values)
    if not is_tracked(operator, values):
        tensors = [tensor.detach() for tensor in tensors]
    integers: list[int] = []
    reals: list[float] = []
    places = "".join([f"({slot},{index})," for slot, index in call.places])
    text = f"'{call.operator.name}',[{places}],{_encode(call.options, integers, reals)}"
    results = _forward(tensors, text, integers, reals)
    named = zip(call.operator.outputs, results, strict=True)
    return [(field.name, 0, result if field.is_differentiable else result.detach()) for field, result in named]
