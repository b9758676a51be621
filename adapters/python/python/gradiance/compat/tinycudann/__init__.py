"""`tinycudann`: encodings and small networks as torch modules."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ... import torch as ops
from ._parts import HashGrid, Mlp, encoding_from

__all__ = ["Encoding", "Module", "Network", "NetworkWithInputEncoding", "free_temporary_memory"]


def free_temporary_memory() -> None:
    """There is none: all memory is torch's."""


class Module(torch.nn.Module):
    """From `[B, n_input_dims]` to `[B, n_output_dims]`. It starts on the GPU if there is one."""

    def __init__(
        self, n_input_dims: int, n_output_dims: int, initial: Tensor, seed: int, dtype: torch.dtype | None = None
    ) -> None:
        super().__init__()
        if dtype not in (None, torch.float16, torch.float32):
            raise NotImplementedError(f"gradiance lacks dtype={dtype}")
        self.n_input_dims = n_input_dims
        self.n_output_dims = n_output_dims
        self.seed = seed
        self.params = torch.nn.Parameter(initial.to("cuda" if torch.cuda.is_available() else "cpu"))
        self._dtype = dtype

    @property
    def dtype(self) -> torch.dtype:
        """That of the results."""
        return self._dtype or (torch.float16 if self.params.is_cuda else torch.float32)

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[1:] != (self.n_input_dims,):
            raise ValueError(f"the input has shape {list(x.shape)}, expected [B, {self.n_input_dims}]")
        return self._evaluate(x.to(self.params.device, torch.float32)).to(self.dtype)

    def _evaluate(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def extra_repr(self) -> str:
        return f"n_input_dims={self.n_input_dims}, n_output_dims={self.n_output_dims}, seed={self.seed}"


class Encoding(Module):
    def __init__(
        self, n_input_dims: int, encoding_config: Mapping[str, Any], seed: int = 1337, dtype: torch.dtype | None = None
    ) -> None:
        encoding = encoding_from(n_input_dims, encoding_config)
        super().__init__(n_input_dims, encoding.outputs, encoding.initial(seed), seed, dtype)
        self.encoding_config = encoding_config
        self._encoding = encoding

    def _evaluate(self, x: Tensor) -> Tensor:
        return self._encoding(x, self.params)


class Network(Module):
    def __init__(
        self, n_input_dims: int, n_output_dims: int, network_config: Mapping[str, Any], seed: int = 1337
    ) -> None:
        network = Mlp(n_input_dims, n_output_dims, network_config)
        super().__init__(n_input_dims, n_output_dims, network.initial(seed), seed)
        self.network_config = network_config
        self._network = network

    def _evaluate(self, x: Tensor) -> Tensor:
        return self._network(x, self.params)


class NetworkWithInputEncoding(Module):
    """`params` holds the network's weights, then the encoding's."""

    def __init__(
        self,
        n_input_dims: int,
        n_output_dims: int,
        encoding_config: Mapping[str, Any],
        network_config: Mapping[str, Any],
        seed: int = 1337,
    ) -> None:
        encoding = encoding_from(n_input_dims, encoding_config)
        network = Mlp(encoding.outputs, n_output_dims, network_config)
        parts = network.initial(seed), encoding.initial(seed + 1)
        super().__init__(n_input_dims, n_output_dims, torch.cat(parts), seed)
        self.encoding_config = encoding_config
        self.network_config = network_config
        self._encoding = encoding
        self._network = network
        self._counts = [len(part) for part in parts]

    def _evaluate(self, x: Tensor) -> Tensor:
        weights, table = self.params.split(self._counts)
        encoding = self._encoding
        if isinstance(encoding, HashGrid):
            return ops.field(x, table.view(-1, encoding.features), weights, **encoding.options, **self._network.options)
        return self._network(encoding(x, table), weights)
