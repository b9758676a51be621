"""Posed photographs and Gaussian splats from files, as tensors on the CPU.

A file that cannot be used raises `OSError` with the cause. What is skipped or ignored in one gives a warning.
"""

import os
import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import _native

__all__ = ["Frame", "Photograph", "Scene", "Splats", "read_scene", "read_splats"]


class Photograph(NamedTuple):
    """A picture from a pinhole camera, with its rows from the top."""

    colors: Tensor
    """uint8 `[H, W, 3]`, in sRGB and not multiplied by alpha."""
    alpha: Tensor | None
    """uint8 `[H, W]`, unless all pixels are opaque."""
    mask: Tensor | None
    """uint8 `[H, W]`, 0 where a pixel should not be used, if the frame has a mask."""
    viewmat: Tensor
    """`[4, 4]`: from the world to the camera, with OpenCV's axes and no scale."""
    intrinsics: Tensor
    """`(fx, fy, cx, cy)` in pixels."""


class Frame:
    """A picture's file, which is decoded only by `load`."""

    def __init__(self, native: _native.Frame, origin: tuple[Path, str, int]) -> None:
        self._native = native
        self._origin = origin
        self.name: str = native.name
        self.path: Path = native.path

    def __repr__(self) -> str:
        return f"Frame({self.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A data loader's worker gets the frame's place in its scene, and reads that scene once."""
        return _frame_at, self._origin

    def load(self, size: int | None = None) -> Photograph:
        """Decodes the picture, removes its distortion, and scales it if asked so that the longer side is `size`."""
        fields = self._native.load(size)
        alpha, mask = (
            None if fields[name] is None else _tensor(fields[name], torch.uint8, *fields["size"])
            for name in ("alpha", "mask")
        )
        viewmat, intrinsics = (
            torch.tensor(fields[name], dtype=torch.float32, device="cpu") for name in ("viewmat", "intrinsics")
        )
        return Photograph(_tensor(fields["colors"], torch.uint8, *fields["size"], 3), alpha, mask, viewmat, intrinsics)


class Scene(NamedTuple):
    """A capture: its photographs, and the points that were found in them."""

    frames: list[Frame]
    test_frames: list[Frame]
    """Those of `transforms_test.json`, or else of `transforms_val.json`."""
    points: Tensor
    """`[N, 3]`, which may be empty."""
    colors: Tensor
    """`[N, 3]`: those of the points, in sRGB from 0 to 1."""
    bounds: list[float] | None
    """The box that instant-ngp's `aabb_scale` gives: its lowest corner, then its highest."""


class Splats(NamedTuple):
    """Gaussians as they are stored. Give `render_gaussians` these, with `raw=True`."""

    means: Tensor
    quats: Tensor
    """`[N, 4]`: `(w, x, y, z)`, not normalised."""
    scales: Tensor
    """`[N, 3]`: logarithms."""
    opacities: Tensor
    """`[N]`: logits."""
    coeffs: Tensor
    """`[N, (degree + 1)², 3]`."""
    degree: int


def _tensor(data: bytearray, dtype: torch.dtype, *shape: int) -> Tensor:
    flat = torch.frombuffer(data, dtype=dtype) if data else torch.empty(0, dtype=dtype, device="cpu")
    # The copy is in torch's memory, so it is aligned and can be resized.
    return flat.view(shape).clone()


_read_scene_once = lru_cache(maxsize=16)(_native.read_scene)


def _frame_at(scene: Path, split: str, index: int) -> Frame:
    return Frame(_read_scene_once(scene)[split][index], (scene, split, index))


def _warn(fields: dict[str, Any]) -> None:
    for line in fields["warnings"]:
        warnings.warn(line, stacklevel=3)


def read_scene(path: str | os.PathLike[str]) -> Scene:
    """Reads a capture's folder, a `transforms*.json`, or a COLMAP model."""
    fields = _native.read_scene(path)
    _warn(fields)
    frames, test_frames = (
        [Frame(frame, (Path(path).absolute(), split, index)) for index, frame in enumerate(fields[split])]
        for split in ("frames", "test_frames")
    )
    points, colors = (_tensor(fields[name], torch.float32, -1, 3) for name in ("points", "colors"))
    return Scene(frames, test_frames, points, colors, fields["bounds"])


def read_splats(path: str | os.PathLike[str]) -> Splats:
    """Reads the PLY file that splat trainers write."""
    fields = _native.read_splats(path)
    _warn(fields)
    degree = fields["degree"]
    rows = {"means": (3,), "quats": (4,), "scales": (3,), "opacities": (), "coeffs": ((degree + 1) ** 2, 3)}
    return Splats(degree=degree, **{name: _tensor(fields[name], torch.float32, -1, *row) for name, row in rows.items()})
