use gradiance_kernels::buffer::Output;
use gradiance_kernels::raster::Canvas;
use gradiance_kernels::sampling::{
    self as kernels, ANY, Channels, LookupAdjoint, PerPixel, Pixels, Planar, TRILINEAR, Textured, TexturedBackward,
    UvMesh,
};

use super::rows;
use super::sampler::{Coarser, Sampler};
use super::{Boundary, Filter, Levels};
use crate::call::Call;
use crate::error::limit;
use crate::raster::{Cull, Rasterize, RasterizeInputs};
use crate::{Error, Float, Grad, Result, Triangle, Vec2, Vec4, View, ViewMut};

operator! {
    /// Draws a textured mesh: [`Rasterize`], [`Interpolate`](super::Interpolate) and [`Texture`](super::Texture) in one.
    ///
    /// ```text
    /// color = texture(uv, ∂uv/∂X, ∂uv/∂Y)          uv = Σ baryₖ uvs[uv_indices[triangle, k]]
    /// ```
    ///
    /// No barycentric, coordinate or derivative goes to memory. With the same options, the results are those of the three calls, except that
    /// **an empty pixel is 0**, as is one whose `uv_indices` are out of range. `triangle` and `depth` are what
    /// [`Antialias`](crate::raster::Antialias) and [`AntialiasEdges`](crate::raster::AntialiasEdges) take next. For depth
    /// peeling, ranges or a bias of the level, use the separate calls.
    ///
    /// # Gradients
    /// `color` passes its exact derivatives to `texture`, `uvs` and `positions`, and `depth` to `positions`. Coverage is
    /// held fixed. Give [`saved_triangle`](Self::saved_triangle) to spare the backward pass drawing the mesh again.
    ///
    /// # Errors
    /// Those of the three calls, and [`Error::Limit`] for 2³¹ positions or more, counted over all images.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::sampling::*;
    /// let cpu = Device::cpu();
    /// let positions = cpu.upload(&[[1.0, -1.0, 0.0, 1.0], [-1.0, 1.0, 0.0, 1.0], [-1.0, -1.0, 0.0, 1.0]], [3])?;
    /// let (uvs, indices) = (cpu.upload(&[Vec2::X, Vec2::Y, Vec2::ZERO], [3])?, cpu.upload(&[[0, 1, 2]], [1])?);
    /// let texture = cpu.upload(&[Vec3::X, Vec3::Y, Vec3::Z, Vec3::ONE], [2, 2])?;
    /// let op = RenderTextured::new(RenderTexturedInputs {
    ///     positions: positions.view(),
    ///     indices: indices.view(),
    ///     uvs: uvs.view(),
    ///     uv_indices: indices.view(),
    ///     texture: texture.view(),
    ///     height: 2,
    ///     width: 2,
    /// });
    /// assert_eq!(op.forward()?.color.to_vec()?, [Vec3::X, Vec3::ZERO, Vec3::ZERO, Vec3::ZERO]);
    ///
    /// let (d_color, mut d_texture) = (cpu.full(Vec3::ONE, [1, 2, 2])?, texture.zeros_like()?);
    /// let upstream = RenderTexturedUpstream::default().color(d_color.view());
    /// op.backward(upstream, RenderTexturedGrads::default().texture(Grad::set(&mut d_texture)))?;
    /// assert_eq!(d_texture.to_vec()?, [Vec3::ONE, Vec3::ZERO, Vec3::ZERO, Vec3::ZERO]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct RenderTextured<T> as "render_textured";
    inputs RenderTexturedInputs {
        /// Clip-space vertices: `[B, V]`, or `[V]` for one image. Gets a gradient.
        positions: View<'a, Vec4>,
        /// `[T]`.
        indices: View<'a, Triangle>,
        /// Texture coordinates: `[B, U]`, or `[1, U]` or `[U]` if all images share them. Gets a gradient.
        uvs: View<'a, Vec2>,
        /// `[T]`: each triangle's corners among `uvs`.
        uv_indices: View<'a, Triangle>,
        /// Level 0: `[B, height, width, C]`, or `[1, height, width, C]` or `[height, width, C]` if all images share it.
        /// Gets a gradient.
        ///
        /// Vectors leave out the last axis, but **`f32` needs it even if `C` is 1**: see [channels](super#channels).
        texture: View<'a, T>,
        /// The rows `H` of each image.
        height: usize,
        /// The columns `W` of each image.
        width: usize,
    }
    optional {
        /// The `triangle` that the forward pass gave, for the backward pass. The forward pass ignores it.
        saved_triangle: View<'a, i32>,
    }
    options {
        /// How texels are weighed. Unlike [`Texture`](super::Texture)'s, the default uses the mip levels.
        filter: Filter = Filter::LinearMipmapLinear,
        /// What lies outside the texture.
        boundary: Boundary = Boundary::Wrap,
        /// Where the mip filters get their levels.
        levels: Levels<'a, T> = Levels::Full,
        /// Leaves out back or front faces.
        cull: Cull = Cull::None,
    }
    outputs RenderTexturedOutputs<T>;
    backward RenderTexturedGrads<'a, T>, upstream RenderTexturedUpstream<'a, T>;
}

