use anyhow::Result;
use gradiance::{Triangle, Vec2, Vec3};
use gradiance_io::{Mesh, PbrMaterial, Picture, TexturedMesh};

use crate::support::*;

/// An L of area 3. A fan from its first corner covers 4.
const OUTLINE: [[f64; 2]; 6] = [[2.0, 1.0], [1.0, 1.0], [1.0, 2.0], [0.0, 2.0], [0.0, 0.0], [2.0, 0.0]];

fn vertices(scale: f64, offset: f64) -> String {
    OUTLINE.iter().map(|[x, y]| format!("v {} {} {offset}\n", x * scale + offset, y * scale + offset)).collect()
}

fn parsed(text: &str) -> gradiance_io::Result<Mesh> {
    Mesh::open(&Folder::new().write("mesh.obj", text))
}

fn cube(name: &str) -> Mesh {
    let mesh = Mesh::open(&data(&format!("obj/{name}.obj"))).unwrap();
    assert_eq!((mesh.triangles.len(), area(&mesh, 1.0)), (12, 6.0), "{name}");
    mesh
}

fn area(mesh: &Mesh, unit: f64) -> f32 {
    let place = |vertex: i32| {
        Vec3::from(
            [0, 1, 2].map(|axis| ((mesh.positions[vertex as usize][axis] - mesh.positions[0][axis]) / unit) as f32),
        )
    };
    mesh.triangles
        .iter()
        .map(|triangle| triangle.0.map(place))
        .map(|[a, b, c]| (b - a).cross(c - a).length() / 2.0)
        .sum()
}

#[test]
fn files_as_modellers_save_them_give_the_same_surface() -> Result<()> {
    let plain = vertices(1.0, 0.0);
    let whole = "f 1 2 3 4 5 6\n";
    let cases = [
        ("a concave polygon", format!("{plain}{whole}"), 1.0),
        ("quads in two objects", format!("{plain}o a\nf 1 2 5 6\no b\nf 2 3 4 5\nl 1 4\n"), 1.0),
        ("negative indices", format!("{plain}f -6 -5 -4 -3 -2 -1 # the L\n"), 1.0),
        ("a BOM and CRLF", format!("\u{feff}{plain}{whole}").replace('\n', "\r\n"), 1.0),
        ("a missing MTL", format!("mtllib gone.mtl\n{plain}usemtl gone\n{whole}"), 1.0),
        ("texture coordinates on some faces", format!("{plain}vt 0 0\nf 1/1 2/1 5/1 6/1\nf 2 3 4 5\n"), 1.0),
        ("numbered normals that are not written", format!("{plain}f 1//1 2//2 3//3 4//4 5//5 6//6\n"), 1.0),
        ("small and far away", vertices(1e-3, 1e7) + whole, 1e-3),
        ("huge", vertices(1e200, 0.0) + whole, 1e200),
    ];
    for (case, text, unit) in cases {
        let area = area(&parsed(&text)?, unit);
        assert!((area - 3.0).abs() < 1e-4, "{case}: the area is {area}");
    }
    Ok(())
}

#[test]
fn a_concave_polygon_keeps_its_winding() -> Result<()> {
    for (face, side) in [("f 1 2 3 4 5 6", Vec3::Z), ("f 6 5 4 3 2 1", Vec3::NEG_Z)] {
        let mesh = parsed(&(vertices(1.0, 0.0) + face))?;
        for triangle in &mesh.triangles {
            let [a, b, c] = triangle.0.map(|vertex| Vec3::from(mesh.positions[vertex as usize].map(|at| at as f32)));
            assert_eq!((b - a).cross(c - a).normalize(), side, "{face}");
        }
    }
    Ok(())
}

#[test]
fn a_message_stays_one_short_line_whatever_it_quotes() {
    let message = parsed(&format!("v 0 0 \u{1b}{}", "é".repeat(5000))).unwrap_err().message;
    assert!(message.len() < 1000 && !message.contains('\u{1b}') && message.ends_with("is not a number"), "{message}");
}

#[test]
fn broken_files_name_the_place_and_the_cause() {
    let plain = vertices(1.0, 0.0);
    assert_fails(parsed(&plain), &["mesh.obj", "no faces"]);
    assert_fails(parsed(&format!("{plain}f 1 2 7\n\nf 1 2 3\n")), &["line 7", "index out of bounds"]);
    assert_fails(parsed(&format!("{plain}v 1,5 0 0\nf 1 2 3\n")), &["line 7", "`1,5`"]);
    assert_fails(parsed(&format!("{plain}f 1 \\\n2 3\nf 1 2 x\n")), &["line 9", "`x`"]);
    assert_fails(parsed(&format!("{plain}v nan 0 0\nf 1 2 7\n")), &["finite"]);
}

#[test]
fn what_is_left_out_is_told() -> Result<()> {
    let mesh = parsed(&format!("mtllib gone.mtl\n{}usemtl lost\nf 1 2 3\nl 1 2\n", vertices(1.0, 0.0)))?;
    assert_warns(&mesh.warnings, &["gone.mtl", "lost", "no surface: l"]);
    Ok(())
}

