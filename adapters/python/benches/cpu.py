"""Times `mlp`, `ssim` and `grid_sample` on the CPU beside PyTorch's own operations, on equal threads.

Where PyTorch has several usual ways, each is tried and the fastest is shown. All must give the same values.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

import gradiance.torch as gt

MAX_RUNS = 10
# A way is timed for about this long, but at least twice, unless it is far behind another.
SECONDS = 0.25


class Way(NamedTuple):
    name: str
    forward: Callable[[], Tensor]
    # Those that get gradients.
    inputs: list[Tensor]


def leaf(tensor: Tensor, layout: torch.memory_format = torch.contiguous_format) -> Tensor:
    return tensor.detach().clone(memory_format=layout).requires_grad_()


def mlp(rows: int, width: int, hidden_layers: int) -> Iterator[Way]:
    """From 32 inputs to 16 outputs."""
    x = leaf(torch.randn(rows, 32))
    weights = leaf(gt.initial_weights(32, width=width, hidden_layers=hidden_layers, outputs=16))
    yield Way("ours", partial(gt.mlp, x, weights, width=width, hidden_layers=hidden_layers, outputs=16), [x, weights])

    sizes = list(pairwise([32, *hidden_layers * [width], 16]))
    parts = weights.split([before * after for before, after in sizes])
    matrices = [leaf(part.view(after, before)) for part, (before, after) in zip(parts, sizes, strict=True)]

    def forward() -> Tensor:
        hidden = x
        for matrix in matrices[:-1]:
            hidden = functional.linear(hidden, matrix).relu_()
        return functional.linear(hidden, matrices[-1])

    yield Way("linear", forward, [x, *matrices])


def convolved_ssim(x: Tensor, y: Tensor, windows: list[Tensor]) -> Tensor:
    def blur(image: Tensor) -> Tensor:
        for window in windows:
            image = functional.conv2d(image, window, padding=(window.shape[2] // 2, window.shape[3] // 2), groups=3)
        return image

    mean_x, mean_y = blur(x), blur(y)
    product, squares = mean_x * mean_y, mean_x * mean_x + mean_y * mean_y
    covariance, variances = blur(x * y) - product, blur(x * x) + blur(y * y) - squares
    return ((2 * product + 1e-4) * (2 * covariance + 9e-4) / ((squares + 1e-4) * (variances + 9e-4))).mean()


def ssim(height: int, width: int) -> Iterator[Way]:
    """As a loss: the mean over three channels, with a gradient for one image."""
    target = torch.rand(1, height, width, 3)
    image = leaf(0.7 * target + 0.3 * torch.rand_like(target))
    yield Way("ours", lambda: gt.ssim(image, target, with_map=False).mean.squeeze(0), [image])

    taps = (-((torch.arange(11) - 5) ** 2) / (2 * 1.5**2)).softmax(0)
    across, down = taps.repeat(3, 1, 1, 1), taps[:, None].repeat(3, 1, 1, 1)
    for order, layout in {"first": torch.contiguous_format, "last": torch.channels_last}.items():
        x, y = (leaf(tensor.permute(0, 3, 1, 2), layout) for tensor in (image, target))
        for kind, windows in {"separable": [across, down], "11 by 11": [across * down]}.items():
            yield Way(f"{kind} conv2d, channels {order}", partial(convolved_ssim, x, y.detach(), windows), [x])


def sampled(grid: Tensor, points: Tensor) -> Tensor:
    # torch gives each item of a batch one thread. Its backward pass would clear and sum a grid for each item.
    batch = 1 if torch.is_grad_enabled() else 64
    values = functional.grid_sample(
        grid.expand(batch, -1, -1, -1, -1), points.view(batch, 1, 1, -1, 3), align_corners=True
    )
    return values.flatten(2).mT


def grid_sample(rays: int, side: int, channels: int) -> Iterator[Way]:
    """256 samples along each ray, with a gradient for the grid."""
    starts, ends = 2 * torch.rand(2, rays, 1, 3) - 1
    points = starts.lerp(ends, torch.linspace(0, 1, 256)[:, None]).view(-1, 3)
    grid = leaf(torch.rand(side, side, side, channels))
    yield Way("ours", partial(gt.grid_sample, grid, points, (-1, -1, -1, 1, 1, 1)), [grid])

    layouts = {"first": torch.contiguous_format, "last": torch.channels_last_3d}
    for order in ["first"] if channels == 1 else layouts:
        theirs = leaf(grid.permute(3, 0, 1, 2)[None], layouts[order])
        yield Way(f"grid_sample, channels {order}", partial(sampled, theirs, points.flip(1)), [theirs])


def best_ms(way: Way, upstream: Tensor | None, want: Tensor, to_beat: float) -> float:
    """Of both passes if there is an upstream gradient."""
    times: list[float] = []
    while len(times) < 2 or len(times) < MAX_RUNS and sum(times) < SECONDS and 1e3 * min(times) < 1.5 * to_beat:
        start = time.perf_counter()
        with torch.set_grad_enabled(upstream is not None):
            value = way.forward()
        if upstream is not None:
            torch.autograd.grad(value, way.inputs, upstream.view(value.shape))
        times.append(time.perf_counter() - start)
    error = (value.detach().reshape(want.shape) - want).norm() / want.norm()
    if not error < 1e-4:
        raise RuntimeError(f"{way.name} differs by {error:.1e}")
    return 1e3 * min(times)


def compare(name: str, ways: Iterator[Way]) -> None:
    ours, *theirs = ways
    want = ours.forward().detach()
    for label, upstream in {"fwd": None, "fwd+bwd": torch.randn_like(want)}.items():
        our_ms = best_ms(ours, upstream, want, torch.inf)
        fastest = torch.inf, ""
        for way in theirs:
            fastest = min(fastest, (best_ms(way, upstream, want, fastest[0]), way.name))
        their_ms, their_way = fastest
        print(f"{name:32} {label:8} {our_ms:8.2f} {their_ms:10.2f} {their_ms / our_ms:6.1f}×  {their_way}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads(), help="for both (default: %(default)s)")
    parser.add_argument("--shrink", type=int, default=1, help="divides the number of rows, of rays, and of image rows")
    options = parser.parse_args()
    if not (options.threads >= 1 and 1 <= options.shrink <= 64):
        parser.error("--threads must be at least 1, and --shrink from 1 to 64")
    # It is read at the first call.
    os.environ["RAYON_NUM_THREADS"] = str(options.threads)
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    print(f"torch {torch.__version__}, threads: {options.threads}")
    print(f"{'':41} {'our ms':>8} {'torch ms':>10}")
    rows, height, rays = (size // options.shrink for size in (1 << 17, 720, 1 << 11))
    for width, hidden_layers in [(64, 2), (128, 4)]:
        compare(f"mlp {rows} rows, {hidden_layers} × {width}", mlp(rows, width, hidden_layers))
    compare(f"ssim 1280 × {height}", ssim(height, 1280))
    for channels in (1, 12):
        compare(f"grid_sample {rays} rays, 128³ × {channels}", grid_sample(rays, 128, channels))


if __name__ == "__main__":
    main()
