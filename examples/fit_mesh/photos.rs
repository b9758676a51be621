//! The pictures that a fit is given.

use anyhow::Result;
use gradiance::Vec4;
use gradiance::autodiff::Var;

use crate::cameras::Cameras;
use crate::render::Studio;
use crate::truth::Truth;

pub struct Photos {
    pub cameras: Cameras,
    /// Colour and coverage, `[cameras, size, size]`.
    pub images: Var<Vec4>,
}

impl Photos {
    pub fn take(studio: &Studio, truth: &Truth, cameras: Cameras, size: usize) -> Result<Self> {
        let mut images = studio.device.zeros([cameras.count, size, size])?;
        for index in 0..cameras.count {
            let image = truth.render(studio, &cameras.shots(index..index + 1, size))?;
            images.view_mut().slice(0, index..=index)?.copy_from(image.read()?.view())?;
        }
        Ok(Self { cameras, images: images.into() })
    }
}
