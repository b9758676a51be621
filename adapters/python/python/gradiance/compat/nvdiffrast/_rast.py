"""nvdiffrast's `rast`, which holds in one float tensor what gradiance keeps in three."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from ...torch._eager import lean_apply

MAX_TRIANGLES = 1 << 24


class Parts(NamedTuple):
    """None of these has a gradient."""

    triangle: Tensor
    bary: Tensor
    depth: Tensor


# Each `rast` of ours, with its version when it was made. Until it is written to, it needs no unpacking.
_PACKED: Any = WeakTensorKeyDictionary()


def _side_by_side(left: Tensor, right: Tensor) -> Tensor:
    """Joins dense pairs of floats as the two halves of a complex number: one kernel, whose stores fill whole lines."""
    joined = left.new_empty((*left.shape[:-1], 4))
    if joined.numel():
        torch.complex(left.view(torch.float64), right.view(torch.float64), out=joined.view(torch.complex128))
    return joined


class _Pack(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, bary: Tensor, depth: Tensor, triangle: Tensor) -> Tensor:
        ctx.set_materialize_grads(False)
        # As the imaginary part, the triangle's number lies beside the depth.
        number = torch.add(triangle, 1, out=torch.empty_like(depth))
        return _side_by_side(bary, torch.view_as_real(torch.complex(depth, number)))

    @staticmethod
    def backward(ctx: Any, d_rast: Tensor | None) -> tuple[Tensor | None, None, None]:
        return None if d_rast is None else d_rast[..., :2], None, None


class _KnownBary(torch.autograd.Function):
    """`rast[..., :2]`, whose dense copy is at hand."""

    @staticmethod
    def forward(ctx: Any, rast: Tensor, parts: Parts) -> Tensor:
        return parts.bary.detach()

    @staticmethod
    def backward(ctx: Any, d_bary: Tensor) -> tuple[Tensor, None]:
        if torch.is_grad_enabled():
            return torch.nn.functional.pad(d_bary, (0, 2)), None
        return _side_by_side(d_bary, d_bary.new_zeros(2)), None


_pack = lean_apply(_Pack)
_known_bary = lean_apply(_KnownBary)


def pack(triangle: Tensor, bary: Tensor, depth: Tensor) -> Tensor:
    depth = depth.detach()
    if torch.compiler.is_compiling():
        return torch.cat([bary, depth[..., None], (triangle[..., None] + 1).float()], -1)
    rast: Tensor = _pack(bary, depth, triangle)
    if not rast.is_inference():
        _PACKED[rast] = rast._version, Parts(triangle, bary.detach(), depth)
    return rast


def _known(rast: Tensor) -> Parts | None:
    entry: tuple[int, Parts] | None = None if torch.compiler.is_compiling() else _PACKED.get(rast)
    return entry[1] if entry is not None and entry[0] == rast._version else None


def _sliced(rast: Tensor) -> Parts:
    if rast.ndim != 4 or rast.shape[3] != 4:
        raise ValueError(f"`rast` has shape {list(rast.shape)}, expected [N, H, W, 4]")
    rast = rast.detach()
    return Parts(rast[..., 3].int() - 1, rast[..., :2], rast[..., 2])


def unpack(rast: Tensor) -> Parts:
    return _known(rast) or _sliced(rast)


def triangle_and_bary(rast: Tensor) -> tuple[Tensor, Tensor]:
    """The gradient of the barycentrics goes to `rast`."""
    parts = _known(rast)
    if parts is None:
        return _sliced(rast).triangle, rast[..., :2]
    return parts.triangle, _known_bary(rast, parts) if rast.requires_grad else parts.bary
