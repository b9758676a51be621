//! `gradiance mesh` and its trainer.

use std::path::Path;

use anyhow::Result;
use gradiance::camera::{Camera, Convention, Pinhole};
use gradiance::{Device, Triangle, Vec2, Vec3, Vec4};
use gradiance_cli::fit::{Capture, Checkpoint, Trainer, judge};
use gradiance_cli::mesh::{AssetPainter, MeshOptions, MeshTrainer, Subject, sky};
use gradiance_io::{Asset, Cube, Mesh, PbrMaterial, Photograph, Picture};
use serde_json::json;

use crate::{edit_checkpoint, fails, figure, succeeds, write_scene};

/// A ring of radius 10, far from the origin and without texture coordinates.
fn write_ring(path: &Path) -> Result<()> {
    const SIDE: usize = 16;
    let mut text = String::new();
    for vertex in 0..SIDE * SIDE {
        let [around, across] = [vertex / SIDE, vertex % SIDE]
            .map(|step| Vec2::from_angle(std::f32::consts::TAU * step as f32 / SIDE as f32));
        let flat = (7.0 + 3.0 * across.x) * around;
        text += &format!("v {} {} {}\n", 5000.0 + flat.x, 3.0 * across.y, flat.y);
        let [a, b, c, d] =
            [(0, 0), (0, 1), (1, 1), (1, 0)].map(|(i, j)| 1 + (vertex / SIDE + i) % SIDE * SIDE + (vertex + j) % SIDE);
        text += &format!("f {a} {b} {c} {d}\n");
    }
    Ok(std::fs::write(path, text)?)
}

/// Every fifth picture of the teapot.
fn teapot(size: usize) -> Result<Capture> {
    let mut capture = Subject::built_in(size)?.photograph(&Device::cpu(), &sky(), false)?;
    capture.training = capture.training.into_iter().step_by(5).collect();
    Ok(capture)
}

#[test]
fn an_obj_becomes_an_asset_with_its_hole_in_its_own_coordinates() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    write_ring(&folder.join("ring.obj"))?;
    let run = "mesh ring.obj --device cpu --size 32 --steps 24 --out .";
    let output = succeeds(folder, run);
    assert_eq!(["pieces", "holes"].map(|name| figure(&output, name)), [1.0, 1.0], "{output}");
    assert!(figure(&output, "iou") > 0.9 && figure(&output, "chamfer") < 0.02, "{output}");
    assert!(figure(&output, "psnr") > 18.0 && figure(&output, "relit_psnr") > 18.0, "{output}");
    fails(folder, run, "--overwrite");
    fails(folder, "mesh mesh.obj --out . --overwrite", "replace the input");
    fails(folder, "mesh ring.obj --env light.hdr --out . --overwrite", "replace the input");
    std::fs::write(folder.join("own.mtl"), "newmtl own\nmap_Kd albedo.png\n")?;
    std::fs::write(folder.join("bump.mtl"), "newmtl own\nmap_Bump -bm 1 normal.png\n")?;
    for (library, input) in [("mesh.mtl", "mesh.mtl"), ("own.mtl", "albedo.png"), ("bump.mtl", "normal.png")] {
        let ring = std::fs::read_to_string(folder.join("ring.obj"))?;
        std::fs::write(folder.join("worn.obj"), format!("mtllib {library}\n{ring}"))?;
        fails(
            folder,
            "mesh worn.obj --device cpu --size 32 --steps 1 --out . --overwrite",
            &format!("{input}: give another"),
        );
    }

    let asset = Asset::open(&folder.join("mesh.glb"))?;
    let obj = Mesh::open(&folder.join("mesh.obj"))?;
    assert_eq!([asset.triangles.len(), obj.triangles.len()], [figure(&output, "triangles") as usize; 2]);
    for &[x, y, z] in asset.positions.iter().chain(&obj.positions) {
        assert!((((x - 5000.0).hypot(z) - 7.0).hypot(y) - 3.0).abs() < 1.0, "{x} {y} {z}");
    }
    assert_eq!(figure(&succeeds(folder, "inspect mesh.glb"), "triangles"), figure(&output, "triangles"));
    // No chart is mirrored, and together they cover less than the texture and more than a fifth of it.
    let areas = Vec::from_iter(asset.triangles.iter().map(|triangle| {
        let [a, b, c] = triangle.0.map(|vertex| asset.uvs[vertex as usize]);
        0.5 * (c - a).perp_dot(b - a)
    }));
    assert!(areas.iter().all(|&area| area > 0.0) && (0.2..1.0).contains(&areas.iter().sum::<f32>()));

    let render = "render mesh.glb --device cpu --size 16 --frames 2 --overwrite --out .";
    succeeds(folder, &format!("{render} --env light.hdr"));
    assert!(folder.join("orbit.gif").exists());
    fails(folder, &format!("{render} --env albedo.png"), "2:1");
    fails(folder, "render mesh.obj --env light.hdr", "only a .glb file");
    fails(folder, "render mesh.obj", "a mesh (.glb)");
    fails(folder, "mesh mesh.glb --device cpu", "not a scene");
    Ok(())
}

