use gradiance_kernels::buffer::{Input, Output, Sink};
use gradiance_kernels::mesh::{LaplacianTerms, LaplacianTermsBackward, Relax, chebyshev_weights};

use super::Adjacency;
use crate::call::Call;
use crate::error::require;
use crate::{Result, Tensor, Vec3, View, ViewMut};

operator! {
    /// A regulariser that keeps a mesh smooth and its triangles even: the mean squared distance from each vertex to the
    /// centre of its neighbours.
    ///
    /// ```text
    /// loss = (1 / V) Σᵥ |mean of (pᵤ − pᵥ) over the neighbours u of v|²
    /// ```
    ///
    /// The loss has shape `[1]` and stays on the device. A vertex without neighbours adds 0. On a smooth surface the
    /// loss goes with the fourth power of the edge length, so halving the edges calls for 16 times the weight. Pass
    /// displacements as `positions` to keep the detail of a starting mesh.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) unless `V` is that of the adjacency,
    /// [`Error::Device`](crate::Error::Device) if devices differ.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::mesh::*;
    /// let cpu = Device::cpu();
    /// let adjacency = Adjacency::new(&cpu, &[Triangle([0, 1, 2])], 3)?;
    /// let positions = cpu.upload(&[Vec3::X, Vec3::Y, Vec3::Z], [3])?;
    /// let op = LaplacianLoss::new(LaplacianLossInputs { positions: positions.view(), adjacency: &adjacency });
    /// approx::assert_relative_eq!(op.forward()?.item()?, 1.5);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct LaplacianLoss as "laplacian_loss";
    inputs LaplacianLossInputs {
        /// `[V]`. Gets a gradient.
        positions: View<'a, Vec3>,
        /// The mesh's edges.
        adjacency: &'a Adjacency,
    }
    output loss: f32;
    backward LaplacianLossGrads<'a>, from [loss];
}

grads!(LaplacianLossGrads for LaplacianLoss { positions: Vec3 });

impl<'a> LaplacianLoss<'a> {
    /// The first kernel of either pass, still without outputs.
    fn open(&self) -> Result<(Call<'a>, LaplacianTerms)> {
        let mut call = Call::new(Self::OP, self.inputs.positions.device());
        let neighbors = self.inputs.adjacency.bind(&mut call)?;
        let positions = call.read("positions", self.inputs.positions, &[neighbors.vertices])?;
        Ok((call, LaplacianTerms { neighbors, positions, terms: Output::ABSENT, pulls: Output::ABSENT }))
    }

    /// Computes the loss into a new tensor.
    pub fn forward(&self) -> Result<Tensor<f32>> {
        self.inputs.positions.device().produce([1], |loss| self.forward_into(loss))
    }

    /// Computes the loss into an existing view.
    pub fn forward_into(&self, loss: ViewMut<'_, f32>) -> Result<()> {
        let (mut call, kernel) = self.open()?;
        let loss = Sink::set(call.write("loss", loss, &[1])?);
        let terms = call.partial_sums(kernel.neighbors.vertices, loss)?;
        // SAFETY: there is a position and a term for each vertex.
        unsafe { call.launch(&LaplacianTerms { terms, ..kernel })? };
        call.finish()
    }

    /// Turns `upstream`, the gradient of the loss and so the regulariser's weight, into that of the positions.
    pub fn backward(&self, upstream: View<'_, f32>, grads: LaplacianLossGrads<'_>) -> Result<()> {
        let (mut call, kernel @ LaplacianTerms { neighbors, .. }) = self.open()?;
        let d_loss = call.read("upstream", upstream, &[1])?;
        let d_positions = call.sink("grads.positions", grads.positions, &[neighbors.vertices])?;
        let pulls = call.scratch(&[neighbors.vertices, 3])?;
        if d_positions.is_wanted() {
            // SAFETY: every buffer but `d_loss` has a vector for each vertex.
            unsafe {
                call.launch(&LaplacianTerms { pulls, ..kernel })?;
                call.launch(&LaplacianTermsBackward { neighbors, pulls: pulls.as_input(), d_loss, d_positions })?;
            }
        }
        call.finish()
    }
}

