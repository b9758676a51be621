"""The recorded cases, and checking a function against one."""

import json
import math
import os
from pathlib import Path

import pytest
import torch
from safetensors import safe_open

FOLDER = Path(os.environ.get("GOLDEN_DIR") or Path(__file__).parents[3] / "tests" / "golden")
# These cases allow for 16-bit products, which only a GPU may use.
CPU_TOLERANCES = {"mlp": 1e-4, "field": 1e-4}


class Case:
    def __init__(self, path):
        self.name = path.stem
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        self.op = metadata["op"]
        self.params = json.loads(metadata["params"])
        self.rel_l2 = float(metadata["rel_l2"])
        self.inputs, self.outputs, self.upstream, self.gradients = (
            {name.removeprefix(role): tensor for name, tensor in tensors.items() if name.startswith(role)}
            for role in ("in.", "out.", "dout.", "din.")
        )


CASES = [Case(path) for path in sorted(FOLDER.rglob("*.safetensors"))]


def each_case(*ops, where=lambda case: True):
    chosen = [case for case in CASES if (not ops or case.op in ops) and where(case)]
    assert chosen or "GOLDEN_DIR" in os.environ, f"there is no case of {ops}"
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case.name)


def dense(tensor):
    return tensor.clone()


def padded(tensor):
    """Off any alignment, and with gaps between its rows."""
    return tensor.new_zeros(*tensor.shape[:-1], tensor.shape[-1] + 1)[..., 1:].copy_(tensor)


def reversed_axes(tensor):
    """Not even a vector's scalars are adjacent."""
    axes = list(reversed(range(tensor.ndim)))
    return tensor.permute(axes).clone(memory_format=torch.contiguous_format).permute(axes)


def assert_matches(name, got, want, rel_l2):
    got, want = got.detach().cpu(), want.cpu()
    assert (got.shape, got.dtype) == (want.shape, want.dtype), name
    if not want.is_floating_point():
        assert torch.equal(got, want), name
        return
    error = torch.where(got == want, 0, got.double() - want.double()).norm()
    assert error <= rel_l2 * want[want.isfinite()].double().norm() + 1e-7 * math.sqrt(want.numel()), name


def check(case, device, run, *, unchecked=(), rel_l2=None):
    """`run` maps the inputs to the outputs, both as recorded. Outputs and gradients in `unchecked` may be left out.

    It may also give a function under `din.NAME`, for a gradient that is read after the backward pass.
    """
    rel_l2 = rel_l2 or min(case.rel_l2, CPU_TOLERANCES.get(case.op, 1) if device.type == "cpu" else 1)

    def passes(layout, upstream):
        inputs = {
            name: layout(tensor.to(device)).requires_grad_(name in case.gradients)
            for name, tensor in case.inputs.items()
        }
        outputs = run(dict(inputs))
        tracked = [name for name in case.upstream if f"dout.{name}" not in unchecked]
        if not tracked:
            return outputs, {}
        torch.autograd.backward([outputs[name] for name in tracked], [upstream(name) for name in tracked])
        gradients = {}
        for name, want in case.gradients.items():
            if f"din.{name}" not in unchecked:
                found = inputs[name].grad if name in inputs else outputs[f"din.{name}"]()
                gradients[name] = torch.zeros_like(want) if found is None else found
        return outputs, gradients

    for layout in (dense, padded, reversed_axes):
        outputs, gradients = passes(layout, lambda name, layout=layout: layout(case.upstream[name].to(device)))
        for name, want in case.outputs.items():
            if f"out.{name}" not in unchecked:
                assert_matches(f"out.{name}, {layout.__name__}", outputs[name], want, rel_l2)
        for name, got in gradients.items():
            assert_matches(f"din.{name}, {layout.__name__}", got, case.gradients[name], rel_l2)

    def expanded(name):
        """The first row of the recorded gradient, for all rows. It may have held NaN for a row that is culled."""
        recorded = case.upstream[name].to(device).nan_to_num(1, 1, 1)
        return recorded[(slice(0, 1),) * max(recorded.ndim - 1, 1)].expand_as(recorded)

    _, gradients = passes(dense, expanded)
    for name, want in passes(dense, lambda name: expanded(name).contiguous())[1].items():
        assert_matches(f"din.{name}, expanded", gradients[name], want, rel_l2)
