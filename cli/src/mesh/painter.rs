//! Drawing an asset under a light.

use anyhow::{Context, Result};
use gradiance::autodiff::Var;
use gradiance::camera::{Camera, Pinhole};
use gradiance::mesh::weld;
use gradiance::sampling::Texture;
use gradiance::{Device, Tensor, Triangle, Vec2, Vec3, Vec4};
use gradiance_io::{Asset, Ball, Cube};

use super::studio::{Geometry, Light, Shots, Studio, Surface, Visibility, placed_camera, upload};

/// As a share of the asset's radius.
const WELD_TOLERANCE: f32 = 1e-6;
/// Pictures of up to this many pixels get four samples for each.
const MAX_SUPERSAMPLED: usize = 1 << 22;

struct Material {
    /// The base colour, the finish and the normal map.
    maps: [Var<Vec3>; 3],
    /// 1 for the triangles that wear it, and 0 for the others.
    worn: Var<f32>,
}

/// An asset on a device. It is lit by the environment alone, so nothing casts a shadow.
pub struct AssetPainter {
    studio: Studio,
    ball: Ball,
    geometry: Geometry,
    /// The same triangles over the vertices of the file, which the other lists are for.
    corners: Var<Triangle>,
    normals: Var<Vec3>,
    tangents: Var<Vec4>,
    uvs: Var<Vec2>,
    colors: Var<Vec3>,
    materials: Vec<Material>,
    light: Light,
}

impl AssetPainter {
    /// `light` is from [`open_light`](super::open_light) or [`sky`](super::sky).
    ///
    /// # Errors
    /// If the asset has no extent or an index out of range, or memory runs out.
    pub fn new(device: &Device, asset: &Asset, light: &Cube) -> Result<Self> {
        Self::in_studio(Studio::new(device)?, asset, light)
    }

    pub(super) fn in_studio(studio: Studio, asset: &Asset, light: &Cube) -> Result<Self> {
        let device = &studio.device;
        let ball = Ball::around(&asset.positions).context("all of its vertices are in one place")?;
        let positions = Vec::from_iter(asset.positions.iter().map(|&point| ball.place(point)));
        let welded = weld(&positions, &asset.triangles, WELD_TOLERANCE)?;
        let mut materials = Vec::new();
        for material in &asset.materials {
            let mut worn = vec![0.0; asset.triangles.len()];
            for rows in &material.triangles {
                worn.get_mut(rows.clone()).with_context(|| format!("it has no triangles {rows:?}"))?.fill(1.0);
            }
            let [base_color, finish, normal_map] = [&material.base_color, &material.finish, &material.normal_map]
                .map(|map| map.upload(device).map(Var::from));
            materials.push(Material { maps: [base_color?, finish?, normal_map?], worn: upload(device, &worn)? });
        }
        Ok(Self {
            ball,
            geometry: Geometry::new(upload(device, &welded.positions)?, upload(device, &welded.indices)?)?,
            corners: upload(device, &asset.triangles)?,
            normals: upload(device, &asset.normals)?,
            tangents: upload(device, &asset.tangents)?,
            uvs: upload(device, &asset.uvs)?,
            colors: upload(device, &asset.colors)?,
            materials,
            light: studio.prefilter(&light.upload(device)?.into())?,
            studio,
        })
    }

    /// The centre and the radius of a ball that holds it.
    pub(crate) fn ball(&self) -> (Vec3, f32) {
        (self.ball.center.map(|number| number as f32).into(), self.ball.radius as f32)
    }

    fn surface(&self, visibility: &Visibility<'_>) -> Result<Surface> {
        let uv = visibility.interpolate(&self.uvs, &self.corners)?;
        let look_up = |material: &Material, map: usize| Texture::of(&material.maps[map], &uv).run();
        let (first, others) = self.materials.split_first().context("it has no material")?;
        let mut values = [look_up(first, 0)?, look_up(first, 1)?, look_up(first, 2)?];
        for material in others {
            let worn = material.worn.gather(&visibility.seen.triangle);
            for (map, value) in values.iter_mut().enumerate() {
                *value = value.lerp(look_up(material, map)?, &worn);
            }
        }
        let [base_color, finish, mapped] = values;
        let tangent = visibility.interpolate(&self.tangents, &self.corners)?;
        let mapped = Var::from_lanes([mapped.lane(0), mapped.lane(1) * tangent.lane(3), mapped.lane(2)]);
        let normal = visibility.interpolate(&self.normals, &self.corners)?;
        Ok(Surface {
            normal: visibility.shading_normal(normal, tangent.xyz(), mapped)?,
            base_color: base_color * visibility.interpolate(&self.colors, &self.corners)?,
            finish,
        })
    }

    /// What a camera in the asset's own coordinates sees, as `[1, height, width]`: sRGB multiplied by the coverage,
    /// and the coverage.
    pub fn draw(&self, camera: &Camera) -> Result<Var<Vec4>> {
        let Pinhole { width, height, .. } = camera.pinhole();
        let mut shots = Shots::new(&self.studio.device, &[placed_camera(&self.ball, camera)?])?;
        shots.samples = if width * height <= MAX_SUPERSAMPLED { 2 } else { 1 };
        let visibility = &Visibility::new(&self.geometry, &shots)?;
        Ok(self.studio.shade(visibility, self.surface(visibility)?, &self.light)?)
    }

    /// The same in front of a background.
    pub fn draw_over(&self, camera: &Camera, background: Vec3) -> Result<Tensor<Vec3>> {
        let image = self.draw(camera)?;
        let background = Var::from(self.studio.device.full(background, [1, 1, 1])?);
        Ok((image.xyz() + background.scale(1.0 - image.lane(3))).into_tensor()?)
    }
}
