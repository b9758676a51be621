"""`simple_knn._C`: the spacing of points."""

from torch import Tensor

from ... import torch as ops

__all__ = ["distCUDA2"]


def distCUDA2(points: Tensor) -> Tensor:
    """`[N]`: each point's mean squared distance to its three nearest others."""
    return ops.neighbor_distance(points)
