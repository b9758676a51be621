"""Tensors that the library makes from nothing: the starting values of fields, and the BRDF table."""

from typing import Any

import torch
from torch import Tensor

from .. import _native
from ._schema import OPERATORS

_DEFAULTS: dict[str, Any] = {field.name: field.default for field in OPERATORS["field"].parameters}


def initial_table(
    dimensions: int,
    features: int,
    *,
    levels: int = _DEFAULTS["levels"],
    log2_table_size: int = _DEFAULTS["log2_table_size"],
    base_resolution: int = _DEFAULTS["base_resolution"],
    growth: float = _DEFAULTS["growth"],
    seed: int = 0,
    device: torch.device | str | None = None,
) -> Tensor:
    """The `[E, F]` table of a `hash_grid` or a `field` with these options, uniform in ±0.0001."""
    sizes = dimensions, features, levels, log2_table_size, base_resolution
    return _native.initial_table(device, sizes, growth, seed)


def initial_weights(
    inputs: int,
    *,
    width: int = _DEFAULTS["width"],
    hidden_layers: int = _DEFAULTS["hidden_layers"],
    outputs: int = _DEFAULTS["outputs"],
    seed: int = 0,
    device: torch.device | str | None = None,
) -> Tensor:
    """The flat weights of an `mlp` or a `field` with these options: each matrix `[p, q]` uniform in ±√(6 / (p + q))."""
    return _native.initial_weights(device, (inputs, width, hidden_layers, outputs), seed)


def brdf_table(size: int = 64, *, device: torch.device | str | None = None) -> Tensor:
    """The `[size, size, 2]` table that `split_sum` reads, for a size from 2 to 1024. Build it once."""
    return _native.brdf_table(device, size)
