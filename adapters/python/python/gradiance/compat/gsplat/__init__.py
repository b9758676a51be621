"""gsplat's `rasterization`."""

from .rendering import rasterization

__all__ = ["rasterization"]
