//! What a glTF file holds of a still object.

use std::ops::Range;

use gradiance::{Triangle, Vec2, Vec3, Vec4};

use crate::error::Warning;
use crate::picture::Picture;

/// Triangles with metallic-roughness materials. The lists of vertices have one length, and may repeat a position.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Asset {
    /// Finite, and in `f64` so that a small mesh far from the origin keeps its shape.
    pub positions: Vec<[f64; 3]>,
    /// Of length 1, or zero where the triangles are flat.
    pub normals: Vec<Vec3>,
    /// The direction in which `u` grows, of length 1, or zero where there is none. `w (normal × tangent)` points up the
    /// texture.
    pub tangents: Vec<Vec4>,
    /// `v` runs down a texture.
    pub uvs: Vec<Vec2>,
    /// Linear factors of the base colour.
    pub colors: Vec<Vec3>,
    /// Anticlockwise from the front.
    pub triangles: Vec<Triangle>,
    /// Each triangle belongs to one.
    pub materials: Vec<PbrMaterial>,
    /// What was skipped or ignored.
    pub warnings: Vec<Warning>,
}

/// glTF's material, with its factors multiplied in. A constant is a picture of one pixel.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PbrMaterial {
    /// The rows of [`Asset::triangles`] that wear it.
    pub triangles: Vec<Range<usize>>,
    /// Linear.
    pub base_color: Picture,
    /// Zero, roughness and metalness: the `material` of [`SplitSum`](gradiance::mesh::SplitSum).
    pub finish: Picture,
    /// Along the tangent, up the texture and along the normal, from −1 to 1.
    pub normal_map: Picture,
}

impl PbrMaterial {
    /// A smooth white one, which no triangle wears yet.
    pub fn plain(roughness: f32, metalness: f32) -> Self {
        let constant = |value| Picture::from_fn(1, 1, |_, _| value);
        Self {
            triangles: Vec::new(),
            base_color: constant(Vec3::ONE),
            finish: constant(Vec3::new(0.0, roughness, metalness)),
            normal_map: constant(Vec3::Z),
        }
    }
}
