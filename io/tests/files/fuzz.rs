//! Damaged files give an error that names a file, or a result that keeps its type's promises.

use std::path::Path;

use fastrand::Rng;
use gradiance_io::{Asset, Mesh, Photograph, PointCloud, Result, Scene, Splats};

use crate::support::*;
use crate::{assets, colmap, ply, transforms};

const ROUNDS: usize = 300;
const WORDS: [&str; 14] = [
    "0",
    "-1",
    "1e308",
    "1e-320",
    "nan",
    "-nan(ind)",
    "4294967296",
    "18446744073709551615",
    "\\\n",
    "\n",
    "/",
    "#",
    "é",
    " ",
];

fn damaged(original: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..rng.usize(1..4) {
        let start = rng.usize(..=bytes.len());
        let end = bytes.len().min(start + rng.usize(..9));
        match rng.usize(..8) {
            0 => bytes.truncate(start),
            1 => bytes[start..end].fill(255),
            2 => bytes[start..end].fill(0),
            3 => rng.fill(&mut bytes[start..end]),
            4 => _ = bytes.drain(start..end),
            _ => _ = bytes.splice(start..end.min(start + 1), rng.choice(WORDS).unwrap().bytes()),
        }
    }
    bytes
}

/// Damages one file again and again, and restores it. Some of the damage must be harmless, or `read` checked nothing.
fn fuzz(folder: &Folder, name: &str, read: impl Fn(&Path) -> Result<()>) {
    let original = std::fs::read(folder.path(name)).unwrap();
    let mut rng = Rng::with_seed(original.len() as u64);
    let mut accepted = 0;
    for _ in 0..ROUNDS {
        match read(&folder.write(name, damaged(&original, &mut rng))) {
            Ok(()) => accepted += 1,
            Err(error) => assert!(error.path.starts_with(folder.root()) && !error.message.is_empty(), "{error}"),
        }
    }
    assert!(accepted > 0, "{name}");
    folder.write(name, original);
}

fn load_scene(folder: &Folder) -> Result<()> {
    let scene = Scene::open(folder.root())?;
    assert!(!scene.frames.is_empty() && scene.points.positions.iter().all(|point| point.is_finite()));
    for photograph in Photograph::load_all(&scene.frames, None)? {
        let pinhole = photograph.camera.pinhole();
        assert_eq!(photograph.colors.len(), pinhole.width * pinhole.height);
    }
    Ok(())
}

#[test]
fn colmap_models() {
    for (folder, ending) in [(colmap::text_model(), "txt"), (colmap::binary_model(), "bin")] {
        for name in ["cameras", "images", "points3D"] {
            fuzz(&folder, &format!("sparse/0/{name}.{ending}"), |_| load_scene(&folder));
        }
    }
}

#[test]
fn transforms_files() {
    let folder = Folder::new();
    folder.save("a.png", ramp(8, 6));
    let keys = r#""fl_x": 10.25, "cx": 4.125, "w": 8.000, "h": 6.000, "k1": 0.1000, "p1": 0.0100, "aabb_scale": 16"#;
    folder.write("transforms.json", format!(r#"{{{keys}, "frames": [{}]}}"#, transforms::frame("a")));
    fuzz(&folder, "transforms.json", |_| load_scene(&folder));
}

#[test]
fn ply_files() {
    let folder = Folder::new();
    ply::splats(1).save(&folder.path("a.ply")).unwrap();
    fuzz(&folder, "a.ply", |path| Splats::open(path)?.save(&folder.path("copy.ply")));
    let properties = "property float x\nproperty float y\nproperty list uint int seen\nproperty float z";
    folder.write(
        "b.ply",
        format!("ply\nformat ascii 1.0\nelement vertex 2\n{properties}\nend_header\n1 2 1 7 3\n4 5 0 6\n"),
    );
    fuzz(&folder, "b.ply", |path| {
        PointCloud::open(path).map(|cloud| assert_eq!(cloud.colors.len(), cloud.positions.len()))
    });
}

#[test]
fn obj_and_mtl_files() {
    let folder = Folder::new();
    for name in ["m_opt_s.mtl", "m_opt_s.obj", "t.png", "vcalpha.obj", "vn_ind.obj"] {
        std::fs::copy(data("obj").join(name), folder.path(name)).unwrap();
    }
    let check = |path: &Path| {
        let mesh = Mesh::open(&path.with_extension("obj"))?;
        let count = mesh.positions.len();
        assert_eq!(
            [mesh.colors.len(), mesh.uvs.len(), mesh.normals.map_or(count, |normals| normals.len())],
            [count; 3]
        );
        assert!(mesh.triangles.iter().flat_map(|triangle| triangle.0).all(|vertex| (vertex as usize) < count));
        assert!(mesh.positions.as_flattened().iter().all(|number| number.is_finite()));
        Ok(())
    };
    for name in ["m_opt_s.mtl", "m_opt_s.obj", "vcalpha.obj", "vn_ind.obj"] {
        fuzz(&folder, name, check);
    }
}

#[test]
fn gltf_files() {
    let folder = Folder::new();
    assets::square(0.0).save(&folder.path("a.glb")).unwrap();
    fuzz(&folder, "a.glb", |path| Asset::open(path)?.save(&folder.path("copy.glb")));
}
