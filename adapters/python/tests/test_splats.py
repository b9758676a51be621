import pytest
import torch
from recorded import assert_matches, check, each_case
from scenes import splats

import gradiance.torch as gt
from gradiance.compat.diff_gaussian_rasterization import GaussianRasterizationSettings, GaussianRasterizer
from gradiance.compat.fused_ssim import fused_ssim
from gradiance.compat.gsplat import rasterization
from gradiance.compat.simple_knn._C import distCUDA2


def activated(case, inputs):
    scales, opacities = inputs["scales"], inputs["opacities"]
    return (scales.exp(), opacities.sigmoid()) if case.params["raw"] else (scales, opacities)


@pytest.mark.parametrize("packed", [False, True])
@each_case("render_gaussians")
def test_gsplat(case, packed, device):
    params = case.params

    def run(inputs):
        fx, fy, cx, cy = inputs["intrinsics"].unbind(1)
        zeros = torch.zeros_like(fx)
        Ks = torch.stack([fx, zeros, cx, zeros, fy, cy, zeros, zeros, zeros + 1], 1).view(-1, 3, 3)
        colors, alphas, meta = rasterization(
            inputs["means"],
            inputs["quats"],
            *activated(case, inputs),
            inputs.get("coeffs", inputs.get("colors")),
            inputs["viewmats"],
            Ks,
            params["width"],
            params["height"],
            params["near"],
            params["far"],
            params["min_radius"],
            params["blur"],
            params["degree"] if "coeffs" in inputs else None,
            packed,
            backgrounds=inputs.get("background"),
            render_mode={"none": "RGB", "sum": "RGB+D", "expected": "RGB+ED"}[params["depth"]],
            absgrad=True,
            rasterize_mode="antialiased" if params["antialias"] else "classic",
            camera_model=params["model"].replace("orthographic", "ortho"),
        )
        meta["means2d"].retain_grad()

        def unpacked(rows):
            if not packed:
                assert meta["camera_ids"] is None and meta["gaussian_ids"] is None
                return rows
            pairs = rows.new_zeros(meta["n_cameras"], len(inputs["means"]), 2)
            return pairs.index_put((meta["camera_ids"], meta["gaussian_ids"]), rows)

        return {
            "image": colors if params["depth"] == "none" else colors[..., :-1],
            "depth": colors[..., -1],
            "alpha": alphas[..., 0],
            "radii": unpacked(meta["radii"]),
            "din.means2d": lambda: unpacked(meta["means2d"].grad),
            "din.means2d_abs": lambda: unpacked(meta["means2d"].absgrad),
        }

    check(case, device, run)


@pytest.mark.parametrize("mode", ["D", "ED"])
def test_gsplat_draws_depth_alone(mode, device):
    scene = splats(device) | {"backgrounds": torch.ones(1, 3, device=device)}
    want = rasterization(**scene, render_mode=f"RGB+{mode}")[0][..., 3:].detach()
    assert want.any()
    assert_matches(mode, rasterization(**scene, render_mode=mode)[0], want, 1e-6)


@pytest.mark.parametrize(
    "option", [{"sparse_grad": True}, {"distributed": True}, {"with_ut": True}, {"camera_model": "ftheta"}]
)
def test_gsplat_names_what_is_lacking(option):
    with pytest.raises(NotImplementedError, match=next(iter(option))):
        rasterization(**splats("cpu"), with_eval3d=False, **option)


def settings_of(viewmat, intrinsics, height, width, background, degree, antialiasing):
    fx, fy, cx, cy = intrinsics.tolist()
    rows = [[2 * fx / width, 0, 2 * cx / width - 1, 0], [0, 2 * fy / height, 2 * cy / height - 1, 0]]
    projection = torch.tensor([*rows, [0, 0, 1, -0.01], [0, 0, 1, 0]], device=viewmat.device)
    return GaussianRasterizationSettings(
        image_height=height,
        image_width=width,
        tanfovx=width / (2 * fx),
        tanfovy=height / (2 * fy),
        bg=background,
        scale_modifier=2.0,
        viewmatrix=viewmat.T,
        projmatrix=(projection[:, :3] @ viewmat[:3]).T,
        sh_degree=degree,
        campos=-viewmat[:3, :3].T @ viewmat[:3, 3],
        prefiltered=False,
        debug=False,
        antialiasing=antialiasing,
    )


def test_gsplat_takes_one_background_and_a_near_plane_of_0(device):
    scene, background = splats(device), torch.rand(3, device=device)
    want = rasterization(**scene, backgrounds=background[None])[0]
    assert torch.equal(rasterization(**scene, backgrounds=background, near_plane=0.0)[0], want)


def test_the_first_rasteriser_takes_a_leading_axis_of_one(device):
    scene = splats(device)
    viewmat, intrinsics = scene["viewmats"][0].detach(), torch.tensor([20.0, 20, 8, 8])
    plain = settings_of(viewmat, intrinsics, 16, 16, torch.zeros(3, device=device), 0, None)
    tangent = torch.tensor([plain.tanfovx], device=device)
    batched = plain._replace(viewmatrix=plain.viewmatrix[None], projmatrix=plain.projmatrix[None], tanfovx=tangent)
    results = []
    for settings, shape in (plain, (-1, 3)), (batched, (1, -1, 3)):
        probe = torch.zeros_like(scene["means"]).view(shape).requires_grad_()
        shapes = {"scales": scene["scales"], "rotations": scene["quats"], "colors_precomp": scene["means"].abs()}
        image, _ = GaussianRasterizer(settings)(scene["means"], probe, scene["opacities"], **shapes)
        results.append(torch.cat([image.flatten(), torch.autograd.grad(image.sum(), probe)[0].flatten()]))
    assert results[0].any() and torch.allclose(*results, atol=1e-3)


