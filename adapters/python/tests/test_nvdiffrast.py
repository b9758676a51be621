import pytest
import torch
from recorded import assert_matches, check, each_case
from scenes import draw, quad

import gradiance.compat
import gradiance.compat.nvdiffrast.torch as dr
import gradiance.torch as gt


def packed(triangle, bary=None, depth=None):
    zeros = torch.zeros(*triangle.shape, 2, device=triangle.device)
    depth = zeros[..., :1] if depth is None else depth[..., None]
    return torch.cat([zeros if bary is None else bary, depth, triangle[..., None] + 1.0], -1)


@each_case("rasterize")
def test_rasterize(case, device):
    def run(inputs):
        ranges = inputs["ranges"].cpu() if "ranges" in inputs else None
        resolution = case.params["height"], case.params["width"]
        scene = dr.RasterizeCudaContext(), inputs["position"], inputs["indices"], resolution, ranges
        with dr.DepthPeeler(*scene) as peeler:
            layers = [peeler.rasterize_next_layer() for _ in range(case.params["layer"] + 1)]
        assert torch.equal(layers[0][0], dr.rasterize(*scene)[0])
        rast, rast_db = layers[-1]
        outputs = {"bary": rast[..., :2], "depth": rast[..., 2], "triangle": rast[..., 3].int() - 1, "bary_da": rast_db}
        if "depth" in case.upstream:
            # The interface drops this gradient, so the operator itself supplies it.
            options = {"ranges": inputs.get("ranges"), "layer": case.params["layer"]}
            own = gt.rasterize(inputs["position"], inputs["indices"], *resolution, **options).depth
            outputs["depth"] = outputs["depth"] + (own - own.detach())
        return outputs

    check(case, device, run)


@each_case("interpolate")
def test_interpolate(case, device):
    def run(inputs):
        attr = inputs["attributes"]
        channels = case.params["derivatives"]
        from_the_end = [channel - attr.shape[-1] for channel in channels]
        diff_attrs = "all" if channels == list(range(attr.shape[-1])) else from_the_end
        rast = packed(inputs["triangle"], inputs["bary"])
        value, value_da = dr.interpolate(attr, rast, inputs["indices"], inputs.get("bary_da"), diff_attrs)
        return {"value": value, "value_da": value_da}

    check(case, device, run)


@pytest.mark.parametrize("prebuilt", [False, True])
@each_case("texture")
def test_texture(case, prebuilt, device):
    def run(inputs):
        tex = inputs["texture"]
        boundary = case.params["boundary"]
        last = None if case.params["max_level"] < 0 else case.params["max_level"]
        mip = [inputs[f"mip{level}"] for level in range(1, 32) if f"mip{level}" in inputs] or None
        if prebuilt and not mip:
            mip = dr.texture_construct_mip(tex, last, cube_mode=boundary == "cube")
        lookup = inputs["uv"], inputs.get("uv_da"), inputs.get("bias")
        return {"value": dr.texture(tex, *lookup, mip, case.params["filter"], boundary, last)}

    check(case, device, run)


@pytest.mark.parametrize("prebuilt", [False, True])
@each_case("antialias")
def test_antialias(case, prebuilt, device):
    def run(inputs):
        tri = inputs["indices"]
        topology = dr.antialias_construct_topology_hash(tri) if prebuilt else None
        rast = packed(inputs["triangle"], depth=inputs["depth"])
        boost = case.params["pos_gradient_boost"]
        return {"image": dr.antialias(inputs["color"], rast, inputs["position"], tri, topology, boost)}

    check(case, device, run)


def test_the_chain_is_the_same_whether_or_not_rast_is_unpacked(device):
    pos, tri, uv, tex = quad(device)
    results = []
    for edit in (lambda rast: rast, lambda rast: rast.clone()):
        image = draw(pos, tri, uv, tex, edit)
        results.append((image, *torch.autograd.grad(image.square().sum(), (pos, uv, tex))))
    for number, (got, want) in enumerate(zip(*results, strict=True)):
        assert want.abs().sum() > 0
        assert_matches(number, got, want, 1e-5)


def test_rast_gets_its_gradient_and_may_be_masked_in_place(device):
    pos, tri, uv, _ = quad(device)
    rast, rast_db = dr.rasterize(dr.RasterizeGLContext(), pos, tri, (16, 16), grad_db=False)
    assert not rast_db.requires_grad
    (d_rast,) = torch.autograd.grad(dr.interpolate(uv, rast, tri)[0].sum(), rast)
    assert d_rast[..., :2].any() and not d_rast[..., 2:].any()
    rast[:, :8] = 0
    value, value_da = dr.interpolate(uv, rast, tri)
    assert not value[:, :8].any() and value[:, 8:].any() and value_da.shape == (1, 16, 16, 0)
    with torch.inference_mode():
        assert dr.interpolate(uv, dr.rasterize(None, pos, tri, (16, 16))[0], tri)[0][:, :8].any()


def test_a_second_derivative_through_rast_raises(device):
    pos, tri, uv, _ = quad(device)
    rast, _ = dr.rasterize(None, pos, tri, (8, 8))
    (d_rast,) = torch.autograd.grad(dr.interpolate(uv, rast, tri)[0].sum(), rast, create_graph=True)
    with pytest.raises(NotImplementedError, match="interpolate has no second derivative"):
        d_rast.sum().backward()


def test_true_silhouettes_are_one_switch(device, monkeypatch):
    monkeypatch.setattr(gradiance.compat._settings, "true_silhouettes", True)
    pos, tri, _, _ = quad(device)
    rast, _ = dr.rasterize(None, pos, tri, (16, 16))
    color = (rast[..., 3:] > 0).float()
    got = dr.antialias(color, rast, pos, tri, pos_gradient_boost=2.0)
    seen = gt.rasterize(pos.detach(), tri, 16, 16)
    want = gt.antialias_edges(color, seen.triangle, seen.depth, pos, tri)
    assert_matches("image", got, want.detach(), 1e-6)
    assert_matches("gradient", *torch.autograd.grad(got.sum(), pos), *torch.autograd.grad(2 * want.sum(), pos), 1e-5)


def test_what_is_lacking_or_wrong_is_named():
    pos, tri, uv, tex = quad("cpu")
    rast, rast_db = dr.rasterize(None, pos, tri, (4, 4))
    with pytest.raises(NotImplementedError, match="filter_mode='cubic'"):
        dr.texture(tex, rast[..., :2], filter_mode="cubic")
    with pytest.raises(ValueError, match="2 channels"):
        dr.interpolate(uv, rast, tri, rast_db, [2])
    with pytest.raises(ValueError, match="needs `rast_db`"):
        dr.interpolate(uv, rast, tri, diff_attrs="all")
    with pytest.raises(ValueError, match="a float can number only"):
        dr.rasterize(None, pos, tri[:1].expand(2**24 + 1, 3), (4, 4))


def test_instances_ignore_ranges():
    positions = torch.tensor([[[-1.0, -1, 0, 1], [3, -1, 0, 1], [-1, 3, 0, 1]]])
    triangles, ranges = torch.tensor([[0, 1, 2]], dtype=torch.int32), torch.empty(0, 2, dtype=torch.int32)
    rast, _ = dr.rasterize(dr.RasterizeCudaContext(), positions, triangles, [2, 2], ranges)
    assert rast[..., 3].tolist() == [[[1, 1], [1, 1]]]
