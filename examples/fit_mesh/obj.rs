//! Reading and writing Wavefront OBJ files.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io::Cursor;
use std::path::Path;

use anyhow::{Context, Error, Result, anyhow, ensure};
use gradiance::{Vec2, Vec3};

use crate::common::picture::{Picture, linear_from_srgb, srgb_from_linear};
use crate::model::Model;
use crate::polygon::triangulate;
use crate::subject::{Frame, Painted, Point, Subject};

/// The albedo of a part that has no colour of its own.
const PLAIN: Vec3 = Vec3::new(0.7, 0.45, 0.25);

fn read_text(path: &Path) -> std::io::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&std::fs::read(path)?).0.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Textures are scaled down to `texture_size`. A material or texture that cannot be read is only a warning.
pub fn load(path: &Path, texture_size: usize) -> Result<Subject> {
    let subject = read_text(path).map_err(Error::from).and_then(|text| parse(&text, path, texture_size));
    subject.with_context(|| format!("cannot read {}", path.display()))
}

fn parse(text: &str, path: &Path, texture_size: usize) -> Result<Subject> {
    let beside = |name: &str| path.with_file_name(name.replace('\\', "/"));
    let options = tobj::LoadOptions { triangulate: false, ..tobj::GPU_LOAD_OPTIONS };
    let mut reader = Cursor::new(text);
    let (models, materials) = tobj::load_obj_buf(&mut reader, &options, |name| {
        let file = beside(&name.to_string_lossy());
        let parse = |text: String| Ok(tobj::load_mtl_buf(&mut Cursor::new(with_full_colors(&text)))?);
        let parsed = read_text(&file).map_err(Error::from).and_then(parse);
        Ok(parsed
            .inspect_err(|error| eprintln!("warning: cannot read {}: {error}", file.display()))
            .unwrap_or_default())
    })
    .map_err(|error| anyhow!("{error}, at or before line {}", text[..reader.position() as usize].lines().count()))?;
    let materials = materials.unwrap_or_default();

    let points: Vec<Point> = models.iter().flat_map(|model| model.mesh.positions.as_chunks().0).copied().collect();
    ensure!(!points.is_empty(), "it has no faces (lines that start with `f`)");
    let frame = Frame::around(&points)?;
    let positions = points.into_iter().map(|point| frame.to_unit(point)).collect();
    let mut subject = Subject { positions, frame, ..Subject::default() };
    let mut normals = Vec::new();
    let mut wearers = BTreeMap::<&str, Vec<_>>::new();
    for tobj::Model { mesh, .. } in &models {
        let first = subject.uvs.len();
        let count = mesh.positions.len() / 3;
        let first_row = subject.indices.len();
        let mut corners = mesh.indices.iter().map(|&index| (first + index as usize) as i32).peekable();
        // A mesh of nothing but triangles lists no sizes.
        let mut sizes = mesh.face_arities.iter();
        while corners.peek().is_some() {
            let ring = corners.by_ref().take(*sizes.next().unwrap_or(&3) as usize).collect();
            subject.indices.extend(triangulate(ring, &subject.positions));
        }
        normals.extend(vectors(&mesh.normals).map(Vec3::normalize_or_zero));

        let material = mesh.material_id.and_then(|id| materials.get(id));
        let diffuse = material.and_then(|material| vectors(&material.diffuse?).next());
        subject.colors.extend(vectors(&mesh.vertex_color).map(linear_from_srgb));
        subject.colors.resize(first + count, diffuse.unwrap_or(PLAIN));
        if mesh.texcoords.len() == 2 * count {
            subject.uvs.extend(mesh.texcoords.as_chunks().0.iter().map(|&[u, v]| Vec2::new(u as f32, 1.0 - v as f32)));
            if let Some(name) = material.and_then(|material| material.diffuse_texture.as_deref()) {
                wearers.entry(name).or_default().push(first_row..subject.indices.len());
            }
        }
        subject.uvs.resize(first + count, Vec2::ZERO);
    }
    ensure!(subject.area() > 0.0, "none of its faces has an area");
    subject.colors.iter_mut().for_each(|color| *color = color.max(Vec3::ZERO).min(Vec3::ONE));
    subject.normals = (normals.len() == subject.uvs.len() && !normals.contains(&Vec3::ZERO)).then_some(normals);

    for (name, triangles) in wearers {
        match Picture::open(&beside(name)) {
            Ok(picture) => {
                let size = texture_size.min(picture.width.max(picture.height));
                subject.textures.push(Painted { picture: picture.map(linear_from_srgb).fitted(size), triangles });
            }
            Err(error) => eprintln!("warning: {error}"),
        }
    }
    Ok(subject)
}

/// MTL lets one number stand for a grey, but `tobj` panics on a colour with fewer than three.
fn with_full_colors(mtl: &str) -> String {
    let complete = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [key @ ("Ka" | "Kd" | "Ks" | "Ke"), ref numbers @ ..] if numbers.len() < 3 => {
            format!("{key} {0} {0} {0}\n", numbers.first().unwrap_or(&"0"))
        }
        _ => format!("{line}\n"),
    };
    mtl.lines().map(complete).collect()
}

