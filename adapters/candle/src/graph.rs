//! Puts an operator with any number of inputs and outputs into candle's graph.
//!
//! A custom operation has at most three inputs and one output. So each input that needs a gradient gets a link in a
//! chain of two-input operations, and the last link holds all differentiable outputs in one flat tensor, of which the
//! caller gets views. Going backward, the last link runs the operator once and leaves each earlier link its gradient.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, ThreadId};

use candle_core::op::BackpropOp;
use candle_core::{
    CpuStorage, CudaStorage, CustomOp2, DType, Device, Error, Layout, Result, Shape, Storage, Tensor, bail,
};
use gradiance::{Element, Float};

use crate::bridge::{Borrowed, Fallible, Scalar, concatenate, on_device, to_candle};

/// An argument or output, and the place within it if it is a list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(pub &'static str, pub usize);

impl Name {
    pub fn of(argument: &'static str) -> Self {
        Self(argument, 0)
    }
}

pub type Named = BTreeMap<Name, Tensor>;

/// One pass of an operator: backward if it has `upstream`.
pub struct Pass<'a> {
    pub inputs: &'a Borrowed<'a>,
    pub upstream: Option<&'a Borrowed<'a>>,
    device: &'a Device,
    wanted: &'a [Name],
    differentiable: Vec<(Name, gradiance::Tensor<f32>)>,
    /// Gradients, and outputs that have none.
    finished: Named,
}

impl Pass<'_> {
    pub fn record_differentiable<T: Float>(
        &mut self,
        output: &'static str,
        tensor: gradiance::Tensor<T>,
    ) -> Fallible<()> {
        self.differentiable.push((Name::of(output), tensor.into_scalars()?));
        Ok(())
    }

    pub fn record_all<T: Element<Scalar: Scalar>>(
        &mut self,
        name: &'static str,
        tensors: &[gradiance::Tensor<T>],
    ) -> Fallible<()> {
        for (index, tensor) in tensors.iter().enumerate() {
            self.finished.insert(Name(name, index), to_candle(self.device, tensor)?);
        }
        Ok(())
    }

    /// Zeros for the gradient of each tensor of an argument, or nothing if none of them is tracked.
    pub fn grad_targets<T: Float>(&self, argument: &str) -> Fallible<Vec<gradiance::Tensor<T>>> {
        let wanted = self.wanted.iter().any(|name| name.0 == argument);
        let zeros = |name| Ok(self.inputs.device.zeros(self.inputs.view::<T>(name)?.shape())?);
        self.inputs.list(argument).filter(|_| wanted).map(zeros).collect()
    }
}

