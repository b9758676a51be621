"""Small scenes that several tests draw."""

import torch

import gradiance.compat.nvdiffrast.torch as dr


def quad(device):
    """Clip positions, triangles, texture coordinates and a texture. The floats need gradients."""
    corners = [[-0.7, -0.6, 0.1, 1], [0.8, -0.7, 0.3, 1.2], [0.6, 0.7, -0.2, 0.9], [-0.5, 0.8, 0, 1.1]]
    pos = torch.tensor([corners], device=device, requires_grad=True)
    tri = torch.tensor([[0, 1, 2], [0, 2, 3]], dtype=torch.int32, device=device)
    uv = torch.tensor([[0.0, 0], [1, 0], [1, 1], [0, 1]], device=device, requires_grad=True)
    return pos, tri, uv, torch.rand(1, 32, 32, 3, device=device, requires_grad=True)


def draw(pos, tri, uv, tex, edit=lambda rast: rast):
    rast, rast_db = dr.rasterize(None, pos, tri, (16, 16))
    rast = edit(rast)
    coordinates, steps = dr.interpolate(uv, rast, tri, rast_db, "all")
    return dr.antialias(dr.texture(tex, coordinates, steps), rast, pos, tri)


def splats(device, count=50):
    """The arguments of gsplat's `rasterization`. The Gaussians need gradients."""
    shapes = {"means": (3,), "quats": (4,), "scales": (3,), "opacities": (), "colors": (4, 3)}
    scene = {name: torch.rand(count, *shape, device=device) for name, shape in shapes.items()}
    scene["scales"] *= 0.1
    viewmats = torch.eye(4, device=device)[None]
    viewmats[0, :3, 3] = torch.tensor([-0.5, -0.5, 2.0])
    Ks = torch.tensor([[[40.0, 0, 16], [0, 40, 12], [0, 0, 1]]], device=device)
    cameras = {"viewmats": viewmats, "Ks": Ks, "width": 32, "height": 24, "sh_degree": 1}
    return {name: tensor.requires_grad_() for name, tensor in scene.items()} | cameras
