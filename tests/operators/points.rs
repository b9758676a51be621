//! The rasteriser against an exhaustive search, and the compositors against their formulas in double precision.

use std::time::{Duration, Instant};

use fastrand::Rng;
use gradiance::points::*;
use gradiance::shading::{TransformPoints, TransformPointsGrads, TransformPointsInputs};
use gradiance::{Device, Grad, Mat4, Result, Tensor, Vec3, glam};

use crate::support::{Array, assert_refused, deterministic_devices, devices};

struct Scene {
    points: Vec<Vec3>,
    radius: Vec<f32>,
    offsets: Vec<i32>,
    /// `[H, W, K]`.
    size: [usize; 3],
}

impl Scene {
    fn single(points: Vec<Vec3>, radius: f32, size: [usize; 3]) -> Self {
        Self { radius: vec![radius; points.len()], offsets: vec![0, points.len() as i32], points, size }
    }

    fn with<R>(&self, device: &Device, pass: impl FnOnce(RasterizePoints<'_>) -> Result<R>) -> Result<R> {
        let [height, width, slots] = self.size;
        let count = [self.points.len()];
        let points = device.upload(&self.points, count)?;
        let radius = device.upload(&self.radius, count)?;
        let offsets = device.upload(&self.offsets, [self.offsets.len()])?;
        let points = points.view();
        let radius = radius.view();
        let offsets = offsets.view();
        pass(
            RasterizePoints::new(RasterizePointsInputs { points, radius, offsets, height, width })
                .points_per_pixel(slots),
        )
    }

    fn rasterize(&self, device: &Device) -> Result<RasterizePointsOutputs> {
        self.with(device, |op| op.forward())
    }

    /// The row, the depth and the distance in every slot, from trying every point on every pixel.
    fn search(&self) -> Vec<(i32, f32, f32)> {
        let [height, width, slots] = self.size;
        let centre = |pixel: usize, size: usize| (size as f32 - 1.0 - 2.0 * pixel as f32) / height.min(width) as f32;
        let pixel = |cloud: &[i32], pixel: usize| {
            let cover = |row: i32| {
                let point = self.points[row as usize];
                let radius = self.radius[row as usize];
                let dx = point.x - centre(pixel % width, width);
                let dy = point.y - centre(pixel / width, height);
                let dist = dx.mul_add(dx, dy * dy);
                let drawn = point.extend(radius).is_finite() && point.z >= 0.0;
                (drawn && radius > 0.0 && dist < radius * radius).then_some((row, point.z, dist))
            };
            let mut found: Vec<_> = (cloud[0]..cloud[1]).filter_map(cover).collect();
            found.sort_by(|a, b| a.1.partial_cmp(&b.1).unwrap());
            found.resize(slots, (-1, -1.0, -1.0));
            found
        };
        self.offsets.windows(2).flat_map(|cloud| (0..height * width).flat_map(move |at| pixel(cloud, at))).collect()
    }

    fn assert_matches_search(&self, device: &Device) -> Result<()> {
        let slots = self.rasterize(device)?;
        let indices = slots.indices.to_vec()?;
        let depth = slots.depth.to_vec()?;
        let dist_sq = slots.dist_sq.to_vec()?;
        for (slot, (row, z, dist)) in self.search().into_iter().enumerate() {
            let got = (indices[slot], depth[slot].to_bits(), dist_sq[slot]);
            assert_eq!(got, (row, z.to_bits(), dist), "slot {slot} of {:?} on {device:?}", self.size);
        }
        Ok(())
    }
}

#[test]
fn slots_match_an_exhaustive_search() -> Result<()> {
    const ODD: [f32; 8] = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, -1.0, 0.0, -0.0, 1e-42];
    let mut rng = Rng::with_seed(1);
    for size @ [height, width, _] in [[33, 70, 8], [64, 17, 3], [9, 12, 150], [1, 1100, 16], [300, 1, 17], [1, 1, 1]] {
        let extent = Vec3::new(width as f32, height as f32, 0.0) * 1.2 / height.min(width) as f32;
        let mut number = |draw: fn(f32) -> f32| if rng.f32() < 0.03 { ODD[rng.usize(..8)] } else { draw(rng.f32()) };
        let (mut points, mut radius) = (Vec::new(), Vec::new());
        for _ in 0..900 {
            let x = number(|u| 2.0 * u - 1.0);
            let y = number(|u| 2.0 * u - 1.0);
            // Few depths, so that many are equal.
            points.push(Vec3::new(x * extent.x, y * extent.y, number(|u| (20.0 * u).floor())));
            radius.push(number(|u| 0.01 * 400f32.powf(u * u)));
        }
        let scene = Scene { points, radius, offsets: vec![0, 0, 700, 700, 900], size };
        devices().iter().try_for_each(|device| scene.assert_matches_search(device))?;
    }
    Ok(())
}

