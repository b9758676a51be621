use gradiance_kernels::buffer::{Input, Sink};
use gradiance_kernels::raster::{FindEdges, ForEachPair, MixAcrossEdges, MoveEdges, PassThrough, Surfaces, WeighEdges};

use super::antialias::{AntialiasInputs, pair_list_len};
use super::neighbors::{TriangleNeighbors, find_twins};
use super::scene;
use crate::call::Call;
use crate::{Float, Grad, Result, Tensor, Triangle, Vec2, Vec4, View, ViewMut};

/// Where [`AntialiasEdges::forward_saving`] found boundaries, which spares the backward pass its search.
///
/// It reserves 16 bytes for each pixel.
#[derive(Debug)]
pub struct Boundaries {
    weights: Tensor<Vec2>,
    pairs: Tensor<i32>,
}

prepared!(Boundaries from AntialiasEdges::<f32>::OP);

operator! {
    /// Antialiases outlines, occluding edges and intersections, and gives them their true gradient at any tessellation.
    ///
    /// Choose it to fit shapes and poses. It takes the same inputs as [`Antialias`](super::Antialias), which sees only a
    /// part of the outline of a smooth mesh.
    ///
    /// From the centre of each pixel it follows the surface, triangle by triangle, towards the centre of each neighbour.
    /// If it arrives, nothing parts the two. If it ends or folds back on the way, the boundary is its rim. If each
    /// surface passes behind the other, the boundary is where they meet. With the boundary at a distance `u` from
    /// pixel `p` towards its neighbour `q`, and at an angle `θ` to being square to that line,
    ///
    /// ```text
    /// image[p] = color[p] + Σ max(½ − u, 0) cos²θ (color[q] − color[p])        over its four neighbours q
    /// ```
    ///
    /// Weights that sum to more than 1 are scaled down, so a pixel stays within the range of the colours around it.
    ///
    /// # Gradients
    /// That of `color` is exact. That of `positions` is the one of the scene averaged over each pixel's square, and not
    /// of the formula above: the area that each boundary sweeps, times the contrast across it, times the upstream
    /// gradient of the pixel that it lies in. This follows Pidhorskyi et al., "Rasterized Edge Gradients: Handling
    /// Discontinuities Differentiably", ECCV 2024. A rim passes it to its ends, and an intersection to the corners of
    /// both triangles, `z` included. Shared `positions` get the sum over the images. Add it to the gradient from
    /// [`Rasterize`](super::Rasterize), which holds how colours move within a surface.
    ///
    /// # Speed
    /// Build the [`neighbors`](Self::neighbors) once, and pass [`saved_boundaries`](Self::saved_boundaries) what
    /// [`forward_saving`](Self::forward_saving) returns. Without them each pass works both out again.
    ///
    /// # Limits
    /// [Weld](crate::mesh::weld) the mesh: where vertices are doubled the surface counts as ending, and a colour that
    /// changes smoothly there gets its gradient twice. Cuts by the near and far planes, changes of colour within a surface,
    /// and parts that cover no pixel's centre are not boundaries. A walk stops after 256 triangles.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) if shapes do not agree, [`Error::Device`](crate::Error::Device) if devices
    /// differ, [`Error::Argument`](crate::Error::Argument) for `neighbors` of another number of vertices, and
    /// [`Error::Limit`](crate::Error::Limit) past the [family's limits](super).
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::raster::*;
    /// let cpu = Device::cpu();
    /// // A triangle that covers the first of two pixels, and a quarter of the second.
    /// let positions = cpu.upload(&[[0.25, -4.0, 0.0, 1.0], [0.25, 4.0, 0.0, 1.0], [-4.0, 0.0, 0.0, 1.0]], [3])?;
    /// let (indices, color) = (cpu.upload(&[[0, 1, 2]], [1])?, cpu.upload(&[1.0, 0.0], [1, 1, 2, 1])?);
    /// let (positions, indices, color) = (positions.view(), indices.view(), color.view());
    /// let neighbors = TriangleNeighbors::new(indices, 3)?;
    ///
    /// let seen = Rasterize::new(RasterizeInputs { positions, indices, height: 1, width: 2 }).forward()?;
    /// let (triangle, depth) = (seen.triangle.view(), seen.depth.view());
    /// let op = AntialiasEdges::new(AntialiasInputs { color, triangle, depth, positions, indices }).neighbors(&neighbors);
    /// let (image, boundaries) = op.forward_saving()?;
    /// assert_eq!(image.to_vec()?, [1.0, 0.25]);
    ///
    /// let (d_image, mut d_positions) = (cpu.full(1.0, [1, 1, 2, 1])?, cpu.zeros([3])?);
    /// let wanted = AntialiasEdgesGrads::default().positions(Grad::set(&mut d_positions));
    /// op.saved_boundaries(&boundaries).backward(d_image.view(), wanted)?;
    /// assert_eq!(d_positions.to_vec()?[0].x, 0.5);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct AntialiasEdges<T> as "antialias_edges";
    inputs AntialiasInputs;
    references {
        /// The neighbours in `indices`.
        neighbors: &'a TriangleNeighbors,
        /// What the forward pass found for the same inputs, for the backward pass. The forward pass ignores it.
        saved_boundaries: &'a Boundaries,
    }
    output image: T;
    saves boundaries;
    backward AntialiasEdgesGrads<'a, T>, from [image];
}

