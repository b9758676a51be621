"""What only a GPU shows. It runs with `--cuda`."""

import pytest
import torch
from recorded import assert_matches
from scenes import draw, quad, splats

import gradiance.torch as gt
from gradiance.compat import renderutils
from gradiance.compat.gsplat import rasterization


@pytest.mark.parametrize("make_stream", [torch.cuda.default_stream, torch.cuda.Stream], ids=["default", "other"])
def test_both_passes_keep_the_order_of_the_current_stream(make_stream):
    with torch.cuda.stream(make_stream()):
        x = torch.zeros(1 << 16, device="cuda", requires_grad=True)
        for value in (1.0, 2.0, 3.0):
            # Work on any other stream would run ahead of this wait, and see the value before.
            torch.cuda._sleep(20_000_000)
            x.detach().fill_(value)
            square = gt.multiply(x, x)
            torch.cuda._sleep(20_000_000)
            (gradient,) = torch.autograd.grad(square, x, x.detach() + 1)
            assert (square == value**2).all() and (gradient == 2 * value * (value + 1)).all()


def test_a_plan_serves_every_stream():
    cubemap = torch.rand(6, 8, 8, 3)
    want = renderutils.specular_cubemap(cubemap, 0.5)
    for _ in range(2):
        with torch.cuda.stream(torch.cuda.Stream()):
            assert_matches("filtered", renderutils.specular_cubemap(cubemap.cuda(), 0.5), want, 2e-5)


def test_a_captured_step_replays_on_new_values():
    pos, tri, uv, tex = quad("cuda")
    scene = splats("cuda")
    inputs = pos, tex, scene["means"]

    def step():
        loss = draw(pos, tri, uv, tex).square().sum() + rasterization(**scene, packed=False)[0].square().sum()
        return loss.detach(), *torch.autograd.grad(loss, inputs)

    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = step()
    for _ in range(2):
        for tensor in inputs:
            tensor.detach().add_(0.03 * torch.rand_like(tensor))
        graph.replay()
        for number, (got, want) in enumerate(zip(captured, step(), strict=True)):
            assert_matches(number, got, want, 1e-4)


def test_a_call_that_must_wait_is_refused_within_a_capture():
    origins, directions = torch.rand(2, 5, 3, device="cuda")

    def sample():
        return gt.sample_pts_on_rays(origins, directions, (-1, -1, -1, 1, 1, 1), 0.1).points

    want = sample()
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(ValueError, match="capturing a graph"):
        sample()
    assert torch.equal(sample(), want)


def test_all_memory_is_torchs():
    x = torch.rand(1 << 20, device="cuda")
    gt.sum(x[::2])
    before = torch.cuda.memory_allocated()
    value = gt.sigmoid(x)
    assert torch.cuda.memory_allocated() - before >= x.nbytes
    del value
    gt.sum(x[::2])
    assert torch.cuda.memory_allocated() == before
    with pytest.raises(torch.cuda.OutOfMemoryError):
        gt.sigmoid(x[:1].expand(1 << 40))


def test_devices_do_not_mix():
    with pytest.raises(ValueError, match="`y`: it is on cpu, expected cuda:0"):
        gt.multiply(torch.ones(1, device="cuda"), torch.ones(1))
