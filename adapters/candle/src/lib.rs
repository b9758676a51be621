//! [gradiance]'s differentiable operators as [candle](candle_core) operations, so that `backward()` goes through them.
//!
//! Each function takes the tensors of the gradiance operator that it names, in the order of its fields. A vector is
//! a last axis, and a matrix is `[.., column, row]`. Floats are `F32` or `BF16`, indices `I32` or `U32`, and masks
//! `U8`; results are `F32`. An operator's [`Options`] are set by a closure: pass `|op| op` for the defaults.
//!
//! ```
//! use candle_core::{Device, Var};
//! let raw = Var::new(&[0.0f32], &Device::Cpu)?;
//! let alpha = gradiance_candle::raw2alpha(&raw, |op| op.thickness(1.0))?;
//! let gradients = alpha.sum_all()?.backward()?;
//! assert!((gradients.get(&raw).unwrap().to_vec1::<f32>()?[0] - 0.25).abs() < 1e-6);
//! # Ok::<(), candle_core::Error>(())
//! ```
//!
//! Inputs are read where they lie. Results are copied once, on their device, into memory that candle owns. With the
//! `cuda` feature, work is queued on candle's own stream and nothing passes through the host.
//!
//! # Limits
//! There are no second derivatives. Compose the prefilter chain from [`cubemap_mip`] and [`specular_cubemap`]. Textures
//! use their built-in mip chain, not supplied levels. `arithmetic` and `optim` are left out, since candle has its own,
//! and so are `SpecularCubemapSums` and the operators without gradients. There is no deterministic mode.
//!
//! Each pass works these out again: a cube filter's plan, a texture's mip chain, the topology and the silhouettes of
//! [`antialias`], and the adjacency of [`laplacian_loss`] and [`laplacian_smooth`].

mod bridge;
#[cfg(feature = "cuda")]
mod cuda;
mod graph;
mod options;
#[macro_use]
mod wrap;

use std::sync::Arc;

use gradiance::Triangle;
use gradiance::cubemap::*;
use gradiance::encoding::*;
use gradiance::mesh::*;
use gradiance::points::*;
use gradiance::raster::*;
use gradiance::sampling::*;
use gradiance::shading::*;
use gradiance::volume::*;
pub use options::Options;

