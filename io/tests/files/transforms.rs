use anyhow::Result;
use gradiance::{Vec2, Vec3};
use gradiance_io::{Distortion, Photograph, Scene};
use image::{DynamicImage, GrayImage, ImageBuffer, Luma, RgbaImage};
use serde_json::{Value, json};

use crate::support::*;

/// At (1, 2, 3), looking along −x, with z up.
pub fn frame(name: &str) -> Value {
    json!({ "file_path": name, "transform_matrix": [[0, 0, 1, 1], [1, 0, 0, 2], [0, 1, 0, 3], [0, 0, 0, 1]] })
}

fn open(folder: &Folder, mut file: Value, frames: &[Value]) -> gradiance_io::Result<Scene> {
    file["frames"] = frames.into();
    folder.write("transforms.json", file.to_string());
    Scene::open(folder.root())
}

/// A scene of one picture of 32 × 24.
fn with_keys(keys: Value) -> gradiance_io::Result<Scene> {
    let folder = Folder::new();
    folder.save("a.png", ramp(32, 24));
    open(&folder, keys, &[frame("./a")])
}

#[test]
fn poses_have_opengls_axes() -> Result<()> {
    let camera = with_keys(json!({ "fl_x": 12 }))?.frames[0].camera;
    assert_eq!(camera.position(), Vec3::new(1.0, 2.0, 3.0));
    assert_eq!(camera.direction(Vec2::new(22.0, 0.0)), Vec3::new(-1.0, 0.5, 1.0));
    Ok(())
}

#[test]
fn every_spelling_of_intrinsics_is_read() -> Result<()> {
    let angle = |side: f64| 2.0 * (side / 88.0).atan();
    let cases = [
        (json!({ "fl_x": 44, "fl_y": 40, "cx": 11, "cy": 20, "w": 32, "h": 24 }), [44.0, 40.0, 11.0, 20.0]),
        (json!({ "camera_angle_x": angle(32.0), "cx": 11, "cy": 20, "w": 32, "h": 24 }), [44.0, 44.0, 11.0, 20.0]),
        (json!({ "camera_angle_y": angle(24.0) }), [44.0, 44.0, 16.0, 12.0]),
        (json!({ "fl_x": 88, "cx": 22, "cy": 40, "w": 64.0, "h": 48.0, "fl_y": null }), [44.0, 44.0, 11.0, 20.0]),
        (json!({ "fl_x": 88, "w": 64 }), [44.0, 44.0, 16.0, 12.0]),
    ];
    for (keys, expected) in cases {
        let scene = with_keys(keys.clone())?;
        let pinhole = scene.frames[0].camera.pinhole();
        assert!(gradiance::Vec4::from((pinhole.focal, pinhole.principal)).abs_diff_eq(expected.into(), 1e-4), "{keys}");
        assert_warns(&scene.warnings, &[]);
    }
    Ok(())
}

#[test]
fn a_frame_may_have_its_own_size_and_lens() -> Result<()> {
    let folder = Folder::new();
    folder.save("a.png", ramp(32, 24));
    folder.save("sub/B.JPG", ramp(10, 20));
    let mut own = frame("sub\\b.jpg");
    own["camera_angle_x"] = std::f64::consts::FRAC_PI_2.into();
    let scene = open(&folder, json!({ "fl_x": 44 }), &[frame("a.png"), own])?;
    let summary = |photograph: &Photograph| (photograph.camera.pinhole().focal.x, photograph.colors.len());
    assert_eq!(
        Vec::from_iter(Photograph::load_all(&scene.frames, None)?.iter().map(summary)),
        [(44.0, 768), (5.0, 200)]
    );
    assert_eq!(
        Vec::from_iter(Photograph::load_all(&scene.frames, Some(8))?.iter().map(summary)),
        [(11.0, 48), (2.0, 32)]
    );
    Ok(())
}

#[test]
fn a_missing_picture_is_skipped_unless_it_is_the_only_one() -> Result<()> {
    let folder = Folder::new();
    folder.save("a.png", ramp(4, 4));
    let scene = open(&folder, json!({ "fl_x": 4 }), &[frame("gone.png"), frame("a.png")])?;
    assert_eq!(scene.frames.len(), 1);
    assert_warns(&scene.warnings, &["1 of 2 frames, whose pictures are missing: gone.png"]);
    assert_fails(open(&folder, json!({ "fl_x": 4 }), &[frame("gone.png")]), &["no views", "gone.png"]);
    Ok(())
}

