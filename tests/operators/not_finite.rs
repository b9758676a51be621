//! NaN and infinity at the edges of an operator's domain, which random problems do not reach.

use gradiance::points::*;
use gradiance::shading::*;
use gradiance::volume::*;
use gradiance::{Grad, Result, Vec3};

use crate::support::devices;

#[test]
fn an_unlit_pixel_ignores_its_material() -> Result<()> {
    for device in devices() {
        let up = device.full(Vec3::Z, [1])?;
        let down = device.full(-Vec3::Z, [1])?;
        let zero = device.zeros([1])?;
        let albedo = device.full(Vec3::ONE, [1])?;
        let material = device.full(Vec3::new(f32::NAN, f32::NAN, 0.5), [1])?;
        let albedo = albedo.view();
        let material = material.view();
        let position = zero.view();
        let inputs =
            PbrBsdfInputs { albedo, material, position, normal: up.view(), eye: up.view(), light: down.view() };
        for diffuse in [Diffuse::Lambert, Diffuse::Frostbite] {
            let op = PbrBsdf::new(inputs).diffuse(diffuse);
            let mut d_light = up.zeros_like()?;
            op.backward(albedo, PbrBsdfGrads::default().light(Grad::set(&mut d_light)))?;
            assert_eq!([op.forward()?.item()?, d_light.item()?], [Vec3::ZERO; 2], "{diffuse:?} on {device:?}");
        }
    }
    Ok(())
}

#[test]
fn a_node_without_weight_gets_none_of_an_infinite_gradient() -> Result<()> {
    for device in devices() {
        let grid = device.zeros::<f32>([2, 1, 1, 1])?;
        let on_first_node = device.full(-Vec3::X, [1])?;
        let upstream = device.full(f32::INFINITY, [1, 1])?;
        let mut d_grid = grid.zeros_like()?;
        let inputs = GridSampleInputs { grid: grid.view(), points: on_first_node.view(), bounds: Aabb::cube(1.0) };
        GridSample::new(inputs).backward(upstream.view(), GridSampleGrads::default().grid(Grad::set(&mut d_grid)))?;
        assert_eq!(d_grid.to_vec()?, [f32::INFINITY, 0.0], "on {device:?}");
    }
    Ok(())
}

#[test]
fn the_gradient_of_a_depth_ignores_the_colours() -> Result<()> {
    for device in devices() {
        let origins = device.full(-2.0 * Vec3::X, [1])?;
        let directions = device.full(Vec3::X, [1])?;
        let density = device.zeros([2; 3])?;
        let d_depth = device.full(1.0, [1])?;
        let gradient = |color: Vec3| {
            let color = device.full(color, [2; 3])?;
            let mut d_density = density.zeros_like()?;
            let origins = origins.view();
            let directions = directions.view();
            let density = density.view();
            let color = color.view();
            let inputs =
                RenderRaysInputs { origins, directions, density, color, bounds: Aabb::cube(1.0), spacing: 0.5 };
            let wanted = RenderRaysGrads::default().density(Grad::set(&mut d_density));
            RenderRays::new(inputs).backward(RenderRaysUpstream::default().depth(d_depth.view()), wanted)?;
            d_density.to_vec()
        };
        assert_ne!(gradient(Vec3::ONE)?, [0.0; 8]);
        assert_eq!(gradient(Vec3::NAN)?, gradient(Vec3::ONE)?, "on {device:?}");
    }
    Ok(())
}

#[test]
fn a_void_ray_starts_at_zero_whatever_its_entry() -> Result<()> {
    for device in devices() {
        let zero = device.zeros([1])?;
        let t_start = device.full(f32::NAN, [1])?;
        let inputs = InferRayStartDirInputs { origins: zero.view(), directions: zero.view(), t_start: t_start.view() };
        assert_eq!(InferRayStartDir::new(inputs).forward()?.starts.item()?, Vec3::ZERO);
    }
    Ok(())
}

#[test]
fn a_nan_alpha_shows_in_the_gradients_of_its_pixel() -> Result<()> {
    for device in devices() {
        let features = device.full(1.0, [2, 1])?;
        let upstream = device.full(1.0, [1; 4])?;
        let alphas = device.upload(&[f32::NAN, 0.5], [1, 1, 1, 2])?;
        let indices = device.upload(&[0, 1], [1, 1, 1, 2])?;
        let inputs = CompositeInputs { features: features.view(), alphas: alphas.view(), indices: indices.view() };
        let mut d_alphas = alphas.zeros_like()?;
        let wanted = CompositeGrads::default().alphas(Grad::set(&mut d_alphas));
        NormWeightedSum::new(inputs).backward(upstream.view(), wanted)?;
        assert!(d_alphas.to_vec()?.iter().all(|d_alpha| d_alpha.is_nan()), "on {device:?}");
    }
    Ok(())
}
