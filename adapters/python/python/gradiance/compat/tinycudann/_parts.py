"""tiny-cuda-nn's configurations, as functions of points and flat parameters."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Container, Mapping
from typing import Any, TypeVar

import torch
from torch import Tensor

from ... import torch as ops
from .._options import choose

T = TypeVar("T")

# Keys that gradiance lacks, each with the value that asks for nothing.
_LACKING = {
    "hash": "CoherentPrime",
    "n_features": None,
    "n_grid_features": None,
    "offset": 0,
    "reduction": "Concatenation",
    "scale": 1,
    "stochastic_interpolation": False,
}


class _Config:
    """It notes which keys have been read."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._unread = {key: config[key] for key in config if key != "n_dims_to_encode"}

    def get(self, key: str, default: Any) -> Any:
        return self._unread.pop(key, default)

    def size(self, key: str, default: int, allowed: Container[int]) -> int:
        size = self.get(key, default)
        if size not in allowed:
            raise NotImplementedError(f"gradiance lacks {key}={size!r}")
        return int(size)

    def choice(self, key: str, default: str | None, choices: Mapping[str, T]) -> T:
        return choose(key, str(self.get(key, default)).lower(), choices)

    def finish(self) -> None:
        for key, value in self._unread.items():
            if key not in _LACKING:
                # Programs keep settings of their own in the same dictionary, so this cannot be an error.
                warnings.warn(f"gradiance does not read the key `{key}`", stacklevel=2)
            elif value != _LACKING[key]:
                raise NotImplementedError(f"gradiance lacks {key}={value!r}")


class Part(ABC):
    outputs: int

    def initial(self, seed: int) -> Tensor:
        """Its flat parameters as they start, on the CPU."""
        return torch.empty(0, dtype=torch.float32, device="cpu")

    @abstractmethod
    def __call__(self, x: Tensor, params: Tensor) -> Tensor: ...


class HashGrid(Part):
    def __init__(self, inputs: int, config: _Config) -> None:
        if inputs not in (2, 3):
            raise NotImplementedError(f"gradiance lacks grids with n_input_dims={inputs}")
        config.choice("type", "Hash", {"hash": None})
        self.inputs = inputs
        self.features = config.size("n_features_per_level", 2, (1, 2, 4, 8))
        self.layout: dict[str, Any] = {
            "levels": config.size("n_levels", 16, range(1, 33)),
            "log2_table_size": config.size("log2_hashmap_size", 19, range(3, 25)),
            "base_resolution": int(config.get("base_resolution", 16)),
            "growth": float(config.get("per_level_scale", 2)),
        }
        interpolation = config.choice("interpolation", "Linear", {"linear": "linear", "smoothstep": "smoothstep"})
        self.options: dict[str, Any] = self.layout | {"interpolation": interpolation}
        self.outputs = self.layout["levels"] * self.features

    def initial(self, seed: int) -> Tensor:
        return ops.initial_table(self.inputs, self.features, **self.layout, seed=seed, device="cpu").flatten()

    def __call__(self, x: Tensor, params: Tensor) -> Tensor:
        return ops.hash_grid(x, params.view(-1, self.features), **self.options)


class SphericalHarmonics(Part):
    def __init__(self, inputs: int, config: _Config) -> None:
        if inputs != 3:
            raise ValueError(f"SphericalHarmonics encodes 3 dimensions, not {inputs}")
        self.degree = config.size("degree", 4, range(1, 9))
        self.outputs = self.degree**2

    def __call__(self, x: Tensor, params: Tensor) -> Tensor:
        return ops.sh_encoding(2 * x - 1, self.degree)


class Identity(Part):
    def __init__(self, inputs: int, config: _Config) -> None:
        self.outputs = inputs

    def __call__(self, x: Tensor, params: Tensor) -> Tensor:
        return x.clone(memory_format=torch.contiguous_format)


class Composite(Part):
    def __init__(self, inputs: int, config: _Config) -> None:
        nested = list(config.get("nested", ()))
        self.widths = [part.get("n_dims_to_encode") for part in nested]
        if self.widths.count(None) == 1:
            self.widths[self.widths.index(None)] = inputs - sum(filter(None, self.widths))
        if not nested or None in self.widths or min(self.widths) < 0 or sum(self.widths) != inputs:
            raise ValueError(f"`nested` has n_dims_to_encode of {self.widths}, which must add up to {inputs}")
        self.parts = [encoding_from(width, part) for width, part in zip(self.widths, nested, strict=True)]
        self.counts = [len(part.initial(0)) for part in self.parts]
        self.outputs = sum(part.outputs for part in self.parts)

    def initial(self, seed: int) -> Tensor:
        return torch.cat([part.initial(seed + number) for number, part in enumerate(self.parts)])

    def __call__(self, x: Tensor, params: Tensor) -> Tensor:
        pieces = zip(self.parts, x.split(self.widths, 1), params.split(self.counts), strict=True)
        return torch.cat([part(columns, own) for part, columns, own in pieces], 1)


def encoding_from(inputs: int, settings: Mapping[str, Any]) -> Part:
    kinds: dict[str, type[HashGrid | SphericalHarmonics | Identity | Composite]] = {
        "hashgrid": HashGrid,
        "grid": HashGrid,
        "sphericalharmonics": SphericalHarmonics,
        "identity": Identity,
        "composite": Composite,
    }
    config = _Config(settings)
    part = config.choice("otype", None, kinds)(inputs, config)
    config.finish()
    return part


class Mlp(Part):
    def __init__(self, inputs: int, outputs: int, settings: Mapping[str, Any]) -> None:
        if max(inputs, outputs) > 128:
            raise NotImplementedError(
                f"gradiance lacks networks with {inputs} n_input_dims and {outputs} n_output_dims"
            )
        config = _Config(settings)
        config.choice("otype", "FullyFusedMLP", {"fullyfusedmlp": None, "cutlassmlp": None, "mlp": None})
        config.choice("activation", "ReLU", {"relu": None})
        self.inputs = inputs
        self.outputs = outputs
        self.layout: dict[str, Any] = {
            "width": config.size("n_neurons", 128, (16, 32, 64, 128)),
            "hidden_layers": config.size("n_hidden_layers", 5, range(1, 9)),
            "outputs": outputs,
        }
        activations = {"none": "none", "relu": "relu", "sigmoid": "sigmoid", "exponential": "exp"}
        self.options: dict[str, Any] = self.layout | {
            "output_activation": config.choice("output_activation", "None", activations)
        }
        config.finish()

    def initial(self, seed: int) -> Tensor:
        return ops.initial_weights(self.inputs, **self.layout, seed=seed, device="cpu")

    def __call__(self, x: Tensor, params: Tensor) -> Tensor:
        return ops.mlp(x, params, **self.options)
