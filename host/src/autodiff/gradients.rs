//! Where gradients are summed, and read.

use std::collections::BTreeMap;

use gradiance_kernels::buffer::Write;
use gradiance_kernels::runtime::Identity;

use super::memory::{Locked, Window, require_current};
use super::var::Var;
use crate::call::{Arg, map};
use crate::error::require;
use crate::operator::{AnyGrad, AnyTensor, AnyView, AnyViewMut};
use crate::{Error, Float, Result, View, ViewMut};

/// What a backward pass gives: the gradient of each parameter that it reached, and of each [kept](Var::keep_grad) value.
#[derive(Debug, Default)]
pub struct Gradients {
    /// Boxed, since a pass takes each out and puts it back, and a tensor is large to move.
    by_id: BTreeMap<u64, Box<Gradient>>,
}

/// The gradient of a whole tensor.
#[derive(Debug)]
pub(super) struct Gradient {
    pub tensor: AnyTensor,
    /// That of the tensor, which fixes its shape.
    pub version: u64,
    pub is_kept: bool,
}

impl Gradient {
    fn new(of: &Locked<'_>, tensor: AnyTensor) -> Box<Self> {
        Box::new(Self { tensor, version: of.version(), is_kept: of.keeps_gradient() })
    }
}

/// A gradient that has been taken out of [`Gradients`], to be written through a window without repeats.
pub(super) struct Target<'a> {
    pub id: u64,
    gradient: Box<Gradient>,
    window: Option<&'a Window>,
    adds: bool,
}

impl Target<'_> {
    fn view_mut(&mut self) -> AnyViewMut<'_> {
        let whole = self.gradient.tensor.view_mut().0;
        AnyViewMut(self.window.map_or(whole, |window| window.onto(whole)))
    }

    pub fn request(&mut self) -> AnyGrad<'_> {
        if self.adds { AnyGrad::add(self.view_mut()) } else { AnyGrad::set(self.view_mut()) }
    }
}

impl Gradients {
    /// The gradient of a parameter or of a kept value.
    ///
    /// # Errors
    /// [`Error::Argument`] if there is none: the loss does not depend on it, it was not kept, or it is rearranged.
    pub fn get<T: Float>(&self, of: &Var<T>) -> Result<View<'_, T>> {
        self.by_id.get(&Self::key(of)?).ok_or_else(missing)?.tensor.view().typed()
    }

    /// Like [`Gradients::get`], to clip, smooth or add to it before a step.
    pub fn get_mut<T: Float>(&mut self, of: &Var<T>) -> Result<ViewMut<'_, T>> {
        self.by_id.get_mut(&Self::key(of)?).ok_or_else(missing)?.tensor.view_mut().typed()
    }

    fn key<T: Float>(of: &Var<T>) -> Result<u64> {
        let node = of.node()?;
        if node.has_gradient() && node.value.is_whole() { Ok(node.value.id()) } else { Err(missing()) }
    }

    /// The gradient of a tensor, unless that has been written since.
    pub(super) fn current(&self, op: &'static str, of: &Locked<'_>) -> Result<Option<AnyView<'_>>> {
        let Some(gradient) = self.by_id.get(&of.id()) else { return Ok(None) };
        require_current(op, "gradients", gradient.version == of.version())?;
        Ok(Some(gradient.tensor.view()))
    }

    pub(super) fn take(&mut self, id: u64) -> Option<Box<Gradient>> {
        self.by_id.remove(&id)
    }

    pub(super) fn insert(&mut self, id: u64, gradient: Box<Gradient>) {
        self.by_id.insert(id, gradient);
    }

    /// `window` is that of `of`, without repeats. It must be written before the target is [put back](Self::put_back).
    pub(super) fn take_target<'a>(&mut self, of: &Locked<'_>, window: Option<&'a Window>) -> Result<Target<'a>> {
        let id = of.id();
        if let Some(gradient) = self.take(id) {
            require_current("backward", "gradients", gradient.version == of.version())?;
            return Ok(Target { id, gradient, window, adds: true });
        }
        // SAFETY: the window is written before the gradient can be reached, and any rest is cleared here.
        let mut gradient = Gradient::new(of, unsafe { AnyTensor::uninit_gradient(of.whole())? });
        let is_partial = |window: &Window| window.onto(of.whole().0).scalar_count() < of.whole().0.scalar_count();
        if window.is_some_and(is_partial) {
            gradient.tensor.view_mut().typed::<f32>()?.fill(0.0)?;
        }
        Ok(Target { id, gradient, window, adds: false })
    }

    pub(super) fn put_back(&mut self, target: Target<'_>) {
        self.insert(target.id, target.gradient);
    }

    /// Adds `share`, a gradient of what `of` sees, summing it over any repeats.
    pub(super) fn add(&mut self, op: &'static str, of: &Locked<'_>, share: AnyTensor) -> Result<()> {
        let found = share.view().0;
        let expected = of.view().0;
        let fits = (found.device, found.shape(), found.layout.width)
            == (expected.device, expected.shape(), expected.layout.width);
        let fits = fits && found.kind == expected.kind.widened();
        require(
            op,
            "gradient",
            share.view(),
            fits,
            format_args!("f32 with the device, shape and element of {:?}", of.view()),
        )?;
        if of.window().is_none() && !self.by_id.contains_key(&of.id()) {
            self.insert(of.id(), Gradient::new(of, share));
            return Ok(());
        }
        self.add_view(op, of, share.view())
    }

    /// Like [`Gradients::add`], for a share that is known to fit.
    pub(super) fn add_view(&mut self, op: &'static str, of: &Locked<'_>, share: AnyView<'_>) -> Result<()> {
        let window = of.window().map(Window::without_repeats).transpose()?;
        let mut target = self.take_target(of, window.as_ref())?;
        let write = if target.adds { Write::Add } else { Write::Set };
        let sums = [Arg::raw("gradient", target.view_mut().0, write)];
        map::forward_summed(op, Identity::<f32>::default(), &[Arg::raw("gradient", share.0, Write::Skip)], &sums)?;
        self.put_back(target);
        Ok(())
    }
}

fn missing() -> Error {
    let expected = "a whole parameter, or the result of `keep_grad`, on which the loss depends";
    Error::argument("gradients", "of", format_args!("a variable without a gradient here"), expected)
}
