"""The usual starting values of fields."""

import torch
from torch import Tensor

from .. import _native


def initial_table(
    dimensions: int,
    features: int,
    *,
    levels: int,
    log2_table_size: int,
    base_resolution: int,
    growth: float,
    seed: int = 0,
    device: torch.device | str | None = None,
) -> Tensor:
    """The `[E, F]` table of a `hash_grid` or a `field` with these options, uniform in ±0.0001."""
    sizes = dimensions, features, levels, log2_table_size, base_resolution
    return _native.initial_table(device, sizes, growth, seed)


def initial_weights(
    inputs: int,
    *,
    width: int,
    hidden_layers: int,
    outputs: int,
    seed: int = 0,
    device: torch.device | str | None = None,
) -> Tensor:
    """The flat weights of an `mlp` or a `field` with these options: each matrix `[p, q]` uniform in ±√(6 / (p + q))."""
    return _native.initial_weights(device, (inputs, width, hidden_layers, outputs), seed)
