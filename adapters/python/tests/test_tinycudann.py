import copy

import pytest
import torch
from recorded import assert_matches, check, each_case

import gradiance.torch as gt
from gradiance.compat import tinycudann as tcnn

GRID = {"otype": "HashGrid", "n_levels": 3, "log2_hashmap_size": 8, "base_resolution": 4, "per_level_scale": 1.5}
NETWORK = {"otype": "FullyFusedMLP", "n_neurons": 16, "n_hidden_layers": 1}


def grid_config(case):
    return {
        "otype": "grid",
        "type": "Hash",
        "n_levels": case.params["levels"],
        "n_features_per_level": case.inputs["table"].shape[1],
        "log2_hashmap_size": case.params["log2_table_size"],
        "base_resolution": case.params["base_resolution"],
        "per_level_scale": case.params["growth"],
        "interpolation": case.params["interpolation"].title(),
    }


def network_config(case):
    activation = {"none": "None", "relu": "ReLU", "sigmoid": "Sigmoid", "exp": "Exponential"}
    return {
        "otype": "CutlassMLP",
        "n_neurons": case.params["width"],
        "n_hidden_layers": case.params["hidden_layers"],
        "activation": "ReLU",
        "output_activation": activation[case.params["output_activation"]],
    }


def evaluate(module, x, *parameters):
    """The module with these in place of its own. Only an encoding lets its caller ask for float32."""
    params = torch.cat([part.flatten() for part in parameters])
    assert params.shape == module.params.shape
    module._dtype = torch.float32
    return torch.func.functional_call(module, {"params": params}, x)


@each_case("hash_grid")
def test_hash_grid(case, device):
    encoding = tcnn.Encoding(case.inputs["points"].shape[1], grid_config(case))
    check(case, device, lambda inputs: {"y": evaluate(encoding, inputs["points"], inputs["table"])})


@each_case("hash_grid_gradient")
def test_a_grid_has_a_second_derivative(case, device):
    encoding = tcnn.Encoding(case.inputs["points"].shape[1], grid_config(case))

    def run(inputs):
        y = evaluate(encoding, inputs["points"], inputs["table"])
        return {"gradient": torch.autograd.grad(y, inputs["points"], inputs["cotangent"], create_graph=True)[0]}

    check(case, device, run)


@each_case("sh_encoding")
def test_spherical_harmonics(case, device):
    encoding = tcnn.Encoding(3, {"otype": "SphericalHarmonics", **case.params}, dtype=torch.float32).to(device)
    check(case, device, lambda inputs: {"y": encoding((inputs["directions"] + 1) / 2)})


@each_case("mlp", where=lambda case: "bias" not in case.inputs)
def test_network(case, device):
    network = tcnn.Network(case.inputs["x"].shape[1], case.params["outputs"], network_config(case))
    check(case, device, lambda inputs: {"y": evaluate(network, inputs["x"], inputs["weights"])})


@each_case("field", where=lambda case: "bias" not in case.inputs)
def test_network_with_encoding(case, device):
    sizes = case.inputs["points"].shape[1], case.params["outputs"]
    field = tcnn.NetworkWithInputEncoding(*sizes, grid_config(case), network_config(case))
    check(case, device, lambda inputs: {"y": evaluate(field, inputs["points"], inputs["weights"], inputs["table"])})


def test_a_composite_is_its_parts_side_by_side(device):
    harmonics = {"otype": "SphericalHarmonics", "degree": 2, "n_dims_to_encode": 3}
    config = {"otype": "Composite", "nested": [harmonics, GRID, {"otype": "Identity", "n_dims_to_encode": 2}]}
    model = tcnn.NetworkWithInputEncoding(7, 3, config, NETWORK).to(device)
    x = torch.rand(9, 7, device=device)
    weights, table = model.params.detach().tensor_split([512])
    grid = gt.hash_grid(x[:, 3:5], table.view(-1, 2), levels=3, log2_table_size=8, base_resolution=4, growth=1.5)
    encoded = torch.cat([gt.sh_encoding(2 * x[:, :3] - 1, 2), grid, x[:, 5:]], 1)
    y = copy.deepcopy(model)(x)
    assert y.dtype == (torch.float16 if device.type == "cuda" else torch.float32)
    assert torch.equal(y, gt.mlp(encoded, weights, width=16, hidden_layers=1, outputs=3).to(y.dtype))
    assert list(model.state_dict()) == ["params"] and model(x[:0]).shape == (0, 3)


def test_the_seed_sets_the_start():
    first, again, other = (tcnn.Encoding(3, GRID, seed).params for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert_matches("extent", first.abs().max(), torch.tensor(1e-4), 0.02)


def test_what_is_lacking_is_named():
    for key, value in {"otype": "Frequency", "type": "Tiled", "interpolation": "Nearest", "hash": "Rng"}.items():
        with pytest.raises(NotImplementedError, match=f"{key}="):
            tcnn.Encoding(3, GRID | {key: value})
    for key, value in {"activation": "Sine", "n_neurons": 256, "n_hidden_layers": 0}.items():
        with pytest.raises(NotImplementedError, match=f"{key}="):
            tcnn.Network(3, 1, NETWORK | {key: value})
    with pytest.warns(UserWarning, match="include_xyz"):
        tcnn.Encoding(3, GRID | {"include_xyz": True})
    with pytest.raises(ValueError, match="must add up to 4"):
        tcnn.Encoding(4, {"otype": "Composite", "nested": [GRID | {"n_dims_to_encode": 3}]})
