//! Interpolation and texture lookups: degenerate inputs, mip chains of any size, seams, and coherent images.

use std::collections::BTreeMap;

use gradiance::raster::{Rasterize, RasterizeInputs};
use gradiance::sampling::*;
use gradiance::{Device, Grad, Result, Vec2, Vec3, Vec4};

use crate::registry::sampling::{cube_texture, interpolate, texture};
use crate::support::{Array, Gen, Operator, Problem, Scale, assert_refused, deterministic_devices, devices};

const TRILINEAR: &str = "linear-mipmap-linear";

fn random(seed: u64) -> Gen {
    Gen::new(seed, Scale::Small)
}

fn lookup(map: Array, uv: Array, filter: &str, boundary: &str) -> Problem {
    let problem = Problem::default().input("texture", map).input("uv", uv);
    problem.param("filter", filter).param("boundary", boundary).param("max_level", -1)
}

fn row<const N: usize>(pixels: &[[f32; N]]) -> Array {
    Array::new(&[1, 1, pixels.len(), N], pixels.as_flattened().iter().copied())
}

fn dot(a: &Array, b: &Array) -> f64 {
    a.values.iter().zip(&b.values).map(|(a, b)| a * b).sum()
}

#[track_caller]
fn assert_all_zero(results: &BTreeMap<String, Array>) {
    for (name, array) in results.iter().filter(|(name, _)| !name.starts_with("dout.")) {
        assert!(array.values.iter().all(|&value| value == 0.0), "{name} is {:?}", array.values);
    }
}

#[track_caller]
fn assert_devices_agree(operator: &Operator, problem: &Problem, others: &[Device]) {
    let want = operator.evaluate(&devices()[0], problem);
    for device in others {
        for (name, got) in operator.evaluate(device, problem) {
            assert_eq!(got.compare(&want[&name], 2e-5), Ok(()), "{name} on {device:?} with {:?}", problem.params);
        }
    }
}

#[test]
fn bad_indices_give_zeros_whatever_else_is_there() {
    let nan = |shape: &[usize]| Array::from_fn(shape, |_| f32::NAN);
    let mut problem = Problem::default()
        .input("attributes", nan(&[3, 2]))
        .input("indices", Array::new(&[3, 3], [0, 1, 3, -1, 1, 2, 0, i32::MIN, 2]))
        .input("triangle", Array::new(&[1, 1, 7], [0, 1, 2, 3, -1, i32::MAX, i32::MIN]))
        .input("bary", nan(&[1, 1, 7, 2]))
        .input("bary_da", nan(&[1, 1, 7, 4]));
    problem.upstream = Some([("value".into(), nan(&[1, 1, 7, 2])), ("value_da".into(), nan(&[1, 1, 7, 4]))].into());
    for (device, derivatives) in devices().iter().flat_map(|device| [(device, [0, 1]), (device, [1, 1])]) {
        assert_all_zero(&interpolate.evaluate(device, &problem.clone().param("derivatives", derivatives)));
    }
}

#[test]
fn coordinates_without_a_meaning_give_zeros() {
    let (nan, infinity) = (f32::NAN, f32::INFINITY);
    let directions = row(&[[0.0; 3], [-0.0, 0.0, -0.0], [nan, 1.0, 0.0], [1.0, 0.0, nan], [0.0, -infinity, 1.0]]);
    let uv = row(&[[nan, 0.5], [0.5, nan], [infinity, 0.5], [0.5, -infinity], [nan, infinity]]);
    for filter in ["nearest", "linear", "linear-mipmap-nearest", TRILINEAR] {
        for boundary in ["wrap", "clamp", "zero", "cube"] {
            let (shape, at): (&[usize], _) =
                if boundary == "cube" { (&[6, 5, 5, 3], &directions) } else { (&[5, 7, 3], &uv) };
            let problem = lookup(random(1).uniform(shape, 1.0, 2.0), at.clone(), filter, boundary)
                .input("uv_da", random(2).uniform(&[1, 1, 5, 2 * at.shape[3]], -0.5, 0.5))
                .input("bias", random(3).uniform(&[1, 1, 5], 0.0, 1.0));
            devices().iter().for_each(|device| assert_all_zero(&texture.evaluate(device, &problem)));
        }
    }
}

