use gradiance_kernels::buffer::Write;

use crate::{Float, Result, ViewMut};

/// Where a gradient goes: an f32 tensor or view with the shape of the input that it belongs to.
///
/// An input that was broadcast gets the sum over the repeats.
#[derive(Debug)]
pub struct Grad<'a, T: Float> {
    pub(crate) target: ViewMut<'a, T>,
    pub(super) adds: bool,
}

impl<'a, T: Float> Grad<'a, T> {
    /// Overwrites `target` with the gradient.
    pub fn set(target: impl Into<ViewMut<'a, T>>) -> Self {
        Self { target: target.into(), adds: false }
    }

    /// Adds the gradient to `target`.
    pub fn add(target: impl Into<ViewMut<'a, T>>) -> Self {
        Self { target: target.into(), adds: true }
    }

    /// The same request, with the elements opened into trailing axes: see [`View::scalars`](crate::View::scalars).
    pub fn scalars(self) -> Result<Grad<'a, f32>> {
        self.rearranged(ViewMut::scalars)
    }

    /// See [`View::open_channels`](crate::View::open_channels).
    pub(crate) fn open_channels(self) -> Result<Grad<'a, f32>> {
        self.rearranged(ViewMut::open_channels)
    }

    pub(crate) fn rearranged<U: Float>(
        self,
        rearrange: impl FnOnce(ViewMut<'a, T>) -> Result<ViewMut<'a, U>>,
    ) -> Result<Grad<'a, U>> {
        Ok(Grad { target: rearrange(self.target)?, adds: self.adds })
    }

    pub(crate) fn reborrow(&mut self) -> Grad<'_, T> {
        Grad { target: self.target.view_mut(), adds: self.adds }
    }

    pub(crate) fn write(&self) -> Write {
        if self.adds { Write::Add } else { Write::Set }
    }
}