def suits_the_first_rasteriser(case):
    return case.params["model"] == "pinhole" and case.params["blur"] == 0.3 and case.params["depth"] == "none"


@each_case("render_gaussians", where=suits_the_first_rasteriser)
def test_first_rasteriser(case, device):
    params = case.params
    height, width = params["height"], params["width"]

    def run(inputs):
        scales, opacities = activated(case, inputs)
        views = []
        for view, (viewmat, intrinsics) in enumerate(zip(inputs["viewmats"], inputs["intrinsics"], strict=True)):
            background = inputs["background"][view] if "background" in inputs else torch.zeros(3, device=device)
            degree = params.get("degree", 0)
            rasterizer = GaussianRasterizer(
                settings_of(viewmat, intrinsics, height, width, background, degree, params["antialias"] or None)
            )
            # The interface has fixed planes, so the case's own hide Gaussians by their opacity.
            depths = inputs["means"] @ viewmat[2, :3] + viewmat[2, 3]
            shown = opacities * ((params["near"] <= depths) & (depths <= params["far"]))
            probe = torch.full_like(scales, torch.nan, requires_grad=True)
            colors = inputs.get("colors")
            colors = colors[view] if colors is not None and colors.ndim == 3 else colors
            image, radii, *_ = rasterizer(
                inputs["means"], probe, shown[:, None], inputs.get("coeffs"), colors, scales / 2, inputs["quats"]
            )
            assert image.is_contiguous() and torch.equal(radii.cpu(), case.outputs["radii"][view].amax(-1))
            black = GaussianRasterizer(rasterizer.raster_settings._replace(bg=torch.zeros(1, device=device)))
            alpha = black(
                inputs["means"], probe, shown, None, torch.ones_like(shown)[:, None], scales / 2, inputs["quats"]
            )[0]
            views.append((image.permute(1, 2, 0), alpha[0], probe))
        images, alphas, probes = zip(*views, strict=True)
        halves = torch.tensor([width / 2, height / 2], device=device)
        return {
            "image": torch.stack(images),
            "alpha": torch.stack(alphas),
            "din.means2d": lambda: torch.stack([probe.grad[:, :2] / halves for probe in probes]),
        }

    check(case, device, run, unchecked=("out.radii", "din.means2d_abs"))


@pytest.mark.parametrize("antialiasing", [False, True])
def test_the_later_rasteriser_blends_inverse_depth(antialiasing, device):
    scene = splats(device)
    means, quats, scales, opacities, coeffs, viewmats = list(scene.values())[:6]
    intrinsics = torch.tensor([40.0, 41, 15, 13], device=device)
    background = torch.rand(3, device=device)
    rasterizer = GaussianRasterizer(settings_of(viewmats[0], intrinsics, 24, 32, background, 1, antialiasing))
    gaussians = {"opacities": opacities[:, None], "scales": scales / 2, "rotations": quats}
    color, _, inverse_depth = rasterizer(means, torch.zeros_like(means), shs=coeffs, **gaussians)

    def render(**options):
        arguments = means, quats, scales, opacities, viewmats, intrinsics[None], 24, 32
        return gt.render_gaussians(*arguments, antialias=antialiasing, **options).image[0].permute(2, 0, 1)

    wants = render(coeffs=coeffs, degree=1, background=background[None]), render(colors=1 / (means[:, 2:] + 2))
    for got, want in zip((color, inverse_depth), wants, strict=True):
        assert_matches("image", got, want.detach(), 1e-4)
        gradients = (torch.autograd.grad(image.square().sum(), means, retain_graph=True)[0] for image in (got, want))
        assert_matches("gradient", *gradients, 1e-3)
    positions = torch.tensor([[0, 0, -1.9], [0, 0, -1.7]], device=device)
    assert rasterizer.markVisible(positions).tolist() == [False, True]
    with pytest.raises(NotImplementedError, match="cov3D_precomp"):
        rasterizer(means, means, opacities, coeffs, cov3D_precomp=torch.zeros(len(means), 6))


@pytest.mark.parametrize("is_planar", [False, True])
@each_case("ssim")
def test_fused_ssim(case, is_planar, device):
    def run(inputs):
        image, target = (inputs[name].permute(0, 3, 1, 2) for name in ("image", "target"))
        image = image.contiguous() if is_planar else image
        assert not fused_ssim(image, target, train=False).requires_grad
        # The interface gives no map, so the operator itself supplies that gradient.
        own = gt.ssim(inputs["image"], inputs["target"], padding=case.params["padding"])
        return {"mean": fused_ssim(image, target, case.params["padding"])[None], "map": own.map}

    check(case, device, run)


def test_distances_to_neighbours(device):
    points = torch.rand(3, 200, device=device).T
    squares = (points[:, None] - points).square().sum(-1)
    assert_matches("distances", distCUDA2(points), squares.topk(4, largest=False).values[:, 1:].mean(1), 1e-6)