#[test]
fn degenerate_footprints_choose_an_end_of_the_chain_with_finite_gradients() {
    let map = Array::new(&[2, 2, 1], [1.0, 2.0, 3.0, 6.0]);
    let steps = row(&[[0.0; 4], [f32::NAN, 0.0, 0.0, 1.0], [1e-30; 4], [1e15, 0.0, 0.0, 0.0]]);
    let problem = lookup(map, row(&[[0.25; 2]; 4]), TRILINEAR, "wrap")
        .input("uv_da", steps)
        .input("bias", Array::new(&[1, 1, 4], [0.5; 4]));
    for device in devices() {
        let results = texture.evaluate(device, &problem);
        assert_eq!(results["out.value"].values, [1.0, 1.0, 1.0, 3.0]);
        assert!(results["din.uv_da"].values.iter().chain(&results["din.bias"].values).all(|&slope| slope == 0.0));
        assert!(results.values().flat_map(|array| &array.values).all(|value| value.is_finite()));
    }
}

#[test]
fn texels_that_are_not_read_do_not_leak() {
    let map = Array::new(&[1, 2, 1], [5.0, f32::INFINITY]);
    for device in devices() {
        let value = |uv, filter, boundary| {
            texture.evaluate(device, &lookup(map.clone(), row(&[uv]), filter, boundary))["out.value"].values[0]
        };
        assert_eq!(value([0.49, 0.5], "nearest", "wrap"), 5.0);
        assert_eq!(value([1.5, 0.5], "linear", "zero"), 0.0);
        assert_eq!(value([-1e30, 3e38], "linear", "clamp"), 5.0);
    }
}

/// The next level of `[faces, height, width, channels]`, from the areas in which texels overlap.
fn halved(fine: &Array) -> Array {
    let [faces, height, width, channels] = fine.shape[..] else { panic!("{:?}", fine.shape) };
    let (rows, columns) = ((height / 2).max(1), (width / 2).max(1));
    let overlaps = |coarse: usize, count: usize, extent: usize| {
        let [from, to] = [coarse, coarse + 1].map(|edge| (edge * extent) as f64 / count as f64);
        let share = move |texel: usize| (to.min(texel as f64 + 1.0) - from.max(texel as f64)) / (to - from);
        (from as usize..to.ceil() as usize).map(move |texel| (texel, share(texel)))
    };
    Array::from_fn(&[faces, rows, columns, channels], |index| {
        let texel = index / channels;
        let channel = index % channels;
        let terms = overlaps(texel / columns % rows, rows, height).flat_map(|(y, down)| {
            let start = (texel / columns / rows * height + y) * width;
            overlaps(texel % columns, columns, width)
                .map(move |(x, along)| down * along * fine.values[(start + x) * channels + channel])
        });
        terms.sum::<f64>() as f32
    })
}

/// Odd, even and mixed sides, thin textures, partial tiles, and more even steps than one launch takes.
const CHAINS: [[usize; 4]; 8] = [
    [1, 1, 1, 3],
    [2, 7, 10, 2],
    [1, 1, 256, 1],
    [1, 37, 1, 4],
    [2, 96, 200, 3],
    [1, 256, 128, 4],
    [6, 12, 12, 6],
    [1, 129, 513, 1],
];

#[test]
fn levels_are_area_weighted_means() -> Result<()> {
    for (device, shape) in devices().iter().flat_map(|device| CHAINS.map(|shape| (device, shape))) {
        let mut want = random(4).uniform(&shape, 0.0, 1.0);
        let map = device.upload(&want.values.iter().map(|&value| value as f32).collect::<Vec<_>>(), shape)?;
        let mut chain = TextureMips::new(TextureMipsInputs { texture: device.zeros(shape)?.view() }).forward()?;
        TextureMips::new(TextureMipsInputs { texture: map.view() }).forward_into(&mut chain)?;
        for level in 1..=chain.last_level() {
            want = halved(&want);
            assert_eq!(Array::download(chain.level(level)?)?.compare(&want, 1e-6), Ok(()), "{level} of {map:?}");
        }
        assert_eq!(want.shape[1..3], [1, 1]);
    }
    Ok(())
}

