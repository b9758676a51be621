//! Gaussians before a camera at the origin.

use fastrand::Rng;
use gradiance::splats::*;
use gradiance::{Device, Grad, Mat4, Result, Tensor, Vec3, Vec4};

#[derive(Clone, Copy)]
pub struct Blob {
    pub mean: Vec3,
    pub quat: Vec4,
    pub log_scales: Vec3,
    pub logit: f32,
}

impl Blob {
    pub fn at(mean: Vec3, scale: f32) -> Self {
        Self {
            mean,
            quat: Vec4::new(0.9, 0.1, -0.3, 0.2),
            log_scales: (scale * Vec3::new(1.0, 0.7, 1.2)).map(f32::ln),
            logit: 1.0,
        }
    }

    pub fn random(rng: &mut Rng) -> Self {
        let mut centred = || 2.0 * rng.f32() - 1.0;
        Self {
            mean: Vec3::new(2.0 * centred(), 2.0 * centred(), 3.0 + centred()),
            quat: Vec4::new(centred(), centred(), centred(), centred()),
            log_scales: Vec3::new(centred(), centred(), centred()) - 2.5,
            logit: 3.0 * centred(),
        }
    }
}

pub struct Scene {
    pub gaussians: Gaussians,
    pub viewmats: Tensor<Mat4>,
    pub intrinsics: Tensor<Vec4>,
    pub height: usize,
    pub width: usize,
}

impl Scene {
    /// The camera sees `x / z` from −½ to ½. A Gaussian's coefficients depend on its row alone.
    pub fn new(device: &Device, blobs: &[Blob], [height, width]: [usize; 2]) -> Result<Self> {
        let count = blobs.len();
        let mut rng = Rng::with_seed(1);
        let coeffs: Vec<f32> = (0..count * 48).map(|_| rng.f32() - 0.5).collect();
        let gaussians = Gaussians {
            means: device.upload(&Vec::from_iter(blobs.iter().map(|blob| blob.mean)), [count])?,
            quats: device.upload(&Vec::from_iter(blobs.iter().map(|blob| blob.quat)), [count])?,
            scales: device.upload(&Vec::from_iter(blobs.iter().map(|blob| blob.log_scales)), [count])?,
            opacities: device.upload(&Vec::from_iter(blobs.iter().map(|blob| blob.logit)), [count])?,
            coeffs: device.upload(&coeffs, [count, 16, 3])?,
        };
        let intrinsics =
            device.full(Vec4::new(1.0, 1.0, 0.5, 0.0) * width as f32 + 0.5 * height as f32 * Vec4::W, [1])?;
        Ok(Self { gaussians, viewmats: device.full(Mat4::IDENTITY, [1])?, intrinsics, height, width })
    }

    pub fn random(device: &Device, count: usize, sides: [usize; 2]) -> Result<Self> {
        let mut rng = Rng::with_seed(count as u64);
        Self::new(device, &Vec::from_iter((0..count).map(|_| Blob::random(&mut rng))), sides)
    }

    pub fn inputs(&self) -> RenderGaussiansInputs<'_> {
        RenderGaussiansInputs {
            means: self.gaussians.means.view(),
            quats: self.gaussians.quats.view(),
            scales: self.gaussians.scales.view(),
            opacities: self.gaussians.opacities.view(),
            viewmats: self.viewmats.view(),
            intrinsics: self.intrinsics.view(),
            height: self.height,
            width: self.width,
        }
    }

    pub fn op(&self) -> RenderGaussians<'_> {
        RenderGaussians::new(self.inputs()).coeffs(self.gaussians.coeffs.view()).raw(true)
    }
}

/// Asks for every gradient of the Gaussians.
pub fn grads_into(target: &mut Gaussians) -> RenderGaussiansGrads<'_> {
    RenderGaussiansGrads::default()
        .means(Grad::set(&mut target.means))
        .quats(Grad::set(&mut target.quats))
        .scales(Grad::set(&mut target.scales))
        .opacities(Grad::set(&mut target.opacities))
        .coeffs(Grad::set(&mut target.coeffs))
}

pub fn floats(gaussians: &Gaussians) -> Result<[Vec<f32>; 5]> {
    let Gaussians { means, quats, scales, opacities, coeffs } = gaussians;
    let views =
        [means.view().scalars()?, quats.view().scalars()?, scales.view().scalars()?, opacities.view(), coeffs.view()];
    Ok(views.map(|view| view.to_vec().unwrap()))
}

#[track_caller]
pub fn assert_close(what: &str, got: &[f32], want: &[f32], rel_l2: f64) {
    let [got, want] = [got, want].map(|values| crate::support::Array::new(&[values.len()], values.iter().copied()));
    assert_eq!(got.compare(&want, rel_l2), Ok(()), "{what}");
}
