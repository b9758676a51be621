"""What both splat rasterisers do between projecting and blending.

They run the three steps apart, and not `render_gaussians`, because their callers read what lies between them.
"""

from torch import Tensor

from .. import torch as ops


def shade(coeffs: Tensor, degree: int, means: Tensor, eyes: Tensor, projected: ops.ProjectGaussiansOutputs) -> Tensor:
    """`[V, N, C]`: the colour that each of `eyes` sees."""
    values = ops.spherical_harmonics(coeffs, means - eyes[:, None], degree, mask=is_visible(projected))
    return values.add_(0.5).relu_()


def is_visible(projected: ops.ProjectGaussiansOutputs) -> Tensor:
    return projected.radii[..., 0] > 0
