//! A known mesh under a known light, of which a fit sees only photographs.

use std::collections::BTreeMap;
use std::f32::consts::TAU;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gradiance::camera::{Camera, Pinhole};
use gradiance::mesh::{VertexNormals, weld};
use gradiance::{Device, Vec2, Vec3, Vec4};
use gradiance_io::{Asset, Ball, Cube, Mesh, PbrMaterial, Photograph, Picture, linear_from_srgb};

use super::light::scaled;
use super::painter::AssetPainter;
use super::studio::upload;
use super::teapot::teapot;
use crate::fit::{Capture, require_pictures};

const VIEWS: usize = 128;
/// Of the cameras, in radii of the subject.
const DISTANCE: f32 = 3.5;
/// A little more than the subject's ball spans from there.
const FIELD_OF_VIEW: f32 = 0.6;
/// The light is scaled to this mean, as a camera's exposure would.
const MEAN_RADIANCE: f32 = 0.8;
/// An OBJ file's parts are all fairly glossy non-metals.
const ROUGHNESS: f32 = 0.3;
/// The base colour of a part that has none of its own.
const PLAIN: Vec3 = Vec3::new(0.7, 0.45, 0.25);

/// A mesh to photograph, and to compare a fit with.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Subject {
    /// With `+y` up. Its warnings say what was skipped or ignored.
    pub asset: Asset,
    /// The MTL files and textures that it was read from.
    pub(crate) files: Vec<PathBuf>,
    /// The longer side of its pictures.
    size: usize,
}

fn smooth_normals(asset: &Asset, ball: Ball) -> Result<Vec<Vec3>> {
    let cpu = &Device::cpu();
    let positions = Vec::from_iter(asset.positions.iter().map(|&point| ball.place(point)));
    let welded = weld(&positions, &asset.triangles, 0.0)?;
    let normals = VertexNormals::of(upload(cpu, &welded.positions)?, upload(cpu, &welded.indices)?).run()?;
    Ok(normals.gather(upload(cpu, &welded.remap)?).to_vec()?)
}

/// From a low-discrepancy sequence, so that every eighth sees all sides too.
fn direction(view: usize) -> Vec3 {
    let place = (0.5 + Vec2::new(0.754_877_7, 0.569_840_3) * view as f32).fract();
    // Straight above or below, a camera would have no way up.
    let height = 0.999 * (2.0 * place.y - 1.0);
    let around = Vec2::from_angle(TAU * place.x) * (1.0 - height * height).sqrt();
    Vec3::new(around.x, height, around.y)
}

impl Subject {
    /// A teapot, for pictures of `size` by `size`.
    pub fn built_in(size: usize) -> Result<Self> {
        Ok(Self { asset: teapot((size / 2).clamp(32, 160))?, files: Vec::new(), size })
    }

    /// Reads an OBJ file, for pictures of `size` by `size`. A texture that cannot be read is only a warning.
    ///
    /// # Errors
    /// Those of [`Mesh::open`], and if all of its vertices are in one place.
    pub fn open(path: &Path, size: usize) -> Result<Self> {
        let mesh = Mesh::open(path)?;
        let ball = Ball::around(&mesh.positions);
        let ball = ball.with_context(|| format!("{}: all of its vertices are in one place", path.display()))?;
        let mut asset = Asset::default();
        asset.tangents = vec![Vec4::ZERO; mesh.positions.len()];
        asset.positions = mesh.positions;
        asset.uvs = mesh.uvs;
        asset.triangles = mesh.triangles;
        asset.warnings = mesh.warnings;
        asset.normals = mesh.normals.map_or_else(|| smooth_normals(&asset, ball), Ok)?;

        // The first material is for the parts without a texture.
        asset.materials.push(PbrMaterial::plain(ROUGHNESS, 0.0));
        let mut textured = BTreeMap::new();
        for part in mesh.parts {
            let material = part.material.map(|index| &mesh.materials[index]);
            let texture = material.and_then(|material| material.texture.as_deref()).filter(|_| part.has_uvs);
            let worn =
                texture.map_or(0, |path| *textured.entry(path).or_insert_with(|| add_texture(&mut asset, path, size)));
            asset.materials[worn].triangles.push(part.triangles);
            let diffuse = material.and_then(|material| material.color).unwrap_or(PLAIN).clamp(Vec3::ZERO, Vec3::ONE);
            let own = mesh.colors[part.vertices].iter().map(|color| color.map_or(diffuse, linear_from_srgb));
            asset.colors.extend(own.map(|color| if worn == 0 { color } else { Vec3::ONE }));
        }
        asset.materials.retain(|material| !material.triangles.is_empty());
        let files = mesh
            .materials
            .into_iter()
            .flat_map(|material| [material.file].into_iter().chain(material.texture).chain(material.other_maps));
        Ok(Self { asset, files: files.collect(), size })
    }

    /// Takes 128 pictures from all round, with the light scaled to a mean radiance of 0.8.
    ///
    /// # Errors
    /// If the light is black, or memory runs out.
    pub fn photograph(&self, device: &Device, light: &Cube, train_on_all: bool) -> Result<Capture> {
        let pinhole = Pinhole::from_fov_y(self.size, self.size, FIELD_OF_VIEW);
        require_pictures(VIEWS, pinhole, 5)?;
        let exposure =
            MEAN_RADIANCE * (3 * light.texels.len()) as f32 / light.texels.iter().sum::<Vec3>().element_sum();
        ensure!(exposure.is_finite(), "the environment map is black, so it would light nothing");
        let painter = AssetPainter::new(device, &self.asset, &scaled(light, Vec3::splat(exposure)))?;
        let (centre, radius) = painter.ball();
        let photograph = |view: usize| {
            let camera = Camera::look_at(centre + DISTANCE * radius * direction(view), centre, Vec3::Y, pinhole)
                .context("the subject is too small, too large or too far from the origin for a camera in f32")?;
            let pixels = painter.draw(&camera)?.to_vec()?;
            Ok(Photograph::from_fn(format!("{view:03}"), camera, |column, row| {
                let pixel = pixels[row * self.size + column];
                (255.0 * (pixel.truncate() / pixel.w).extend(pixel.w) + 0.5).to_array().map(|value| value as u8)
            }))
        };
        Ok(Capture::of_photographs((0..VIEWS).map(photograph).collect::<Result<_>>()?, train_on_all))
    }
}

/// Gives the new material, or the first if the file cannot be read. A texture finer than the samples would alias.
fn add_texture(asset: &mut Asset, path: &Path, size: usize) -> usize {
    match Picture::open(path) {
        Ok(picture) => {
            let mut material = PbrMaterial::plain(ROUGHNESS, 0.0);
            material.base_color =
                picture.map(linear_from_srgb).fitted((4 * size).min(picture.width.max(picture.height)));
            asset.materials.push(material);
            asset.materials.len() - 1
        }
        Err(error) => {
            asset.warnings.push(error.into());
            0
        }
    }
}