#[test]
fn aabb_scale_gives_instant_ngps_box() -> Result<()> {
    let bounds = with_keys(json!({ "fl_x": 4, "aabb_scale": 4 }))?.bounds.unwrap();
    assert_eq!((bounds.min, bounds.max), (Vec3::splat(-2.0 / 0.33), Vec3::splat(2.0 / 0.33)));
    let bounds = with_keys(json!({ "fl_x": 4, "aabb_scale": 2, "scale": 0.5, "offset": [0.5, 0, 1] }))?.bounds.unwrap();
    assert_eq!((bounds.min, bounds.max), (Vec3::new(-2.0, -1.0, -3.0), Vec3::new(2.0, 3.0, 1.0)));
    Ok(())
}

#[test]
fn distortion_is_removed() -> Result<()> {
    let brown = |Vec2 { x, y }: Vec2| {
        let square = x * x + y * y;
        let tangential =
            Vec2::new(0.02 * x * y - 0.02 * (square + 2.0 * x * x), 0.01 * (square + 2.0 * y * y) - 0.04 * x * y);
        Vec2::new(x, y) * (1.0 + 0.2 * square - 0.1 * square * square) + tangential
    };
    let fisheye = |point: Vec2| {
        let angle = point.length().atan();
        point.normalize_or_zero() * (angle + 0.1 * angle.powi(3))
    };
    let cases = [
        (json!({ "k1": 0.2, "k2": -0.1, "p1": 0.01, "p2": -0.02 }), through_lens(brown)),
        (json!({ "distortion_params": [0.2, -0.1, 0, 0, 0.01, -0.02] }), through_lens(brown)),
        (json!({ "camera_model": "OPENCV_FISHEYE", "k1": 0.1 }), through_lens(fisheye)),
        (json!({ "is_fisheye": true, "k1": 0.1 }), through_lens(fisheye)),
    ];
    for (mut keys, picture) in cases {
        let folder = Folder::new();
        folder.save("a.png", picture);
        keys["fl_x"] = LENS.0.into();
        keys["cx"] = LENS.1.x.into();
        keys["cy"] = LENS.1.y.into();
        let mut frame = open(&folder, keys.clone(), &[frame("a.png")])?.frames.remove(0);
        let photograph = Photograph::load(&frame, None)?;
        assert!(wall_error(&photograph) <= 2, "{keys}: {}", wall_error(&photograph));
        assert!(photograph.colors.len() > 96 * 72 * 3 / 4, "{keys}: too much was cut off");
        frame.distortion = Distortion::None;
        assert!(wall_error(&Photograph::load(&frame, None)?) > 20, "{keys}: the lens is too mild to test");
    }
    Ok(())
}

#[test]
fn broken_files_name_the_place_and_the_cause() {
    assert_fails(with_keys(json!({})), &["transforms.json", "frame 0", "`fl_x`"]);
    assert_fails(with_keys(json!({ "fl_x": "wide" })), &["`fl_x`", "wide"]);
    assert_fails(with_keys(json!({ "camera_angle_x": 40 })), &["is 40", "radians"]);
    assert_fails(with_keys(json!({ "fl_x": 4, "w": 32, "h": 32 })), &["32 × 24", "32 × 32"]);
    assert_fails(with_keys(json!({ "fl_x": 4, "camera_model": "EQUIRECTANGULAR" })), &["EQUIRECTANGULAR"]);
    assert_fails(with_keys(json!({ "fl_x": 4, "latlong": true })), &["latlong"]);
    let folder = Folder::new();
    assert_fails(Scene::open(folder.root()), &["no transforms_train.json"]);
    folder.save("images/a.jpg", ramp(4, 4));
    assert_fails(Scene::open(folder.root()), &["colmap automatic_reconstructor"]);
    assert_fails(Scene::open(&folder.write("transforms.json", "{\n\"frames\": [,]}")), &["line 2"]);
}

#[test]
fn poses_refer_to_a_jpegs_stored_pixels() -> Result<()> {
    let folder = Folder::new();
    folder.write("a.jpg", turned_jpeg(&ramp(64, 32)));
    let scene = open(&folder, json!({ "fl_x": 88, "w": 129, "h": 64 }), &[frame("a.jpg")])?;
    let stored = Photograph::load(&scene.frames[0], None)?.over(Vec3::ZERO);
    assert!(stored.width == 64 && stored.pixels[63].x > 0.9 && stored.pixels[63].y < 0.1);
    assert_fails(open(&folder, json!({ "fl_x": 44, "w": 32, "h": 64 }), &[frame("a.jpg")]), &["aspect", "EXIF"]);
    Ok(())
}