#[test]
fn folding_gradients_is_the_adjoint_of_building_levels() {
    for (device, shape) in devices().iter().flat_map(|device| CHAINS.map(|shape| (device, shape))) {
        let map = random(5).uniform(&shape, -1.0, 1.0);
        let image = [shape[0], 3, 40];
        let uv = random(6).uniform(&[shape[0], 3, 40, 2], 0.0, 1.0);
        let problem = lookup(map, uv, TRILINEAR, "wrap").input("bias", random(7).uniform(&image, 0.0, 9.0));
        let results = texture.evaluate(device, &problem);
        let forward = dot(&results["out.value"], &results["dout.value"]);
        let backward = dot(&results["din.texture"], &problem.inputs["texture"]);
        assert!((forward - backward).abs() < 2e-5, "{forward} and {backward} for {shape:?} on {device:?}");
    }
}

#[test]
fn a_prebuilt_chain_stands_for_the_one_that_a_pass_builds() -> Result<()> {
    for device in deterministic_devices() {
        let texels: Vec<_> = (0..6 * 10 * 10 * 3).map(|index| (index as f32).sin()).collect();
        let directions: Vec<_> = (0..50).map(|step| Vec2::from_angle(step as f32).extend(0.04 * step as f32)).collect();
        let map = device.upload(&texels, [6, 10, 10, 3])?;
        let direction = device.upload(&directions, [1, 5, 10])?;
        let bias = device.full(1.25, [1, 5, 10])?;
        let d_value = device.full(1.0, [1, 5, 10, 3])?;
        let op = CubeTexture::new(CubeTextureInputs { texture: map.view(), direction: direction.view() });
        let results = |levels| -> Result<_> {
            let op = op.filter(Filter::LinearMipmapLinear).bias(bias.view()).levels(levels);
            let mut d_map = device.zeros(map.shape())?;
            let mut d_bias = device.zeros(bias.shape())?;
            let grads = CubeTextureGrads::default().texture(Grad::set(&mut d_map)).bias(Grad::set(&mut d_bias));
            op.backward(d_value.view(), grads)?;
            Ok([op.forward()?.to_vec()?, d_map.to_vec()?, d_bias.to_vec()?])
        };
        let mips = TextureMips::new(TextureMipsInputs { texture: map.view() });
        let full = mips.forward()?;
        let short = mips.max_level(1).forward()?;
        assert_eq!(results(Levels::Prebuilt(&full))?, results(Levels::Full)?);
        assert_eq!(results(Levels::Prebuilt(&short))?, results(Levels::UpTo(1))?);
        assert_ne!(results(Levels::Prebuilt(&short))?, results(Levels::Full)?);
    }
    Ok(())
}

#[test]
fn cube_lookups_have_no_seams_and_ignore_length() {
    // Points on all twelve edges, corners included, each pushed onto one of its faces and then onto the other.
    let mut pairs = Vec::new();
    for (axis, signs, step) in (0..3 * 4 * 9).map(|index| (index / 36, index / 9 % 4, index % 9)) {
        let sign = |bit: usize| if signs >> bit & 1 == 1 { -1.0 } else { 1.0 };
        for (first, second, length) in [(1.000_002, 1.0, 1e-30), (1.0, 1.000_002, 3e37)] {
            let mut point = [step as f32 / 4.0 - 1.0, sign(0) * first, sign(1) * second].map(|x| x * length);
            point.rotate_right(axis);
            pairs.push(point);
        }
    }
    for (device, size) in devices().iter().flat_map(|device| [1, 2, 5].map(|size| (device, size))) {
        let problem = lookup(random(8).uniform(&[6, size, size, 1], 1.0, 2.0), row(&pairs), "linear", "cube");
        let values = &cube_texture.evaluate(device, &problem)["out.value"].values;
        for (pair, sides) in values.chunks(2).enumerate() {
            assert!(sides[0] >= 1.0 && (sides[0] - sides[1]).abs() < 1e-4, "{sides:?} at {:?}", pairs[2 * pair]);
        }
    }
}

/// A magnified lookup within a disc, and zeros around it, so that warps merge terms and reuse the background.
fn disc(image @ [_, height, width]: [usize; 3], channels: usize, boundary: &str) -> Problem {
    let (shape, dimensions) =
        if boundary == "cube" { (vec![6, 8, 8, channels], 3) } else { (vec![12, 16, channels], 2) };
    let ramp = |count: usize, scale: f32| {
        Array::from_fn(&[&image[..], &[count]].concat(), |index| {
            let pixel = index / count;
            let lane = index % count;
            let point =
                Vec2::new((pixel % width) as f32 / width as f32, (pixel / width % height) as f32 / height as f32);
            let offset = point - 0.5;
            if offset.length() < 0.35 { scale * [3.1 * offset.x, 2.3 * offset.y, 0.41, 0.23][lane % 4] } else { 0.0 }
        })
    };
    lookup(random(9).uniform(&shape, 0.0, 1.0), ramp(dimensions, 1.0), TRILINEAR, boundary)
        .input("uv_da", ramp(2 * dimensions, 0.2))
}

