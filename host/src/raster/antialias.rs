use gradiance_kernels::buffer::{Input, Output, Sink, Write};
use gradiance_kernels::raster::{
    Blend, BlendBackward, FindPairs, ForEachPair, MAX_TOPOLOGY_TRIANGLES, PassThrough, Rendering,
};

use super::scene;
use super::topology::{Topology, find_wings};
use crate::call::{Call, axes, require_shape};
use crate::error::require;
use crate::{Float, Grad, Result, Shape, Tensor, Triangle, Vec4, View, ViewMut};

/// The pairs of pixels that [`Antialias::forward_saving`] blended, which spare the backward pass its search.
///
/// It reserves 8 bytes for each pixel, since their number is known only to the device.
#[derive(Debug)]
pub struct Silhouettes {
    pairs: Tensor<i32>,
    shape: [usize; 3],
}

prepared!(Silhouettes from Antialias::<f32>::OP);

operator! {
    /// Blends neighbouring pixels across silhouette edges, which gives visibility a gradient.
    ///
    /// Choose it to reproduce nvdiffrast's results. To fit a shape, choose [`AntialiasEdges`](super::AntialiasEdges): this
    /// rule finds an edge only if the triangle in the pixel owns it, so the outline of a sphere of 5000 triangles at 256²
    /// gets about a sixth of its true gradient, and that of a finer one next to none.
    ///
    /// Of two neighbours with different triangles, let `f` be the nearer and `g` the other. If the line between their
    /// centres leaves `f`'s triangle through a silhouette edge at a distance `u`, and that edge is within 45° of being
    /// square to the line, then
    ///
    /// ```text
    /// image[if u ≤ ½ { f } else { g }] += (u − ½) (color[f] − color[g])
    /// ```
    ///
    /// starting from `image = color`. An edge is a silhouette unless exactly one other triangle shares it and carries
    /// the surface on past it on screen. Nothing is clamped, so features about a pixel wide can leave the range of
    /// `color`, which they never do in `AntialiasEdges`. A pixel's terms are summed in no fixed order, unless the device is
    /// [deterministic](crate::Device::set_deterministic).
    ///
    /// # Gradients
    /// That of `color` is exact. The `x`, `y` and `w` of an edge's ends get that of `u` for an edge lengthened by a
    /// thousandth of a pixel, which bounds it for very short edges, and none if `u` is 0 or 1. Shared `positions` get
    /// the sum over the images.
    ///
    /// # Speed
    /// Build the [`topology`](Self::topology) once, and pass [`saved_silhouettes`](Self::saved_silhouettes)
    /// what [`forward_saving`](Self::forward_saving) returns. Without them each pass works both out again.
    ///
    /// # Limits
    /// Lines where triangles pass through each other, and cuts by the near and far planes, are not blended. An edge is
    /// found only if its triangle covers a centre next to it, so render meshes much finer than the pixels larger.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) if shapes do not agree, [`Error::Device`](crate::Error::Device) if devices
    /// differ, [`Error::Argument`](crate::Error::Argument) for a topology of another number of vertices or a boost that
    /// is not finite, and [`Error::Limit`](crate::Error::Limit) past the [family's limits](super).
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
    /// let topology = Topology::new(indices, 3)?;
    ///
    /// let seen = Rasterize::new(RasterizeInputs { positions, indices, height: 1, width: 2 }).forward()?;
    /// let (triangle, depth) = (seen.triangle.view(), seen.depth.view());
    /// let op = Antialias::new(AntialiasInputs { color, triangle, depth, positions, indices }).topology(&topology);
    /// let (image, silhouettes) = op.forward_saving()?;
    /// assert_eq!(image.to_vec()?, [1.0, 0.25]);
    ///
    /// let (d_image, mut d_positions) = (cpu.full(1.0, [1, 1, 2, 1])?, cpu.zeros([3])?);
    /// let wanted = AntialiasGrads::default().positions(Grad::set(&mut d_positions));
    /// op.saved_silhouettes(&silhouettes).backward(d_image.view(), wanted)?;
    /// assert!((d_positions.to_vec()?[0].x - 0.5).abs() < 1e-3);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Antialias<T> as "antialias";
    inputs AntialiasInputs {
        /// The shaded image, with its background: `[B, H, W]` of vectors, or `[B, H, W, C]` of `f32` even if `C` is 1. See
        /// [channels](crate::sampling#channels). Gets a gradient.
        color: View<'a, T>,
        /// `[B, H, W]`, as [`Rasterize`](super::Rasterize) gave it. A value that names no triangle is an empty pixel.
        triangle: View<'a, i32>,
        /// `[B, H, W]`, as [`Rasterize`](super::Rasterize) gave it.
        depth: View<'a, f32>,
        /// The clip-space vertices that were drawn: `[B, V]`, or `[V]` or `[1, V]` if shared. Gets a gradient.
        positions: View<'a, Vec4>,
        /// `[T]`.
        indices: View<'a, Triangle>,
    }
    references {
        /// The topology of `indices`.
        topology: &'a Topology,
        /// What the forward pass found for the same inputs, for the backward pass. The forward pass ignores it.
        saved_silhouettes: &'a Silhouettes,
    }
    options {
        /// Multiplies the gradient of `positions`, and nothing else.
        position_gradient_boost: f32 = 1.0,
    }
    output image: T;
    saves silhouettes;
    backward AntialiasGrads<'a, T>, from [image];
}

