use fastrand::Rng;
use gradiance::splats::*;
use gradiance::{Device, Grad, Result, Tensor, Vec2, Vec3};

use super::scene::assert_close;
use crate::support::{assert_refused, deterministic_devices, devices};

#[derive(Clone, Copy)]
struct Ellipse {
    mean: Vec2,
    conic: Vec3,
    depth: f32,
    opacity: f32,
    color: f32,
}

impl Ellipse {
    /// From specks to needles that cross the whole image.
    fn random(rng: &mut Rng, [height, width]: [usize; 2]) -> Self {
        let [long, short] = [rng.f32().powi(4) * 90.0 + 0.3, rng.f32() * 2.0 + 0.3].map(|side| side.powi(-2));
        let (sin, cos) = (rng.f32() * 7.0).sin_cos();
        Self {
            mean: (Vec2::new(rng.f32(), rng.f32()) * 1.4 - 0.2) * Vec2::new(width as f32, height as f32),
            conic: Vec3::new(
                long * cos * cos + short * sin * sin,
                (long - short) * sin * cos,
                long * sin * sin + short * cos * cos,
            ),
            depth: rng.i32(-20..20) as f32,
            opacity: rng.f32().powi(2) * 1.2,
            color: rng.f32(),
        }
    }
}

struct Ellipses {
    means2d: Tensor<Vec2>,
    conics: Tensor<Vec3>,
    depths: Tensor<f32>,
    opacities: Tensor<f32>,
    colors: Tensor<f32>,
}

impl Ellipses {
    fn new(device: &Device, ellipses: &[Ellipse]) -> Result<Self> {
        let pairs = [1, ellipses.len()];
        let floats = |field: fn(&Ellipse) -> f32| Vec::from_iter(ellipses.iter().map(field));
        Ok(Self {
            means2d: device.upload(&Vec::from_iter(ellipses.iter().map(|each| each.mean)), pairs)?,
            conics: device.upload(&Vec::from_iter(ellipses.iter().map(|each| each.conic)), pairs)?,
            depths: device.upload(&floats(|each| each.depth), pairs)?,
            opacities: device.upload(&floats(|each| each.opacity), pairs)?,
            colors: device.upload(&floats(|each| each.color), [1, ellipses.len(), 1])?,
        })
    }

    fn op(&self, [height, width]: [usize; 2]) -> RasterizeGaussians<'_> {
        RasterizeGaussians::new(RasterizeGaussiansInputs {
            means2d: self.means2d.view(),
            conics: self.conics.view(),
            depths: self.depths.view(),
            opacities: self.opacities.view(),
            colors: self.colors.view(),
            height,
            width,
        })
    }
}

/// The definition, with no tiles: a pixel's colour, unless something about it lies on a threshold.
fn defined_pixel(sorted: &[Ellipse], x: usize, y: usize) -> Option<f64> {
    let mut color = 0.0;
    let mut transmittance = 1.0f64;
    for ellipse in sorted {
        let dx = f64::from(ellipse.mean.x) - (x as f64 + 0.5);
        let dy = f64::from(ellipse.mean.y) - (y as f64 + 0.5);
        let [a, b, c] = ellipse.conic.to_array().map(f64::from);
        let power = 0.5 * (a * dx * dx + c * dy * dy) + b * dx * dy;
        let alpha = (f64::from(ellipse.opacity) * (-power).exp()).min(0.99);
        let next = transmittance * (1.0 - alpha);
        if (255.0 * alpha - 1.0).abs() < 1e-4 || (1e4 * next - 1.0).abs() < 1e-4 {
            return None;
        } else if 255.0 * alpha < 1.0 {
            continue;
        } else if next <= 1e-4 {
            break;
        }
        color += transmittance * alpha * f64::from(ellipse.color);
        transmittance = next;
    }
    Some(color)
}

