"""`fused_ssim`: the mean structural similarity."""

from typing import Any

from torch import Tensor

from .. import torch as ops
from ._options import choose

__all__ = ["fused_ssim"]

_PADDINGS: dict[str, Any] = {"same": "same", "valid": "valid"}


def fused_ssim(img1: Tensor, img2: Tensor, padding: str = "same", train: bool = True) -> Tensor:
    """Of two `[N, C, H, W]` images. Without `train` it has no gradient."""
    if img1.ndim != 4 or img1.shape != img2.shape:
        raise ValueError(f"the images have shapes {list(img1.shape)} and {list(img2.shape)}, expected one [N, C, H, W]")
    if not train:
        img1, img2 = img1.detach(), img2.detach()
    # Channels do not mix, so planes can be images of their own. Either way the first needs no copy.
    is_planar = img1.is_contiguous()
    image, target = (img.flatten(0, 1).unsqueeze(-1) if is_planar else img.permute(0, 2, 3, 1) for img in (img1, img2))
    return ops.ssim(image, target, padding=choose("padding", padding, _PADDINGS), with_map=False).mean.squeeze(0)