#[test]
fn a_posed_exr_is_encoded() -> Result<()> {
    let folder = Folder::new();
    exr::prelude::write_rgba_file(folder.path("a.exr"), 2, 2, |_, _| (0.108_f32, 0.0_f32, 0.5_f32, 0.5_f32))?;
    let photograph = Photograph::load(&open(&folder, json!({ "fl_x": 4 }), &[frame("a")])?.frames[0], None)?;
    assert_eq!((photograph.colors[0], photograph.alpha), ([128, 0, 255], Some(vec![128; 4])));
    Ok(())
}

#[test]
fn scaling_keeps_hidden_colours_and_masked_pixels_out() -> Result<()> {
    let folder = Folder::new();
    folder.save(
        "a.png",
        RgbaImage::from_fn(16, 2, |x, _| if x % 2 == 0 { [255, 0, 0, 255] } else { [0, 255, 0, 0] }.into()),
    );
    folder.save("mask.png", GrayImage::from_fn(16, 2, |x, _| [u8::from(x >= 8)].into()));
    let mut masked = frame("a.png");
    masked["mask_path"] = "mask.png".into();
    let photograph = Photograph::load(&open(&folder, json!({ "fl_x": 4 }), &[masked])?.frames[0], Some(8))?;
    assert_eq!(photograph.colors, [[255, 0, 0]; 8]);
    assert!(photograph.pixel_over(Vec3::Z, 3, 0).abs_diff_eq(Vec3::new(0.5, 0.0, 0.5), 0.003));
    assert_eq!(photograph.mask, Some(vec![0, 0, 0, 0, 0, 255, 255, 255]));
    Ok(())
}

#[test]
fn masks_of_every_kind_keep_the_same_pixels() -> Result<()> {
    let kinds: [DynamicImage; 4] = [
        GrayImage::from_fn(4, 1, |x, _| [[3, 0, 250, 255][x as usize]].into()).into(),
        ImageBuffer::<Luma<u16>, _>::from_fn(4, 1, |x, _| [u16::from(x >= 2)].into()).into(),
        RgbaImage::from_fn(4, 1, |x, _| [0, 0, 0, if x >= 2 { 255 } else { 0 }].into()).into(),
        RgbaImage::from_fn(4, 1, |x, _| [[255, 255, 255, 0], [9; 4], [20, 9, 9, 255], [255; 4]][x as usize].into())
            .into(),
    ];
    for mask in kinds {
        let folder = Folder::new();
        folder.save("a.png", ramp(4, 1));
        folder.save("mask.png", mask);
        let mut masked = frame("a.png");
        masked["mask_path"] = "mask.png".into();
        let photograph = Photograph::load(&open(&folder, json!({ "fl_x": 4 }), &[masked])?.frames[0], None)?;
        assert_eq!(photograph.mask, Some(vec![0, 0, 255, 255]));
    }
    Ok(())
}

#[test]
fn test_frames_points_and_unknown_keys_are_noticed() -> Result<()> {
    let folder = Folder::new();
    folder.save("a.png", ramp(4, 4));
    folder.save("b.png", ramp(4, 4));
    folder.write("transforms_test.json", json!({ "fl_x": 4, "frames": [frame("b")] }).to_string());
    let header =
        "ply\nformat ascii 1.0\nelement vertex 1\nproperty float x\nproperty float y\nproperty float z\nend_header";
    folder.write("points.ply", format!("{header}\n0 0 1\n"));
    let scene =
        open(&folder, json!({ "fl_x": 4, "ply_file_path": "points.ply", "rolling_shutter": 1 }), &[frame("a")])?;
    assert_eq!(scene.test_frames[0].path, folder.path("b.png"));
    assert_eq!(scene.points.positions, [Vec3::Z]);
    assert_warns(&scene.warnings, &["rolling_shutter"]);

    std::fs::remove_file(folder.path("b.png"))?;
    let scene = open(&folder, json!({ "fl_x": 4 }), &[frame("a")])?;
    assert_warns(&scene.warnings, &["no views"]);
    Ok(())
}
