//! Buffers for kernels that follow a view's strides themselves. Only 16-bit floats are copied.

use gradiance_kernels::buffer::{Input, Output, Sink, Write};

use super::buffers::Call;
use crate::tensor::RawView;
use crate::{Element, Float, Grad, Result, View, ViewMut};

/// A buffer that runs from a view's first scalar to its last, at any alignment. The gaps are not the kernel's.
#[derive(Clone, Copy)]
pub(crate) struct Strided<B, const RANK: usize> {
    pub buffer: B,
    pub start: *const u8,
    /// In scalars.
    pub strides: [usize; RANK],
}

fn strided<S: Copy, B, const RANK: usize>(view: RawView<'_>, wrap: impl FnOnce(Output<S>) -> B) -> Strided<B, RANK> {
    let shape = view.shape();
    let strides = std::array::from_fn(|axis| view.layout.strides[axis]);
    let last = || shape.iter().zip(strides).map(|(size, stride)| (size - 1) * stride).sum::<usize>();
    let len = if shape.count() == 0 { 0 } else { last() + view.layout.width };
    Strided { buffer: wrap(Output::new(view.start().cast(), len)), start: view.start(), strides }
}

impl<'a> Call<'a> {
    /// Like [`Call::read`].
    pub fn read_strided<T: Element, const RANK: usize>(
        &mut self,
        argument: &'static str,
        View { raw, .. }: View<'a, T>,
        shape: [usize; RANK],
    ) -> Result<Strided<Input<T::Scalar>, RANK>> {
        self.check(argument, &raw, &shape)?;
        Ok(strided(if raw.kind.is_narrow() { self.read_raw(raw)? } else { raw }, Output::as_input))
    }

    /// Like [`Call::write`].
    pub fn write_strided<T: Element, const RANK: usize>(
        &mut self,
        argument: &'static str,
        ViewMut { raw, .. }: ViewMut<'a, T>,
        shape: [usize; RANK],
    ) -> Result<Strided<Output<T::Scalar>, RANK>> {
        self.check(argument, &raw, &shape)?;
        Ok(strided(if raw.kind.is_narrow() { self.sink_raw(raw, Write::Set)?.0 } else { raw }, |output| output))
    }

    /// Like [`Call::sink`].
    pub fn sink_strided<T: Float, const RANK: usize>(
        &mut self,
        argument: &'static str,
        grad: Option<Grad<'a, T>>,
        shape: [usize; RANK],
    ) -> Result<Strided<Sink, RANK>> {
        let Some(grad) = grad else {
            return Ok(Strided { buffer: Sink::SKIP, start: std::ptr::null(), strides: [0; RANK] });
        };
        self.check_grad(argument, &grad.target.raw, &shape)?;
        Ok(strided(grad.target.raw, |target| Sink { target, write: grad.write() }))
    }
}
