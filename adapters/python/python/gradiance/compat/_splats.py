"""What both splat rasterisers do between projecting and blending.

They run the three steps apart, and not `render_gaussians`, because their callers read what lies between them.
"""

from torch import Tensor

from .. import torch as ops


def for_each_view(tensor: Tensor, views: int) -> Tensor:
    """With a first axis of that size. The backward pass of an expansion is a copy, even for one view."""
    return tensor[None] if views == 1 else tensor.expand(views, *tensor.shape)


def shade(coeffs: Tensor, degree: int, directions: Tensor, projected: ops.ProjectGaussiansOutputs) -> Tensor:
    """`[V, N, C]`: the colour that is seen along each of `directions`."""
    return ops.spherical_harmonics(coeffs, directions, degree, mask=is_visible(projected)).add_(0.5).relu_()


def is_visible(projected: ops.ProjectGaussiansOutputs) -> Tensor:
    return projected.radii[..., 0] > 0
