"""The first splat rasteriser's interface, in its earlier and its later version."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import torch as ops
from ._options import refuse
from ._splats import shade

__all__ = ["GaussianRasterizationSettings", "GaussianRasterizer"]

_NEAR = 0.2


class GaussianRasterizationSettings(NamedTuple):
    """Both matrices are transposed. With `antialiasing`, true or false, there is a third result: the inverse depth."""

    image_height: int
    image_width: int
    tanfovx: float | Tensor
    tanfovy: float | Tensor
    bg: Tensor
    scale_modifier: float
    viewmatrix: Tensor
    projmatrix: Tensor
    sh_degree: int
    campos: Tensor
    prefiltered: bool
    debug: bool
    antialiasing: bool | None = None


class _Probe(torch.autograd.Function):
    """Passes `means2d` on, and gives `means2D` its gradient in the units of clip space."""

    @staticmethod
    def forward(ctx: Any, means2d: Tensor, means2D: Tensor, width: int, height: int) -> Tensor:
        ctx.halves = width / 2, height / 2
        ctx.shape = means2D.shape
        return means2d.view_as(means2d)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        scaled = gradient.new_zeros(ctx.shape)
        for axis, half in enumerate(ctx.halves):
            scaled.view(-1, ctx.shape[-1])[:, axis] = gradient[0, :, axis] * half
        return gradient, scaled, None, None


def _intrinsics(settings: GaussianRasterizationSettings) -> Tensor:
    # The optical axis vanishes at the principal point.
    view, projection = (matrix.detach().reshape(4, 4) for matrix in (settings.viewmatrix, settings.projmatrix))
    axis = (view[:3, 2:3] * projection[:3]).sum(0).float()
    shifted = axis[:2] / axis[3] + 1
    intrinsics = axis.new_empty(1, 4)
    sides = (settings.image_width, settings.tanfovx), (settings.image_height, settings.tanfovy)
    for number, (side, tangent) in enumerate(sides):
        intrinsics[0, number].fill_(side / (2 * (tangent.reshape(()) if isinstance(tangent, Tensor) else tangent)))
        intrinsics[0, 2 + number] = shifted[number] * (side / 2)
    return intrinsics


class GaussianRasterizer(torch.nn.Module):
    def __init__(self, raster_settings: GaussianRasterizationSettings) -> None:
        super().__init__()
        self.raster_settings = raster_settings

    def markVisible(self, positions: Tensor) -> Tensor:
        """Whether each position lies beyond the near plane."""
        view = self.raster_settings.viewmatrix.reshape(4, 4)
        return (positions.detach() * view[:3, 2]).sum(-1) + view[3, 2] > _NEAR

    def forward(
        self,
        means3D: Tensor,
        means2D: Tensor,
        opacities: Tensor,
        shs: Tensor | None = None,
        colors_precomp: Tensor | None = None,
        scales: Tensor | None = None,
        rotations: Tensor | None = None,
        cov3D_precomp: Tensor | None = None,
        **others: object,
    ) -> tuple[Tensor, ...]:
        """The colours `[3, H, W]`, the radii `[N]`, and for the later version the inverse depth `[1, H, W]`."""
        refuse(cov3D_precomp=cov3D_precomp, **others)
        if scales is None or rotations is None:
            raise ValueError("give `scales` and `rotations`")
        settings = self.raster_settings
        height, width = settings.image_height, settings.image_width
        opacities = opacities.flatten()
        projected = ops.project_gaussians(
            means3D,
            rotations,
            scales if settings.scale_modifier == 1 else scales * settings.scale_modifier,
            settings.viewmatrix.reshape(1, 4, 4).mT,
            _intrinsics(settings),
            height,
            width,
            opacities=opacities.detach(),
            near=_NEAR,
            far=float("inf"),
            antialias=bool(settings.antialiasing),
        )
        radii, means2d, depths, conics, compensations = projected
        opacities = opacities[None] * compensations if settings.antialiasing else opacities[None]
        if means2D is not None and means2D.requires_grad:
            means2d = _Probe.apply(means2d, means2D, width, height)

        if shs is not None and colors_precomp is None:
            features = shade(shs, settings.sh_degree, (means3D - settings.campos.reshape(3))[None], projected)
        elif shs is None and colors_precomp is not None:
            features = colors_precomp[None]
        else:
            raise ValueError("give exactly one of `shs` and `colors_precomp`")
        channels = features.shape[-1]
        background = settings.bg.reshape(1, -1)
        if settings.antialiasing is not None:
            # A culled Gaussian has a depth of 0.
            features = torch.cat([features, depths.clamp(min=_NEAR).reciprocal()[..., None]], -1)
            background = torch.nn.functional.pad(background, (0, 1))

        image, _ = ops.rasterize_gaussians(
            means2d, conics, depths.detach(), opacities, features, height, width, background=background
        )
        planes = image.squeeze(0).permute(2, 0, 1).contiguous()
        larger_radii = radii[0].amax(-1)
        if settings.antialiasing is None:
            return planes, larger_radii
        return planes[:channels].clone(), larger_radii, planes[channels:].clone()