grads!(AntialiasEdgesGrads<T> for AntialiasEdges { color: T, positions: Vec4 });

/// Fills the list and the weights.
///
/// # Safety
/// The buffers must come from `call`, all for the surfaces' frame.
unsafe fn find_boundaries(call: &Call<'_>, find: FindEdges) -> Result<()> {
    let FindEdges { surfaces, weights, pairs } = find;
    let pass = WeighEdges { surfaces, weights };
    // SAFETY: the caller's contract.
    unsafe {
        call.clear(pairs.part(0, 1))?;
        call.launch(&find)?;
        call.launch(&ForEachPair { pass, pairs: pairs.as_input(), pixels: surfaces.frame.pixels })
    }
}

impl<'a, T: Float> AntialiasEdges<'a, T> {
    fn open_channels(&self) -> Result<AntialiasEdges<'a, f32>> {
        let Self { inputs, neighbors, saved_boundaries } = *self;
        Ok(AntialiasEdges { inputs: inputs.open_channels()?, neighbors, saved_boundaries })
    }

    /// Computes `image`, shaped like `color`, into a new tensor.
    pub fn forward(&self) -> Result<Tensor<T>> {
        self.inputs.open_channels()?.shape(Self::OP)?;
        self.inputs.color.device().produce(self.inputs.color.shape(), |image| self.forward_into(image))
    }

    /// Computes `image` into an existing view.
    pub fn forward_into(&self, image: ViewMut<'_, T>) -> Result<()> {
        self.open_channels()?.blend(image.open_channels()?, None)
    }

    /// Like [`forward`](Self::forward), at the same cost, and keeps the boundaries for the backward pass.
    pub fn forward_saving(&self) -> Result<(Tensor<T>, Boundaries)> {
        let op = self.open_channels()?;
        let device = self.inputs.color.device();
        let shape = op.inputs.shape(Self::OP)?.0;
        // Only the part of the list that has been written is ever read.
        let mut found =
            Boundaries { weights: device.unwritten(shape)?, pairs: device.unwritten([pair_list_len(shape)])? };
        let image =
            device.produce(self.inputs.color.shape(), |image| op.blend(image.open_channels()?, Some(&mut found)))?;
        Ok((image, found))
    }

    /// Turns `upstream`, the gradient of `image`, into those asked for.
    pub fn backward(&self, upstream: View<'_, T>, grads: AntialiasEdgesGrads<'_, T>) -> Result<()> {
        let color = grads.color.map(Grad::open_channels).transpose()?;
        let mut grads = AntialiasEdgesGrads { color, positions: grads.positions };
        let op = self.open_channels()?;
        let upstream = upstream.open_channels()?;
        upstream.device().rehearse("antialias_edges_backward", || {
            let color = grads.color.as_mut().map(Grad::reborrow);
            let positions = grads.positions.as_mut().map(Grad::reborrow);
            op.blend_backward(upstream, AntialiasEdgesGrads { color, positions })
        });
        op.blend_backward(upstream, grads)
    }
}

impl<'a> AntialiasEdges<'a, f32> {
    fn surfaces(&self, call: &mut Call<'a>, shape: [usize; 3]) -> Result<Surfaces> {
        let AntialiasInputs { triangle, depth, positions, indices, .. } = self.inputs;
        let triangles = call.read("triangle", triangle, &shape)?;
        let depths = call.read("depth", depth, &shape)?;
        let mesh = scene::mesh(Self::OP, call, positions, indices, shape[0])?;
        let twins = if let Some(neighbors) = self.neighbors {
            scene::require_vertices(Self::OP, "neighbors", neighbors.vertices(), positions)?;
            call.read("neighbors", neighbors.twins.view(), &indices.shape())?
        } else {
            let twins = call.scratch(&[mesh.triangles as usize, 3])?;
            // SAFETY: both come from this call, with these sizes, and `shape` has limited the triangles.
            unsafe { find_twins(call, mesh, twins)? };
            twins.as_input()
        };
        Ok(Surfaces { mesh, frame: scene::frame(Self::OP, shape)?, twins, triangles, depths })
    }