pub type Run = Box<dyn Fn(&mut Pass<'_>) -> Fallible<()> + Send + Sync>;

/// One call of an operator, as its links share it.
struct Call {
    name: &'static str,
    run: Run,
    /// The inputs, and the outputs without a gradient, which a backward pass may need.
    saved: Named,
    wanted: Vec<Name>,
    /// Of the differentiable outputs.
    shapes: Vec<(Name, Vec<usize>)>,
    /// Gradients on their way to their links, for each thread that is going backward.
    pending: Mutex<HashMap<(ThreadId, Name), Tensor>>,
}

impl Call {
    fn split(&self, flat: &Tensor) -> Result<Named> {
        let mut start = 0;
        let part = |(name, shape): &(Name, Vec<usize>)| {
            let count: usize = shape.iter().product();
            start += count;
            Ok((*name, flat.narrow(0, start - count, count)?.reshape(&shape[..])?))
        };
        self.shapes.iter().map(part).collect()
    }

    /// Runs a pass, and hands `finish` its differentiable outputs while they are still gradiance's.
    fn run<R>(
        &self,
        device: &Device,
        upstream: Option<&Named>,
        finish: impl FnOnce(Pass<'_>) -> Result<R>,
    ) -> Result<R> {
        on_device(device, |ours| {
            let (inputs, upstream) =
                (&Borrowed::new(ours, &self.saved), upstream.map(|upstream| Borrowed::new(ours, upstream)));
            let (differentiable, finished) = Default::default();
            let mut pass =
                Pass { inputs, upstream: upstream.as_ref(), device, wanted: &self.wanted, differentiable, finished };
            (self.run)(&mut pass).map_err(Error::msg)?;
            finish(pass)
        })
    }

    fn gradients(&self, flat_upstream: &Tensor) -> Result<Named> {
        self.run(flat_upstream.device(), Some(&self.split(&flat_upstream.contiguous()?)?), |pass| Ok(pass.finished))
    }
}

struct Link {
    call: Arc<Call>,
    /// Its input's place in `call.wanted`.
    place: usize,
    /// Computed beforehand, and handed to candle once.
    result: Mutex<Option<(Storage, Shape)>>,
}

impl Link {
    fn take_result(&self) -> Option<(Storage, Shape)> {
        self.result.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

impl CustomOp2 for Link {
    fn name(&self) -> &'static str {
        self.call.name
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout, _: &CpuStorage, _: &Layout) -> Result<(CpuStorage, Shape)> {
        let Some((Storage::Cpu(storage), shape)) = self.take_result() else { bail!("{} ran twice", self.name()) };
        Ok((storage, shape))
    }

    fn cuda_fwd(&self, _: &CudaStorage, _: &Layout, _: &CudaStorage, _: &Layout) -> Result<(CudaStorage, Shape)> {
        let Some((Storage::Cuda(storage), shape)) = self.take_result() else { bail!("{} ran twice", self.name()) };
        Ok((storage, shape))
    }

    fn bwd(
        &self,
        previous: &Tensor,
        input: &Tensor,
        _: &Tensor,
        upstream: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        let (call, thread) = (&self.call, thread::current().id());
        let computed = if self.place + 1 == call.wanted.len() { call.gradients(upstream)? } else { Named::new() };
        let mut pending = call.pending.lock().unwrap_or_else(PoisonError::into_inner);
        pending.extend(
            computed
                .into_iter()
                .filter(|(name, _)| call.wanted.contains(name))
                .map(|(name, gradient)| ((thread, name), gradient)),
        );
        let gradient =
            pending.remove(&(thread, call.wanted[self.place])).map(|gradient| gradient.to_dtype(input.dtype()));
        Ok(((self.place > 0).then(|| previous.zeros_like()).transpose()?, gradient.transpose()?))
    }
}

/// Runs the forward pass, and arranges for the backward pass to serve those of `differentiable` that candle tracks.
pub fn apply(
    name: &'static str,
    given: Vec<(Name, Option<&Tensor>)>,
    differentiable: &[&str],
    run: Run,
) -> Result<Named> {
    let given: Vec<_> = given.into_iter().filter_map(|(name, tensor)| Some((name, tensor?))).collect();
    let (Name(first, _), device) = (given[0].0, given[0].1.device());
    if let Some((Name(stranger, _), _)) = given.iter().find(|(_, tensor)| !tensor.device().same_device(device)) {
        bail!("{name}: `{stranger}` is on another device than `{first}`");
    }
    // The scalars of a vector must be adjacent; any other strides are fine.
    let adjacent = |tensor: Tensor| if tensor.stride().last() == Some(&1) { Ok(tensor) } else { tensor.contiguous() };
    let saved = given.iter().map(|&(name, tensor)| Ok((name, adjacent(tensor.detach())?))).collect::<Result<_>>()?;
    let tracked: Vec<_> =
        given.into_iter().filter(|(name, tensor)| differentiable.contains(&name.0) && tensor.track_op()).collect();
    let wanted = tracked.iter().map(|&(name, _)| name).collect();
    let mut call = Call { name, run, saved, wanted, shapes: Vec::new(), pending: Mutex::default() };

    let (flat, shapes, mut outputs) = call.run(device, None, |pass| {
        let parts: Vec<_> = pass.differentiable.iter().map(|(_, tensor)| tensor.view()).collect();
        let shapes = pass.differentiable.iter().map(|(name, tensor)| (*name, tensor.shape().to_vec())).collect();
        let count: usize = parts.iter().map(|part| part.shape().count()).sum();
        Ok(((concatenate(device, &parts)?, Shape::from(count)), shapes, pass.finished))
    })?;
    call.shapes = shapes;
    call.saved.extend(outputs.clone());

    let call = Arc::new(call);
    let link = |previous: &Tensor, place: usize, result| {
        previous.apply_op2(tracked[place].1, Link { call: call.clone(), place, result: Mutex::new(Some(result)) })
    };
    let flat = if let Some(last) = tracked.len().checked_sub(1) {
        let token = Tensor::zeros(1, DType::F32, device)?;
        let copy_of_token =
            || Ok::<_, Error>((token.storage_and_layout().0.try_clone(token.layout())?, Shape::from(1)));
        link(
            &(0..last).try_fold(token.clone(), |previous, place| link(&previous, place, copy_of_token()?))?,
            last,
            flat,
        )?
    } else {
        Tensor::from_storage(flat.0, flat.1, BackpropOp::none(), false)
    };
    outputs.extend(call.split(&flat)?);
    Ok(outputs)
}
