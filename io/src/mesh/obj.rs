//! Reading an OBJ file.

use std::collections::{BTreeSet, HashMap};
use std::io::Cursor;
use std::ops::Range;
use std::path::Path;

use gradiance::{Triangle, Vec2, Vec3};

use super::mtl::{self, Material};
use super::polygon::triangulate;
use super::tidy::Tidied;
use crate::error::{Locate, Parsed, Result, Warning, ensure};
use crate::files::{find, folder_of, read_text};
use crate::points::white_of;

/// Triangles, with their materials. The lists of vertices have one length, and may repeat a position.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Mesh {
    /// Finite, and in `f64` so that a small mesh far from the origin keeps its shape.
    pub positions: Vec<[f64; 3]>,
    /// In sRGB, from 0 to 1, for the vertices that have one.
    pub colors: Vec<Option<Vec3>>,
    /// `v` runs down a texture. They are 0 in a part that has none.
    pub uvs: Vec<Vec2>,
    /// Of length 1, if every vertex has a usable one.
    pub normals: Option<Vec<Vec3>>,
    /// Polygons are cut into these, concave ones too.
    pub triangles: Vec<Triangle>,
    /// They cover the vertices and the triangles, in order.
    pub parts: Vec<Part>,
    /// Those of all its MTL files.
    pub materials: Vec<Material>,
    /// What was skipped or ignored.
    pub warnings: Vec<Warning>,
}

/// A run of triangles with one material.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Part {
    /// Its rows of [`Mesh::triangles`].
    pub triangles: Range<usize>,
    /// The vertices that they use, and that no other part does.
    pub vertices: Range<usize>,
    /// An index into [`Mesh::materials`].
    pub material: Option<usize>,
    /// Whether the file gives it texture coordinates.
    pub has_uvs: bool,
}

fn vectors(numbers: &[f64]) -> impl Iterator<Item = Vec3> {
    numbers.as_chunks::<3>().0.iter().map(|triple| triple.map(|number| number as f32).into())
}

impl Mesh {
    /// Reads an OBJ file and its MTL files. A material or texture that is missing is only a warning.
    ///
    /// # Errors
    /// If a line is malformed, an index is out of bounds, a face's vertex is not finite, or there are no faces.
    pub fn open(path: &Path) -> Result<Self> {
        Self::parse(&read_text(path)?, path).in_file(path)
    }

    fn parse(text: &str, path: &Path) -> Parsed<Self> {
        let tidied = Tidied::new(text)?;
        let options = tobj::LoadOptions { triangulate: false, ..tobj::GPU_LOAD_OPTIONS };
        let mut reader = Cursor::new(&tidied.text);
        let (models, _) = tobj::load_obj_buf(&mut reader, &options, |_| Ok(Default::default())).map_err(|error| {
            let line = tidied.text[..reader.position() as usize].lines().count();
            format!("line {}: {error}", tidied.origins[line.saturating_sub(1)])
        })?;

        let mut mesh = Self::default();
        tidied.libraries.iter().for_each(|names| mesh.add_materials(path, names));
        let numbers: HashMap<_, usize> = mesh.materials.iter().map(|material| material.name.clone()).zip(0..).collect();
        let mut unknown = BTreeSet::new();
        let mut normals = Vec::new();
        for model in models.iter().filter(|model| !model.mesh.indices.is_empty()) {
            let name = model.name.strip_prefix('=').unwrap_or_default();
            let material = numbers.get(name).copied();
            if material.is_none() && !name.is_empty() {
                unknown.insert(name);
            }
            mesh.add_part(&model.mesh, material)?;
            normals.extend(vectors(&model.mesh.normals).filter_map(Vec3::try_normalize));
        }
        ensure!(!mesh.triangles.is_empty(), "it has no faces (lines that start with `f`)");

        let white = white_of(mesh.colors.iter().flatten().copied());
        mesh.colors.iter_mut().flatten().for_each(|color| *color = (*color / white).clamp(Vec3::ZERO, Vec3::ONE));
        if normals.len() == mesh.positions.len() {
            mesh.normals = Some(normals);
        } else if models.iter().any(|model| !model.mesh.normals.is_empty()) {
            mesh.warnings.push(Warning::new(path, "ignored the normals, since some are missing, zero or not finite"));
        }
        mesh.warnings.extend(Warning::listing(path, "ignored the materials that no MTL file defines", unknown));
        mesh.warnings.extend(Warning::listing(path, "skipped the lines that make no surface", &tidied.ignored));
        Ok(mesh)
    }

    /// `names` is one name, which may hold spaces, or several.
    fn add_materials(&mut self, path: &Path, names: &str) {
        let locate = |name: &str| find(folder_of(path), name.trim_matches('"'));
        let files = locate(names).map(|file| vec![file]).or_else(|| names.split_whitespace().map(locate).collect());
        if files.is_none() {
            self.warnings.push(Warning::new(path, format_args!("there is no material file `{names}`")));
        }
        for file in files.unwrap_or_default() {
            match mtl::read(&file, &mut self.warnings) {
                Ok(materials) => self.materials.extend(materials),
                Err(error) => self.warnings.push(error.into()),
            }
        }
    }

    fn add_part(&mut self, part: &tobj::Mesh, material: Option<usize>) -> Parsed<()> {
        ensure!(part.positions.iter().all(|number| number.is_finite()), "a face's vertex is not a finite number");
        let first = self.positions.len();
        self.positions.extend(part.positions.as_chunks::<3>().0);
        let vertices = first..self.positions.len();
        ensure!(i32::try_from(vertices.end).is_ok(), "it has more than 2³¹ vertices");
        self.colors.extend(vectors(&part.vertex_color).map(|color| color.is_finite().then_some(color)));

        let has_uvs = part.texcoords.len() == 2 * vertices.len();
        let map = material.map(|index| &self.materials[index]);
        for &[u, v] in part.texcoords.as_chunks().0.iter().filter(|_| has_uvs) {
            let uv = Vec2::new(u as f32, v as f32);
            let uv = map.map_or(uv, |map| uv * map.uv_scale + map.uv_offset);
            self.uvs.push(if uv.is_finite() { uv.with_y(1.0 - uv.y) } else { Vec2::ZERO });
        }
        self.uvs.resize(vertices.end, Vec2::ZERO);

        let first_row = self.triangles.len();
        let mut corners = part.indices.iter().map(|&index| (first + index as usize) as i32).peekable();
        // A part of nothing but triangles lists no sizes.
        let mut sizes = part.face_arities.iter();
        while corners.peek().is_some() {
            let ring: Vec<_> = corners.by_ref().take(*sizes.next().unwrap_or(&3) as usize).collect();
            self.triangles.extend(triangulate(&ring, &self.positions));
        }
        self.parts.push(Part { triangles: first_row..self.triangles.len(), vertices, material, has_uvs });
        Ok(())
    }
}