outputs!(RenderTexturedOutputs<T>, RenderTexturedTargets for RenderTextured {
    /// `[B, H, W, C]`, or `[B, H, W]` of vectors.
    color: T,
    /// `[B, H, W]`: the row of `indices` seen, or -1. Where it is -1, the other outputs are 0.
    triangle: i32,
    /// `[B, H, W]`: `z/w`, from -1 (near) to 1 (far).
    depth: f32,
});
upstream!(RenderTexturedUpstream<T> for RenderTextured { color: T, depth: f32 });
optional_fields!(
    "The gradients wanted from [`RenderTextured::backward`]; none by default.",
    RenderTexturedGrads<T> of AnyGrad {
        "Asks for the gradient of `positions`.", positions: Grad<'a, Vec4>,
        "Asks for the gradient of `uvs`.", uvs: Grad<'a, Vec2>,
        "Asks for the gradient of `texture`.", texture: Grad<'a, T>,
    }
    per_level {
        "Asks for the gradient of one of [`Levels::Supplied`], the first of which is level 1.",
        level(grad): Grad<'a, T>,
        for levels from 1
    }
);

const OP: &str = RenderTextured::<f32>::OP;

/// The checked arguments, without their element type.
struct Scene<'a> {
    rasterize: Rasterize<'a>,
    positions: View<'a, Vec4>,
    uvs: View<'a, Vec2>,
    uv_indices: View<'a, Triangle>,
    sampler: Sampler<'a, Planar>,
    image: [usize; 3],
    color: [usize; 4],
    pixels: Pixels,
}

impl<'a, T: Float> RenderTextured<'a, T> {
    fn scene(&self) -> Result<Scene<'a>> {
        let RenderTexturedInputs { positions, indices, uvs, uv_indices, texture, height, width } = self.inputs;
        let rasterize = Rasterize::new(RasterizeInputs { positions, indices, height, width }).cull(self.cull);
        let image @ [images, ..] = rasterize.shape_for(OP)?;
        if !matches!(uvs.shape()[..], [_] | [1, _]) && !matches!(uvs.shape()[..], [sets, _] if sets == images) {
            let expected = format_args!("[U], [1, U] or [B, U] with B = {images} (taken from `positions`)");
            return Err(Error::shape(OP, "uvs", &uvs.shape(), expected));
        }
        for (what, shape) in [("the number of positions", positions.shape()), ("the number of uvs", uvs.shape())] {
            limit(OP, what, shape.iter().map(|&size| size.max(1) as u128).product(), i32::MAX as usize)?;
        }
        let texels = (texture.open_channels()?, Coarser::new(self.levels)?);
        let sampler = Sampler::new(OP, texels, (images, "positions"), (self.filter.for_kernel(true), self.boundary))?;
        let (color, pixels) = ([images, height, width, sampler.channels()], rows::pixels(OP, image)?);
        Ok(Scene { rasterize, positions, uvs, uv_indices, sampler, image, color, pixels })
    }

    /// Draws into new tensors.
    pub fn forward(&self) -> Result<RenderTexturedOutputs<T>> {
        let (Scene { image, color, .. }, device) = (self.scene()?, self.inputs.positions.device());
        let color = device.unwritten::<f32>(color)?.close_channels()?;
        let mut outputs =
            RenderTexturedOutputs { color, triangle: device.unwritten(image)?, depth: device.unwritten(image)? };
        self.forward_into(outputs.targets())?;
        Ok(outputs)
    }

    /// Draws into existing views.
    pub fn forward_into(&self, targets: RenderTexturedTargets<'_, T>) -> Result<()> {
        let color = targets.color.map(ViewMut::open_channels).transpose()?;
        self.scene()?.draw(RenderTexturedTargets { color, triangle: targets.triangle, depth: targets.depth })
    }

    /// Turns the gradients of the outputs into those asked for.
    pub fn backward(&self, upstream: RenderTexturedUpstream<'_, T>, grads: RenderTexturedGrads<'_, T>) -> Result<()> {
        let RenderTexturedGrads { positions, uvs, texture, level } = grads;
        let supplied = if let Levels::Supplied(levels) = self.levels { levels.len() } else { 0 };
        let open = |grad: Option<_>| grad.map(Grad::open_channels).transpose();
        let levels =
            level.into_list(OP, "grads.level", 1..supplied + 1)?.into_iter().map(open).collect::<Result<_>>()?;
        let color = upstream.color.map(View::open_channels).transpose()?;
        let upstream = RenderTexturedUpstream { color, depth: upstream.depth };
        self.scene()?.backward(self.saved_triangle, upstream, (positions, uvs), (open(texture)?, levels))
    }
}