operators! {
    prepare_shading_normal(position, eye, normal, tangent, face_normal) optional(mapped_normal) with(options) -> shading_normal
        = PrepareShadingNormal, PrepareShadingNormalInputs { position, eye, normal, tangent, face_normal },
        PrepareShadingNormalGrads { position, eye, normal, tangent, face_normal, mapped_normal };
    lambert(normal, to_light) -> value = Lambert, LambertInputs { normal, to_light }, LambertGrads { normal, to_light };
    frostbite(normal, to_light, to_eye, roughness) -> value
        = Frostbite, FrostbiteInputs { normal, to_light, to_eye, roughness },
        FrostbiteGrads { normal, to_light, to_eye, roughness };
    fresnel_schlick(f0, f90, cosine) -> value
        = FresnelSchlick, FresnelSchlickInputs { f0, f90, cosine }, FresnelSchlickGrads { f0, f90, cosine };
    ndf_ggx(alpha_sq, cosine) -> value = NdfGgx, NdfGgxInputs { alpha_sq, cosine }, NdfGgxGrads { alpha_sq, cosine };
    lambda_ggx(alpha_sq, cosine) -> value
        = LambdaGgx, LambdaGgxInputs { alpha_sq, cosine }, LambdaGgxGrads { alpha_sq, cosine };
    masking_smith(alpha_sq, cos_light, cos_eye) -> value
        = MaskingSmith, MaskingSmithInputs { alpha_sq, cos_light, cos_eye },
        MaskingSmithGrads { alpha_sq, cos_light, cos_eye };
    pbr_specular(f0, normal, to_eye, to_light, alpha) with(options) -> color
        = PbrSpecular, PbrSpecularInputs { f0, normal, to_eye, to_light, alpha },
        PbrSpecularGrads { f0, normal, to_eye, to_light, alpha };
    pbr_bsdf(albedo, material, position, normal, eye, light) with(options) -> color
        = PbrBsdf, PbrBsdfInputs { albedo, material, position, normal, eye, light },
        PbrBsdfGrads { albedo, material, position, normal, eye, light };
    image_loss(image, target) with(options) -> loss
        = ImageLoss<f32>, ImageLossInputs { image, target }, ImageLossGrads { image, target };
    transform_points(points, matrix) -> transformed
        = TransformPoints, TransformPointsInputs { points, matrix }, TransformPointsGrads { points, matrix };
    transform_vectors(vectors, matrix) -> transformed
        = TransformVectors, TransformVectorsInputs { vectors, matrix }, TransformVectorsGrads { vectors, matrix };
    pose_matrix(rotation, translation) -> matrix
        = PoseMatrix, PoseMatrixInputs { rotation, translation }, PoseMatrixGrads { rotation, translation };
    perspective_divide(positions) -> points
        = PerspectiveDivide, PerspectiveDivideInputs { positions }, PerspectiveDivideGrads { positions };

    cubemap_mip(fine) -> coarse = CubemapMip<f32>, CubemapMipInputs { fine }, CubemapMipGrads { fine };
    diffuse_cubemap(radiance) given(area: TexelArea) -> filtered
        = DiffuseCubemap,
        DiffuseCubemapInputs { radiance, plan: &DiffusePlan::new(radiance.device(), last_size(radiance), area)? },
        DiffuseCubemapGrads { radiance };
    specular_cubemap(radiance) given(lobe: SpecularLobe, area: TexelArea) -> filtered
        = SpecularCubemap,
        SpecularCubemapInputs { radiance, plan: &SpecularPlan::new(radiance.device(), last_size(radiance), lobe, area)? },
        SpecularCubemapGrads { radiance };

    positional_encoding(x) given(frequencies: usize) with(options) -> y
        = PositionalEncoding, PositionalEncodingInputs { x, frequencies }, PositionalEncodingGrads { x };

    rasterize_points(points, radius, offsets) given(height: usize, width: usize) with(options)
        -> [indices, depth, dist_sq] from RasterizePointsUpstream { depth, dist_sq } saving(saved_indices = indices)
        = RasterizePoints, RasterizePointsInputs { points, radius, offsets, height, width },
        RasterizePointsGrads { points };
    disc_alphas(indices, dist_sq, radius) -> alphas
        = DiscAlphas, DiscAlphasInputs { indices, dist_sq, radius }, DiscAlphasGrads { dist_sq, radius };
    weighted_sum(features, alphas, indices) -> image
        = WeightedSum<f32>, CompositeInputs { features, alphas, indices }, CompositeGrads { features, alphas };
    norm_weighted_sum(features, alphas, indices) -> image
        = NormWeightedSum<f32>, CompositeInputs { features, alphas, indices }, CompositeGrads { features, alphas };
    alpha_composite(features, alphas, indices) -> image
        = AlphaComposite<f32>, CompositeInputs { features, alphas, indices }, CompositeGrads { features, alphas };

    infer_ray_start_dir(origins, directions, t_start) -> [starts, units] from InferRayStartDirUpstream { starts, units }
        = InferRayStartDir, InferRayStartDirInputs { origins, directions, t_start },
        InferRayStartDirGrads { origins, directions };
    sample_pts_on_rays(origins, directions) given(bounds: Aabb, spacing: f32) with(options)
        -> [points, outside, ray_index, step_index, counts, t_start, t_end] from { points }
        saving(saved_ray_index = ray_index)
        = SamplePtsOnRays, SamplePtsOnRaysInputs { origins, directions, bounds, spacing },
        SamplePtsOnRaysGrads { origins, directions };
    sample_ndc_pts_on_rays(origins, directions) given(bounds: Aabb, samples: usize) -> [points, outside] from { points }
        = SampleNdcPtsOnRays, SampleNdcPtsOnRaysInputs { origins, directions, bounds, samples },
        SampleNdcPtsOnRaysGrads { origins, directions };
    sample_bg_pts_on_rays(origins, directions, t_end) given(inner: f32, samples: usize) -> points
        = SampleBgPtsOnRays, SampleBgPtsOnRaysInputs { origins, directions, t_end, inner, samples },
        SampleBgPtsOnRaysGrads { origins, directions };
    grid_sample(grid, points) given(bounds: Aabb) -> values
        = GridSample<f32>, GridSampleInputs { grid, points, bounds }, GridSampleGrads { grid, points };
    resample_grid(grid) given(size: [usize; 3]) -> values
        = ResampleGrid<f32>, ResampleGridInputs { grid, size }, ResampleGridGrads { grid };
    raw2alpha(raw) with(options) -> alpha = Raw2Alpha, Raw2AlphaInputs { raw }, Raw2AlphaGrads { raw };
    raw2alpha_nonuni(raw, thickness) with(options) -> alpha
        = Raw2AlphaNonuni, Raw2AlphaNonuniInputs { raw, thickness }, Raw2AlphaNonuniGrads { raw, thickness };
    alpha2weight(alpha, ray_index) given(rays: usize) with(options)
        -> [weights, transmittance, final_transmittance, used] from Alpha2WeightUpstream { weights, final_transmittance }
        = Alpha2Weight, Alpha2WeightInputs { alpha, ray_index, rays }, Alpha2WeightGrads { alpha };
    accumulate_along_rays(weights, ray_index) optional(values) given(rays: usize) -> sums
        = AccumulateAlongRays, AccumulateAlongRaysInputs { weights, ray_index, rays },
        AccumulateAlongRaysGrads { weights, values };
    render_rays(origins, directions, density, color) optional(occupancy) given(bounds: Aabb, spacing: f32) with(options)
        -> [color, depth, final_transmittance] from RenderRaysUpstream { color, depth, final_transmittance }
        = RenderRays, RenderRaysInputs { origins, directions, density, color, bounds, spacing },
        RenderRaysGrads { density, color };

    rasterize(positions, indices) optional(ranges, behind) given(height: usize, width: usize) with(options)
        -> [triangle, bary, depth, bary_da] from RasterizeUpstream { bary, depth, bary_da }
        saving(saved_triangle = triangle)
        = Rasterize, RasterizeInputs { positions, indices, height, width }, RasterizeGrads { positions };
    antialias(color, triangle, depth, positions, indices) with(options) -> image
        = Antialias<f32>, AntialiasInputs { color, triangle, depth, positions, indices },
        AntialiasGrads { color, positions };
    interpolate(attributes, indices, triangle, bary) optional(bary_da) with(options)
        -> [value, value_da] from InterpolateUpstream { value, value_da }
        = Interpolate<f32>, InterpolateInputs { attributes, indices, triangle, bary },
        InterpolateGrads { attributes, bary, bary_da };
    texture(texture, uv) optional(uv_da, bias) with(options) -> value
        = Texture<f32>, TextureInputs { texture, uv }, TextureGrads { texture, uv, uv_da, bias };
    cube_texture(texture, direction) optional(direction_da, bias) with(options) -> value
        = CubeTexture<f32>, CubeTextureInputs { texture, direction },
        CubeTextureGrads { texture, direction, direction_da, bias };

    face_normals(positions, indices) -> normals
        = FaceNormals, FaceNormalsInputs { positions, indices }, FaceNormalsGrads { positions };
    vertex_normals(positions, indices) -> normals
        = VertexNormals, VertexNormalsInputs { positions, indices }, VertexNormalsGrads { positions };
    vertex_tangents(positions, normals, indices, uvs, uv_indices) -> tangents
        = VertexTangents, VertexTangentsInputs { positions, normals, indices, uvs, uv_indices },
        VertexTangentsGrads { positions, normals, uvs };
    laplacian_loss(positions) given(triangles: Arc<[Triangle]>) -> loss
        = LaplacianLoss,
        LaplacianLossInputs { positions, adjacency: &Adjacency::new(positions.device(), &triangles, last_size(positions))? },
        LaplacianLossGrads { positions };
    laplacian_smooth(values) given(triangles: Arc<[Triangle]>) with(options) -> smoothed
        = LaplacianSmooth,
        LaplacianSmoothInputs { values, adjacency: &Adjacency::new(values.device(), &triangles, last_size(values))? },
        LaplacianSmoothGrads { values };
    blend_background(color, triangle, background) -> image
        = BlendBackground, BlendBackgroundInputs { color, triangle, background }, BlendBackgroundGrads { color, background };
    split_sum(albedo, material, position, normal, eye, diffuse, brdf_table) list(specular) -> color
        = SplitSum, SplitSumInputs { albedo, material, position, normal, eye, specular: &specular, diffuse, brdf_table },
        SplitSumGrads { albedo, material, position, normal, eye, diffuse };
}

/// The side of a cube map, or the number of vertices. The operator checks the rest of the shape.
fn last_size(view: gradiance::View<'_, gradiance::Vec3>) -> usize {
    view.shape().last().copied().unwrap_or(0)
}
