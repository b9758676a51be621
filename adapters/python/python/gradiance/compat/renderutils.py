"""nvdiffrec's `renderutils`. Per-pixel scalars have a last axis of size 1, and `use_python` changes nothing."""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from .. import torch as ops
from ..torch._compiled import outside_graph
from ._options import choose

__all__ = [
    "_fresnel_shlick",
    "_lambda_ggx",
    "_masking_smith",
    "_ndf_ggx",
    "diffuse_cubemap",
    "frostbite_diffuse",
    "image_loss",
    "lambert",
    "pbr_bsdf",
    "pbr_specular",
    "prepare_shading_normal",
    "specular_cubemap",
    "xfm_points",
    "xfm_vectors",
]

_DIFFUSE: dict[str, Any] = {name: name for name in ("lambert", "frostbite")}
_METRICS: dict[str, Any] = {name: name for name in ("l1", "mse", "smape", "relmse")}
_TONEMAPS: dict[str, Any] = {name: name for name in ("none", "log_srgb")}


def _scalars(name: str, tensor: Tensor) -> Tensor:
    if tensor.shape[-1:] != (1,):
        raise ValueError(f"`{name}` has shape {list(tensor.shape)}, expected [N, H, W, 1]")
    return tensor.squeeze(-1)


def prepare_shading_normal(
    pos: Tensor,
    view_pos: Tensor,
    perturbed_nrm: Tensor | None,
    smooth_nrm: Tensor,
    smooth_tng: Tensor,
    geom_nrm: Tensor,
    two_sided_shading: bool = True,
    opengl: bool = True,
    use_python: bool = False,
) -> Tensor:
    return ops.prepare_shading_normal(
        pos,
        view_pos,
        smooth_nrm,
        smooth_tng,
        geom_nrm,
        mapped_normal=perturbed_nrm,
        two_sided=bool(two_sided_shading),
        convention="opengl" if opengl else "directx",
    )


def lambert(nrm: Tensor, wi: Tensor, use_python: bool = False) -> Tensor:
    return ops.lambert(nrm, wi).unsqueeze(-1)


def frostbite_diffuse(nrm: Tensor, wi: Tensor, wo: Tensor, linearRoughness: Tensor, use_python: bool = False) -> Tensor:
    return ops.frostbite(nrm, wi, wo, _scalars("linearRoughness", linearRoughness)).unsqueeze(-1)


def pbr_specular(
    col: Tensor,
    nrm: Tensor,
    wo: Tensor,
    wi: Tensor,
    alpha: Tensor,
    min_roughness: float = 0.08,
    use_python: bool = False,
) -> Tensor:
    return ops.pbr_specular(col, nrm, wo, wi, _scalars("alpha", alpha), roughness_floor=min_roughness)


def pbr_bsdf(
    kd: Tensor,
    arm: Tensor,
    pos: Tensor,
    nrm: Tensor,
    view_pos: Tensor,
    light_pos: Tensor,
    min_roughness: float = 0.08,
    bsdf: str = "lambert",
    use_python: bool = False,
) -> Tensor:
    diffuse = choose("bsdf", bsdf, _DIFFUSE)
    return ops.pbr_bsdf(kd, arm, pos, nrm, view_pos, light_pos, roughness_floor=min_roughness, diffuse=diffuse)


@lru_cache(maxsize=64)
def _filter_plan(device: torch.device, size: int, lobe: tuple[float, float] | None) -> ops.Plan:
    if lobe is None:
        plan = ops.diffuse_plan(size, "separable", device=device)
    else:
        plan = ops.specular_plan(size, lobe[0], "separable", energy_fraction=lobe[1], device=device)
    if device.type == "cuda":
        # Later calls may be on other streams.
        torch.cuda.current_stream(device).synchronize()
    return plan


def _plan_for(cubemap: Tensor, lobe: tuple[float, float] | None) -> ops.Plan:
    if cubemap.ndim != 4:
        raise ValueError(f"`cubemap` has shape {list(cubemap.shape)}, expected [6, S, S, 3]")
    return _filter_plan(cubemap.device, cubemap.shape[1], lobe)


@outside_graph
def diffuse_cubemap(cubemap: Tensor, use_python: bool = False) -> Tensor:
    return ops.diffuse_cubemap(cubemap, _plan_for(cubemap, None))


@outside_graph
def specular_cubemap(cubemap: Tensor, roughness: float, cutoff: float = 0.99, use_python: bool = False) -> Tensor:
    return ops.specular_cubemap(cubemap, _plan_for(cubemap, (float(roughness), float(cutoff))))


def image_loss(
    img: Tensor, target: Tensor, loss: str = "l1", tonemapper: str = "none", use_python: bool = False
) -> Tensor:
    metric = choose("loss", loss, _METRICS)
    return ops.image_loss(img, target, metric=metric, tonemap=choose("tonemapper", tonemapper, _TONEMAPS)).squeeze(0)


def xfm_points(points: Tensor, matrix: Tensor, use_python: bool = False) -> Tensor:
    return ops.transform_points(points, matrix)


def xfm_vectors(vectors: Tensor, matrix: Tensor, use_python: bool = False) -> Tensor:
    return ops.transform_vectors(vectors, matrix)


def _fresnel_shlick(f0: Tensor, f90: Tensor, cosTheta: Tensor, use_python: bool = False) -> Tensor:
    return ops.fresnel_schlick(f0, f90, _scalars("cosTheta", cosTheta))


def _ndf_ggx(alphaSqr: Tensor, cosTheta: Tensor, use_python: bool = False) -> Tensor:
    return ops.ndf_ggx(_scalars("alphaSqr", alphaSqr), _scalars("cosTheta", cosTheta)).unsqueeze(-1)


def _lambda_ggx(alphaSqr: Tensor, cosTheta: Tensor, use_python: bool = False) -> Tensor:
    return ops.lambda_ggx(_scalars("alphaSqr", alphaSqr), _scalars("cosTheta", cosTheta)).unsqueeze(-1)


def _masking_smith(alphaSqr: Tensor, cosThetaI: Tensor, cosThetaO: Tensor, use_python: bool = False) -> Tensor:
    cosines = _scalars("cosThetaI", cosThetaI), _scalars("cosThetaO", cosThetaO)
    return ops.masking_smith(_scalars("alphaSqr", alphaSqr), *cosines).unsqueeze(-1)
