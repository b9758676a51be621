//! Matrices that GPU kernels read and write in place, in any layout and storage. The CPU gets dense f32.

use gradiance_kernels::buffer::Write;
use gradiance_kernels::matrix::{Format, Matrix};

use super::buffers::Call;
use crate::tensor::RawView;
use crate::{Result, Storage, View, ViewMut};

/// Where a view of this shape lies.
pub(crate) fn in_place(view: RawView<'_>, shape: [usize; 2]) -> Matrix {
    let format = match Storage::of(view.kind) {
        Storage::F32 => Format::F32,
        Storage::F16 => Format::F16,
        Storage::Bf16 => Format::Bf16,
    };
    // An axis of one element may have any stride.
    let step = |axis: usize| if shape[axis] > 1 { view.layout.strides[axis] } else { [0, 1][axis] };
    let steps = if view.layout.is_dense() { [shape[1], 1] } else { [step(0), step(1)] };
    Matrix::new(view.start(), shape, steps, format)
}

/// Each shape must have a column.
impl<'a> Call<'a> {
    /// Like [`Call::read`].
    pub fn read_matrix(&mut self, argument: &'static str, view: View<'a, f32>, shape: [usize; 2]) -> Result<Matrix> {
        self.check(argument, &view.raw, &shape)?;
        Ok(in_place(if self.device.is_gpu() { view.raw } else { self.read_raw(view.raw)? }, shape))
    }

    /// Like [`Call::read_matrix`], but always dense and on a 16-byte boundary.
    pub fn read_table(&mut self, argument: &'static str, view: View<'a, f32>, shape: [usize; 2]) -> Result<Matrix> {
        let View { raw, .. } = view;
        self.check(argument, &raw, &shape)?;
        let serves = self.device.is_gpu() && raw.layout.is_dense() && raw.start().addr().is_multiple_of(16);
        Ok(in_place(if serves { raw } else { self.read_raw(raw)? }, shape))
    }

    /// Like [`Call::write`].
    pub fn write_matrix(
        &mut self,
        argument: &'static str,
        view: ViewMut<'a, f32>,
        shape: [usize; 2],
    ) -> Result<Matrix> {
        let ViewMut { raw, .. } = view;
        self.check(argument, &raw, &shape)?;
        Ok(in_place(if self.device.is_gpu() { raw } else { self.sink_raw(raw, Write::Set)?.0 }, shape))
    }
}
