//! Deferred rendering on the tape: what each pixel sees, then the picture of it.

use std::sync::Arc;

use gradiance::autodiff::{Var, Vars};
use gradiance::camera::{Camera, Convention, Pinhole};
use gradiance::cubemap::{PrefilterChain, PrefilterChainOutputs, PrefilterPlan, TexelArea};
use gradiance::mesh::{BlendBackground, FaceNormals, SplitSum, VertexNormals, brdf_table};
use gradiance::raster::{AntialiasEdges, Rasterize, RasterizeOutputs, TriangleNeighbors};
use gradiance::sampling::Interpolate;
use gradiance::shading::{PrepareShadingNormal, TransformPoints};
use gradiance::{Device, Element, Float, Mat4, Result, Triangle, Vec2, Vec3, Vec4};
use gradiance_io::Ball;

use super::light::LIGHT_SIZE;

/// Depths are kept this far before and behind the centre of the unit ball.
const DEPTH_RANGE: f32 = 1.1;
/// Where sRGB's line meets its curve.
const SRGB_KNEE: f32 = 0.003_130_8;

/// A light that is ready for shading.
pub type Light = Vars<PrefilterChainOutputs>;

/// A list as a constant.
pub fn upload<T: Element>(device: &Device, list: &[T]) -> Result<Var<T>> {
    device.upload(list, [list.len()]).map(Var::from)
}

/// The same camera in the coordinates in which `ball` is the unit ball.
pub fn placed_camera(ball: &Ball, camera: &Camera) -> Result<Camera> {
    let mut pose = camera.rigid_pose(Convention::OpenCv);
    pose.w_axis = ball.place(camera.position().to_array().map(f64::from)).extend(1.0);
    Camera::from_pose(pose, Convention::OpenCv, camera.pinhole())
}

/// Cameras in the unit ball's coordinates, whose pictures have one size.
#[derive(Clone)]
pub struct Shots {
    /// `[B]`.
    clip_matrices: Var<Mat4>,
    /// `[B, 1, 1]`.
    eyes: Var<Vec3>,
    width: usize,
    height: usize,
    /// Along each side of a pixel.
    pub samples: usize,
}

impl Shots {
    /// There must be a camera.
    pub fn new(device: &Device, cameras: &[Camera]) -> Result<Self> {
        let clip_matrix = |camera: &Camera| {
            let depth = camera.view_matrix(Convention::OpenCv).w_axis.z.max(0.0);
            camera.clip_matrix((0.999 * depth - DEPTH_RANGE).max(0.01), depth + DEPTH_RANGE)
        };
        let Pinhole { width, height, .. } = cameras[0].pinhole();
        let eyes = Vec::from_iter(cameras.iter().map(Camera::position));
        Ok(Self {
            clip_matrices: upload(device, &cameras.iter().map(clip_matrix).collect::<Result<Vec<_>>>()?)?,
            eyes: device.upload(&eyes, [eyes.len(), 1, 1])?.into(),
            width,
            height,
            samples: 1,
        })
    }

    pub fn slice(&self, range: std::ops::Range<usize>) -> Self {
        Self { clip_matrices: self.clip_matrices.slice(0, range.clone()), eyes: self.eyes.slice(0, range), ..*self }
    }
}

/// A welded mesh in the unit ball.
pub struct Geometry {
    pub positions: Var<Vec3>,
    pub triangles: Var<Triangle>,
    neighbors: Arc<TriangleNeighbors>,
}

impl Geometry {
    pub fn new(positions: Var<Vec3>, triangles: Var<Triangle>) -> Result<Self> {
        let neighbors = TriangleNeighbors::new(triangles.read()?.view(), positions.shape()?[0])?.into();
        Ok(Self { positions, triangles, neighbors })
    }

    pub fn smooth_normals(&self) -> Result<Var<Vec3>> {
        VertexNormals::of(&self.positions, &self.triangles).run()
    }
}