/// A search that took pixels times points would need hours.
#[test]
fn crowds_and_vast_discs_finish_promptly() -> Result<()> {
    for device in devices() {
        let (count, side) = if device.name() == "emulated GPU" { (20_000, 64) } else { (1_000_000, 1024) };
        let start = Instant::now();
        let pixel = 2.0 / side as f32;
        // Each is nearer than the one before, so that every one displaces another.
        let crowd = (0..count).map(|row| Vec3::new(0.5 * pixel, 0.5 * pixel, (count - row) as f32)).collect();
        let indices = Scene::single(crowd, 0.5 * pixel, [side, side, 8]).rasterize(device)?.indices.to_vec()?;
        assert!(indices.into_iter().filter(|&row| row >= 0).eq((count - 8..count).rev()), "on {device:?}");

        let vast = (0..3).map(|row| Vec3::new(row as f32, 0.0, 3.0 - row as f32)).collect();
        let indices = Scene::single(vast, 1e6, [side, side, 4]).rasterize(device)?.indices.to_vec()?;
        assert!(indices.chunks(4).all(|slots| slots == [2, 1, 0, -1]), "on {device:?}");
        assert!(start.elapsed() < Duration::from_secs(30), "{:?} on {device:?}", start.elapsed());
    }
    Ok(())
}

#[test]
fn scratch_follows_the_points_and_not_their_size() -> Result<()> {
    for (count, radius) in [(10_000, 0.01), (100_000, 0.01), (10_000, 10.0)] {
        let device = Device::cpu();
        let _slots = Scene::single(vec![Vec3::Z; count], radius, [16, 16, 1]).rasterize(&device)?;
        // The inputs take 16 bytes a point and the scratch 28; the pool rounds sizes up.
        assert!(device.reserved_bytes()? <= 52 * count, "{} bytes for {count}", device.reserved_bytes()?);
    }
    Ok(())
}

#[test]
fn malformed_offsets_are_refused_or_harmless() -> Result<()> {
    for offsets in [vec![1, 3], vec![0, 2], vec![0, 4, 1, 3], vec![i32::MAX, i32::MIN, -1]] {
        let scene = Scene { offsets, ..Scene::single(vec![Vec3::Z; 3], 5.0, [2, 2, 4]) };
        assert_refused(scene.rasterize(&devices()[0]), &["rasterize_points", "offsets"]);
        for device in &devices()[1..] {
            assert!(scene.rasterize(device)?.indices.to_vec()?.iter().all(|row| (-1..3).contains(row)));
        }
    }
    let scene = Scene::single(vec![], 1.0, [1, 200_000, 1]);
    assert_refused(scene.rasterize(&devices()[0]), &["side", "200000", "131072"]);
    assert_refused(Scene { offsets: vec![], ..scene }.rasterize(&devices()[0]), &["offsets", "[N + 1]"]);
    Ok(())
}

#[test]
fn empty_slots_pass_no_gradient_to_the_points() -> Result<()> {
    for device in devices() {
        let indices = device.upload(&[-1, 1, 2, i32::MIN], [1, 1, 1, 4])?;
        let mut d_points = device.zeros([2])?;
        let d_slots = device.upload(&[f32::NAN, 3.0, f32::NAN, f32::INFINITY], [1, 1, 1, 4])?;
        Scene::single(vec![Vec3::NAN, Vec3::new(0.5, -0.25, 1.0)], 1.0, [1, 1, 4]).with(device, |op| {
            let upstream = RasterizePointsUpstream::default().depth(d_slots.view()).dist_sq(d_slots.view());
            op.saved_indices(indices.view())
                .backward(upstream, RasterizePointsGrads::default().points(Grad::set(&mut d_points)))
        })?;
        assert_eq!(d_points.to_vec()?, [Vec3::ZERO, Vec3::new(3.0, -1.5, 3.0)]);
    }
    Ok(())
}

/// One channel of one pixel, from the alphas and features of its filled slots.
type Formula = fn(&[(f64, f64)]) -> f64;
type Passes = fn(
    CompositeInputs<'_, f32>,
    gradiance::ViewMut<'_, f32>,
    gradiance::View<'_, f32>,
    CompositeGrads<'_, f32>,
) -> Result<()>;

