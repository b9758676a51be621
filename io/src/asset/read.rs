//! Reading a binary glTF file.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use gltf::json::material::AlphaMode;
use gltf::json::mesh::{Mode, Primitive, Semantic};
use gltf::json::validation::Checked::{self, Valid};
use gltf::json::{Accessor, Index, Material, Node, Root};
use gradiance::glam::{Mat3, Quat};
use gradiance::{Mat4, Triangle, Vec2, Vec3, Vec4};

use super::accessor::Document;
use super::model::{Asset, PbrMaterial};
use crate::color::linear_from_srgb;
use crate::error::{Locate, Parsed, Result, Warning, ensure};
use crate::files::read_bytes;
use crate::memory::require_memory;

/// Of vertices, and of triangles. A small file can ask for many more, by showing one mesh again and again.
const MAX_COUNT: usize = 1 << 26;
/// Of all materials together, each of which has its own copy of a shared picture: 6 GiB as floats.
const MAX_TEXELS: usize = 1 << 29;

/// What a vertex takes in an asset whose lists have just doubled.
const VERTEX_BYTES: usize = 2 * (72 + 24);

/// The vertices that each set of attributes gave. A mesh's primitives often share them, and differ only in material.
type KnownVertices<'a> = BTreeMap<&'a BTreeMap<Checked<Semantic>, Index<Accessor>>, Range<usize>>;

/// An asset while it is read.
struct Reader<'a> {
    document: &'a Document<'a>,
    asset: Asset,
    /// The place in the asset of each of the file's materials, and of the default one.
    materials: BTreeMap<Option<usize>, usize>,
    ignored: BTreeSet<&'a str>,
    /// Of all materials so far.
    texels: usize,
}

impl Asset {
    /// Reads the triangles of a `.glb` file's scene, moved to where its nodes put them.
    ///
    /// # Errors
    /// If the file is malformed or cut short, requires an extension, keeps data in other files, or has no triangles or
    /// more than 2²⁶ of them or of their vertices.
    pub fn open(path: &Path) -> Result<Self> {
        check_header(path).in_file(path)?;
        Self::parse(&read_bytes(path)?, path).in_file(path)
    }

    fn parse(bytes: &[u8], path: &Path) -> Parsed<Self> {
        let glb = gltf::Glb::from_slice(bytes)?;
        let document = &Document { root: Root::from_slice(&glb.json)?, binary: glb.bin.as_deref().unwrap_or_default() };
        let root = &document.root;
        let version = root.asset.min_version.as_ref().unwrap_or(&root.asset.version);
        let is_readable = if root.asset.min_version.is_some() { version == "2.0" } else { version.starts_with("2.") };
        ensure!(is_readable, "it needs glTF {version}, and only 2.0 is read");
        ensure!(root.extensions_required.is_empty(), "it requires {}", root.extensions_required.join(", "));

        let ignored = root.extensions_used.iter().map(String::as_str).collect();
        let mut reader = Reader { document, asset: Self::default(), materials: BTreeMap::new(), ignored, texels: 0 };
        reader.ignore("animations", !root.animations.is_empty());
        reader.ignore("skins", !root.skins.is_empty());
        reader.add_scene()?;
        let mut asset = reader.asset;
        ensure!(!asset.triangles.is_empty(), "its scene has no triangles");
        asset.warnings.extend(Warning::listing(path, "ignored", reader.ignored));
        Ok(asset)
    }
}

/// So that a large file of another kind is not read at all.
fn check_header(path: &Path) -> Parsed<()> {
    let mut header = [0; 12];
    let is_glb = File::open(path)?.read_exact(&mut header).is_ok() && header.starts_with(b"glTF");
    ensure!(is_glb, "it is not a binary glTF file (.glb)");
    let [.., a, b, c, d] = header;
    let stated = u64::from(u32::from_le_bytes([a, b, c, d]));
    let length = path.metadata()?.len();
    ensure!(stated == length, "it has {length} bytes, and its header says {stated}");
    Ok(())
}

