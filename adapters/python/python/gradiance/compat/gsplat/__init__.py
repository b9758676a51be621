"""gsplat's `rasterization`."""

from .rendering import rasterization, rasterization_2dgs

__all__ = ["rasterization", "rasterization_2dgs"]