#[test]
fn every_pixel_follows_the_definition() -> Result<()> {
    let sides @ [height, width] = [75, 130];
    let mut rng = Rng::with_seed(5);
    let ellipses: Vec<_> = (0..400).map(|_| Ellipse::random(&mut rng, sides)).collect();
    let mut sorted = ellipses.clone();
    sorted.sort_by(|a, b| a.depth.total_cmp(&b.depth));
    let want: Vec<_> = (0..height * width).map(|pixel| defined_pixel(&sorted, pixel % width, pixel / width)).collect();
    assert!(want.iter().flatten().count() > want.len() * 99 / 100);
    for device in devices() {
        let image = Ellipses::new(device, &ellipses)?.op(sides).forward()?.image.to_vec()?;
        for (pixel, (&got, want)) in image.iter().zip(&want).enumerate() {
            assert!(want.is_none_or(|want| (f64::from(got) - want).abs() < 3e-5), "{pixel}: {got}, {want:?}");
        }
    }
    Ok(())
}

#[test]
fn too_little_room_for_entries_changes_nothing() -> Result<()> {
    let sides = [70, 100];
    let mut rng = Rng::with_seed(6);
    let ellipses: Vec<_> = (0..150).map(|_| Ellipse::random(&mut rng, sides)).collect();
    for device in deterministic_devices() {
        let ellipses = Ellipses::new(device, &ellipses)?;
        let results = |entries| -> Result<_> {
            let op = ellipses.op(sides).entries(entries);
            let (picture, state) = op.forward_saving()?;
            let mut d_conics = ellipses.conics.zeros_like()?;
            let upstream = RasterizeGaussiansUpstream::default().image(picture.image.view());
            op.entries(state.entries()?)
                .saved_state(&state)
                .backward(upstream, RasterizeGaussiansGrads::default().conics(Grad::set(&mut d_conics)))?;
            Ok((state.entries()?, picture.image.to_vec()?, d_conics.view().scalars()?.to_vec()?))
        };
        let (needed, image, d_conics) = results(0)?;
        assert!(needed > 300);
        for entries in [1, needed / 2, needed - 4, needed] {
            let cramped = results(entries)?;
            assert!((cramped.0, &cramped.1) == (needed, &image), "with room for {entries} on {device:?}");
            assert_close("d_conics", &cramped.2, &d_conics, 1e-6);
        }
    }
    Ok(())
}

#[test]
fn a_crowd_in_one_tile_hides_no_one() -> Result<()> {
    let speck =
        Ellipse { mean: Vec2::splat(3.5), conic: Vec3::new(30.0, 0.0, 30.0), depth: 1.0, opacity: 0.5, color: 1.0 };
    let vast = Ellipse { conic: Vec3::new(1e-12, 0.0, 1e-12), depth: 2.0, color: 0.25, ..speck };
    for device in devices() {
        let mut crowd = vec![speck; if device.name().starts_with("emulated") { 5000 } else { 1_000_000 }];
        crowd.push(vast);
        let mut image = Ellipses::new(device, &crowd)?.op([20, 50]).forward()?.image.to_vec()?;
        assert_close("the crowd", &[image.remove(3 * 50 + 3)], &[1.0 - 0.5f32.powi(13)], 1e-6);
        assert_close("the rest", &image, &[0.125; 999], 1e-6);
    }
    Ok(())
}

#[test]
fn a_state_of_other_sizes_is_refused() -> Result<()> {
    let ellipses = Ellipses::new(&devices()[0], &[Ellipse::random(&mut Rng::with_seed(1), [9, 9])])?;
    let (_, state) = ellipses.op([8, 9]).forward_saving()?;
    let backward = ellipses.op([9, 8]).saved_state(&state).backward(Default::default(), Default::default());
    assert_refused(backward, &["saved_state", "height: 8", "height: 9"]);
    assert_refused(ellipses.op([1 << 17, 1]).forward(), &["`height`", "65536"]);
    assert_refused(ellipses.op([1 << 16, 1 << 16]).forward(), &["pixels"]);
    assert_refused(ellipses.op([1, 1]).entries(1 << 31).forward(), &["`entries`"]);
    Ok(())
}