fn vectors(numbers: &[f64]) -> impl Iterator<Item = Vec3> {
    numbers.as_chunks::<3>().0.iter().map(|triple| triple.map(|number| number as f32).into())
}

/// Writes `mesh.obj`, `mesh.mtl` and `albedo.png`, at the scale and place of the subject's own file.
pub fn save(model: &Model, frame: Frame, folder: &Path) -> Result<()> {
    let mut obj = String::from("mtllib mesh.mtl\no mesh\n");
    for position in model.mesh.positions.to_vec()? {
        let [x, y, z] = frame.to_file(position);
        writeln!(obj, "v {x} {y} {z}")?;
    }
    for Vec3 { x, y, z } in model.mesh.smooth_normals()?.to_vec()? {
        writeln!(obj, "vn {x:.5} {y:.5} {z:.5}")?;
    }
    for uv in &model.sphere.uvs {
        writeln!(obj, "vt {:.6} {:.6}", uv.x, 1.0 - uv.y)?;
    }
    obj.push_str("usemtl fitted\ns 1\n");
    for (vertices, uvs) in model.sphere.indices.iter().zip(&model.sphere.uv_indices) {
        let [a, b, c] = [0, 1, 2].map(|corner| format!("{0}/{1}/{0}", vertices.0[corner] + 1, uvs.0[corner] + 1));
        writeln!(obj, "f {a} {b} {c}")?;
    }

    let roughness = model.roughness.item()?;
    // For viewers that know only Phong's exponent: the one whose lobe is as wide.
    let exponent = (2.0 / roughness.powi(4) - 2.0).min(1000.0);
    let mtl = format!(
        "newmtl fitted\nKd 1 1 1\nKs 0.04 0.04 0.04\nNs {exponent:.1}\nPr {roughness:.3}\nPm 0\nillum 2\nmap_Kd albedo.png\n"
    );
    for (name, text) in [("mesh.obj", obj), ("mesh.mtl", mtl)] {
        let path = folder.join(name);
        std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Picture::of(&model.albedo)?.map(srgb_from_linear).save(&folder.join("albedo.png"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An L of area 3, whose farthest corner is √2 from the centre of its box. A fan from its first corner covers 4.
    const OUTLINE: [[f64; 2]; 6] = [[2.0, 1.0], [1.0, 1.0], [1.0, 2.0], [0.0, 2.0], [0.0, 0.0], [2.0, 0.0]];

    fn vertices(scale: f64, offset: f64) -> String {
        OUTLINE.iter().map(|[x, y]| format!("v {} {} {offset}\n", x * scale + offset, y * scale + offset)).collect()
    }

    fn parsed(text: &str) -> Result<Subject> {
        parse(text, Path::new("no such folder/mesh.obj"), 64)
    }

    #[test]
    fn files_as_modellers_save_them_give_the_same_surface() -> Result<()> {
        let plain = vertices(1.0, 0.0);
        let whole = "f 1 2 3 4 5 6\n";
        let cases = [
            ("a concave polygon", format!("{plain}{whole}")),
            ("quads in two objects", format!("{plain}o a\nf 1 2 5 6\no b\nf 2 3 4 5\nl 1 4\n")),
            ("negative indices", format!("{plain}f -6 -5 -4 -3 -2 -1\n")),
            ("CRLF", format!("{plain}{whole}").replace('\n', "\r\n")),
            ("a missing MTL", format!("mtllib gone.mtl\n{plain}usemtl gone\n{whole}")),
            ("texture coordinates on some faces", format!("{plain}vt 0 0\nf 1/1 2/1 5/1 6/1\nf 2 3 4 5\n")),
            ("small and far away", vertices(1e-3, 1e7) + whole),
            ("huge", vertices(1e200, 0.0) + whole),
        ];
        for (case, text) in cases {
            let area = parsed(&text)?.area();
            assert!((area - 1.5).abs() < 1e-4, "{case}: the area is {area}");
        }
        Ok(())
    }

    #[test]
    fn broken_files_name_the_cause() {
        let plain = vertices(1.0, 0.0);
        let cases = [
            (plain.clone(), "no faces"),
            (format!("{plain}f 1 2 7\n"), "index out of bounds"),
            (format!("{plain}v 1,5 0 0\nf 1 2 3\n"), "line 7"),
            (format!("{plain}v nan 0 0\nf 1 2 7\n"), "finite"),
            (format!("{plain}f 1 1 2\n"), "area"),
        ];
        for (text, cause) in cases {
            let message = parsed(&text).err().expect(cause).to_string();
            assert!(message.contains(cause), "`{message}` should mention `{cause}`");
        }
    }

    #[test]
    fn one_number_is_a_grey() {
        let (materials, _) = tobj::load_mtl_buf(&mut Cursor::new(with_full_colors("newmtl a\nKd 0.5\nKs\n"))).unwrap();
        assert_eq!(materials[0].diffuse, Some([0.5; 3]));
    }
}
