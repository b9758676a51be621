use gradiance_kernels::buffer::{Input, Output};
use gradiance_kernels::math::Divisor;
use gradiance_kernels::raster::{
    self as kernels, Bands, Canvas, Draw, DrawBands, DrawQueued, MarkBands, Queue, RasterizeBackward, RecallDepth,
    Resolve,
};

use super::scene;
use crate::call::{Call, axes, require_shape};
use crate::error::require;
use crate::{Result, Triangle, Vec2, Vec4, View, ViewMut};

/// Each layer draws the mesh once more.
const MAX_LAYER: usize = 1023;
/// The GPU draws this many blocks of triangles at a time, which bounds its queue to 128 MiB.
const BLOCKS_PER_ROUND: usize = 1 << 16;

/// The faces that [`Rasterize`] leaves out.
///
/// A triangle shows its front if its corners run anticlockwise in the picture, with row 0 at the top. Under
/// [`Camera::clip_matrix`](crate::camera::Camera::clip_matrix) that is the side to which its
/// [normal](crate::mesh::FaceNormals) points. **OpenGL's own projection puts row 0 at the bottom, which swaps the two**, as
/// does any mirror.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cull {
    /// Both sides are drawn.
    None,
    /// Only fronts are drawn.
    Back,
    /// Only backs are drawn.
    Front,
}

choices!(Cull { None = "none", Back = "back", Front = "front" });

operator! {
    /// Finds the nearest triangle at the centre of each pixel, with its barycentrics and depth, all `[B, H, W]`.
    ///
    /// For a centre `p`, let `qₖ = (xₖ, yₖ) − wₖ p` at corner `k`, and `eₖ = qₖ₊₁ × qₖ₊₂`. Then
    ///
    /// ```text
    /// baryₖ = eₖ / Σ eᵢ          depth = Σ eᵢ zᵢ / Σ eᵢ wᵢ
    /// ```
    ///
    /// # Coverage
    /// Both windings are drawn, unless [`cull`](Self::cull) is set, clipped to `-w ≤ z ≤ w`. On equal depth the highest
    /// row of `indices` wins. A triangle that is not [valid](super), or has a corner that is not finite, covers nothing.
    ///
    /// Coverage is decided on corners snapped to 1/256 pixel, and is the same on every device. A centre on an edge
    /// belongs to the triangle towards higher columns or, if the edge runs along the row, towards higher rows. So
    /// triangles that share an edge cover each pixel along it exactly once. The values come from the unsnapped corners;
    /// they are clamped to their ranges, and are 0 where they would not be finite.
    ///
    /// # Gradients
    /// `bary`, `bary_da` and `depth` pass their exact derivatives to `positions`, summed over the images if they are
    /// shared. Coverage is held fixed, and the clamps are ignored: a centre that only snapping has covered passes the
    /// gradient of its unclamped values. A sliver that snapping has opened passes none. Give
    /// [`saved_triangle`](Self::saved_triangle) to spare the backward pass drawing the mesh again.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) if shapes do not agree, [`Error::Device`](crate::Error::Device) if devices
    /// differ, [`Error::Argument`](crate::Error::Argument) for a `layer` above 1023, and
    /// [`Error::Limit`](crate::Error::Limit) past the [family's limits](super).
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::raster::*;
    /// let cpu = Device::cpu();
    /// let positions = cpu.upload(&[[1.0, -1.0, 0.0, 1.0], [-1.0, 1.0, 0.0, 1.0], [-1.0, -1.0, 0.0, 1.0]], [3])?;
    /// let indices = cpu.upload(&[[0, 1, 2]], [1])?;
    /// let inputs = RasterizeInputs { positions: positions.view(), indices: indices.view(), height: 2, width: 2 };
    /// let image = Rasterize::new(inputs).forward()?;
    /// assert_eq!(image.triangle.to_vec()?, [0, -1, -1, -1]);
    /// assert_eq!(image.bary.to_vec()?[0], Vec2::new(0.25, 0.25));
    ///
    /// let (d_depth, mut d_positions) = (cpu.full(1.0, [1, 2, 2])?, cpu.zeros([3])?);
    /// Rasterize::new(inputs).saved_triangle(image.triangle.view()).backward(
    ///     RasterizeUpstream::default().depth(d_depth.view()),
    ///     RasterizeGrads::default().positions(Grad::set(&mut d_positions)),
    /// )?;
    /// assert_eq!(d_positions.to_vec()?[2].z, 0.5);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Rasterize as "rasterize";
    inputs RasterizeInputs {
        /// Clip-space vertices: `[B, V]`, or `[V]` for one image or with [`ranges`](Rasterize::ranges). Gets a gradient.
        positions: View<'a, Vec4>,
        /// `[T]`.
        indices: View<'a, Triangle>,
        /// The rows `H` of each image.
        height: usize,
        /// The columns `W` of each image.
        width: usize,
    }
    optional {
        /// `[B, 2]`: image `n` draws `ranges[n, 1]` rows of `indices` from row `ranges[n, 0]` on, as far as they exist.
        ranges: View<'a, i32>,
        /// The `triangle` of a layer drawn from the same inputs: only what is strictly farther competes, and its empty
        /// pixels stay empty. Peeling layer after layer this way draws the mesh once for each.
        behind: View<'a, i32>,
        /// The `triangle` that the forward pass gave, for the backward pass. The forward pass ignores it.
        saved_triangle: View<'a, i32>,
    }
    options {
        /// Peels this many layers away first, drawing the mesh once for each. Coincident surfaces are one layer.
        layer: usize = 0,
        /// Computes `bary_da` too, which mip-mapped textures need.
        derivatives: bool = false,
        /// Leaves out back or front faces, in every layer. A sheet with a face on each side needs it, since rounding decides
        /// which of the two is nearer.
        cull: Cull = Cull::None,
    }
    outputs RasterizeOutputs;
    backward RasterizeGrads<'a>, upstream RasterizeUpstream<'a>;
}