/// Which point of a mesh each sample sees.
pub struct Visibility<'a> {
    geometry: &'a Geometry,
    shots: &'a Shots,
    clip: Var<Vec4>,
    pub seen: Vars<RasterizeOutputs>,
    /// It only gives the direction to the eye, which hardly changes as the surface moves, so it passes no gradient.
    position: Var<Vec3>,
}

impl<'a> Visibility<'a> {
    pub fn new(geometry: &'a Geometry, shots: &'a Shots) -> Result<Self> {
        let Geometry { positions, triangles, .. } = geometry;
        let clip = TransformPoints::of(positions, &shots.clip_matrices).run()?;
        let seen = Rasterize::of(&clip, triangles, shots.samples * shots.height, shots.samples * shots.width).run()?;
        let position = Interpolate::of(positions.detach(), triangles, &seen.triangle, seen.bary.detach()).run()?.value;
        Ok(Self { geometry, shots, clip, seen, position })
    }

    /// Carries the vertices' values to the samples. `triangles` are the mesh's, over these or other vertices.
    pub fn interpolate<T: Float>(&self, values: &Var<T>, triangles: &Var<Triangle>) -> Result<Var<T>> {
        Ok(Interpolate::of(values, triangles, &self.seen.triangle, &self.seen.bary).run()?.value)
    }

    /// Applies a normal map by glTF's rule, and turns back faces round. A zero `normal` gives the triangle's own.
    pub fn shading_normal(&self, normal: Var<Vec3>, tangent: Var<Vec3>, mapped: Var<Vec3>) -> Result<Var<Vec3>> {
        let flat = FaceNormals::of(self.geometry.positions.detach(), &self.geometry.triangles).run()?;
        PrepareShadingNormal::of(&self.position, &self.shots.eyes, normal, tangent, flat.gather(&self.seen.triangle))
            .mapped_normal(mapped)
            .run()
    }
}

/// What shading needs at each sample.
pub struct Surface {
    pub normal: Var<Vec3>,
    pub base_color: Var<Vec3>,
    /// Zero, roughness and metalness.
    pub finish: Var<Vec3>,
}

/// What never changes.
#[derive(Clone)]
pub struct Studio {
    pub device: Device,
    plan: Arc<PrefilterPlan>,
    brdf_table: Var<Vec2>,
    black: Var<Vec3>,
}

fn srgb(linear: &Var<Vec3>) -> Var<Vec3> {
    (1.055 * linear.clamp(SRGB_KNEE, 1.0).powf(1.0 / 2.4) - 0.055).minimum(12.92 * linear)
}

impl Studio {
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self {
            device: device.clone(),
            plan: PrefilterPlan::new(device, LIGHT_SIZE, TexelArea::Exact)?.into(),
            brdf_table: brdf_table(device, 64)?.into(),
            black: device.zeros([1, 1, 1])?.into(),
        })
    }

    pub fn prefilter(&self, radiance: &Var<Vec3>) -> Result<Light> {
        PrefilterChain::of(radiance, &self.plan).run()
    }

    /// Pictures `[B, height, width]` in sRGB, multiplied by their coverage, which is the fourth lane. Photographs are
    /// clipped and blended in the same way.
    pub fn shade(&self, visibility: &Visibility<'_>, surface: Surface, light: &Light) -> Result<Var<Vec4>> {
        let Visibility { geometry, shots, clip, seen, position } = visibility;
        let Surface { normal, base_color, finish } = surface;
        let Light { specular, diffuse, .. } = light;
        let color =
            SplitSum::of(base_color, finish, position, normal, &shots.eyes, specular, diffuse, &self.brdf_table);
        let image = BlendBackground::of(srgb(&color.run()?), &seen.triangle, &self.black).run()?;
        let image = AntialiasEdges::of(image, &seen.triangle, seen.depth.detach(), clip, &geometry.triangles)
            .neighbors(&geometry.neighbors)
            .run()?;
        let Shots { width, height, samples, .. } = **shots;
        if samples == 1 {
            return Ok(image);
        }
        let count = image.shape()?[0];
        image
            .reshape([count, height, samples, width, samples])
            .mean_along([2, 4])
            .reshape([count, height, width])
            .checked()
    }
}
