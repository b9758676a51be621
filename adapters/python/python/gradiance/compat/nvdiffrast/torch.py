"""`nvdiffrast.torch`: rasterising, interpolation, textures and antialiasing."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ... import torch as ops
from .. import _settings
from .._options import choose
from . import _rast

__all__ = [
    "DepthPeeler",
    "RasterizeCudaContext",
    "RasterizeGLContext",
    "antialias",
    "antialias_construct_topology_hash",
    "get_log_level",
    "interpolate",
    "rasterize",
    "set_log_level",
    "texture",
    "texture_construct_mip",
]

_FILTERS = {
    name: name.replace("-", "_") for name in ("nearest", "linear", "linear-mipmap-nearest", "linear-mipmap-linear")
}
_BOUNDARIES = {name: name for name in ("wrap", "clamp", "zero", "cube")}
_log_level = 1


def get_log_level() -> int:
    """What `set_log_level` stored. gradiance logs nothing."""
    return _log_level


def set_log_level(level: int) -> None:
    global _log_level
    _log_level = level


class RasterizeCudaContext:
    """It holds nothing: each call runs on its tensors' device, which may be the CPU."""

    def __init__(self, device: torch.device | str | int | None = None) -> None:
        pass


class RasterizeGLContext(RasterizeCudaContext):
    """The same, with no OpenGL."""

    def __init__(
        self, output_db: bool = True, mode: str = "automatic", device: torch.device | str | int | None = None
    ) -> None:
        pass

    def set_context(self) -> None:
        pass

    def release_context(self) -> None:
        pass


class DepthPeeler:
    """Rasterises a mesh layer by layer, within a `with` block."""

    def __init__(
        self,
        glctx: RasterizeCudaContext,
        pos: Tensor,
        tri: Tensor,
        resolution: Sequence[int],
        ranges: Tensor | None = None,
        grad_db: bool = True,
    ) -> None:
        if len(tri) > _rast.MAX_TRIANGLES:
            raise ValueError(f"`tri` has {len(tri)} triangles, and a float can number only {_rast.MAX_TRIANGLES}")
        self._pos = pos
        self._tri = tri
        self._height, self._width = resolution
        # Instances ignore `ranges`.
        self._ranges = None if ranges is None or pos.ndim == 3 else ranges.to(pos.device)
        self._grad_db = grad_db
        self._front: Tensor | None = None

    def __enter__(self) -> "DepthPeeler":
        return self

    def __exit__(self, *_: object) -> None:
        self._front = None

    def rasterize_next_layer(self) -> tuple[Tensor, Tensor]:
        """What `rasterize` gives, one layer deeper than the last time."""
        triangle, bary, depth, bary_da = ops.rasterize(
            self._pos, self._tri, self._height, self._width, ranges=self._ranges, behind=self._front, derivatives=True
        )
        self._front = triangle
        return _rast.pack(triangle, bary, depth), bary_da if self._grad_db else bary_da.detach()


def rasterize(
    glctx: RasterizeCudaContext,
    pos: Tensor,
    tri: Tensor,
    resolution: Sequence[int],
    ranges: Tensor | None = None,
    grad_db: bool = True,
) -> tuple[Tensor, Tensor]:
    """`(u, v, z/w, triangle + 1)` at each pixel, and `(du/dX, du/dY, dv/dX, dv/dY)`."""
    return DepthPeeler(glctx, pos, tri, resolution, ranges, grad_db).rasterize_next_layer()


def interpolate(
    attr: Tensor,
    rast: Tensor,
    tri: Tensor,
    rast_db: Tensor | None = None,
    diff_attrs: str | Sequence[int] | None = None,
) -> tuple[Tensor, Tensor]:
    """The attributes at each pixel, and the pixel derivatives of the channels in `diff_attrs`."""
    count = attr.shape[-1]
    channels: Sequence[int] = ()
    if isinstance(diff_attrs, str):
        channels = choose("diff_attrs", diff_attrs, {"all": list(range(count))})
    elif diff_attrs is not None:
        if not all(-count <= channel < count for channel in diff_attrs):
            raise ValueError(f"`diff_attrs` is {list(diff_attrs)}, but `attr` has {count} channels")
        channels = [channel % count for channel in diff_attrs]
    if channels and rast_db is None:
        raise ValueError("`diff_attrs` needs `rast_db`")
    triangle, bary = _rast.triangle_and_bary(rast)
    bary_da = rast_db if channels else None
    value, value_da = ops.interpolate(attr, tri, triangle, bary, bary_da=bary_da, derivatives=channels)
    return value, value_da