outputs!(RasterizeOutputs, RasterizeTargets for Rasterize {
    /// The row of `indices` seen, or -1. Where it is -1, the other outputs are 0.
    triangle: i32,
    /// The perspective-correct weights of corners 0 and 1. Corner 2 has the rest.
    bary: Vec2,
    /// `z/w`, from -1 (near) to 1 (far).
    depth: f32,
    /// `(du/dX, du/dY, dv/dX, dv/dY)` of `bary = (u, v)`, for a step of one column `X` or one row `Y`.
    /// Without [`derivatives`](Rasterize::derivatives) it is empty, `[0, H, W]`, as are its target and its gradient.
    bary_da: Vec4,
});
upstream!(RasterizeUpstream for Rasterize { bary: Vec2, depth: f32, bary_da: Vec4 });
grads!(RasterizeGrads for Rasterize { positions: Vec4 });

impl<'a> Rasterize<'a> {
    /// The shape of the outputs.
    fn shape(&self) -> Result<[usize; 3]> {
        self.shape_for(Self::OP)
    }

    /// The same, with errors in the name of an operator that draws through this one.
    pub(crate) fn shape_for(&self, op: &'static str) -> Result<[usize; 3]> {
        require(op, "layer", self.layer, self.layer <= MAX_LAYER, format_args!("at most {MAX_LAYER}"))?;
        scene::triangle_count(op, self.inputs.indices, scene::MAX_TRIANGLES)?;
        let images = match self.ranges {
            Some(ranges) => axes(op, "ranges", ranges.shape(), ["B", "2"])?[0],
            None => scene::position_axes(op, self.inputs.positions)?.0.unwrap_or(1),
        };
        let shape = [images, self.inputs.height, self.inputs.width];
        scene::frame(op, shape).map(|_| shape)
    }

    fn bary_da_shape(&self, [images, height, width]: [usize; 3]) -> [usize; 3] {
        [if self.derivatives { images } else { 0 }, height, width]
    }