/// Evaluates `$launch!(W, CASE)` for the kernel of a lookup.
macro_rules! with_kernel {
    ($lookup:expr, $launch:ident) => {
        match ($lookup.channels.width(), $lookup.case()) {
            (3, TRILINEAR) => $launch!(3, TRILINEAR),
            (4, TRILINEAR) => $launch!(4, TRILINEAR),
            _ => with_chunk_width!($lookup.channels, [1, 3], $launch!(W, ANY)),
        }
    };
}

impl<'a> Scene<'a> {
    fn read(&self, call: &mut Call<'a>) -> Result<(Canvas, UvMesh)> {
        let canvas @ Canvas { mesh, frame, .. } = self.rasterize.canvas(call, self.image)?;
        let shape = self.uvs.shape();
        let uv_count = shape[shape.len() - 1] as u32;
        let surface = UvMesh {
            mesh,
            frame,
            uvs: call.read("uvs", self.uvs, &shape)?,
            uv_indices: call.read("uv_indices", self.uv_indices, &[mesh.triangles as usize])?,
            uv_count,
            uv_stride: if matches!(shape[..], [_] | [1, _]) { 0 } else { uv_count },
        };
        Ok((canvas, surface))
    }

    fn lookup(&self, call: &mut Call<'a>, reads_texels: bool) -> Result<kernels::Lookup<Planar>> {
        Ok(kernels::Lookup { has_derivatives: self.sampler.has_levels(), ..self.sampler.bind(call, reads_texels)? })
    }

    fn draw(&self, targets: RenderTexturedTargets<'_, f32>) -> Result<()> {
        let mut call = Call::new(OP, self.positions.device());
        let color = call.write("targets.color", targets.color, &self.color)?;
        let triangles = call.write("targets.triangle", targets.triangle, &self.image)?;
        let depth = call.write("targets.depth", targets.depth, &self.image)?;
        let (canvas, surface) = self.read(&mut call)?;
        let lookup = self.lookup(&mut call, true)?;
        let keys = self.rasterize.draw(&mut call, canvas, self.image, Output::ABSENT)?.keys.as_input();
        macro_rules! launch {
            ($width:expr, $case:expr) => {{
                let body = Textured::<$width, $case> { surface, keys, lookup, color, triangles, depth };
                call.launch(&PerPixel { pixels: self.pixels, body })?
            }};
        }
        // SAFETY: every buffer was checked against the sizes that the surface and the lookup hold.
        unsafe { with_kernel!(lookup, launch) };
        call.finish()
    }

    fn backward(
        &self,
        saved_triangle: Option<View<'_, i32>>,
        upstream: RenderTexturedUpstream<'_, f32>,
        (positions, uvs): (Option<Grad<'_, Vec4>>, Option<Grad<'_, Vec2>>),
        (texture, levels): (Option<Grad<'_, f32>>, Vec<Option<Grad<'_, f32>>>),
    ) -> Result<()> {
        let mut call = Call::new(OP, self.positions.device());
        let (canvas, surface) = self.read(&mut call)?;
        let d_value = call.read("upstream.color", upstream.color, &self.color)?;
        let d_depth = call.read("upstream.depth", upstream.depth, &self.image)?;
        let saved = call.read("saved_triangle", saved_triangle, &self.image)?;
        let d_positions = call.scattered("grads.positions", positions, &self.positions.shape())?;
        let d_uvs = call.scattered("grads.uvs", uvs, &self.uvs.shape())?;
        let sums = self.sampler.sums(&mut call, texture, levels)?;
        let mut lookup = self.lookup(&mut call, d_positions.is_wanted() || d_uvs.is_wanted())?;
        if !d_value.is_present() {
            lookup.channels = Channels { count: 0, chunks: 0 };
        }
        let triangles =
            if saved.is_present() { saved } else { self.rasterize.redraw(&mut call, canvas, self.image)? };
        macro_rules! scatter {
            ($width:expr, $case:expr) => {
                call.scatter([sums.d_texels, d_positions, d_uvs], |[d_texels, d_positions, d_uvs], _| {
                    let adjoint = LookupAdjoint { lookup, d_value, d_texels };
                    let body =
                        TexturedBackward::<$width, $case> { surface, triangles, adjoint, d_depth, d_positions, d_uvs };
                    PerPixel { pixels: self.pixels, body }
                })?
            };
        }
        // SAFETY: as in the forward pass, and the gradients have the shapes of their inputs.
        unsafe {
            with_kernel!(lookup, scatter);
            self.sampler.hand_out(&call, sums)?;
        }
        call.finish()
    }
}