#[test]
fn lenient_spellings_give_the_cube() {
    assert_warns(&cube("cont").warnings, &[]);
    assert_eq!(cube("vt1").uvs[..3], [Vec2::new(0.0, 1.0), Vec2::new(1.0, 1.0), Vec2::new(0.5, 1.0)]);
    let mesh = cube("vn_ind");
    assert_eq!(mesh.normals, None);
    assert_warns(&mesh.warnings, &["normals"]);
}

#[test]
fn vertex_colours_are_kept() -> Result<()> {
    for name in ["vc255", "vcalpha"] {
        assert!(
            cube(name).colors.iter().all(|color| color.unwrap().abs_diff_eq(Vec3::new(0.2, 0.4, 0.6), 1e-6)),
            "{name}"
        );
    }
    assert_eq!(parsed("v 0 0 0\nv 1 0 0 0 1 0\nv 0 1 0\nf 1 2 3")?.colors, [None, Some(Vec3::Y), None]);
    Ok(())
}

#[test]
fn materials_are_kept() -> Result<()> {
    let expected = Picture::open(&data("obj/t.png"))?;
    for (name, textured) in [("m_lower", 12), ("m_opt_s", 12), ("m_tga", 12), ("m_someuv", 6)] {
        let mesh = cube(name);
        let part = &mesh.parts[0];
        assert_eq!((part.triangles.len(), part.material, part.has_uvs), (textured, Some(0), true), "{name}");
        assert_eq!(mesh.uvs[2], Vec2::new(1.0, 0.0), "{name}");
        assert_eq!(Picture::open(mesh.materials[0].texture.as_ref().unwrap())?, expected, "{name}");
        assert_warns(&mesh.warnings, &[]);
    }
    let mesh = cube("m_emptymap");
    assert_eq!((mesh.parts[0].material, mesh.materials[0].color), (Some(0), Some(Vec3::Z)));
    Ok(())
}

#[test]
fn a_material_may_be_grey_scale_its_map_and_name_it_loosely() -> Result<()> {
    let folder = Folder::new();
    let texture = folder.save("My Wood.png", ramp(2, 2));
    let mtl = "newmtl old oak\nKd 0.5\nKs\nmap_Kd -clamp on -s 2 3 -o 0.5 C:\\art\\my wood.PNG\nmap_Ks a.png\nnewmtl b\nKd x\n";
    folder.write("two words.mtl", mtl);
    let obj = format!("mtllib two words.mtl\n{}vt 1 1\nusemtl old oak\nf 1/1 2/1 3/1\n", vertices(1.0, 0.0));
    let mesh = Mesh::open(&folder.write("a.obj", obj))?;
    let material = &mesh.materials[mesh.parts[0].material.unwrap()];
    assert_eq!((material.color, &material.texture), (Some(Vec3::splat(0.5)), &Some(texture)));
    assert_eq!(mesh.uvs[0], Vec2::new(2.5, -2.0));
    assert_warns(&mesh.warnings, &["line 7", "map_Ks"]);
    Ok(())
}

#[test]
fn a_saved_mesh_reads_back() -> Result<()> {
    let folder = Folder::new();
    let positions = [[0.1, 0.0, 1e9], [1.0, 0.0, 1e9], [0.0, 1.0, 1e9]];
    let uvs = [Vec2::new(0.25, 0.0), Vec2::X, Vec2::Y];
    let mut material = PbrMaterial::plain(0.0, 0.0);
    material.finish = Picture::from_fn(2, 1, |_, _| Vec3::new(0.0, 0.2, 1.0));
    let saved = TexturedMesh {
        positions: &positions,
        normals: &[Vec3::Z; 3],
        triangles: &[Triangle([0, 1, 2])],
        uvs: &uvs,
        uv_triangles: &[Triangle([2, 0, 1])],
        material: &material,
    };
    assert_fails(TexturedMesh { uvs: &uvs[..2], ..saved }.save_in(folder.root()), &["mesh.obj", "index 2"]);
    saved.save_in(folder.root())?;
    let mesh = Mesh::open(&folder.path("mesh.obj"))?;
    assert_eq!(mesh.positions, positions);
    assert_eq!(mesh.uvs, [uvs[2], uvs[0], uvs[1]]);
    assert_eq!(mesh.normals, Some(vec![Vec3::Z; 3]));
    assert_eq!(mesh.materials[0].texture, Some(folder.path("albedo.png")));
    assert_eq!(
        Picture::open(&folder.path("roughness.png"))?.pixels[0].map(|value| (255.0 * value).round()),
        Vec3::splat(51.0)
    );
    assert!(std::fs::read_to_string(folder.path("mesh.mtl"))?.contains("map_Pm metalness.png"));
    Ok(())
}

#[test]
fn faces_may_come_before_their_vertices() -> Result<()> {
    let plain = vertices(1.0, 0.0);
    assert_eq!(area(&parsed(&format!("f 1 2 3 4 5 6\n{plain}"))?, 1.0), 3.0);
    // Indices that count back still do so from their own line.
    assert_eq!(area(&parsed(&format!("{plain}f -6 -5 -4 -3 -2 -1\n{}", vertices(2.0, 0.0)))?, 1.0), 3.0);
    assert_fails(parsed(&format!("f -3 -2 -1\n{plain}")), &["line 1", "index out of bounds"]);
    Ok(())
}
