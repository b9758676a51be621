//! Writing a binary glTF file.

use std::io;
use std::path::Path;

use bytemuck::Pod;
use gltf::binary::{Glb, Header};
use gradiance::{Triangle, Vec3};
use image::ImageFormat;
use serde_json::{Value, json};

use super::model::{Asset, PbrMaterial};
use crate::color::{encode_normal, srgb_from_linear};
use crate::error::{Locate, Parsed, Result, ensure};
use crate::files::write_atomically;
use crate::mesh::check_indices;
use crate::picture::Picture;

// OpenGL's numbers, which glTF uses.
const UNSIGNED_INT: u32 = 5125;
const FLOAT: u32 = 5126;
const ARRAY_BUFFER: u32 = 34_962;
const ELEMENT_ARRAY_BUFFER: u32 = 34_963;
const LINEAR: u32 = 9729;
const LINEAR_MIPMAP_LINEAR: u32 = 9987;

/// A mesh that lies this many times its size from the origin is stored around a node, since `f32` would blur it.
const FAR: f64 = 100.0;

/// The binary chunk, and the lists that describe it.
#[derive(Default)]
struct Chunk {
    bytes: Vec<u8>,
    views: Vec<Value>,
    accessors: Vec<Value>,
    images: Vec<Value>,
}

fn push(list: &mut Vec<Value>, item: Value) -> usize {
    list.push(item);
    list.len() - 1
}

impl Chunk {
    fn view(&mut self, bytes: impl IntoIterator<Item = u8>) -> usize {
        let start = self.bytes.len().next_multiple_of(4);
        self.bytes.resize(start, 0);
        self.bytes.extend(bytes);
        push(&mut self.views, json!({ "buffer": 0, "byteOffset": start, "byteLength": self.bytes.len() - start }))
    }

    fn accessor(&mut self, words: &[u32], width: usize, component: u32, target: u32) -> usize {
        let view = self.view(words.iter().flat_map(|word| word.to_le_bytes()));
        self.views[view]["target"] = target.into();
        let kind = if width == 1 { "SCALAR".into() } else { format!("VEC{width}") };
        let count = words.len() / width;
        push(
            &mut self.accessors,
            json!({ "bufferView": view, "componentType": component, "type": kind, "count": count }),
        )
    }

    fn attribute<T: Pod>(&mut self, vectors: &[T]) -> usize {
        self.accessor(bytemuck::cast_slice(vectors), size_of::<T>() / 4, FLOAT, ARRAY_BUFFER)
    }

    /// Each texture has the number of its image.
    fn texture(&mut self, picture: &Picture) -> Parsed<Value> {
        let view = self.view(picture.encode(ImageFormat::Png)?);
        Ok(json!({ "index": push(&mut self.images, json!({ "bufferView": view, "mimeType": "image/png" })) }))
    }

    fn material(&mut self, material: &PbrMaterial, has_tangents: bool) -> Parsed<Value> {
        let base_color = self.texture(&material.base_color.map(srgb_from_linear))?;
        // Red is unused, but some programs take it for occlusion.
        let finish = self.texture(&material.finish.map(|finish| finish.with_x(1.0)))?;
        let mut described =
            json!({ "pbrMetallicRoughness": { "baseColorTexture": base_color, "metallicRoughnessTexture": finish } });
        if has_tangents {
            described["normalTexture"] = self.texture(&material.normal_map.map(encode_normal))?;
        }
        Ok(described)
    }
}

impl Asset {
    /// Writes a `.glb` file, with its textures as PNG in 8 bits. Normals, and tangents with the normal maps, are left
    /// out unless every vertex has one. Vertex colours are clamped to `[0, 1]`, as glTF requires.
    ///
    /// # Errors
    /// If the lists of vertices differ in length, a number is not finite, an index is out of range, no material has a
    /// triangle, or the file cannot be written or would pass 4 GiB.
    pub fn save(&self, path: &Path) -> Result<()> {
        let (description, binary) = self.check().and_then(|()| self.encode()).in_file(path)?;
        let header = Header { magic: *b"glTF", version: 2, length: 0 };
        let glb = Glb { header, json: description.into(), bin: Some(binary.into()) };
        write_atomically(path, |file| glb.to_writer(file).map_err(io::Error::other))
    }

