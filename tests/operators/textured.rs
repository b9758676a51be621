//! The fused textured renderer gives what its three parts do, each of which has recorded cases.

use gradiance::sampling::{RenderTextured, RenderTexturedInputs};
use gradiance::{Device, Result, Vec2, Vec3, Vec4};

use crate::registry::raster::rasterize;
use crate::registry::sampling::{interpolate, render_textured, texture};
use crate::support::{Array, Gen, Problem, Scale, assert_refused, devices};

fn with_upstream<const N: usize>(problem: &Problem, upstream: [(&str, &Array); N]) -> Problem {
    let mut problem = problem.clone();
    problem.upstream = Some(upstream.map(|(name, array)| (name.into(), array.clone())).into());
    problem
}

#[test]
fn it_matches_the_separate_calls() {
    let filters = ["nearest", "linear", "linear-mipmap-nearest", "linear-mipmap-linear"];
    for seed in 0..16 {
        let problem = (render_textured.generate)(&mut Gen::new(seed, Scale::Small));
        let mut problem = problem.param("filter", filters[seed as usize % 4]);
        if seed % 3 == 0 {
            let uvs = problem.inputs["uvs"].clone();
            let shape = &uvs.shape[uvs.shape.len() - 2..];
            problem = problem.input("uvs", Array::from_fn(shape, |slot| uvs.values[slot] as f32));
        }
        let cpu = &devices()[0];
        let fused = render_textured.evaluate(cpu, &problem);
        let drawn = rasterize.evaluate(cpu, &problem);
        let surface = Problem::default()
            .input("attributes", problem.inputs["uvs"].clone())
            .input("indices", problem.inputs["uv_indices"].clone())
            .input("triangle", drawn["out.triangle"].clone())
            .input("bary", drawn["out.bary"].clone())
            .input("bary_da", drawn["out.bary_da"].clone())
            .param("derivatives", [0, 1]);
        let uv = interpolate.evaluate(cpu, &surface);
        // Only an empty pixel has a coordinate of exactly 0, and NaN makes the lookup 0 there too.
        let holed = uv["out.value"].map(|value| if value == 0.0 { f64::NAN } else { value });
        let lookup = problem.clone().input("uv", holed).input("uv_da", uv["out.value_da"].clone());
        let color = texture.evaluate(cpu, &with_upstream(&lookup, [("value", &fused["dout.color"])]));
        let d_uv = [("value", &color["din.uv"]), ("value_da", &color["din.uv_da"])];
        let uv = interpolate.evaluate(cpu, &with_upstream(&surface, d_uv));
        let d_drawn = [("bary", &uv["din.bary"]), ("bary_da", &uv["din.bary_da"]), ("depth", &fused["dout.depth"])];
        let drawn = rasterize.evaluate(cpu, &with_upstream(&problem, d_drawn));
        for (name, got) in fused.iter().filter(|(name, _)| !name.starts_with("dout.")) {
            let want = match name.as_str() {
                "out.color" => &color["out.value"],
                "din.uvs" => &uv["din.attributes"],
                _ => drawn.get(name).unwrap_or_else(|| &color[name]),
            };
            assert_eq!(got.compare(want, 1e-5), Ok(()), "{name} with seed {seed}");
        }
    }
}

#[test]
fn coordinates_for_other_images_or_triangles_are_refused() -> Result<()> {
    let cpu = Device::cpu();
    let (positions, texels) = (cpu.full(Vec4::W, [2, 3])?, cpu.full(Vec3::ONE, [2, 2])?);
    let (uvs, indices) = (cpu.full(Vec2::ZERO, [3, 3])?, cpu.upload(&[[0, 1, 2]; 2], [2])?);
    let inputs = RenderTexturedInputs {
        positions: positions.view(),
        indices: indices.view(),
        uvs: uvs.view(),
        uv_indices: indices.view().slice(0, ..1)?,
        texture: texels.view(),
        height: 4,
        width: 4,
    };
    assert_refused(RenderTextured::new(inputs).forward(), &["render_textured", "`uvs`", "B = 2"]);
    let inputs = RenderTexturedInputs { uvs: uvs.view().slice(0, ..2)?, ..inputs };
    assert_refused(RenderTextured::new(inputs).forward(), &["render_textured", "`uv_indices`"]);
    Ok(())
}
