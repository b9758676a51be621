"""Times `gradiance.compat` on the workloads of docs/performance.md, a small call, and memory over many steps.

On CUDA it runs on a stream that is not the default. On the CPU the workloads are scaled down, and no peer is shown.
"""

import argparse
import contextlib
import math
import resource
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

import gradiance.compat.nvdiffrast.torch as dr
import gradiance.torch as gt
from gradiance.compat.gsplat import rasterization

# The torus's grid, the images, their side, and the texture's side and channels. Then nvdiffrast's µs on an H100,
# forward and in both passes.
MESHES = {
    "torus10k-512": ((100, 50), 8, 512, (1024, 3), (451.1, 1572.9)),
    "torus10k-2048": ((100, 50), 4, 2048, (2048, 4), (1831.0, 5454.5)),
    "torus1m-512": ((1000, 500), 8, 512, (1024, 3), (3643.1, 5169.8)),
    "torus1m-2048": ((1000, 500), 4, 2048, (2048, 4), (4212.0, 7039.4)),
}
# The Gaussians, the views, and the channels unless they have harmonics; then gsplat's µs.
PARKS = {
    "park_100k": (100_000, 1, None, (686.0, 3679.2)),
    "park_1m": (1_000_000, 1, None, (1323.6, 4780.4)),
    "park_5m": (5_000_000, 1, None, (3752.6, 10940.3)),
    "park_1m_v4": (1_000_000, 4, None, (4434.6, 13817.3)),
    "park_1m_c32": (1_000_000, 1, 32, (2534.2, 13955.7)),
}
RUNS = 21
# About 2 ms, which hides the host's time as the peers' method does.
DELAY_CYCLES = 4_000_000

# A forward pass, the inputs that get gradients, and the upstream gradient.
Workload = tuple[Callable[[], Tensor], list[Tensor], Tensor]


def grid_triangles(rows: int, columns: int, *, wraps: bool) -> Tensor:
    i, j = torch.meshgrid(torch.arange(rows), torch.arange(columns), indexing="ij")
    nodes = (rows, columns) if wraps else (rows + 1, columns + 1)
    corners = [(0, 0), (1, 0), (1, 1), (0, 0), (1, 1), (0, 1)]
    return torch.stack([(i + a) % nodes[0] * nodes[1] + (j + b) % nodes[1] for a, b in corners], -1).view(-1, 3).int()


def chain(grid: tuple[int, int], images: int, side: int, texture: tuple[int, int]) -> Workload:
    u, v = torch.meshgrid(*(torch.arange(count + 1) / count for count in grid), indexing="ij")
    around, across = (2 * math.pi * turn[:-1, :-1].flatten() for turn in (u, v))
    radius = 0.4 + 0.06 * (7 * around).sin() * (5 * across).sin()
    reach = 1 + radius * across.cos()
    x, y, z = reach * around.cos(), reach * around.sin(), radius * across.sin()
    tilt, turn = 0.6 + 0.35 * torch.arange(images)[:, None], 0.8 * torch.arange(images)[:, None]
    y, z = y * tilt.cos() - z * tilt.sin(), y * tilt.sin() + z * tilt.cos()
    x, z = x * turn.cos() + z * turn.sin(), z * turn.cos() - x * turn.sin() - 3.5
    pos = torch.stack([2.2 * x, 2.2 * y, -(11 * z + 20) / 9, -z], -1).requires_grad_()
    uv = torch.stack([u, v], -1).view(1, -1, 2)
    tri, uv_tri = grid_triangles(*grid, wraps=True), grid_triangles(*grid, wraps=False)
    tex = torch.rand(1, texture[0], *texture, requires_grad=True)
    context = dr.RasterizeCudaContext()
    topology = dr.antialias_construct_topology_hash(tri)

    def forward() -> Tensor:
        rast, rast_db = dr.rasterize(context, pos, tri, (side, side))
        coordinates, steps = dr.interpolate(uv, rast, uv_tri, rast_db, "all")
        return dr.antialias(dr.texture(tex, coordinates, steps), rast, pos, tri, topology)

    is_covered = dr.rasterize(context, pos, tri, (side, side))[0][..., 3:] > 0
    return forward, [pos, tex], torch.randn(images, side, side, texture[1]) * is_covered