    fn check(&self) -> Parsed<()> {
        let count = self.positions.len();
        let others = [self.normals.len(), self.tangents.len(), self.uvs.len(), self.colors.len()];
        ensure!(others == [count; 4], "there are {others:?} normals, tangents, uvs and colours for {count} positions");
        let is_finite = self.positions.as_flattened().iter().all(|&number| (number as f32).is_finite())
            && self.uvs.iter().all(|uv| uv.is_finite())
            && self.colors.iter().all(|color| color.is_finite());
        ensure!(is_finite, "a vertex has a number that is not finite");
        check_indices(&self.triangles, count)
    }

    fn origin(&self) -> [f32; 3] {
        let first = self.positions.first().copied().unwrap_or_default();
        let reach = |from: [f64; 3]| {
            self.positions
                .iter()
                .flat_map(|point| [0, 1, 2].map(|axis| (point[axis] - from[axis]).abs()))
                .fold(0.0, f64::max)
        };
        if reach([0.0; 3]) > FAR * reach(first) { first.map(|number| number as f32) } else { [0.0; 3] }
    }

    fn attributes(&self, chunk: &mut Chunk, origin: [f32; 3]) -> Value {
        let local = |point: &[f64; 3]| Vec3::from([0, 1, 2].map(|axis| (point[axis] - f64::from(origin[axis])) as f32));
        let points: Vec<Vec3> = self.positions.iter().map(local).collect();
        let position = chunk.attribute(&points);
        chunk.accessors[position]["min"] = json!(points.iter().copied().fold(Vec3::MAX, Vec3::min).to_array());
        chunk.accessors[position]["max"] = json!(points.iter().copied().fold(Vec3::MIN, Vec3::max).to_array());
        let mut attributes = json!({ "POSITION": position, "TEXCOORD_0": chunk.attribute(&self.uvs) });
        if self.normals.iter().all(|normal| normal.is_normalized()) {
            attributes["NORMAL"] = chunk.attribute(&self.normals).into();
            if self.tangents.iter().all(|tangent| tangent.truncate().is_normalized() && tangent.w.abs() == 1.0) {
                attributes["TANGENT"] = chunk.attribute(&self.tangents).into();
            }
        }
        if self.colors.iter().any(|&color| color != Vec3::ONE) {
            let colors = Vec::from_iter(self.colors.iter().map(|color| color.clamp(Vec3::ZERO, Vec3::ONE)));
            attributes["COLOR_0"] = chunk.attribute(&colors).into();
        }
        attributes
    }

    /// The two chunks.
    fn encode(&self) -> Parsed<(Vec<u8>, Vec<u8>)> {
        let mut chunk = Chunk::default();
        let origin = self.origin();
        let attributes = self.attributes(&mut chunk, origin);
        let mut materials = Vec::new();
        let mut primitives = Vec::new();
        for material in &self.materials {
            let mut triangles: Vec<Triangle> = Vec::new();
            for rows in &material.triangles {
                triangles.extend(
                    self.triangles.get(rows.clone()).ok_or_else(|| format!("there are no triangles {rows:?}"))?,
                );
            }
            if !triangles.is_empty() {
                let indices = chunk.accessor(bytemuck::cast_slice(&triangles), 1, UNSIGNED_INT, ELEMENT_ARRAY_BUFFER);
                let material = push(&mut materials, chunk.material(material, attributes.get("TANGENT").is_some())?);
                primitives.push(json!({ "attributes": attributes, "indices": indices, "material": material }));
            }
        }
        ensure!(!primitives.is_empty(), "no material has a triangle");
        let textures = Vec::from_iter((0..chunk.images.len()).map(|image| json!({ "source": image, "sampler": 0 })));
        let description = serde_json::to_vec(&json!({
            "asset": { "version": "2.0", "generator": "gradiance" },
            "scene": 0, "scenes": [{ "nodes": [0] }], "nodes": [{ "mesh": 0, "translation": origin }],
            "meshes": [{ "primitives": primitives }], "materials": materials, "textures": textures, "images": chunk.images,
            "samplers": [{ "magFilter": LINEAR, "minFilter": LINEAR_MIPMAP_LINEAR }],
            "accessors": chunk.accessors, "bufferViews": chunk.views, "buffers": [{ "byteLength": chunk.bytes.len() }],
        }))?;
        // The headers and the padding take less than this.
        ensure!(u32::try_from(description.len() + chunk.bytes.len() + 64).is_ok(), "it would pass glTF's 4 GiB");
        Ok((description, chunk.bytes))
    }
}
