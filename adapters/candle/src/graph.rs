//! Puts an operator with any number of inputs and outputs into candle's graph.
//!
//! A custom operation has at most three inputs and one output. So each input that needs a gradient gets a link in a
//! chain of two-input operations, and each differentiable output hangs on the last link by an operation of its own. Going
//! backward, the outputs leave their gradients for the last link, which runs the operator once and leaves each earlier
//! link its result.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use candle_core::{
    CpuStorage, CudaStorage, CustomOp1, CustomOp2, DType, Device, Layout, Result, Shape, Storage, Tensor, bail,
};
use gradiance::operator::{Place, Schema};

use crate::bridge::{Computed, Named};

/// An operator's backward pass.
pub trait Differentiable: Send + Sync + 'static {
    /// `saved` holds the outputs that have no gradient.
    fn gradients(&self, device: &Device, saved: &Named, upstream: &Named, wanted: &[Place]) -> Result<Named>;
}

/// One call of an operator, as its links and outputs share it.
struct Node {
    name: &'static str,
    operator: Box<dyn Differentiable>,
    saved: Named,
    wanted: Vec<Place>,
    /// For each thread that is going backward.
    pending: Mutex<HashMap<ThreadId, Pending>>,
}

/// Gradients on their way from the outputs to the last link, and from there to the others.
#[derive(Default)]
struct Pending {
    upstream: Named,
    gradients: Named,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A link or an output. Its result is computed beforehand, and handed to candle once.
struct Step<At> {
    node: Arc<Node>,
    at: At,
    result: Mutex<Option<Computed>>,
}

impl<At> Step<At> {
    fn new(node: &Arc<Node>, at: At, result: Computed) -> Self {
        Self { node: node.clone(), at, result: Mutex::new(Some(result)) }
    }

    fn on_cpu(&self) -> Result<(CpuStorage, Shape)> {
        let Some(Computed(Storage::Cpu(storage), shape)) = lock(&self.result).take() else {
            bail!("{} ran twice", self.node.name)
        };
        Ok((storage, shape))
    }

    fn on_cuda(&self) -> Result<(CudaStorage, Shape)> {
        let Some(Computed(Storage::Cuda(storage), shape)) = lock(&self.result).take() else {
            bail!("{} ran twice", self.node.name)
        };
        Ok((storage, shape))
    }
}

/// The link of the input at this position of `wanted`.
impl CustomOp2 for Step<usize> {
    fn name(&self) -> &'static str {
        self.node.name
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout, _: &CpuStorage, _: &Layout) -> Result<(CpuStorage, Shape)> {
        self.on_cpu()
    }

    fn cuda_fwd(&self, _: &CudaStorage, _: &Layout, _: &CudaStorage, _: &Layout) -> Result<(CudaStorage, Shape)> {
        self.on_cuda()
    }

    fn bwd(
        &self,
        previous: &Tensor,
        input: &Tensor,
        _: &Tensor,
        _: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        let node = &self.node;
        let mut pending = lock(&node.pending).remove(&thread::current().id()).unwrap_or_default();
        if self.at + 1 == node.wanted.len() {
            let upstream = std::mem::take(&mut pending.upstream);
            pending.gradients = node.operator.gradients(input.device(), &node.saved, &upstream, &node.wanted)?;
        }
        let gradient = pending.gradients.remove(&node.wanted[self.at]).map(|gradient| gradient.to_dtype(input.dtype()));
        if self.at > 0 {
            lock(&node.pending).insert(thread::current().id(), pending);
        }
        Ok(((self.at > 0).then(|| previous.zeros_like()).transpose()?, gradient.transpose()?))
    }
}

/// An output.
impl CustomOp1 for Step<Place> {
    fn name(&self) -> &'static str {
        self.node.name
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout) -> Result<(CpuStorage, Shape)> {
        self.on_cpu()
    }

    fn cuda_fwd(&self, _: &CudaStorage, _: &Layout) -> Result<(CudaStorage, Shape)> {
        self.on_cuda()
    }

    fn bwd(&self, last_link: &Tensor, _: &Tensor, upstream: &Tensor) -> Result<Option<Tensor>> {
        lock(&self.node.pending).entry(thread::current().id()).or_default().upstream.insert(self.at, upstream.detach());
        last_link.zeros_like().map(Some)
    }
}

/// Makes tensors of `outputs`, through which candle's backward pass reaches the `tracked` inputs.
pub fn attach(
    operator: impl Differentiable,
    schema: &'static Schema,
    tracked: Named,
    outputs: Vec<(Place, Computed)>,
) -> Result<Vec<Tensor>> {
    let Some(device) = tracked.values().next().map(Tensor::device) else {
        return Ok(outputs.into_iter().map(|(_, output)| output.into_tensor()).collect());
    };
    let places: Vec<_> = outputs.iter().map(|&(place, _)| place).collect();
    let (differentiable, fixed): (Vec<_>, Vec<_>) =
        outputs.into_iter().partition(|(place, _)| schema.upstream.contains(&place.name));
    let mut tensors: Named = fixed.into_iter().map(|(place, output)| (place, output.into_tensor())).collect();
    let node = Arc::new(Node {
        name: schema.name,
        operator: Box::new(operator),
        saved: tensors.clone(),
        wanted: tracked.keys().copied().collect(),
        pending: Mutex::default(),
    });

    let token = Tensor::zeros(1, DType::F32, device)?;
    let mut link = token.clone();
    for (position, input) in tracked.values().enumerate() {
        let copy_of_token = Computed(token.storage_and_layout().0.try_clone(token.layout())?, Shape::from(1));
        link = link.apply_op2(input, Step::new(&node, position, copy_of_token))?;
    }
    for (place, output) in differentiable {
        tensors.insert(place, link.apply_op1(Step::new(&node, place, output))?);
    }
    Ok(places.iter().filter_map(|place| tensors.remove(place)).collect())
}
