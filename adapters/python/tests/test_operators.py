"""What holds for all of `gradiance.torch`, shown on a few operators."""

import copy
import gc
import inspect
import multiprocessing
import re
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
import pytest
import torch
from recorded import assert_matches
from scenes import draw, quad, splats
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

import gradiance.torch as gt
from gradiance.compat.gsplat import rasterization
from gradiance.torch import _schema, _source


def test_every_operator_has_a_documented_function():
    for name, operator in _schema.OPERATORS.items():
        function = getattr(gt, name)
        assert all(f"{parameter} (" in function.__doc__ for parameter in inspect.signature(function).parameters)
        assert len(function.__doc__) > 80 and not re.search("crate::|Error::", function.__doc__), operator.name
    assert str(inspect.signature(gt.lerp)) == "(from_, to, weight)"
    assert inspect.signature(gt.pbr_bsdf).parameters["roughness_floor"].default == 0.08


def test_the_manuals_fit_converges():
    manual = (Path(__file__).parents[3] / "docs" / "python.md").read_text(encoding="utf-8")
    (fit,) = [block for block in manual.split("```") if block.startswith("python") and "assert" in block]
    (field,) = [block for block in manual.split("```") if block.startswith("python") and "gt.field" in block]
    exec(fit.removeprefix("python") + field.removeprefix("python"), {})


def test_no_stub_is_stale():
    """An operator that has none yet is covered by the stubs' `__getattr__`."""
    text = Path(gt.__file__).with_suffix(".pyi").read_text(encoding="utf-8")
    for name, operator in _schema.OPERATORS.items():
        assert f"def {name}(" not in text or _source.stub(operator) in text, "run `python -m gradiance.torch`"


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_narrow_inputs_give_wide_results_and_narrow_gradients(dtype, device):
    x = torch.rand(5, 3, device=device).to(dtype).requires_grad_()
    y = torch.rand(1, 3, device=device)
    value = gt.dot(x, y)
    value.sum().backward()
    assert_matches("value", value, (x.detach().float() * y).sum(-1), 1e-6)
    assert torch.equal(x.grad, y.to(dtype).expand(5, 3))


def test_autocast(device):
    layer = torch.nn.Linear(3, 3, device=device)
    with torch.autocast(device.type, torch.bfloat16):
        hidden = layer(torch.rand(8, 3, device=device))
        lengths = gt.length(hidden)
    assert hidden.dtype == torch.bfloat16
    assert_matches("lengths", lengths, hidden.detach().float().norm(dim=1), 1e-6)
    lengths.sum().backward()
    assert layer.weight.grad.any()


def test_results_are_ordinary_tensors(device):
    x = torch.rand(4, 3, device=device, requires_grad=True)
    gt.multiply(x, x).mul_(3).sum().backward()
    assert_matches("gradient", x.grad, 6 * x.detach(), 1e-6)
    with torch.no_grad():
        assert not gt.length(x).requires_grad
    assert gt.length(x[:0]).shape == (0,)
    assert gt.length(x.to("meta")).shape == (4,)
    assert torch.equal(gt.select(x > 0.5, x, -x), torch.where(x > 0.5, x, -x))
    assert gt.random((2, 5), 1, device=device.type).device == device


def test_results_of_one_size_each_get_their_own_shape(device):
    for shape in [(12,), (3, 4), (3, 4), (4, 3), (12,), (1,), (1, 1), (1,)]:
        x = torch.rand(shape, device=device)
        square = gt.multiply(x, x)
        assert torch.equal(square, x * x) and square.stride() == x.stride()


def test_a_negated_view_is_read_with_its_sign(device):
    negated = torch.rand(5, dtype=torch.cfloat, device=device).conj().imag
    assert negated.is_neg() and torch.equal(gt.unary(negated), -negated)
    with pytest.raises(ValueError, match="negated view"):
        gt.adam_step(negated, *torch.zeros(3, 5, device=device), 0.1, 1)


def test_matrices_are_listed_by_rows(device):
    translation = torch.tensor([[1.0, 2, 3]], device=device, requires_grad=True)
    matrix = gt.pose_matrix(torch.zeros(1, 3, device=device), translation)
    assert matrix[0, :, 3].tolist() == [1, 2, 3, 1]
    assert torch.autograd.grad(matrix[0, 1, 3], translation)[0].tolist() == [[0, 1, 0]]


def test_starting_values_suit_a_field_at_its_defaults():
    table, weights = gt.initial_table(2, 1), gt.initial_weights(16)
    assert gt.field(torch.rand(4, 2), table, weights).shape == (4, 1)


def test_the_brdf_table_of_a_mirror_seen_head_on_reflects_f0(device):
    table = gt.brdf_table(8, device=device)
    assert table.shape == (8, 8, 2) and table[0, 7].tolist() == pytest.approx([1, 0], abs=1e-4)
    with pytest.raises(ValueError, match="size"):
        gt.brdf_table(1)


