//! What a caller's closure may do with an operator.

use gradiance::Vec3;
use gradiance::encoding::*;
use gradiance::mesh::*;
use gradiance::points::*;
use gradiance::raster::*;
use gradiance::sampling::*;
use gradiance::shading::*;
use gradiance::volume::*;

/// An operator of which only the options can be set.
///
/// Its passes are out of reach: their tensors could outlive candle's CUDA stream, or leave that stream's thread.
///
/// ```compile_fail,E0599
/// # let raw = candle_core::Tensor::new(&[0.0f32], &candle_core::Device::Cpu).unwrap();
/// gradiance_candle::raw2alpha(&raw, |op| {
///     std::mem::forget(op.forward());
///     op
/// });
/// ```
#[derive(Debug)]
#[must_use]
pub struct Options<Operator>(Operator);

impl<Operator> Options<Operator> {
    pub(crate) fn apply(set: impl Fn(Self) -> Self, operator: Operator) -> Operator {
        set(Self(operator)).0
    }
}

macro_rules! options {
    ($($operator:ident $(<$element:ty>)? { $($option:ident: $type:ty),* })*) => {$(
        impl<'a> Options<$operator<'a $(, $element)?>> {
            $(
                #[doc = concat!("Sets [`", stringify!($operator), "::", stringify!($option), "`].")]
                pub fn $option(self, $option: $type) -> Self {
                    Self(self.0.$option($option))
                }
            )*
        }
    )*};
}

options! {
    PrepareShadingNormal { two_sided: bool, convention: NormalMapConvention }
    PbrSpecular { roughness_floor: f32 }
    PbrBsdf { roughness_floor: f32, diffuse: Diffuse }
    ImageLoss<f32> { metric: Metric, tonemap: Tonemap }
    PositionalEncoding { axis: isize, include_input: bool }
    RasterizePoints { points_per_pixel: usize }
    SamplePtsOnRays { near: f32, far: f32 }
    Raw2Alpha { bias: f32, thickness: f32 }
    Raw2AlphaNonuni { bias: f32 }
    Alpha2Weight { stop: f32 }
    RenderRays { near: f32, far: f32, bias: f32, thickness: f32, stop: f32, cull: f32, background: Vec3 }
    Rasterize { layer: usize, derivatives: bool }
    Antialias<f32> { position_gradient_boost: f32 }
    Interpolate<f32> { derivatives: &'a [usize] }
    Texture<f32> { filter: Filter, boundary: Boundary, levels: Levels<'a, f32> }
    CubeTexture<f32> { filter: Filter, levels: Levels<'a, f32> }
    LaplacianSmooth { strength: f32, iterations: usize }
}