macro_rules! passes {
    ($operator:ident) => {
        |inputs, mut image, upstream, grads| {
            image.copy_from($operator::new(inputs).forward()?.view())?;
            $operator::new(inputs).backward(upstream, grads)
        }
    };
}

const COMPOSITORS: [(Passes, Formula); 3] = [
    (passes!(WeightedSum), |slots| slots.iter().map(|(a, f)| a * f).sum()),
    (passes!(NormWeightedSum), |slots| {
        slots.iter().map(|(a, f)| a * f).sum::<f64>() / slots.iter().map(|(a, _)| a).sum::<f64>().max(1e-4)
    }),
    (passes!(AlphaComposite), |slots| slots.iter().rev().fold(0.0, |behind, (a, f)| a * f + (1.0 - a) * behind)),
];

#[test]
fn compositors_match_their_formulas() -> Result<()> {
    const STEP: f64 = 1e-6;
    let mut rng = Rng::with_seed(2);
    let pixels = 2 * 3 * 7;
    let points = 11;
    for (slots, channels) in [(8, 3), (4, 4), (12, 8), (36, 20), (19, 1)] {
        let indices: Vec<i32> = (0..pixels * slots).map(|_| rng.i32(-6..=points as i32)).collect();
        let is_filled = |slot: usize| (0..points as i32).contains(&indices[slot]);
        let alpha = |slot| if is_filled(slot) { (0.1 + rng.f32()).min(1.0) } else { f32::NAN };
        let alphas: Vec<f32> = (0..pixels * slots).map(alpha).collect();
        let [features, upstream] =
            [points, pixels].map(|rows| (0..rows * channels).map(|_| rng.f32()).collect::<Vec<_>>());
        for (passes, formula) in COMPOSITORS {
            let [mut image, mut d_features, mut d_alphas] =
                [&upstream, &features, &alphas].map(|like| vec![0.0; like.len()]);
            for (pixel, channel) in (0..pixels * channels).map(|at| (at / channels, at % channels)) {
                let filled: Vec<_> = (pixel * slots..(pixel + 1) * slots).filter(|&slot| is_filled(slot)).collect();
                let feature = |slot: usize| indices[slot] as usize * channels + channel;
                let list: Vec<_> =
                    filled.iter().map(|&slot| (alphas[slot].into(), features[feature(slot)].into())).collect();
                image[pixel * channels + channel] = formula(&list) as f32;
                for (place, &slot) in filled.iter().enumerate() {
                    let slope = |d_alpha: f64, d_feature: f64| {
                        let mut moved = list.clone();
                        moved[place] = (list[place].0 + d_alpha, list[place].1 + d_feature);
                        ((formula(&moved) - formula(&list)) / STEP) as f32 * upstream[pixel * channels + channel]
                    };
                    d_alphas[slot] += slope(STEP, 0.0);
                    d_features[feature(slot)] += slope(0.0, STEP);
                }
            }
            for device in devices().iter().chain(deterministic_devices()) {
                let table = [points, channels];
                let lists = [2, 3, 7, slots];
                let picture = [2, 3, 7, channels];
                let features = device.upload(&features, table)?;
                let alphas = device.upload(&alphas, lists)?;
                let indices = device.upload(&indices, lists)?;
                let upstream = device.upload(&upstream, picture)?;
                let mut got: [Tensor<f32>; 3] =
                    [device.full(f32::NAN, picture)?, device.full(f32::NAN, table)?, device.full(f32::NAN, lists)?];
                let [got_image, got_features, got_alphas] = got.each_mut().map(Tensor::view_mut);
                let inputs =
                    CompositeInputs { features: features.view(), alphas: alphas.view(), indices: indices.view() };
                let grads = CompositeGrads::default().features(Grad::set(got_features)).alphas(Grad::set(got_alphas));
                passes(inputs, got_image, upstream.view(), grads)?;
                for (got, want) in got.iter().zip([&image, &d_features, &d_alphas]) {
                    let compared = Array::download(got.view())?.compare(&Array::new(&got.shape(), want.clone()), 1e-5);
                    assert_eq!(compared, Ok(()), "K = {slots} and C = {channels} on {device:?}");
                }
            }
        }
    }
    Ok(())
}