def test_a_tensor_without_memory_is_zeros_or_is_refused(device):
    x = torch.rand(8, device=device, requires_grad=True)
    torch.cat([torch.ones(4, device=device), gt.sigmoid(x)]).sgn().sum().backward()
    assert not x.grad.any()
    part = torch.rand(8, device=device)[4:]
    part.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="`x`: its storage has no memory"):
        gt.sigmoid(part)


def test_the_backward_pass_takes_the_options_as_they_were():
    x, factor, axes = torch.ones(2, 2, requires_grad=True), torch.tensor(2.0), [0]
    y = gt.sum(gt.linear_combination(x, x.detach(), a=factor), axes=axes)
    factor.mul_(10)
    axes[0] = 1
    y.backward(torch.tensor([[1.0, 3.0]]))
    assert x.grad.tolist() == [[2, 6], [2, 6]]


def test_numpy_options_work_when_compiled():
    high = numpy.float32(0.5)
    compiled = torch.compile(lambda x: gt.clamp(x, high=high), backend="eager")
    assert compiled(torch.ones(1)).item() == 0.5


def test_a_copy_of_a_module_shares_its_plans():
    module = torch.nn.Module()
    module.plan = gt.diffuse_plan(2, "exact")
    assert copy.deepcopy(module).plan is module.plan


def test_lists_of_outputs(device):
    radiance = torch.rand(6, 64, 64, 3, device=device, requires_grad=True)
    chain = gt.prefilter_chain(radiance, gt.prefilter_plan(64, "exact", device=device))
    assert [level.shape[1] for level in chain.specular] == [64, 32, 16]
    chain.specular[1].sum().backward()
    # Each texel is a weighted mean.
    assert radiance.grad.sum().item() == pytest.approx(chain.specular[1].numel(), rel=1e-4)


def test_a_second_derivative_raises(device):
    x = torch.rand(4, 3, device=device, requires_grad=True)
    (gradient,) = torch.autograd.grad(gt.length(x), x, torch.ones(4, device=device), create_graph=True)
    with pytest.raises(NotImplementedError, match="length has no second derivative"):
        (gradient.square().sum() + x.sum()).backward()


def test_no_gradient_is_dropped_in_silence():
    scene = splats("cpu")
    intrinsics = torch.ones(1, 4, requires_grad=True)
    with pytest.raises(RuntimeError, match="`intrinsics` gets no gradient"):
        gt.project_gaussians(scene["means"], scene["quats"], scene["scales"], scene["viewmats"], intrinsics, 8, 8)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        gt.length(forward_ad.make_dual(torch.ones(1, 3), torch.ones(1, 3)))
    with pytest.raises(RuntimeError, match="`high` gets no gradient"):
        gt.clamp(torch.ones(1), high=torch.tensor(0.5, requires_grad=True))
    with pytest.raises(NotImplementedError, match="torch.func"):
        torch.func.grad(lambda x: gt.length(x).sum())(torch.ones(1, 3))


def test_a_retained_graph_and_a_checkpoint_give_the_same_gradients(device):
    scene = splats(device)

    def loss(means):
        return rasterization(**scene | {"means": means}, packed=False)[0].square().sum()

    means = scene["means"]
    kept = loss(means)
    (first,) = torch.autograd.grad(kept, means, retain_graph=True)
    assert_matches("again", *torch.autograd.grad(kept, means), first, 1e-5)
    checkpointed = checkpoint(loss, means, use_reentrant=False)
    assert_matches("checkpointed", *torch.autograd.grad(checkpointed, means), first, 1e-5)


