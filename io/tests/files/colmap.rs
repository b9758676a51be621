use anyhow::Result;
use gradiance::{Vec2, Vec3};
use gradiance_io::{Distortion, Photograph, Scene};
use image::GrayImage;

use crate::support::*;

/// The first pose is a quarter turn about x. Its line of points is empty.
pub const TEXT: [(&str, &str); 3] = [
    ("sparse/0/cameras.txt", "# Camera list\n7 PINHOLE 32 24 44 40 11 20\n3 SIMPLE_RADIAL 20 40 30 10 20 0.1\n"),
    (
        "sparse/0/images.txt",
        "# Image list\n9 0.5 0.5 0 0 1 2 3 7 Day One/IMG 1.PNG\n\n2 1 0 0 0 0 0 0 3 b.png\n1.5 2.5 5 3 4 -1\n",
    ),
    ("sparse/0/points3D.txt", "# 3D point list\n5 1 2 3 255 0 51 0.5 2 0\n"),
];

fn with_pictures() -> Folder {
    let folder = Folder::new();
    folder.save("images/Day One/IMG 1.PNG", ramp(32, 24));
    folder.save("images/b.png", ramp(10, 20));
    folder
}

pub fn text_model() -> Folder {
    let folder = with_pictures();
    TEXT.iter().for_each(|(name, text)| _ = folder.write(name, text));
    folder
}

pub fn binary_model() -> Folder {
    let short = |value: u32| value.to_le_bytes().to_vec();
    let long = |value: u64| value.to_le_bytes().to_vec();
    let floats = |values: &[f64]| values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>();
    let folder = with_pictures();
    let pinhole = [short(7), short(1), long(32), long(24), floats(&[44.0, 40.0, 11.0, 20.0])].concat();
    let radial = [short(3), short(2), long(20), long(40), floats(&[30.0, 10.0, 20.0, 0.1])].concat();
    folder.write("sparse/0/cameras.bin", [long(2), pinhole, radial].concat());
    let turned =
        [short(9), floats(&[0.5, 0.5, 0.0, 0.0, 1.0, 2.0, 3.0]), short(7), b"Day One/IMG 1.PNG\0".into(), long(0)];
    let plain = [short(2), floats(&[1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]), short(3), b"b.png\0".into(), long(1)];
    folder.write(
        "sparse/0/images.bin",
        [long(2), plain.concat(), floats(&[1.5, 2.5]), long(5), turned.concat()].concat(),
    );
    let point = [long(5), floats(&[1.0, 2.0, 3.0]), vec![255, 0, 51], floats(&[0.5]), long(1), short(2), short(0)];
    folder.write("sparse/0/points3D.bin", [long(1), point.concat()].concat());
    folder
}

/// The text model with one change.
fn edited(from: &str, to: &str) -> gradiance_io::Result<Scene> {
    let folder = with_pictures();
    TEXT.iter().for_each(|(name, text)| _ = folder.write(name, text.replace(from, to)));
    Scene::open(folder.root())
}

#[track_caller]
fn assert_is_the_model(scene: &Scene) {
    let [turned, plain] = &scene.frames[..] else { panic!("{:?}", scene.frames) };
    assert_eq!((turned.name.as_str(), turned.distortion), ("Day One/IMG 1.PNG", Distortion::None));
    assert!(turned.camera.position().abs_diff_eq(Vec3::new(-1.0, -3.0, 2.0), 1e-5));
    assert!(turned.camera.direction(Vec2::new(33.0, 30.0)).abs_diff_eq(Vec3::new(0.5, 1.0, -0.25), 1e-5));
    let halved = plain.camera.pinhole();
    assert_eq!((halved.focal, halved.principal), (Vec2::splat(15.0), Vec2::new(5.0, 10.0)));
    assert_eq!(plain.distortion, Distortion::Radial { k: [0.1, 0.0, 0.0, 0.0], p: [0.0; 2] });
    assert_eq!(scene.points.positions, [Vec3::new(1.0, 2.0, 3.0)]);
    assert_eq!(scene.points.colors, [Vec3::new(1.0, 0.0, 0.2)]);
    assert_warns(&scene.warnings, &[]);
}

#[test]
fn both_forms_are_read_from_any_path_into_them() -> Result<()> {
    for (folder, file) in [(text_model(), "sparse/0/images.txt"), (binary_model(), "sparse/0/cameras.bin")] {
        for path in ["", "sparse/0", file] {
            assert_is_the_model(&Scene::open(&folder.root().join(path))?);
        }
    }
    Ok(())
}

#[test]
fn text_as_editors_leave_it_is_read() -> Result<()> {
    for (from, to) in
        [("\n", "\r\n"), ("\n\n", "\n"), ("\n", " \n\n"), ("# Camera", "\u{feff}# Camera"), (" 0 ", "\t0  ")]
    {
        assert_is_the_model(&edited(from, to)?);
    }
    assert!(edited("Day One/IMG 1.PNG", "day one\\img 1.png")?.frames[1].path.ends_with("Day One/IMG 1.PNG"));
    Ok(())
}