#[test]
fn coherent_images_agree_across_devices() {
    for (boundary, channels) in [("wrap", 3), ("clamp", 4), ("zero", 2), ("cube", 3), ("cube", 5)] {
        assert_devices_agree(&texture, &disc([2, 45, 83], channels, boundary), &devices()[1..]);
    }
}

/// Past a million pixels, each warp takes several tiles.
#[test]
fn large_images_agree_across_devices() {
    let mut problem = disc([1, 1030, 1029], 3, "wrap");
    // Only the disc has a gradient: a million terms on one texel would measure their order, not the schedule.
    let inside = problem.inputs["uv"].values.chunks(2).flat_map(|uv| [if uv == [0.0; 2] { 0.0 } else { 0.5 }; 3]);
    problem.upstream = Some([("value".into(), Array::new::<f32>(&[1, 1030, 1029, 3], inside))].into());
    problem = problem.input("texture", random(10).uniform(&[256, 256, 3], 0.0, 1.0)).param("filter", "linear");
    assert_devices_agree(&texture, &problem, &devices()[1..]);
}

#[cfg(feature = "gpu-tests")]
#[test]
fn huge_outputs_are_indexed_in_64_bits() -> Result<()> {
    const IMAGE: [usize; 3] = [1, 8192, 8192];
    let device = devices().last().unwrap();
    let ramp: Vec<f32> = (0..68).map(|channel| channel as f32).collect();
    let last = |value: gradiance::Tensor<f32>| value.view().index(1, 8191)?.index(1, 8191)?.to_vec();
    let table = device.upload(&ramp, [1, 1, 68])?;
    let uv = device.full(Vec2::splat(0.5), IMAGE)?;
    assert_eq!(last(Texture::new(TextureInputs { texture: table.view(), uv: uv.view() }).forward()?)?, ramp);
    let indices = device.upload(&[[0; 3]], [1])?;
    let triangle = device.zeros(IMAGE)?;
    let attributes = table.view();
    let indices = indices.view();
    let triangle = triangle.view();
    let bary = uv.view();
    assert_eq!(
        last(Interpolate::new(InterpolateInputs { attributes, indices, triangle, bary }).forward()?.value)?,
        ramp
    );
    device.release_unused_memory()
}

#[test]
fn bad_arguments_are_named() -> Result<()> {
    let cpu = Device::cpu();
    let map = cpu.zeros::<f32>([4, 4, 2])?;
    let other = cpu.zeros::<f32>([2, 3, 2])?;
    let uv = cpu.zeros([1, 1, 1])?;
    let bias = cpu.zeros([1, 1, 1])?;
    let d_value = cpu.zeros([1, 1, 1, 2])?;
    let mut d_bias = cpu.zeros([1, 1, 1])?;
    let plain = |map| Texture::new(TextureInputs { texture: map, uv: uv.view() });
    let op = plain(map.view()).filter(Filter::LinearMipmapLinear);
    assert_refused(op.forward(), &["texture", "`filter`", "`uv_da`", "`bias`"]);
    let unasked = plain(map.view()).backward(d_value.view(), TextureGrads::default().bias(Grad::set(&mut d_bias)));
    assert_refused(unasked, &["`grads.bias`", "not given"]);
    assert_refused(plain(map.view().slice(0, ..0)?).forward(), &["`texture`", "[0, 4, 2]", "at least 1"]);

    let op = op.bias(bias.view());
    assert_refused(op.levels(Levels::Supplied(&[other.view()])).forward(), &["`levels`", "[2, 3, 2]", "[2, 2, 2]"]);
    assert_refused(op.levels(Levels::Supplied(&[other.view(); 3])).forward(), &["a list of 3", "at most 2"]);
    let mut chain = TextureMips::new(TextureMipsInputs { texture: other.view() }).forward()?;
    assert_refused(op.levels(Levels::Prebuilt(&chain)).forward(), &["[4, 4, 2]", "[2, 3, 2]", "chain"]);
    assert_refused(chain.level(0), &["`level`", "1..=1"]);
    let shorter = TextureMips::new(TextureMipsInputs { texture: other.view() }).max_level(0);
    assert_refused(shorter.forward_into(&mut chain), &["`chain`", "level 1", "level 0"]);
    let long = TextureMips::new(TextureMipsInputs { texture: bias.view().broadcast([1, 1 << 17, 1])? });
    assert_refused(long.forward(), &["number of levels", "18", "17"]);
    let wide = Texture::new(TextureInputs { texture: map.view(), uv: uv.view().broadcast([2, 1 << 15, 1 << 15])? });
    assert_refused(wide.forward(), &["number of pixels", "2147483647"]);

    let direction = cpu.zeros::<Vec3>([1, 1, 1])?;
    let cube = CubeTexture::new(CubeTextureInputs { texture: map.view(), direction: direction.view() });
    assert_refused(cube.forward(), &["cube_texture", "[4, 4, 2]", "[6, N, N, C]"]);

    let indices = cpu.zeros([1])?;
    let triangle = cpu.zeros([1, 1, 1])?;
    let attributes = map.view().index(0, 0)?;
    let indices = indices.view();
    let triangle = triangle.view();
    let op = Interpolate::new(InterpolateInputs { attributes, indices, triangle, bary: uv.view() });
    assert_refused(op.derivatives(&[0, 2]).forward(), &["`derivatives`", "[0, 2]", "C = 2"]);
    assert_refused(op.derivatives(&[0]).forward(), &["`derivatives`", "`bary_da`"]);
    Ok(())
}