def park(count: int) -> list[Tensor]:
    """Means, quaternions, scales and opacities of flat Gaussians on the ground, a ball, bushes and a dome."""
    choice = torch.rand(count, 1)
    is_ground, is_ball, is_bush = choice < 0.3, choice < 0.5, choice < 0.8

    def by_surface(ground: Tensor | float, ball: Tensor | float, bush: Tensor | float, dome: Tensor | float) -> Tensor:
        return torch.where(is_ground, ground, torch.where(is_ball, ball, torch.where(is_bush, bush, dome)))

    def on_circle(angle: Tensor) -> Tensor:
        return torch.cat([angle.cos(), angle.sin(), torch.zeros_like(angle)], 1)

    up = torch.tensor([0.0, 0, 1])
    unit = normalize(torch.randn(count, 3))
    upper = torch.cat([unit[:, :2], unit[:, 2:].abs()], 1)
    distance = 0.5 + 7.5 * torch.rand(count, 1)
    bush = 6 * on_circle(torch.randint(12, (count, 1)) * math.pi / 6) + 0.7 * (up + unit)
    point = by_surface(distance * on_circle(2 * math.pi * torch.rand(count, 1)), 0.8 * (up + unit), bush, 8 * upper)
    normal = by_surface(up, unit, unit, upper)
    area_per_share = math.pi * by_surface(15 * distance / 0.3, 4 * 0.64 / 0.2, 48 * 0.49 / 0.3, 2 * 64 / 0.2)
    spacing = (area_per_share / count).sqrt()
    spread = (0.7 * torch.randn(count, 1) + 0.7 * torch.randn(count, 3)).exp()
    scales = (spacing * torch.tensor([0.6, 0.6, 0.12]) * spread).clamp(max=0.35)
    # A uniform turn about z, then the shortest one from z to the axis.
    x, y, z = normalize(normal + 0.3 * torch.randn(count, 3)).unbind(1)
    cos, sin, _ = on_circle(math.pi * torch.rand(count, 1)).unbind(1)
    quats = torch.stack([(1 + z) * cos, x * sin - y * cos, x * cos + y * sin, (1 + z) * sin], 1)
    logits = torch.where(torch.rand(count) < 0.25, 3 + 1.5 * torch.randn(count), -2 + 1.2 * torch.randn(count))
    return [point + spacing * torch.randn(count, 1) * normal, normalize(quats), scales, logits.sigmoid()]


def park_views(views: int) -> Tensor:
    angle = torch.arange(views) * math.pi / 2
    eye = torch.stack([4 * angle.cos(), 4 * angle.sin(), torch.full_like(angle, 1.6)], 1)
    ahead = normalize(torch.tensor([0, 0, 0.6]) - eye)
    right = normalize(torch.linalg.cross(ahead, torch.tensor([[0.0, 0, 1]])))
    rotation = torch.stack([right, torch.linalg.cross(ahead, right), ahead], 1)
    viewmats = torch.eye(4).repeat(views, 1, 1)
    viewmats[:, :3] = torch.cat([rotation, -(rotation * eye[:, None]).sum(2, keepdim=True)], 2)
    return viewmats


def splatting(count: int, views: int, channels: int | None, shrink: int) -> Workload:
    spreads = torch.tensor([0.8] + 15 * [0.05])[:, None]
    colors = torch.rand(count, channels) if channels else torch.randn(count, 16, 3) * spreads
    means, quats, scales, opacities, colors = inputs = [tensor.requires_grad_() for tensor in (*park(count), colors)]
    width, height, focal = 1920 // shrink, 1080 // shrink, 1400 / shrink
    Ks = torch.tensor([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]]).repeat(views, 1, 1)
    viewmats = park_views(views)

    def forward() -> Tensor:
        degree = None if channels else 3
        return rasterization(
            means, quats, scales, opacities, colors, viewmats, Ks, width, height, sh_degree=degree, packed=False
        )[0]

    return forward, inputs, torch.randn(views, height, width, channels or 3)


def wait(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize()


def loop_us(device: torch.device, work: Callable[[], object], runs: int) -> float:
    """The time of a call among many, with nothing hidden."""
    wait(device)
    start = time.perf_counter()
    for _ in range(runs):
        work()
    wait(device)
    return (time.perf_counter() - start) / runs * 1e6


def steady_us(device: torch.device, work: Callable[[], object], runs: int, loops: int = 5) -> float:
    """The best of several loops, which leaves out warming up and other programs' time."""
    return min(loop_us(device, work, runs) for _ in range(loops))


def device_us(work: Callable[[], object]) -> float:
    times = []
    for _ in range(RUNS):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda._sleep(DELAY_CYCLES)
        start.record()
        work()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1e3)
    return float(statistics.median(times))