#[test]
fn an_opaque_slot_knows_what_it_hides() -> Result<()> {
    for device in devices() {
        let features = device.upload(&[1.0, 4.0], [2, 1])?;
        let alphas = device.upload(&[1.0, 0.5], [1, 1, 1, 2])?;
        let indices = device.upload(&[0, 1], [1, 1, 1, 2])?;
        let upstream = device.full(1.0, [1; 4])?;
        let mut d_features = device.zeros([2, 1])?;
        let mut d_alphas = device.zeros([1, 1, 1, 2])?;
        let inputs = CompositeInputs { features: features.view(), alphas: alphas.view(), indices: indices.view() };
        let grads = CompositeGrads::default().features(Grad::set(&mut d_features)).alphas(Grad::set(&mut d_alphas));
        AlphaComposite::new(inputs).backward(upstream.view(), grads)?;
        assert_eq!((d_alphas.to_vec()?, d_features.to_vec()?), (vec![-1.0, 0.0], vec![1.0, 0.0]));
    }
    Ok(())
}

#[test]
fn a_vast_image_of_no_channels_has_no_gradient_to_work_out() -> Result<()> {
    const SLOTS: [usize; 4] = [1, 1 << 20, 1 << 20, 3];
    for device in devices() {
        let alpha = device.full(0.5, [1])?;
        let index = device.zeros::<i32>([1])?;
        let features = device.zeros::<f32>([2, 0])?;
        let upstream = device.zeros::<f32>([1, 1 << 20, 1 << 20, 0])?;
        let inputs = CompositeInputs {
            features: features.view(),
            alphas: alpha.view().broadcast(SLOTS)?,
            indices: index.view().broadcast(SLOTS)?,
        };
        let mut d_features = features.zeros_like()?;
        AlphaComposite::new(inputs)
            .backward(upstream.view(), CompositeGrads::default().features(Grad::set(&mut d_features)))?;
        assert_eq!(WeightedSum::new(inputs).backward(upstream.view(), CompositeGrads::default()), Ok(()));
    }
    Ok(())
}

#[test]
fn only_points_between_the_planes_are_drawn() -> Result<()> {
    let depths = [0.5, 2.0, 20.0, 1.0, 10.0, f32::INFINITY];
    let scene = Scene::single(depths.map(|depth| Vec3::new(0.0, 0.0, depth)).to_vec(), 0.5, [1, 1, 6]);
    for device in devices() {
        let drawn = |near, far| scene.with(device, |op| op.near(near).far(far).forward()?.indices.to_vec());
        assert_eq!(drawn(0.0, f32::INFINITY)?, [0, 3, 1, 4, 2, -1]);
        assert_eq!(drawn(1.0, 10.0)?, [3, 1, 4, -1, -1, -1]);
        for (near, far, name) in
            [(-1.0, 1.0, "`near`"), (f32::NAN, 1.0, "`near`"), (2.0, 1.0, "`far`"), (0.0, f32::NAN, "`far`")]
        {
            assert_refused(drawn(near, far), &["rasterize_points", name]);
        }
    }
    Ok(())
}

#[test]
fn points_under_an_orthographic_matrix_are_ordered_and_get_gradients() -> Result<()> {
    let orthographic = glam::camera::rh::proj::opengl::orthographic(-1.0, 1.0, -1.0, 1.0, 1.0, 9.0);
    for device in devices() {
        let matrix = device.full(Mat4::from_translation(Vec3::Z) * orthographic, [1])?;
        let cloud = device.upload(&[0.5, 7.0, 2.0, 20.0].map(|depth| -depth * Vec3::Z), [4])?;
        let project = TransformPoints::new(TransformPointsInputs { points: cloud.view(), matrix: matrix.view() });
        let clip = project.forward()?;
        let points = clip.view().reshape([4])?.scalars()?.slice(1, ..3)?.elements()?;
        let radius = device.full(0.1, [4])?;
        let offsets = device.upload(&[0, 4], [2])?;
        let inputs =
            RasterizePointsInputs { points, radius: radius.view(), offsets: offsets.view(), height: 1, width: 1 };
        let op = RasterizePoints::new(inputs).far(2.0).points_per_pixel(3);
        assert_eq!(op.forward()?.depth.to_vec()?, [0.25, 1.5, -1.0]);

        let d_depth = device.upload(&[4.0, 8.0, 0.0], [1, 1, 1, 3])?;
        let mut d_clip = clip.zeros_like()?;
        let mut d_cloud = cloud.zeros_like()?;
        let d_points = d_clip.view_mut().reshape([4])?.scalars()?.slice(1, ..3)?.elements()?;
        let upstream = RasterizePointsUpstream::default().depth(d_depth.view());
        op.backward(upstream, RasterizePointsGrads::default().points(Grad::set(d_points)))?;
        project.backward(d_clip.view(), TransformPointsGrads::default().points(Grad::set(&mut d_cloud)))?;
        assert_eq!(d_cloud.to_vec()?, [0.0, -2.0, -1.0, 0.0].map(|rate| rate * Vec3::Z));
    }
    Ok(())
}