class _MipChain:
    def __init__(self, tex: Tensor, max_level: int | None) -> None:
        self.plan = ops.texture_mips(tex, max_level=max_level)
        self.max_level = max_level


def _last_level(max_mip_level: int | None) -> int | None:
    return None if max_mip_level is None or max_mip_level < 0 else max_mip_level


def texture_construct_mip(tex: Tensor, max_mip_level: int | None = None, cube_mode: bool = False) -> _MipChain:
    """The mip chain of `tex` as it is now, for `texture`."""
    if tex.ndim != (5 if cube_mode else 4):
        raise ValueError(f"`tex` has shape {list(tex.shape)}, which does not suit cube_mode={cube_mode}")
    return _MipChain(tex, _last_level(max_mip_level))


def _levels(
    tex: Tensor, mip: _MipChain | Sequence[Tensor] | None, last: int | None
) -> int | ops.Plan | Sequence[Tensor] | None:
    if mip is None:
        # A chain that is built here serves both passes, but cannot be part of a compiled graph.
        return last if torch.compiler.is_compiling() else ops.texture_mips(tex, max_level=last)
    if not isinstance(mip, _MipChain):
        return list(mip)[:last]
    is_too_long = last is not None and (mip.max_level is None or last < mip.max_level)
    return last if is_too_long else mip.plan


def texture(
    tex: Tensor,
    uv: Tensor,
    uv_da: Tensor | None = None,
    mip_level_bias: Tensor | None = None,
    mip: _MipChain | Sequence[Tensor] | None = None,
    filter_mode: str = "auto",
    boundary_mode: str = "wrap",
    max_mip_level: int | None = None,
) -> Tensor:
    """Looks a texture or a cube map up at each pixel."""
    automatic = "linear" if uv_da is None and mip_level_bias is None else "linear_mipmap_linear"
    options: dict[str, Any] = {"filter": choose("filter_mode", filter_mode, {"auto": automatic, **_FILTERS})}
    is_cube = choose("boundary_mode", boundary_mode, _BOUNDARIES) == "cube"
    if "mipmap" in options["filter"]:
        options["direction_da" if is_cube else "uv_da"] = uv_da
        options["bias"] = mip_level_bias
        options["levels"] = _levels(tex, mip, _last_level(max_mip_level))
    if is_cube:
        return ops.cube_texture(tex, uv, **options)
    options["boundary"] = boundary_mode
    return ops.texture(tex, uv, **options)


class _Topology:
    """Its plans need the number of vertices, so each is built at its first use."""

    def __init__(self, tri: Tensor) -> None:
        self._tri = tri
        self._plans: dict[tuple[bool, int], ops.Plan] = {}

    def plan(self, vertices: int) -> ops.Plan:
        key = _settings.true_silhouettes, vertices
        if key not in self._plans:
            build = ops.triangle_neighbors if _settings.true_silhouettes else ops.antialias_topology
            self._plans[key] = build(self._tri, vertices)
        return self._plans[key]


def antialias_construct_topology_hash(tri: Tensor) -> _Topology:
    """Spares `antialias` working out which triangles share each edge."""
    return _Topology(tri.clone())


def antialias(
    color: Tensor,
    rast: Tensor,
    pos: Tensor,
    tri: Tensor,
    topology_hash: _Topology | None = None,
    pos_gradient_boost: float = 1.0,
) -> Tensor:
    """Blends pixels across silhouettes, which gives visibility a gradient."""
    triangle, _, depth = _rast.unpack(rast)
    plan = None
    # A compiled graph holds no plan, and each pass does without. Otherwise both passes share one.
    if not torch.compiler.is_compiling():
        plan = (topology_hash or _Topology(tri)).plan(pos.shape[-2])
    if not _settings.true_silhouettes:
        return ops.antialias(
            color, triangle, depth, pos, tri, topology=plan, position_gradient_boost=pos_gradient_boost
        )
    if pos_gradient_boost != 1:
        pos = pos.detach() + pos_gradient_boost * (pos - pos.detach())
    return ops.antialias_edges(color, triangle, depth, pos, tri, neighbors=plan)