def compare(device: torch.device, name: str, workload: Workload, peer: tuple[float, float]) -> None:
    forward, inputs, upstream = workload
    passes = {"fwd": torch.no_grad()(forward), "fwd+bwd": lambda: torch.autograd.grad(forward(), inputs, upstream)}
    runs = 20 if device.type == "cuda" else 1
    for (label, work), peer_us in zip(passes.items(), peer, strict=True):
        line = f"{name:14} {label:8} {steady_us(device, work, runs):8.0f} µs in a loop"
        if device.type == "cuda":
            # autograd otherwise hands each backward pass to a thread of its own.
            with torch.autograd.set_multithreading_enabled(False):
                line += f" {steady_us(device, work, runs):8.0f} µs on one thread"
            ours = device_us(work)
            line += f" {ours:8.0f} µs on the card {peer_us:8.0f} µs for the peer {peer_us / ours:6.2f}×"
        print(line, flush=True)


class Product(torch.autograd.Function):
    """The least that any operation written outside torch costs under autograd."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor) -> Tensor:
        ctx.save_for_backward(x, y)
        return x * y

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return upstream * ctx.saved_tensors[1], None


def small_calls(device: torch.device) -> None:
    x, y = torch.rand(2, 64, 3, device=device).unbind()
    tracked = x.clone().requires_grad_()

    def row(function: Callable[[Tensor, Tensor], Tensor]) -> str:
        upstream = function(x, y)
        passes = {
            "alone": lambda: function(x, y),
            "recorded by autograd": lambda: function(tracked, y),
            "in both passes": lambda: torch.autograd.grad(function(tracked, y), tracked, upstream),
        }
        return ", ".join(f"{steady_us(device, work, 50, loops=20):5.1f} µs {label}" for label, work in passes.items())

    functions: dict[str, Callable[..., Tensor]] = {
        "torch.mul": torch.mul,
        "the same in an autograd.Function": Product.apply,
        "lambert": gt.lambert,
    }
    for name, function in functions.items():
        print(f"{name:32} {row(function)}", flush=True)


def memory(device: torch.device, steps: int) -> None:
    with device:
        means, quats, scales, opacities = inputs = [tensor.requires_grad_() for tensor in park(100)]
        cameras = park_views(1), torch.tensor([[24.0, 24, 16, 16]])
        colors, upstream = torch.rand(100, 3), torch.rand(1, 32, 32, 3)

    def step() -> None:
        image = gt.render_gaussians(means, quats, scales, opacities, *cameras, 32, 32, colors=colors).image
        torch.autograd.grad(image, inputs, upstream)

    for count in (100, steps):
        loop_us(device, step, count)
        with open("/proc/self/statm") as pages:
            line = f"after {count} steps: {int(pages.read().split()[1]) * resource.getpagesize() >> 10} KiB on the host"
        if device.type == "cuda":
            free, total = torch.cuda.mem_get_info()
            line += f", {(total - free) >> 10} KiB on the card, {torch.cuda.memory_allocated() >> 10} KiB in tensors"
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--steps", type=int, default=10_000, help="of the test of memory")
    options = parser.parse_args()
    device = options.device
    is_cuda = device.type == "cuda"
    shrink = 1 if is_cuda else 16
    torch.manual_seed(0)
    print(torch.cuda.get_device_name(device) if is_cuda else "CPU", "with torch", torch.__version__)
    with torch.cuda.stream(torch.cuda.Stream(device)) if is_cuda else contextlib.nullcontext():
        small_calls(device)
        # A default device slows every call of torch's, so it is set only while inputs are made.
        for name, ((rows, columns), images, side, (texels, channels), peer) in MESHES.items():
            with device:
                workload = chain(
                    (rows // shrink, columns // shrink), images, side // shrink, (texels // shrink, channels)
                )
            compare(device, name, workload, peer)
        for name, (count, views, features, peer) in PARKS.items():
            with device:
                workload = splatting(count // shrink**2, views, features, shrink)
            compare(device, name, workload, peer)
        memory(device, options.steps)


if __name__ == "__main__":
    main()