    /// Whether the kernels get a view of `bary_da`. Without `derivatives` they do not, and it must be empty.
    fn uses_bary_da(&self, call: &Call<'_>, argument: &'static str, view: Option<View<'_, Vec4>>) -> Result<bool> {
        if let Some(view) = view.filter(|_| !self.derivatives) {
            let found = view.shape();
            let empty = self.bary_da_shape(self.shape()?);
            require_shape(Self::OP, argument, found, found == empty, format_args!("{empty:?} without `derivatives`"))?;
            call.check(argument, &view.raw, &empty)?;
        }
        Ok(self.derivatives)
    }

    /// A canvas that has no keys yet.
    pub(crate) fn canvas(&self, call: &mut Call<'a>, shape: [usize; 3]) -> Result<Canvas> {
        Ok(Canvas {
            mesh: scene::mesh(call.op(), call, self.inputs.positions, self.inputs.indices, shape[0])?,
            frame: scene::frame(call.op(), shape)?,
            ranges: call.read("ranges", self.ranges, &[shape[0], 2])?,
            keys: Output::ABSENT,
            peeled: Input::ABSENT,
            cull: match self.cull {
                Cull::None => kernels::Cull::None,
                Cull::Back => kernels::Cull::Back,
                Cull::Front => kernels::Cull::Front,
            },
        })
    }

    /// Draws the layer, and gives the kernel that resolves it, with `bary` as its only output so far.
    pub(crate) fn draw(
        &self,
        call: &mut Call<'a>,
        mut canvas: Canvas,
        shape: [usize; 3],
        bary: Output<f32>,
    ) -> Result<Resolve> {
        let behind = call.read("behind", self.behind, &shape)?;
        let on_gpu = self.inputs.positions.device().is_gpu();
        let pixels = canvas.frame.pixels as usize;
        let images = canvas.frame.images as usize;
        let blocks_per_image = (canvas.mesh.triangles as usize).div_ceil(Queue::BLOCK);
        let blocks = if on_gpu { images * blocks_per_image } else { 0 };
        // The meta device only looks for limits, and no round is larger than the first.
        let most_rounds = if call.device().is_meta() { 1 } else { usize::MAX };
        let rounds = blocks.div_ceil(BLOCKS_PER_ROUND).min(most_rounds);
        let capacity = blocks.min(BLOCKS_PER_ROUND) * Queue::BLOCK;
        let mut queue = Queue {
            totals: Output::ABSENT,
            entries: call.scratch(&[capacity, 2])?,
            first_image: 0,
            first_block: 0,
            blocks: 0,
            blocks_per_image: Divisor::new(blocks_per_image),
            max_parts: u32::MAX / (2 * capacity).max(1) as u32,
        };
        let mut bands = Bands::new(canvas, !on_gpu && images < rayon::current_num_threads());
        bands.marks = call.scratch(&bands.mark_shape())?;

        let peels = self.layer > 0 || behind.is_present();
        let totals = call.scratch::<u64>(&[rounds])?;
        // Drawing into `bary` spares the GPU a buffer, and writing the empty pixels twice.
        let in_place = on_gpu && bary.is_present() && !peels;
        canvas.keys = if in_place { Output::new(bary.address(0, 0).cast(), pixels) } else { call.scratch(&[pixels])? };
        let mut spare = if peels { call.scratch(&[pixels])? } else { Output::ABSENT };
        // SAFETY: the buffers were checked or made above with the sizes that the kernels state.
        unsafe {
            if behind.is_present() {
                call.launch(&RecallDepth { canvas, triangles: behind })?;
            }
            call.launch(&MarkBands(bands))?;
            for layer in 0..=self.layer {
                if layer > 0 || behind.is_present() {
                    std::mem::swap(&mut canvas.keys, &mut spare);
                    canvas.peeled = spare.as_input();
                }
                if !on_gpu {
                    bands.canvas = canvas;
                    call.launch(&DrawBands(bands))?;
                    continue;
                }
                call.clear(totals)?;
                call.clear(canvas.keys)?;
                for round in 0..rounds {
                    queue.totals = totals.part(round, 1);
                    let first = round * BLOCKS_PER_ROUND;
                    queue.first_image = (first / blocks_per_image) as u32;
                    queue.first_block = (first % blocks_per_image) as u32;
                    queue.blocks = BLOCKS_PER_ROUND.min(blocks - first);
                    call.launch(&Draw { canvas, queue })?;
                    call.launch(&DrawQueued { canvas, queue })?;
                }
            }
        }
        Ok(Resolve {
            mesh: canvas.mesh,
            frame: canvas.frame,
            keys: canvas.keys,
            triangles: Output::ABSENT,
            bary,
            depth: Output::ABSENT,
            bary_da: Output::ABSENT,
        })
    }