fn local_transform(node: &Node) -> Mat4 {
    node.matrix.as_ref().map(Mat4::from_cols_array).unwrap_or_else(|| {
        let rotation = Vec4::from(node.rotation.unwrap_or_default().0).normalize_or(Vec4::W);
        let scale = node.scale.map_or(Vec3::ONE, Vec3::from);
        Mat4::from_scale_rotation_translation(
            scale,
            Quat::from_vec4(rotation),
            node.translation.unwrap_or_default().into(),
        )
    })
}

fn narrow<const N: usize>(row: [f64; N]) -> [f32; N] {
    row.map(|number| number as f32)
}

impl Reader<'_> {
    fn ignore(&mut self, what: &'static str, is_there: bool) {
        self.ignored.extend(is_there.then_some(what));
    }

    fn add_scene(&mut self) -> Parsed<()> {
        let document = self.document;
        let scene = document.get("scene", document.root.scene.unwrap_or(Index::new(0)))?;
        let mut pending = Vec::from_iter(scene.nodes.iter().map(|&node| (node, Mat4::IDENTITY)));
        let mut visited = BTreeSet::new();
        while let Some((index, parent)) = pending.pop() {
            ensure!(visited.insert(index), "node {index} is in the scene twice");
            let node = document.get("node", index)?;
            let transform = parent * local_transform(node);
            ensure!(transform.is_finite(), "the transform of node {index} is not finite");
            pending.extend(node.children.iter().flatten().map(|&child| (child, transform)));
            let Some(mesh) = node.mesh else { continue };
            let mut known = KnownVertices::new();
            for primitive in &document.get("mesh", mesh)?.primitives {
                self.add_primitive(primitive, transform, &mut known).at(format_args!("mesh {mesh}"))?;
            }
        }
        Ok(())
    }

    /// An attribute of each of `count` vertices.
    fn attribute<const N: usize>(
        &self,
        primitive: &Primitive,
        semantic: Semantic,
        count: usize,
        default: f64,
    ) -> Parsed<impl Iterator<Item = [f32; N]> + use<N>> {
        let index = primitive.attributes.get(&Valid(semantic));
        let rows = index.map_or_else(|| Ok(vec![[default; N]; count]), |&index| self.document.rows(index))?;
        ensure!(rows.len() == count, "an attribute has {} elements, and there are {count} positions", rows.len());
        Ok(rows.into_iter().map(narrow))
    }

    fn add_primitive<'p>(
        &mut self,
        primitive: &'p Primitive,
        transform: Mat4,
        known: &mut KnownVertices<'p>,
    ) -> Parsed<()> {
        let positions = primitive.attributes.get(&Valid(Semantic::Positions));
        let Some(&positions) = positions.filter(|_| primitive.mode == Valid(Mode::Triangles)) else {
            self.ignore("points, lines, strips and fans", true);
            return Ok(());
        };
        let vertices = match known.entry(&primitive.attributes) {
            Entry::Occupied(entry) => entry.get().clone(),
            Entry::Vacant(entry) => entry.insert(self.add_vertices(primitive, positions, transform)?).clone(),
        };
        let count = vertices.len();
        let corners: Vec<f64> = match primitive.indices {
            Some(indices) => self.document.rows::<1>(indices)?.into_flattened(),
            None => (0..count).map(|corner| corner as f64).collect(),
        };
        ensure!(
            corners.iter().all(|corner| (0.0..count as f64).contains(corner)),
            "an index is past its {count} vertices"
        );
        let rows = self.asset.triangles.len()..self.asset.triangles.len() + corners.len() / 3;
        ensure!(rows.end <= MAX_COUNT, "the scene has more than {MAX_COUNT} triangles");
        self.ignore("morph targets", primitive.targets.is_some());
        let material = self.material(primitive)?;
        let is_mirrored = Mat3::from_mat4(transform).determinant().is_sign_negative();
        self.asset.triangles.extend(corners.as_chunks::<3>().0.iter().map(|corners| {
            let [a, b, c] = corners.map(|corner| (vertices.start + corner as usize) as i32);
            Triangle(if is_mirrored { [a, c, b] } else { [a, b, c] })
        }));
        self.asset.materials[material].triangles.push(rows);
        Ok(())
    }

    fn add_vertices(
        &mut self,
        primitive: &Primitive,
        positions: Index<Accessor>,
        transform: Mat4,
    ) -> Parsed<Range<usize>> {
        let positions = self.document.rows::<3>(positions)?;
        let count = positions.len();
        let first = self.asset.positions.len();
        ensure!(first + count <= MAX_COUNT, "the scene has more than {MAX_COUNT} vertices");
        if first + count > self.asset.positions.capacity() {
            require_memory(((first + count) * VERTEX_BYTES) as u64, format_args!("{} vertices", first + count))?;
        }

        let linear = Mat3::from_mat4(transform);
        let handedness = linear.determinant().signum();
        let for_normals = linear.inverse().transpose();
        let normals = self.attribute(primitive, Semantic::Normals, count, 0.0)?;
        let tangents = self.attribute(primitive, Semantic::Tangents, count, 0.0)?;
        let uvs = self.attribute(primitive, Semantic::TexCoords(0), count, 0.0)?;
        let colors = self.attribute(primitive, Semantic::Colors(0), count, 1.0)?;

        let asset = &mut self.asset;
        let columns = transform.to_cols_array_2d().map(|column| column.map(f64::from));
        asset.positions.extend(positions.iter().map(|&[x, y, z]| {
            [0, 1, 2].map(|axis| columns[0][axis] * x + columns[1][axis] * y + columns[2][axis] * z + columns[3][axis])
        }));
        asset.normals.extend(normals.map(|normal| (for_normals * Vec3::from(normal)).normalize_or_zero()));
        asset.tangents.extend(
            tangents
                .map(|[x, y, z, w]| (linear * Vec3::new(x, y, z)).normalize_or_zero().extend(handedness * w.signum())),
        );
        asset.uvs.extend(uvs.map(Vec2::from));
        asset.colors.extend(colors.map(Vec3::from));
        Ok(first..first + count)
    }

    fn material(&mut self, primitive: &Primitive) -> Parsed<usize> {
        let document = self.document;
        let default = Material::default();
        let material = primitive.material.map_or(Ok(&default), |index| document.get("material", index))?;
        let has_tangents = primitive.attributes.contains_key(&Valid(Semantic::Tangents));
        self.ignore("normal maps without tangents", material.normal_texture.is_some() && !has_tangents);
        self.ignore("second texture coordinates", primitive.attributes.contains_key(&Valid(Semantic::TexCoords(1))));
        let key = primitive.material.map(|index| index.value());
        if let Some(&known) = self.materials.get(&key) {
            return Ok(known);
        }
        self.ignore("transparency", material.alpha_mode != Valid(AlphaMode::Opaque));
        self.ignore("emission", material.emissive_factor.0 != [0.0; 3]);
        self.ignore("occlusion maps", material.occlusion_texture.is_some());

        let pbr = &material.pbr_metallic_roughness;
        let mut read = PbrMaterial::plain(1.0, 1.0);
        if let Some(texture) = &pbr.base_color_texture {
            read.base_color = document.picture(texture.index)?.map(linear_from_srgb);
        }
        if let Some(texture) = &pbr.metallic_roughness_texture {
            read.finish = document.picture(texture.index)?;
        }
        if let Some(texture) = &material.normal_texture {
            let scale = Vec3::new(texture.scale, texture.scale, 1.0);
            read.normal_map =
                document.picture(texture.index)?.map(|color| ((2.0 * color - 1.0) * scale).normalize_or(Vec3::Z));
        }
        let times = |factors: Vec3| move |value: Vec3| value * factors.clamp(Vec3::ZERO, Vec3::ONE);
        read.base_color = read.base_color.map(times(Vec3::from_slice(&pbr.base_color_factor.0)));
        read.finish = read.finish.map(times(Vec3::new(0.0, pbr.roughness_factor.0, pbr.metallic_factor.0)));
        self.texels += read.base_color.pixels.len() + read.finish.pixels.len() + read.normal_map.pixels.len();
        ensure!(
            self.texels <= MAX_TEXELS,
            "its materials have more than {MAX_TEXELS} texels in all: scale its textures down"
        );
        self.materials.insert(key, self.asset.materials.len());
        self.asset.materials.push(read);
        Ok(self.asset.materials.len() - 1)
    }
}