#[test]
fn a_scene_needs_masks_and_trains_with_them() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    write_scene(&folder.join("plain"), Vec3::ZERO)?;
    fails(folder, "mesh plain --device cpu", "`mask_path`");
    fails(folder, "mesh plain --device cpu --env sky.hdr", "photographing an OBJ");

    let mut frames = Vec::new();
    for view in teapot(32)?.training {
        let [picture, mask] = ["picture", "mask"].map(|kind| format!("{kind}{}.png", view.name));
        view.over(Vec3::Y).save(&folder.join(&picture))?;
        let alpha = view.alpha.as_ref().unwrap();
        Picture::from_fn(32, 32, |column, row| Vec3::splat(f32::from(alpha[32 * row + column]) / 255.0))
            .save(&folder.join(&mask))?;
        let pose = view.camera.pose(Convention::OpenGl).transpose().to_cols_array_2d();
        frames.push(json!({ "file_path": picture, "mask_path": mask, "transform_matrix": pose }));
    }
    std::fs::write(folder.join("transforms.json"), json!({ "camera_angle_x": 0.6, "frames": frames }).to_string())?;
    let output = succeeds(folder, "mesh . --device cpu --steps 2");
    assert!(figure(&output, "iou") > 0.75 && !output.contains("chamfer"), "{output}");

    // Scaling the masks down must not shrink the subject.
    succeeds(folder, "mesh . --device cpu --steps 2 --size 20 --out small");
    let volume = |path: &str| Asset::open(&folder.join(path).join("mesh.glb")).map(|asset| volume(&asset));
    let ratio = volume("small")? / volume("gradiance-out")?;
    assert!((0.75..1.25).contains(&ratio), "{ratio}");
    Ok(())
}

fn volume(asset: &Asset) -> f32 {
    let corner = |vertex: i32| Vec3::from(asset.positions[vertex as usize].map(|coordinate| coordinate as f32));
    asset.triangles.iter().map(|triangle| triangle.0.map(corner)).map(|[a, b, c]| a.dot(b.cross(c)) / 6.0).sum()
}

#[test]
fn a_mask_that_repeats_the_alpha_leaves_the_hull_as_it_is() -> Result<()> {
    let mut capture = teapot(24)?;
    let start = |capture: &Capture| -> Result<f32> {
        Ok(volume(&MeshTrainer::new(&Device::cpu(), capture, MeshOptions::default(), 0, 0)?.asset()?))
    };
    let plain = start(&capture)?;
    for view in &mut capture.training {
        view.mask =
            view.alpha.as_ref().map(|alpha| alpha.iter().map(|&alpha| if alpha > 0 { 255 } else { 0 }).collect());
    }
    assert!((start(&capture)? / plain - 1.0).abs() < 1e-3);
    Ok(())
}

