use gradiance_kernels::buffer::Sink;
use gradiance_kernels::surfaces::{Edges, SignChangeBackward, SignChangeMean, SignChangeTerms};

use crate::call::{Call, axes, require_shape};
use crate::{Result, Tensor, View, ViewMut};

operator! {
    /// A regulariser that removes the pieces of a surface which nothing else holds in place: Munkberg et al.,
    /// "Extracting Triangular 3D Models, Materials, and Lighting From Images", CVPR 2022.
    ///
    /// ```text
    /// loss = mean of softplus(|sₐ|) + softplus(|s_b|)      over the edges (a, b) with just one end above 0
    /// ```
    ///
    /// The loss has shape `[1]`, and is 0 if no edge crosses. An edge with an end out of range or not finite is ignored,
    /// and a repeated one counts again. The `edges` of [`MarchingTetrahedra`](super::MarchingTetrahedra) give the same
    /// result as all those of the grid, and are far fewer.
    ///
    /// # Gradients
    /// To the distances, with the edges that cross held fixed. `|s|` has the slope −1 at 0.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) unless the tensors have the stated shapes,
    /// [`Error::Device`](crate::Error::Device) if devices differ.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::mesh::*;
    /// let cpu = Device::cpu();
    /// let (distances, edges) = (cpu.upload(&[0.0, 20.0, 5.0], [3])?, cpu.upload(&[0, 1, 1, 2], [2, 2])?);
    /// let op = SignChangeLoss::new(SignChangeLossInputs { distances: distances.view(), edges: edges.view() });
    /// approx::assert_relative_eq!(op.forward()?.item()?, 20.0 + 2.0_f32.ln());
    /// # Ok::<(), Error>(())
    /// ```
    pub struct SignChangeLoss as "sign_change_loss";
    inputs SignChangeLossInputs {
        /// `[V]`: signed. Gets a gradient.
        distances: View<'a, f32>,
        /// `[K, 2]`: pairs of nodes.
        edges: View<'a, i32>,
    }
    output loss: f32;
    backward SignChangeLossGrads<'a>, from [loss];
}

grads!(SignChangeLossGrads for SignChangeLoss { distances: f32 });

pub(super) fn read_edges<'a>(
    call: &mut Call<'a>,
    distances: View<'a, f32>,
    (argument, edges): (&'static str, View<'a, i32>),
) -> Result<Edges> {
    let [nodes] = axes(call.op(), "distances", distances.shape(), ["V"])?;
    let shape = edges.shape();
    require_shape(call.op(), argument, shape, matches!(shape[..], [_, 2]), "[K, 2]")?;
    let distances = call.read("distances", distances, &[nodes])?;
    Ok(Edges { ends: call.read(argument, edges, &shape)?, count: shape[0], distances, nodes })
}

impl<'a> SignChangeLoss<'a> {
    fn open(&self) -> Result<(Call<'a>, Edges)> {
        let mut call = Call::new(Self::OP, self.inputs.distances.device());
        let edges = read_edges(&mut call, self.inputs.distances, ("edges", self.inputs.edges))?;
        Ok((call, edges))
    }

    /// The sum of the terms, and their number.
    ///
    /// # Safety
    /// The call that opened `edges` must still live.
    unsafe fn totals(&self, edges: Edges) -> Result<Tensor<f32>> {
        let device = self.inputs.distances.device();
        device.produce([2], |totals| {
            let mut call = Call::new(Self::OP, device);
            let totals = Sink::set(call.write("totals", totals, &[2])?);
            let terms = call.partial_sums(SignChangeTerms::rows(&edges), totals)?;
            // SAFETY: the caller's contract, and there are two terms for each row.
            unsafe { call.launch(&SignChangeTerms { edges, terms })? };
            call.finish()
        })
    }

    /// Computes the loss into a new tensor.
    pub fn forward(&self) -> Result<Tensor<f32>> {
        self.inputs.distances.device().produce([1], |loss| self.forward_into(loss))
    }

    /// Computes the loss into an existing view.
    pub fn forward_into(&self, loss: ViewMut<'_, f32>) -> Result<()> {
        let (mut call, edges) = self.open()?;
        let loss = call.write("loss", loss, &[1])?;
        // SAFETY: the edges are this call's.
        let totals = unsafe { self.totals(edges)? };
        let totals = call.read("totals", totals.view(), &[2])?;
        // SAFETY: there are two totals and one loss.
        unsafe { call.launch(&SignChangeMean { totals, loss })? };
        call.finish()
    }

    /// Turns `upstream`, the gradient of the loss and so the regulariser's weight, into that of the distances.
    pub fn backward(&self, upstream: View<'_, f32>, grads: SignChangeLossGrads<'_>) -> Result<()> {
        let (mut call, edges) = self.open()?;
        let d_loss = call.read("upstream", upstream, &[1])?;
        let target = call.scattered("grads.distances", grads.distances, &[edges.nodes])?;
        if !target.is_wanted() {
            return Ok(());
        }
        // SAFETY: the edges are this call's.
        let totals = unsafe { self.totals(edges)? };
        let totals = call.read("totals", totals.view(), &[2])?;
        // SAFETY: the target has an element for each node, and the kernel checks the edges' ends.
        unsafe {
            call.scatter([target], |[d_distances], _| SignChangeBackward { edges, totals, d_loss, d_distances })?
        };
        call.finish()
    }
}