grads!(AntialiasGrads<T> for Antialias { color: T, positions: Vec4 });

/// Room for the number of pairs, and for two for each pixel.
pub(super) fn pair_list_len(shape: [usize; 3]) -> usize {
    1 + 2 * shape.iter().product::<usize>()
}

/// Lists the pairs while it copies.
///
/// # Safety
/// The buffers must come from `call`, all for the rendering's frame.
unsafe fn find_pairs(
    call: &Call<'_>,
    rendering: Rendering,
    copy: PassThrough,
    pairs: Output<i32>,
) -> Result<Input<i32>> {
    // SAFETY: the caller's contract.
    unsafe {
        call.clear(pairs.part(0, 1))?;
        call.launch(&FindPairs { rendering, copy, pairs })?;
    }
    Ok(pairs.as_input())
}

impl<'a, T: Float> AntialiasInputs<'a, T> {
    pub(super) fn open_channels(self) -> Result<AntialiasInputs<'a, f32>> {
        let Self { color, triangle, depth, positions, indices } = self;
        Ok(AntialiasInputs { color: color.open_channels()?, triangle, depth, positions, indices })
    }
}

impl AntialiasInputs<'_, f32> {
    /// The shape of the pixels, and the number of channels.
    pub(super) fn shape(&self, op: &'static str) -> Result<([usize; 3], usize)> {
        let [images, height, width, channels] = axes(op, "color", self.color.shape(), ["B", "H", "W", "C"])?;
        scene::triangle_count(op, self.indices, MAX_TOPOLOGY_TRIANGLES)?;
        scene::frame(op, [images, height, width]).map(|_| ([images, height, width], channels))
    }
}

impl<'a, T: Float> Antialias<'a, T> {
    fn open_channels(&self) -> Result<Antialias<'a, f32>> {
        let Self { inputs, topology, saved_silhouettes, position_gradient_boost } = *self;
        Ok(Antialias { inputs: inputs.open_channels()?, topology, saved_silhouettes, position_gradient_boost })
    }

    /// Computes `image`, shaped like `color`, into a new tensor.
    pub fn forward(&self) -> Result<Tensor<T>> {
        self.open_channels()?.shape()?;
        self.inputs.color.device().produce(self.inputs.color.shape(), |image| self.forward_into(image))
    }

    /// Computes `image` into an existing view.
    pub fn forward_into(&self, image: ViewMut<'_, T>) -> Result<()> {
        self.open_channels()?.blend(image.open_channels()?, None)
    }

    /// Like [`forward`](Self::forward), at the same cost, and keeps what makes the backward pass little more than a copy.
    pub fn forward_saving(&self) -> Result<(Tensor<T>, Silhouettes)> {
        let (image, silhouettes) = self.open_channels()?.blend_saving()?;
        Ok((image.close_channels()?, silhouettes))
    }

    /// Turns `upstream`, the gradient of `image`, into those asked for.
    pub fn backward(&self, upstream: View<'_, T>, grads: AntialiasGrads<'_, T>) -> Result<()> {
        let color = grads.color.map(Grad::open_channels).transpose()?;
        self.open_channels()?
            .blend_backward(upstream.open_channels()?, AntialiasGrads { color, positions: grads.positions })
    }
}

impl<'a> Antialias<'a, f32> {
    /// The shape of the pixels, and the number of channels.
    fn shape(&self) -> Result<([usize; 3], usize)> {
        let boost = self.position_gradient_boost;
        require(Self::OP, "position_gradient_boost", boost, boost.is_finite(), "a finite number")?;
        self.inputs.shape(Self::OP)
    }