#[test]
fn the_automatic_filter_uses_mips_if_it_is_told_a_level() {
    let mut differences = 0;
    for (operator, seed) in [&texture, &cube_texture].into_iter().flat_map(|op| (0..4).map(move |seed| (op, seed))) {
        let told = (operator.generate)(&mut random(seed));
        let mut untold = told.clone();
        untold.inputs.retain(|name, _| name != "uv_da" && name != "bias");
        for device in deterministic_devices() {
            let results =
                |problem: &Problem, filter| operator.evaluate(device, &problem.clone().param("filter", filter));
            for (problem, filter) in [(&told, TRILINEAR), (&untold, "linear")] {
                let want = results(problem, filter);
                assert!(results(problem, "auto").iter().all(|(name, got)| got.has_same_bits(&want[name])), "{filter}");
            }
            differences +=
                usize::from(!results(&told, "auto")["out.value"].has_same_bits(&results(&told, "linear")["out.value"]));
        }
    }
    assert!(differences > 0);
}

#[test]
fn errors_name_a_forgotten_derivatives_setter() -> Result<()> {
    let cpu = &devices()[0];
    let positions = cpu.full(Vec4::W, [3])?;
    let indices = cpu.upload(&[[0, 1, 2]], [1])?;
    let indices = indices.view();
    let seen =
        Rasterize::new(RasterizeInputs { positions: positions.view(), indices, height: 2, width: 2 }).forward()?;
    let uvs = cpu.zeros::<Vec2>([3])?;
    let inputs =
        InterpolateInputs { attributes: uvs.view(), indices, triangle: seen.triangle.view(), bary: seen.bary.view() };
    let op = Interpolate::new(inputs);
    assert_refused(
        op.bary_da(seen.bary_da.view()).derivatives(&[0, 1]).forward(),
        &["`bary_da`", "`Rasterize::derivatives`"],
    );

    let setter = "`Interpolate::derivatives`";
    let mut full = cpu.zeros([1, 2, 2, 4])?;
    assert_refused(
        op.forward_into(InterpolateTargets::default().value_da(full.view_mut())),
        &["`targets.value_da`", setter],
    );
    let upstream = InterpolateUpstream::default().value_da(full.view());
    assert_refused(op.backward(upstream, Default::default()), &["`upstream.value_da`", setter]);

    let at = op.forward()?;
    assert_refused(at.value_da.view().elements::<Vec4>(), &[setter]);
    let map = cpu.zeros::<Vec3>([6, 2, 2])?;
    let flat = Texture::new(TextureInputs { texture: map.view().index(0, 0)?, uv: at.value.view() });
    assert_refused(flat.uv_da(seen.bary_da.view()).forward(), &["`uv_da`", setter]);
    let directions = cpu.full(Vec3::X, [1, 2, 2])?;
    let cube = CubeTexture::new(CubeTextureInputs { texture: map.view(), direction: directions.view() });
    assert_refused(cube.direction_da(at.value_da.view()).forward(), &["`direction_da`", setter]);
    Ok(())
}