    fn blend(&self, mut image: ViewMut<'_, f32>, mut found: Option<&mut Boundaries>) -> Result<()> {
        self.inputs.color.device().rehearse(Self::OP, || self.launch_blend(image.view_mut(), found.as_deref_mut()));
        self.launch_blend(image, found)
    }

    fn launch_blend(&self, image: ViewMut<'_, f32>, saved: Option<&mut Boundaries>) -> Result<()> {
        let color = self.inputs.color;
        let (shape, channels) = self.inputs.shape(Self::OP)?;
        let mut call = Call::new(Self::OP, color.device());
        let source = call.read("color", color, &color.shape())?;
        let target = call.write("image", image, &color.shape())?;
        let surfaces @ Surfaces { frame, .. } = self.surfaces(&mut call, shape)?;
        let pixels = frame.pixels as usize;
        let (weights, pairs) = match saved {
            Some(Boundaries { weights, pairs }) => (
                call.write("boundaries", weights.view_mut(), &shape)?,
                call.write("boundaries", pairs.view_mut(), &[pair_list_len(shape)])?,
            ),
            None => (call.scratch(&[pixels, 2])?, call.scratch(&[pair_list_len(shape)])?),
        };
        // SAFETY: all buffers were checked against, or made for, the shape of `color`.
        unsafe {
            find_boundaries(&call, FindEdges { surfaces, weights, pairs })?;
            call.launch(&PassThrough { source, target: Sink::set(target), pixels, channels })?;
            call.launch(&MixAcrossEdges::<false> { frame, weights: weights.as_input(), source, target, channels })?;
        }
        call.finish()
    }

    /// The saved weights and pairs, or else new ones.
    fn boundaries(
        &self,
        call: &mut Call<'a>,
        surfaces: Surfaces,
        shape: [usize; 3],
    ) -> Result<(Input<f32>, Input<i32>)> {
        if let Some(Boundaries { weights, pairs }) = self.saved_boundaries {
            let weights = call.read("saved_boundaries", weights.view(), &shape)?;
            return Ok((weights, call.read("saved_boundaries", pairs.view(), &[pair_list_len(shape)])?));
        }
        let weights = call.scratch(&[surfaces.frame.pixels as usize, 2])?;
        let pairs = call.scratch(&[pair_list_len(shape)])?;
        // SAFETY: the surfaces come from this call, and both buffers were made for their frame.
        unsafe { find_boundaries(call, FindEdges { surfaces, weights, pairs })? };
        Ok((weights.as_input(), pairs.as_input()))
    }

    fn blend_backward(&self, upstream: View<'_, f32>, grads: AntialiasEdgesGrads<'_, f32>) -> Result<()> {
        let color = self.inputs.color;
        let (shape, channels) = self.inputs.shape(Self::OP)?;
        let mut call = Call::new(Self::OP, color.device());
        let colors = call.read("color", color, &color.shape())?;
        let d_image = call.read("upstream", upstream, &color.shape())?;
        let d_color = call.sink("grads.color", grads.color, &color.shape())?;
        let d_positions = call.scattered("grads.positions", grads.positions, &self.inputs.positions.shape())?;
        let surfaces @ Surfaces { frame, .. } = self.surfaces(&mut call, shape)?;
        let (weights, pairs) = self.boundaries(&mut call, surfaces, shape)?;
        // SAFETY: all buffers were checked against, or made for, the shapes of `color` and `positions`.
        unsafe {
            if d_color.is_wanted() {
                let (source, target) = (d_image, d_color.target);
                call.launch(&PassThrough { source, target: d_color, pixels: frame.pixels as usize, channels })?;
                call.launch(&MixAcrossEdges::<true> { frame, weights, source, target, channels })?;
            }
            if d_positions.is_wanted() {
                call.scatter([d_positions], |[d_positions], _| ForEachPair {
                    pass: MoveEdges { surfaces, weights, colors, d_image, channels, d_positions },
                    pairs,
                    pixels: frame.pixels,
                })?;
            }
        }
        call.finish()
    }
}