#[test]
fn each_models_distortion_is_removed() -> Result<()> {
    let radial =
        |k1: f32, k2: f32| move |point: Vec2| point * (1.0 + k1 * point.length_squared() + k2 * point.length().powi(4));
    let fisheye =
        |point: Vec2| point.normalize_or_zero() * (point.length().atan() + 0.2 * point.length().atan().powi(7));
    let tangential = |Vec2 { x, y }: Vec2| Vec2::new(x + 0.06 * x * y, y + 0.03 * (x * x + 3.0 * y * y));
    let cases = [
        ("SIMPLE_PINHOLE 96 72 90 50 34", through_lens(|point| point)),
        ("SIMPLE_RADIAL 96 72 90 50 34 -0.15", through_lens(radial(-0.15, 0.0))),
        ("RADIAL 192 144 180 100 68 0.1 0.2", through_lens(radial(0.1, 0.2))),
        ("OPENCV 96 72 90 90 50 34 0 0 0.03 0", through_lens(tangential)),
        ("OPENCV_FISHEYE 96 72 90 90 50 34 0 0 0.2 0", through_lens(fisheye)),
        ("SIMPLE_FISHEYE 96 72 90 50 34", through_lens(|point| point.normalize_or_zero() * point.length().atan())),
    ];
    for (camera, picture) in cases {
        let folder = Folder::new();
        folder.save("images/a.png", picture);
        folder.write("sparse/cameras.txt", format!("1 {camera}"));
        folder.write("sparse/images.txt", "1 1 0 0 0 0 0 0 1 a.png");
        let scene = Scene::open(folder.root())?;
        assert_warns(&scene.warnings, &["no points3D"]);
        let error = wall_error(&Photograph::load(&scene.frames[0], None)?);
        assert!(error <= 2, "{camera}: {error}");
    }
    Ok(())
}

#[test]
fn what_cannot_be_placed_is_skipped_with_a_warning() -> Result<()> {
    let cases = [
        ("40 30 10", "40 -nan(ind) 10", &["camera 3"][..]),
        ("2 1 0 0 0", "2 0 0 0 0", &["poses"]),
        ("b.png", "c.png", &["missing", "no pose for: b.png"]),
    ];
    for (from, to, words) in cases {
        let scene = edited(from, to)?;
        assert_eq!(scene.frames.len(), 1);
        assert_warns(&scene.warnings, words);
    }
    assert_warns(&edited("5 1 2 3", "5 1 nan 3")?.warnings, &["not finite"]);
    Ok(())
}

#[test]
fn broken_text_gives_file_line_and_value() {
    assert_fails(edited("44 40", "44,5 40"), &["cameras.txt", "line 2", "`44,5`"]);
    assert_fails(edited("SIMPLE_RADIAL", "FOV"), &["cameras.txt", "line 3", "FOV"]);
    assert_fails(edited(" 0.1\n", "\n"), &["line 3", "4 parameters"]);
    assert_fails(edited(" Day One/IMG 1.PNG", ""), &["images.txt", "line 2", "name"]);
    assert_fails(edited("3 b.png", "4 b.png"), &["images.txt", "b.png", "camera, 4,"]);
    assert_fails(edited("255 0", "256 0"), &["points3D.txt", "line 2", "`256`"]);
    assert_fails(edited("32 24", "24 32"), &["IMG 1.PNG", "aspect"]);
}

#[test]
fn broken_binaries_give_file_record_and_cause() -> Result<()> {
    let patched = |name: &str, at: usize, bytes: &[u8]| {
        let folder = binary_model();
        let mut file = std::fs::read(folder.path(name)).unwrap();
        file[at..at + bytes.len()].copy_from_slice(bytes);
        folder.write(name, file);
        Scene::open(folder.root())
    };
    assert_fails(patched("sparse/0/cameras.bin", 12, &[6]), &["cameras.bin", "record 1", "FULL_OPENCV"]);
    assert_fails(patched("sparse/0/cameras.bin", 12, &[17]), &["EQUIRECTANGULAR"]);
    assert_fails(patched("sparse/0/cameras.bin", 12, &[99]), &["number 99"]);
    assert_fails(patched("sparse/0/cameras.bin", 0, &[1]), &["follow the last"]);
    assert_fails(patched("sparse/0/points3D.bin", 0, &[255; 8]), &["points3D.bin", "record 2", "ends too soon"]);
    assert_fails(patched("sparse/0/points3D.bin", 51, &[255; 8]), &["record 1", "ends too soon"]);
    Ok(())
}

#[test]
fn masks_and_other_models_are_found() -> Result<()> {
    let folder = text_model();
    folder.save("masks/b.png.png", GrayImage::new(20, 40));
    folder.save("masks/a_mask.png", GrayImage::new(20, 40));
    folder.write("sparse/1/cameras.txt", "");
    let scene = Scene::open(folder.root())?;
    assert_warns(&scene.warnings, &["a_mask.png", "other models"]);
    let photographs = Photograph::load_all(&scene.frames, None)?;
    assert_eq!(photographs[0].mask, None);
    assert_eq!(photographs[1].mask, Some(vec![0; photographs[1].colors.len()]));
    Ok(())
}
