//! Bringing photographs to the device, and keeping there as many as fit a budget.

use gradiance::arithmetic::{Lerp, LerpInputs};
use gradiance::camera::Pinhole;
use gradiance::{Device, Result, Storage, Tensor, Vec3, View};
use gradiance_io::Photograph;
use rayon::prelude::*;

/// Bytes of the device's memory. Photographs past it stay on the host, and are uploaded at each use.
const BUDGET: usize = 1 << 30;

#[derive(Clone, Copy)]
enum Plane {
    Colors,
    Alpha,
    Mask,
}

/// The photographs as a loss needs them.
pub struct Targets<'a> {
    device: Device,
    photographs: &'a [Photograph],
    /// Each [`Plane`] of each photograph, in bfloat16, which holds every byte exactly.
    kept: Vec<[Option<Tensor<f32>>; 3]>,
    room: usize,
}

impl<'a> Targets<'a> {
    pub fn new(device: &Device, photographs: &'a [Photograph]) -> Self {
        let kept = photographs.iter().map(|_| Default::default()).collect();
        Self { device: device.clone(), photographs, kept, room: BUDGET }
    }

    /// Frees what is on the device, for good, and says whether there was any.
    pub fn release(&mut self) -> bool {
        self.room = 0;
        self.kept.iter_mut().flatten().filter_map(Option::take).count() > 0
    }

    /// From 0 to 1, as `[1, height, width]` and then `lanes`.
    fn plane(&mut self, view: usize, plane: Plane, bytes: &[u8], lanes: &[usize]) -> Result<Tensor<f32>> {
        let slot = &mut self.kept[view][plane as usize];
        let mut values = if let Some(kept) = slot {
            kept.view().to_storage(Storage::F32)?
        } else {
            let Pinhole { width, height, .. } = self.photographs[view].camera.pinhole();
            let values: Vec<f32> = bytes.par_iter().with_min_len(1 << 16).map(|&byte| byte.into()).collect();
            let values = self.device.upload(&values, [&[1, height, width], lanes].concat())?;
            if let Some(room) = self.room.checked_sub(2 * bytes.len()) {
                *slot = Some(values.view().to_storage(Storage::Bf16)?);
                self.room = room;
            }
            values
        };
        values.view_mut().scale(1.0 / 255.0)?;
        Ok(values)
    }

    /// A photograph `[1, height, width]` in front of `background [1, 1, 1]`. Where it is masked it shows what `render` gives,
    /// so that the loss has nothing to mend there.
    pub fn get(
        &mut self,
        view: usize,
        background: View<'_, Vec3>,
        render: impl FnOnce() -> Result<Tensor<Vec3>>,
    ) -> Result<Tensor<Vec3>> {
        let Photograph { colors, alpha, mask, .. } = &self.photographs[view];
        let blend = |from: View<'_, Vec3>, to: Tensor<Vec3>, weight: Tensor<f32>| {
            Lerp::new(LerpInputs { from, to: to.view(), weight: weight.view() }).forward()
        };
        let mut target = self.plane(view, Plane::Colors, colors.as_flattened(), &[3])?.into_elements()?;
        if let Some(alpha) = alpha {
            target = blend(background, target, self.plane(view, Plane::Alpha, alpha, &[])?)?;
        }
        if let Some(mask) = mask {
            target = blend(render()?.view(), target, self.plane(view, Plane::Mask, mask, &[])?)?;
        }
        Ok(target)
    }
}