    fn rendering(&self, call: &mut Call<'a>, shape: [usize; 3]) -> Result<Rendering> {
        let AntialiasInputs { triangle, depth, positions, indices, .. } = self.inputs;
        let triangles = call.read("triangle", triangle, &shape)?;
        let depths = call.read("depth", depth, &shape)?;
        let mesh = scene::mesh(Self::OP, call, positions, indices, shape[0])?;
        let wings = if let Some(topology) = self.topology {
            scene::require_vertices(Self::OP, "topology", topology.vertices(), positions)?;
            call.read("topology", topology.wings(), &indices.shape())?
        } else {
            let wings = call.scratch(&[mesh.triangles as usize, 3])?;
            // SAFETY: both come from this call, with these sizes, and `shape` has limited the triangles.
            unsafe { find_wings(call, mesh, wings)? };
            wings.as_input()
        };
        Ok(Rendering { mesh, frame: scene::frame(Self::OP, shape)?, wings, triangles, depths })
    }

    fn blend(&self, image: ViewMut<'_, f32>, pairs: Option<ViewMut<'_, i32>>) -> Result<()> {
        let color = self.inputs.color;
        let (shape, channels) = self.shape()?;
        let mut call = Call::new(Self::OP, color.device());
        let colors = call.read("color", color, &color.shape())?;
        let image = call.write("image", image, &color.shape())?;
        let rendering = self.rendering(&mut call, shape)?;
        let pairs = match pairs {
            Some(pairs) => call.write("silhouettes", pairs, &[pair_list_len(shape)])?,
            None => call.scratch(&[pair_list_len(shape)])?,
        };
        let copy = PassThrough { source: colors, target: Sink::set(image), pixels: shape.iter().product(), channels };
        let image = call.scattered_into(Sink { target: image, write: Write::Add })?;
        // SAFETY: all buffers were checked against, or made for, the shape of `color`.
        unsafe {
            let pairs = find_pairs(&call, rendering, copy, pairs)?;
            call.scatter([image], |[image], _| ForEachPair {
                pairs,
                pixels: rendering.frame.pixels,
                pass: Blend { rendering, colors, channels, image },
            })?;
        }
        call.finish()
    }

    fn blend_saving(&self) -> Result<(Tensor<f32>, Silhouettes)> {
        let device = self.inputs.color.device();
        let shape = self.shape()?.0;
        // Only the part of the list that has been written is ever read.
        let mut pairs = device.unwritten([pair_list_len(shape)])?;
        let image = device.produce(self.inputs.color.shape(), |image| self.blend(image, Some(pairs.view_mut())))?;
        Ok((image, Silhouettes { pairs, shape }))
    }

    fn blend_backward(&self, upstream: View<'_, f32>, grads: AntialiasGrads<'_, f32>) -> Result<()> {
        let color = self.inputs.color;
        let (shape, channels) = self.shape()?;
        let mut call = Call::new(Self::OP, color.device());
        let colors = call.read("color", color, &color.shape())?;
        let d_image = call.read("upstream", upstream, &color.shape())?;
        let d_color = call.sink("grads.color", grads.color, &color.shape())?;
        let d_position = call.scattered("grads.positions", grads.positions, &self.inputs.positions.shape())?;
        let rendering = self.rendering(&mut call, shape)?;
        let copy = PassThrough { source: d_image, target: d_color, pixels: shape.iter().product(), channels };
        let d_color = call.scattered_into(Sink { write: Write::Add, ..d_color })?;
        // SAFETY: all buffers were checked against, or made for, the shapes of `color` and `positions`.
        unsafe {
            let pairs = if let Some(saved) = self.saved_silhouettes {
                let found = Shape::new(Self::OP, &saved.shape)?;
                let expected = format_args!("{shape:?}");
                require_shape(Self::OP, "saved_silhouettes", found, saved.shape == shape, expected)?;
                let pairs = call.read("saved_silhouettes", saved.pairs.view(), &[pair_list_len(shape)])?;
                if d_color.is_wanted() {
                    call.launch(&copy)?;
                }
                pairs
            } else {
                let pairs = call.scratch(&[pair_list_len(shape)])?;
                find_pairs(&call, rendering, copy, pairs)?
            };
            let position_boost = self.position_gradient_boost;
            call.scatter([d_color, d_position], |[d_colors, d_positions], _| ForEachPair {
                pairs,
                pixels: rendering.frame.pixels,
                pass: BlendBackward { rendering, colors, d_image, channels, d_colors, d_positions, position_boost },
            })?;
        }
        call.finish()
    }
}