def test_writing_in_place_is_checked(device):
    value, mean, square = torch.zeros(3, 8, device=device).unbind()
    grad = torch.ones(8, device=device)
    watched = gt.multiply(grad.clone().requires_grad_(), value)
    gt.adam_step(value, mean, square, grad, 0.1, 1)
    assert_matches("value", value, torch.full((8,), -0.1), 1e-5)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        watched.sum().backward()
    for targets in [(value, value, square), (grad, mean, square), (value[:1].expand(8), mean, square)]:
        with pytest.raises(ValueError, match="must not overlap"):
            gt.adam_step(*targets, grad, 0.1, 1)
    with pytest.raises(RuntimeError, match="no_grad"):
        gt.adam_step(torch.zeros_like(value, requires_grad=True), mean, square, grad, 0.1, 1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: gt.dot(x, x[:, :2]), ValueError, r"dot: `y` has shape \[4, 2\]"),
        (lambda x: gt.dot(x, x.double()), TypeError, "dot: `y`: it holds torch.float64, expected float32"),
        (lambda x: gt.dot(x, [1, 2, 3]), TypeError, "dot: `y`.*expected a tensor"),
        (lambda x: gt.dot(x, None), ValueError, "dot: `y` is missing"),
        (lambda x: gt.dot(x, x.to("meta")), ValueError, "dot: `y`: it is on meta"),
        (lambda x: gt.dot(x, x.to_sparse()), ValueError, "dot: `y`"),
        (lambda x: gt.gather(x, x[0].long()), TypeError, "torch.int64, expected int32"),
        (lambda x: gt.unary(x, function="erf"), ValueError, "unary: `function`.*softplus"),
        (lambda x: gt.positional_encoding(x, -1), ValueError, "`frequencies`"),
        (lambda x: gt.grid_sample(x[None, None], x, (0, 1)), ValueError, "`bounds`: it has 2 items, expected 6"),
        (lambda x: gt.sum(x, axes=range(2**40)), ValueError, "`axes`.*expected at most"),
        (lambda x: gt.diffuse_cubemap(x, x), TypeError, "what `diffuse_plan` returns"),
        (lambda x: gt.length(x[:1].expand(2**44, 3)), RuntimeError, "allocate"),
    ],
)
def test_errors_name_their_cause(call, error, message, device):
    x = torch.rand(4, 3, device=device)
    with pytest.raises(error, match=message):
        call(x)
    assert_matches("afterwards", gt.dot(x, x), x.square().sum(1), 1e-6)


def test_deterministic_algorithms_are_followed(device):
    values = torch.randn(200_000, 1, device=device)
    indices = torch.randint(3, (200_000,), dtype=torch.int32, device=device)
    order = torch.randperm(len(values), device=device)
    torch.use_deterministic_algorithms(True)
    try:
        # Only the exact sums of this mode are the same in any order.
        assert torch.equal(gt.scatter_add(values, indices, 3), gt.scatter_add(values[order], indices[order], 3))
    finally:
        torch.use_deterministic_algorithms(False)


def test_compiled_whole_graphs_match_eager_ones(device):
    pos, tri, uv, tex = quad(device)

    def loss(pos, uv, tex, high):
        return gt.clamp(draw(pos, tri, uv, tex), high=high).square().sum()

    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    for texture, high in [(tex, 0.6), (tex[:, :16], 0.7)]:
        values = [function(pos, uv, texture, high) for function in (compiled, loss)]
        assert_matches("loss", values[0], values[1].detach(), 1e-5)
        for got, want in zip(*(torch.autograd.grad(value, (pos, uv, tex)) for value in values), strict=True):
            assert_matches("gradient", got, want, 1e-5)


@pytest.mark.filterwarnings("error:Dynamo does not know")
def test_what_no_graph_can_hold_runs_between_graphs(device):
    def step(origins, directions):
        plan = gt.diffuse_plan(2, "exact", device=origins.device)
        light = gt.diffuse_cubemap(origins[0].expand(6, 2, 2, 3), plan)
        return gt.sample_pts_on_rays(origins, directions, (-1, -1, -1, 1, 1, 1), 0.1).points.sum() + light.sum()

    rays = torch.rand(2, 5, 3, device=device, requires_grad=True)
    values = [function(*rays) for function in (torch.compile(step, backend="aot_eager"), step)]
    assert_matches("gradient", *(torch.autograd.grad(value, rays)[0] for value in values), 1e-5)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_other_tracers_are_refused():
    for trace in (torch.jit.trace, lambda function, x: make_fx(function)(x)):
        with pytest.raises(NotImplementedError, match="sigmoid can be traced only by"):
            trace(lambda x: gt.sigmoid(x), torch.ones(3))


def test_a_step_leaves_nothing_for_the_garbage_collector(device):
    scene = splats(device)
    mesh = quad(device)

    def step():
        colors, _, meta = rasterization(**scene, absgrad=True)
        (colors.sum() + draw(*mesh).sum()).backward()
        return weakref.ref(meta["means2d"])

    def living():
        return sum(type(item) in (torch.Tensor, gt.Plan) for item in gc.get_objects())

    step()
    gc.collect()
    gc.disable()
    try:
        before = living()
        assert all(step()() is None for _ in range(3))
        assert living() == before
    finally:
        gc.enable()


def test_threads_share_the_operators(device):
    x = torch.rand(8, 1000, 3, device=device)
    want = x.norm(dim=-1).cpu()
    with ThreadPoolExecutor(4) as pool:
        assert_matches("lengths", torch.stack(list(pool.map(lambda rows: gt.length(rows).cpu(), x))), want, 1e-6)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_has_threads_of_its_own():
    x = torch.rand(1 << 20)
    gt.sigmoid(x)
    worker = multiprocessing.get_context("fork").Process(target=gt.sigmoid, args=(x,), daemon=True)
    worker.start()
    worker.join(60)
    assert worker.exitcode == 0
