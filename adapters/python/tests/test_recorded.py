"""Every recorded case through `gradiance.torch`. The operators' descriptions say how to call them."""

import torch
from recorded import check, each_case

import gradiance.torch as gt
from gradiance.torch._schema import OPERATORS

# Our name for each that the recorded cases have otherwise.
RENAMED = {
    "antialias": {"position": "positions", "pos_gradient_boost": "position_gradient_boost"},
    "cube_texture": {"uv": "direction", "uv_da": "direction_da"},
    "positional_encoding": {"degrees": "frequencies"},
    "rasterize": {"position": "positions"},
    "rasterize_points": {"idx": "indices", "zbuf": "depth", "dists": "dist_sq"},
    "render_rays": {"rgb": "color"},
}
# Their cases give scalars a last axis of size 1.
PER_PIXEL = {"fresnel_schlick", "frostbite", "lambda_ggx", "lambert", "masking_smith", "ndf_ggx", "pbr_specular"}
# Their cases hold `[C, P]` and `[N, K or C, H, W]`.
COMPOSITORS = {"alpha_composite", "norm_weighted_sum", "weighted_sum"}


def to_ours(op, tensor):
    if op in COMPOSITORS:
        return tensor.T if tensor.ndim == 2 else tensor.permute(0, 2, 3, 1)
    return tensor.squeeze(-1) if op in PER_PIXEL else tensor


def to_recorded(op, tensor):
    if op in COMPOSITORS:
        return tensor.permute(0, 3, 1, 2)
    return tensor.unsqueeze(-1) if op in PER_PIXEL and tensor.ndim == 3 else tensor


def arguments_of(case, inputs):
    """The operator's name, and what the case gives it and its plans."""
    op = case.op
    given = case.params | {name: to_ours(op, tensor) for name, tensor in inputs.items()}
    if "box_min" in given:
        given["bounds"] = given.pop("box_min") + given.pop("box_max")
    if op == "rasterize":
        given["derivatives"] = True
    if op == "texture":
        given["filter"] = given["filter"].replace("-", "_")
        last = given.pop("max_level")
        supplied = [given.pop(f"mip{level}") for level in range(1, 32) if f"mip{level}" in given]
        given["levels"] = supplied or (None if last < 0 else last)
        if given["boundary"] == "cube":
            op = given.pop("boundary") + "_texture"
    if op == "specular_cubemap" and not given.pop("normalize"):
        op = "specular_cubemap_sums"
    given.pop("statistics", None)
    return op, {RENAMED.get(op, {}).get(name, name): value for name, value in given.items()}


def build_plans(op, given, device):
    """Moves what only a plan's builder takes from `given` into that plan."""
    own = {field.name for field in OPERATORS[op].parameters}
    for field in OPERATORS[op].parameters:
        if field.builder and field.role == "Required":
            known = {"device": device} | given
            if "radiance" in given:
                known["size"] = given["radiance"].shape[1]
            if "distances" in given:
                known["nodes"] = known["vertices"] = len(given["distances"])
            names = [parameter.name for parameter in OPERATORS[field.builder].parameters if parameter.name in known]
            given[field.name] = getattr(gt, field.builder)(**{name: known[name] for name in names})
            for name in set(names) - own:
                given.pop(name, None)


@each_case()
def test_case(case, device):
    def run(inputs):
        op, given = arguments_of(case, inputs)
        operator = OPERATORS[op]
        build_plans(op, given, device)
        if operator.device_slots:
            given["device"] = device
        probes = {name: want for name, want in case.gradients.items() if name not in inputs}
        probes = {name: torch.zeros_like(want, device=device, requires_grad=True) for name, want in probes.items()}

        result = getattr(gt, op)(**given, **probes)
        if operator.works_in_place:
            results = given
        else:
            results = result._asdict() if isinstance(result, tuple) else {operator.outputs[0].name: result}
            assert all(tensor.is_contiguous() and tensor.device == device for tensor in results.values())
        outputs = {name: to_recorded(op, results[RENAMED.get(op, {}).get(name, name)]) for name in case.outputs}
        return outputs | {f"din.{name}": lambda probe=probe: probe.grad for name, probe in probes.items()}

    check(case, device, run)