operator! {
    /// Spreads a vector at each vertex over about `√strength` edges, by solving for `smoothed` `[V]` in
    ///
    /// ```text
    /// smoothedᵥ + strength Σᵤ (smoothedᵥ − smoothedᵤ) = valuesᵥ      over the neighbours u of v
    /// ```
    ///
    /// Applied twice to the gradient of the positions, and followed by
    /// [`UniformAdamStep`](crate::optim::UniformAdamStep), it lets a mesh move far without tangling: Nicolet, Jacobson
    /// and Jakob, "Large Steps in Inverse Rendering of Geometry", ACM TOG 40(6), 2021.
    ///
    /// The solver takes a fixed number of Chebyshev steps, one launch each, and so never waits for the device. Its
    /// relative error is about `2 exp(−iterations √(2 / (1 + strength D)))`, with `D` the
    /// [`max_degree`](Adjacency::max_degree). The map is linear and symmetric even before it has converged, so the
    /// gradient is exact.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) unless `V` is that of the adjacency,
    /// [`Error::Argument`](crate::Error::Argument) for an option out of its range,
    /// [`Error::Device`](crate::Error::Device) if devices differ.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::mesh::*;
    /// let cpu = Device::cpu();
    /// let adjacency = Adjacency::new(&cpu, &[Triangle([0, 1, 2])], 3)?;
    /// let values = cpu.upload(&[4.0 * Vec3::X, Vec3::ZERO, Vec3::ZERO], [3])?;
    /// let op = LaplacianSmooth::new(LaplacianSmoothInputs { values: values.view(), adjacency: &adjacency });
    /// assert!(op.strength(1.0).forward()?.to_vec()?[1].abs_diff_eq(Vec3::X, 1e-5));
    /// # Ok::<(), Error>(())
    /// ```
    pub struct LaplacianSmooth as "laplacian_smooth";
    inputs LaplacianSmoothInputs {
        /// `[V]`. Gets a gradient.
        values: View<'a, Vec3>,
        /// The mesh's edges.
        adjacency: &'a Adjacency,
    }
    options {
        /// The weight of the Laplacian, in `[0, 1e6]`.
        strength: f32 = 10.0,
        /// The solver's steps, from 1 to 65536.
        iterations: usize = 32,
    }
    output smoothed: Vec3;
    backward LaplacianSmoothGrads<'a>, from [smoothed];
}

grads!(LaplacianSmoothGrads for LaplacianSmooth { values: Vec3 });

impl<'a> LaplacianSmooth<'a> {
    /// `smoothed` has a vector for each vertex.
    fn solve(&self, mut call: Call<'a>, values: (&'static str, View<'a, Vec3>), smoothed: Sink) -> Result<()> {
        let Self { inputs: LaplacianSmoothInputs { adjacency, .. }, strength, iterations } = *self;
        require(Self::OP, "strength", strength, (0.0..=1e6).contains(&strength), "a number in [0, 1e6]")?;
        require(Self::OP, "iterations", iterations, (1..=65_536).contains(&iterations), "from 1 to 65536")?;
        let neighbors = adjacency.bind(&mut call)?;
        let values = call.read(values.0, values.1, &[neighbors.vertices])?;
        let iterates = [call.scratch(&[neighbors.vertices, 3])?, call.scratch(&[neighbors.vertices, 3])?];
        if !smoothed.is_wanted() {
            return Ok(());
        }
        for (step, weight) in chebyshev_weights(strength, adjacency.max_degree()).take(iterations).enumerate() {
            let current = if step >= 1 { iterates[(step + 1) % 2].as_input() } else { Input::ABSENT };
            let previous = if step >= 2 { iterates[step % 2] } else { Output::ABSENT };
            let next = if step + 1 == iterations { smoothed } else { Sink::set(iterates[step % 2]) };
            // SAFETY: every buffer has a vector for each vertex, and an iterate is absent until it has been written.
            unsafe { call.launch(&Relax { neighbors, values, current, previous, next, strength, weight })? };
        }
        call.finish()
    }

    /// Smooths into a new tensor.
    pub fn forward(&self) -> Result<Tensor<Vec3>> {
        self.inputs.values.device().produce([self.inputs.adjacency.vertices()], |smoothed| self.forward_into(smoothed))
    }

    /// Smooths into an existing view.
    pub fn forward_into(&self, smoothed: ViewMut<'_, Vec3>) -> Result<()> {
        let mut call = Call::new(Self::OP, self.inputs.values.device());
        let smoothed = Sink::set(call.write("smoothed", smoothed, &[self.inputs.adjacency.vertices()])?);
        self.solve(call, ("values", self.inputs.values), smoothed)
    }

    /// Turns `upstream`, the gradient of the result, into that of the values.
    pub fn backward(&self, upstream: View<'_, Vec3>, grads: LaplacianSmoothGrads<'_>) -> Result<()> {
        let mut call = Call::new(Self::OP, self.inputs.values.device());
        call.check("values", &self.inputs.values.raw, &[self.inputs.adjacency.vertices()])?;
        let d_values = call.sink("grads.values", grads.values, &[self.inputs.adjacency.vertices()])?;
        self.solve(call, ("upstream", upstream), d_values)
    }
}
