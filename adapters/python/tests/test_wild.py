"""Seeded wild arguments. A call either works or raises an ordinary exception, which a panic is not."""

import math
import os
import random

import pytest
import torch
from recorded import CASES
from test_recorded import arguments_of, build_plans

import gradiance.torch as gt
from gradiance.torch._schema import OPERATORS

ROUNDS = int(os.environ.get("WILD_ROUNDS", 20))
NUMBERS = [0, 1, 2, 3, -1, 2**62, 2**64, -(2**63), 10**400, 0.5, 1e-45, 3e38, 1e300, math.inf, -math.inf, math.nan]
OBJECTS = [None, True, "", "\ud800", b"ab", [], [None], [[1]], {}, object(), range(2**40), 1j, torch.float32]


def poisoned(tensor, rng):
    values = (
        [math.nan, math.inf, -math.inf, 3e38, -3e38, 0] if tensor.is_floating_point() else [-1, 2**31 - 1, -(2**31)]
    )
    wild = torch.tensor(rng.choice(values), device=tensor.device).to(tensor.dtype)
    return torch.where(torch.rand(tensor.shape, device=tensor.device) < rng.choice([0.1, 1]), wild, tensor)


def wild_tensor(tensor, rng):
    axis = rng.randrange(max(tensor.ndim, 1))
    ranked = torch.atleast_1d(tensor)
    first = ranked.narrow(axis, 0, min(1, ranked.shape[axis]))
    vast = [2**44 if (number, size) == (axis, 1) else size for number, size in enumerate(first.shape)]
    makers = [
        *5 * [lambda: poisoned(tensor, rng)],
        lambda: first,
        lambda: first.expand(vast),
        lambda: ranked.narrow(axis, 0, 0),
        lambda: ranked.transpose(0, -1),
        lambda: torch.cat([ranked, ranked], axis),
        lambda: tensor[(None,) * rng.choice([1, 30])],
        lambda: tensor.new_ones(()),
        lambda: tensor.to(rng.choice([torch.half, torch.bfloat16, torch.double, torch.long, torch.bool, torch.cfloat])),
        lambda: tensor.to("meta"),
        lambda: tensor.to_sparse(),
        lambda: [tensor] * rng.choice([1, 40]),
    ]
    return rng.choice(makers)()


def wild(value, rng, device):
    if rng.random() < 0.15:
        return rng.choice(
            [*OBJECTS, torch.ones(1, device=device).expand(2**44), gt.diffuse_plan(1, "exact", device=device)]
        )
    if isinstance(value, torch.Tensor):
        return wild_tensor(value, rng)
    if isinstance(value, (list, tuple)) and value:
        chosen = rng.randrange(len(value))
        return [wild(item, rng, device) if number == chosen else item for number, item in enumerate(value)]
    return rng.choice(NUMBERS)


def guessed(operator, rng, device):
    """Arguments of the right kinds, which may not suit one another."""
    shape = [rng.choice([1, 3, 4])] * rng.randint(1, 4)

    def guess(field):
        if field.dtype:
            tensor = (3 * torch.rand(*shape, *field.axes, device=device)).to(getattr(torch, field.dtype))
            return tensor if field.kind == "Tensor" else [tensor]
        by_kind = {"Integer": 4, "Number": 0.5, "Sizes": [2, 3, 4], "Numbers": [0, 0, 0, 1, 1, 1], "Device": device}
        return rng.choice(field.choices) if field.choices else by_kind.get(field.kind)

    required = [field for field in operator.parameters if field.role == "Required"]
    return {field.identifier: guess(field) for field in (*required, *operator.outputs * operator.works_in_place)}


def recorded(case, device):
    name, given = arguments_of(case, {key: tensor.to(device, copy=True) for key, tensor in case.inputs.items()})
    build_plans(name, given, device)
    return given | {"device": device} if OPERATORS[name].device_slots else given


def both_passes(operator, given):
    for field in operator.parameters:
        value = given.get(field.identifier)
        if field.is_differentiable and isinstance(value, torch.Tensor) and value.is_floating_point():
            given[field.identifier] = value.detach().requires_grad_()
    result = getattr(gt, operator.name)(**given)
    results = result if isinstance(result, tuple) else [result]
    if tracked := [item for item in results if isinstance(item, torch.Tensor) and item.requires_grad]:
        torch.autograd.backward(tracked, [item.detach() for item in tracked])


@pytest.mark.parametrize("name", OPERATORS)
def test_wild_arguments(name, device):
    operator, rng = OPERATORS[name], random.Random(name)
    cases = [case for case in CASES if case.op == name and arguments_of(case, case.inputs)[0] == name]
    sound = recorded(min(cases, key=lambda case: sum(map(torch.numel, case.outputs.values()))), device) if cases else {}
    optional = [field.identifier for field in operator.parameters if field.role in ("Option", "Optional")]
    for _ in range(ROUNDS):
        given = dict(sound) or guessed(operator, rng, device)
        key = rng.choice([*given, *given, *optional])
        given[key] = wild(given.get(key), rng, device)
        try:
            both_passes(operator, given)
        except (TypeError, ValueError, RuntimeError) as error:
            # A device's name and the memory are torch's to refuse, in its own words.
            is_ours = str(error).partition(":")[0] in (*OPERATORS, "download")
            assert is_ours or key == "device" or "allocate" in str(error), f"`{key}`: {error}"
    assert gt.sum(torch.ones(3, device=device)).item() == 3
