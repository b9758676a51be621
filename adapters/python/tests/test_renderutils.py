import math

from recorded import check, each_case

from gradiance.compat import renderutils as ru

# Each operator's function, and the recorded names of its arguments in order.
CALLS = {
    "fresnel_schlick": (ru._fresnel_shlick, "f0 f90 cosine"),
    "frostbite": (ru.frostbite_diffuse, "normal to_light to_eye roughness"),
    "image_loss": (ru.image_loss, "image target metric tonemap"),
    "lambda_ggx": (ru._lambda_ggx, "alpha_sq cosine"),
    "lambert": (ru.lambert, "normal to_light"),
    "masking_smith": (ru._masking_smith, "alpha_sq cos_light cos_eye"),
    "ndf_ggx": (ru._ndf_ggx, "alpha_sq cosine"),
    "pbr_bsdf": (ru.pbr_bsdf, "albedo material position normal eye light roughness_floor diffuse"),
    "pbr_specular": (ru.pbr_specular, "f0 normal to_eye to_light alpha roughness_floor"),
    "prepare_shading_normal": (
        ru.prepare_shading_normal,
        "position eye mapped_normal normal tangent face_normal two_sided opengl",
    ),
    "transform_points": (ru.xfm_points, "points matrix"),
    "transform_vectors": (ru.xfm_vectors, "vectors matrix"),
}


@each_case(*CALLS)
def test_case(case, device):
    function, names = CALLS[case.op]
    (output,) = case.outputs

    def run(inputs):
        given = case.params | inputs | {"opengl": case.params.get("convention") == "opengl"}
        result = function(*map(given.get, names.split()), use_python=True)
        assert result.is_contiguous()
        return {output: result[None] if case.op == "image_loss" else result}

    check(case, device, run)


@each_case("diffuse_cubemap", where=lambda case: case.params["area"] == "separable")
def test_diffuse_cubemap(case, device):
    check(case, device, lambda inputs: {"filtered": ru.diffuse_cubemap(inputs["radiance"])})


def suits_the_interface(case):
    return case.params["area"] == "separable" and case.params["normalize"] and 0 < case.params["cos_cutoff"] < 1


@each_case("specular_cubemap", where=suits_the_interface)
def test_specular_cubemap(case, device):
    # The share of the lobe within the recorded angle.
    roughness = case.params["roughness"]
    alpha = roughness**2
    angle = math.atan(math.tan(math.acos(case.params["cos_cutoff"])) / alpha)
    cutoff = (angle + math.sin(2 * angle) * (1 - alpha**2) / (2 * (1 + alpha**2))) / (math.pi / 2)
    check(case, device, lambda inputs: {"filtered": ru.specular_cubemap(inputs["radiance"], roughness, cutoff)})
