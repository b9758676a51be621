"""gsplat's `rasterization`."""

from typing import Any, NoReturn

import torch
from torch import Tensor

from ... import torch as ops
from ...torch._compiled import outside_graph
from .._options import choose, refuse
from .._splats import for_each_view, is_visible, shade

__all__ = ["rasterization", "rasterization_2dgs"]

# Stands for a near plane of 0.
_LEAST_NEAR = 1e-10
_MODELS: dict[str, Any] = {"pinhole": "pinhole", "ortho": "orthographic", "fisheye": "fisheye"}
# Whether there are colours, and which depth follows them.
_RENDER_MODES = {
    "RGB": (True, None),
    "D": (False, "sum"),
    "ED": (False, "expected"),
    "RGB+D": (True, "sum"),
    "RGB+ED": (True, "expected"),
}


def _intrinsics(Ks: Tensor) -> Tensor:
    if Ks.shape[1:] != (3, 3):
        raise ValueError(f"`Ks` has shape {list(Ks.shape)}, expected [C, 3, 3]")
    rows = Ks.detach()[:, :2]
    return torch.cat([rows.diagonal(0, 1, 2), rows.select(2, 2)], 1)


def _abs_probe(means2d: Tensor, reported: Tensor, rows: tuple[Tensor, ...]) -> Tensor:
    """A probe for `rasterize_gaussians`, whose gradient becomes `reported.absgrad`."""
    probe = means2d.new_zeros(2).requires_grad_().expand_as(means2d)
    probe.register_hook(lambda gradient: setattr(reported, "absgrad", gradient[rows]))
    return probe


# Within a compiled graph, `meta["means2d"]` would retain no gradient.
@outside_graph
def rasterization(
    means: Tensor,
    quats: Tensor,
    scales: Tensor,
    opacities: Tensor,
    colors: Tensor,
    viewmats: Tensor,
    Ks: Tensor,
    width: int,
    height: int,
    near_plane: float = 0.01,
    far_plane: float = 1e10,
    radius_clip: float = 0.0,
    eps2d: float = 0.3,
    sh_degree: int | None = None,
    packed: bool = True,
    tile_size: int = 16,
    backgrounds: Tensor | None = None,
    render_mode: str = "RGB",
    sparse_grad: bool = False,
    absgrad: bool = False,
    rasterize_mode: str = "classic",
    channel_chunk: int = 32,
    distributed: bool = False,
    camera_model: str = "pinhole",
    **others: object,
) -> tuple[Tensor, Tensor, dict[str, Any]]:
    """Colours `[C, H, W, X]`, alphas `[C, H, W, 1]`, and what densification reads. `packed` waits for the device."""
    refuse(sparse_grad=sparse_grad, distributed=distributed, **others)
    has_colors, depth = choose("render_mode", render_mode, _RENDER_MODES)
    antialias = choose("rasterize_mode", rasterize_mode, {"classic": False, "antialiased": True})
    if sh_degree is not None and colors.ndim == 4:
        raise NotImplementedError("gradiance lacks `colors` with coefficients for each camera")
    projected = ops.project_gaussians(
        means,
        quats,
        scales,
        viewmats,
        _intrinsics(Ks),
        height,
        width,
        opacities=opacities.detach(),
        model=choose("camera_model", camera_model, _MODELS),
        near=near_plane or _LEAST_NEAR,
        far=far_plane,
        blur=eps2d,
        antialias=antialias,
        min_radius=radius_clip,
    )
    radii, means2d, depths, conics, compensations = projected
    views = viewmats.shape[0]
    opacities = for_each_view(opacities, views)
    if backgrounds is not None and backgrounds.ndim == 1:
        backgrounds = for_each_view(backgrounds, views)
    if antialias:
        opacities = opacities * compensations

    if not has_colors:
        features, backgrounds = depths[..., None], None
    elif sh_degree is None:
        features = for_each_view(colors, views) if colors.ndim == 2 else colors.expand(views, -1, -1)
    else:
        # The eye is at -Rᵀt. A matrix product would be rounded under autocast.
        rotations, translations = viewmats[:, :3].split_with_sizes((3, 1), 2)
        features = shade(colors, sh_degree, means[None] + (rotations * translations).sum(1, keepdim=True), projected)
    if has_colors and depth:
        features = torch.cat([features, depths[..., None]], -1)
        backgrounds = None if backgrounds is None else torch.nn.functional.pad(backgrounds, (0, 1))

    meta: dict[str, Any] = {
        "radii": radii,
        "means2d": means2d,
        "depths": depths,
        "conics": conics,
        "opacities": opacities,
    }
    rows = is_visible(projected).nonzero(as_tuple=True) if packed else ()
    if packed:
        meta = {name: pairs[rows] for name, pairs in meta.items()}
        # The gradient must pass through the packed rows, where the caller retains it.
        means2d = torch.zeros_like(means2d).index_put_(rows, meta["means2d"])
    meta["camera_ids"], meta["gaussian_ids"] = rows or (None, None)
    meta.update(width=width, height=height, tile_size=tile_size, n_cameras=views)

    probe = _abs_probe(means2d, meta["means2d"], rows) if absgrad and means2d.requires_grad else None
    image, alpha = ops.rasterize_gaussians(
        means2d, conics, depths.detach(), opacities, features, height, width, background=backgrounds, means2d_abs=probe
    )
    alpha = alpha.unsqueeze(-1)
    if depth == "expected":
        image = torch.cat([image[..., :-1], image[..., -1:] / alpha.clamp(min=1e-10)], -1)
    return image, alpha, meta


def rasterization_2dgs(*_: object, **__: object) -> NoReturn:
    """Programs import it beside `rasterization` even when they do not call it."""
    raise NotImplementedError("gradiance lacks `rasterization_2dgs`")