#[test]
fn both_stages_learn_and_resume_to_the_same_bits() -> Result<()> {
    const STEPS: u64 = 10;
    let capture = teapot(24)?;
    let device = Device::cpu();
    device.set_deterministic(true);
    let mut options = MeshOptions::default();
    options.samples = Some(2);
    let start = || MeshTrainer::new(&device, &capture, options, STEPS, 3);
    let psnr = |trainer: &MeshTrainer<'_>| -> Result<f64> {
        Ok(judge(trainer.render_training_view(0, Vec3::ONE)?.view(), &capture.training[0], Vec3::ONE)?.psnr)
    };
    let mut whole = start()?;
    let mut checkpoints = Vec::new();
    let mut psnrs = Vec::new();
    for step in 0..STEPS {
        checkpoints.extend([4, 8].contains(&step).then(|| whole.checkpoint()).transpose()?);
        psnrs.extend([0, 5].contains(&step).then(|| psnr(&whole)).transpose()?);
        whole.step()?;
    }
    assert!(psnrs[0] < psnrs[1] && psnrs[1] < psnr(&whole)?, "{psnrs:?}");
    for checkpoint in checkpoints {
        let mut resumed = start()?;
        resumed.resume(&checkpoint)?;
        (resumed.steps_taken()..STEPS).try_for_each(|_| resumed.step().map(drop))?;
        assert!(resumed.asset()? == whole.asset()? && resumed.light()? == whole.light()?);
    }
    Ok(())
}

#[test]
fn masks_without_a_volume_and_a_surface_that_vanishes_are_reported() -> Result<()> {
    let cpu = Device::cpu();
    let mut capture = teapot(16)?;
    let mut trainer = MeshTrainer::new(&cpu, &capture, MeshOptions::default(), 10, 0)?;
    let scratch = tempfile::tempdir()?;
    let path = scratch.path().join("checkpoint");
    trainer.checkpoint()?.save(&path)?;
    // These bytes make a distance of about 200.
    edit_checkpoint(
        &path,
        |_| {},
        |name, bytes| {
            if name == "coarse" {
                bytes.fill(0x43)
            }
        },
    )?;
    trainer.resume(&Checkpoint::open(&path)?)?;
    assert!(format!("{:#}", trainer.step().unwrap_err()).contains("the surface has vanished"));
    drop(trainer);

    for (alpha, cause) in [(255, "the poses do not fit the masks"), (0, "no picture shows the subject")] {
        for view in &mut capture.training {
            let pixel = |column, row| [0, 0, 0, if (column, row) == (1, 1) { alpha } else { 0 }];
            *view = Photograph::from_fn(view.name.clone(), view.camera, pixel);
        }
        let refused = MeshTrainer::new(&cpu, &capture, MeshOptions::default(), 10, 0).err().unwrap().to_string();
        assert!(refused.contains(cause), "{refused}");
    }
    Ok(())
}

/// glTF has row 0 of a texture at `v = 0`, and a normal map's green towards that row.
#[test]
fn textures_and_normal_maps_are_the_right_way_up() -> Result<()> {
    let mut square = Asset::default();
    square.positions = vec![[-1.0, -1.0, 0.0], [1.0, -1.0, 0.0], [1.0, 1.0, 0.0], [-1.0, 1.0, 0.0]];
    square.normals = vec![Vec3::Z; 4];
    square.uvs = vec![Vec2::Y, Vec2::ONE, Vec2::X, Vec2::ZERO];
    square.colors = vec![Vec3::ONE; 4];
    square.triangles = vec![Triangle([0, 1, 2]), Triangle([0, 2, 3])];
    square.materials = vec![PbrMaterial::plain(1.0, 0.0)];
    square.materials[0].base_color = Picture::from_fn(1, 2, |_, row| Vec3::splat(1.0 - row as f32));
    square.materials[0].normal_map.pixels[0] = Vec3::new(0.6, 0.6, 0.5).normalize();
    // Red comes from the right, green from above, and blue from below.
    let light = Cube::from_fn(64, 1, |towards| Vec3::new(towards.x, towards.y, -towards.y).max(Vec3::ZERO));
    let camera = Camera::look_at(4.0 * Vec3::Z, Vec3::ZERO, Vec3::Y, Pinhole::from_fov_y(2, 2, 0.49))?;
    for handedness in [1.0, -1.0] {
        square.tangents = vec![Vec4::X + handedness * Vec4::W; 4];
        let pixels = AssetPainter::new(&Device::cpu(), &square, &light)?.draw(&camera)?.to_vec()?;
        let [top, bottom] = [pixels[0], pixels[2]];
        assert!(top.x > bottom.x + 0.2 && top.x > 0.6 && handedness * (top.y - top.z) > 0.3, "{pixels:?}");
    }
    Ok(())
}