    /// Each pixel's triangle, drawn again.
    pub(crate) fn redraw(&self, call: &mut Call<'a>, canvas: Canvas, shape: [usize; 3]) -> Result<Input<i32>> {
        let kernel = Resolve { triangles: call.scratch(&shape)?, ..self.draw(call, canvas, shape, Output::ABSENT)? };
        // SAFETY: the scratch has an element for each pixel.
        unsafe { call.launch(&kernel)? };
        Ok(kernel.triangles.as_input())
    }

    /// Computes the outputs into new tensors.
    pub fn forward(&self) -> Result<RasterizeOutputs> {
        let device = self.inputs.positions.device();
        let shape = self.shape()?;
        let mut outputs = RasterizeOutputs {
            triangle: device.unwritten(shape)?,
            bary: device.unwritten(shape)?,
            depth: device.unwritten(shape)?,
            bary_da: device.unwritten(self.bary_da_shape(shape))?,
        };
        self.forward_into(outputs.targets())?;
        Ok(outputs)
    }

    /// Computes the outputs asked for into existing views.
    pub fn forward_into(&self, targets: RasterizeTargets<'_>) -> Result<()> {
        let shape = self.shape()?;
        let mut call = Call::new(Self::OP, self.inputs.positions.device());
        let canvas = self.canvas(&mut call, shape)?;
        let bary = call.write("targets.bary", targets.bary, &shape)?;
        let derives = self.uses_bary_da(&call, "targets.bary_da", targets.bary_da.as_ref().map(ViewMut::view))?;
        let kernel = Resolve {
            triangles: call.write("targets.triangle", targets.triangle, &shape)?,
            depth: call.write("targets.depth", targets.depth, &shape)?,
            bary_da: call.write("targets.bary_da", targets.bary_da.filter(|_| derives), &shape)?,
            ..self.draw(&mut call, canvas, shape, bary)?
        };
        // SAFETY: each buffer has an element for each pixel.
        unsafe { call.launch(&kernel)? };
        call.finish()
    }

    /// Turns the gradients of the outputs into that of `positions`.
    pub fn backward(&self, upstream: RasterizeUpstream<'_>, grads: RasterizeGrads<'_>) -> Result<()> {
        let shape = self.shape()?;
        let mut call = Call::new(Self::OP, self.inputs.positions.device());
        let canvas @ Canvas { mesh, frame, .. } = self.canvas(&mut call, shape)?;
        let d_bary = call.read("upstream.bary", upstream.bary, &shape)?;
        let d_depth = call.read("upstream.depth", upstream.depth, &shape)?;
        let derives = self.uses_bary_da(&call, "upstream.bary_da", upstream.bary_da)?;
        let d_bary_da = call.read("upstream.bary_da", upstream.bary_da.filter(|_| derives), &shape)?;
        let mut triangles = call.read("saved_triangle", self.saved_triangle, &shape)?;
        let d_position = call.scattered("grads.positions", grads.positions, &self.inputs.positions.shape())?;
        if !d_position.is_wanted() {
            return call.finish();
        }
        if !triangles.is_present() {
            triangles = self.redraw(&mut call, canvas, shape)?;
        }
        // SAFETY: each image has an element for each pixel, and the gradient has the shape of the positions.
        unsafe {
            call.scatter([d_position], |[d_positions], _| RasterizeBackward {
                mesh,
                frame,
                triangles,
                d_bary,
                d_depth,
                d_bary_da,
                d_positions,
            })?;
        }
        call.finish()
    }
}
