use anyhow::Result;
use gradiance::Vec3;
use gradiance_io::{Picture, srgb_from_linear, write_atomically};
use image::{GrayImage, RgbImage};

use crate::support::*;

fn difference(a: &Picture, b: &Picture) -> f32 {
    assert_eq!((a.width, a.height), (b.width, b.height));
    a.pixels.iter().zip(&b.pixels).map(|(a, b)| (*a - *b).abs().max_element()).fold(0.0, f32::max)
}

fn sample(name: &str) -> gradiance_io::Result<Picture> {
    Picture::open(&data("pictures").join(name))
}

#[test]
fn exr_alpha_is_applied_once() -> Result<()> {
    let error = difference(&sample("a_premul.exr")?, &sample("refa.png")?);
    assert!(error < 0.005, "{error}");
    Ok(())
}

#[test]
fn layers_signatures_and_exposure_give_the_same_picture() -> Result<()> {
    for name in ["c_layers.exr", "c_rgbe.hdr", "c_exposure4.hdr"] {
        // An HDR file's channels share an exponent, so a dark one beside a bright one is coarse.
        let error = difference(
            &Picture::open_panorama(&data("pictures").join(name))?,
            &Picture::open_panorama(&data("pictures/ref.png"))?,
        );
        assert!(error < 0.01, "{name}: {error}");
    }
    Ok(())
}

#[test]
fn an_exr_of_luminance_is_grey() -> Result<()> {
    let grey = sample("g_Y.exr")?;
    assert!(grey.pixels.iter().all(|pixel| *pixel == Vec3::splat(pixel.x)));
    assert!(grey.pixels.iter().any(|pixel| (pixel.x - grey.pixels[0].x).abs() > 0.1));
    Ok(())
}

#[test]
fn an_hdr_stored_bottom_up_is_refused_with_the_cause() {
    assert_fails(sample("c_plusY.hdr"), &["c_plusY.hdr", "+Y"]);
}

#[test]
fn every_lossless_format_gives_the_same_pixels() -> Result<()> {
    let folder = Folder::new();
    let expected =
        Picture::from_fn(16, 8, |x, y| Vec3::from(ramp(16, 8)[(x as u32, y as u32)].0.map(f32::from)) / 255.0);
    for ending in ["png", "tga", "bmp", "tiff", "webp"] {
        let found = Picture::open(&folder.save(&format!("ramp.{ending}"), ramp(16, 8)))?;
        assert!(difference(&found, &expected) < 1e-6, "{ending}");
    }
    let misnamed = folder.write("png.jpg", std::fs::read(folder.path("ramp.png"))?);
    assert!(difference(&Picture::open(&misnamed)?, &expected) < 1e-6);
    Ok(())
}

#[test]
fn a_jpeg_is_turned_upright_and_must_be_whole() -> Result<()> {
    let folder = Folder::new();
    let bytes = turned_jpeg(&ramp(64, 32));
    let upright = Picture::open(&folder.write("turned.jpg", &bytes))?;
    assert_eq!((upright.width, upright.height), (32, 64));
    assert!(upright.pixels[0].y > 0.9 && upright.pixels[0].x < 0.1);
    assert_fails(Picture::open(&folder.write("cut.jpg", &bytes[..bytes.len() - 100])), &["cut.jpg"]);

    let grey = Picture::open(&folder.save("grey.jpg", GrayImage::from_pixel(9, 9, [51].into())))?;
    assert!(grey.pixels.iter().all(|pixel| pixel.abs_diff_eq(Vec3::splat(0.2), 0.01)));
    Ok(())
}

#[test]
fn a_panorama_is_twice_as_wide_as_high() {
    assert_fails(Picture::open_panorama(&data("pictures/cross.png")), &["cross.png", "2:1"]);
}

/// Its floats take 629 MB, and the decoders' default limit is 512 MiB.
#[test]
fn a_panorama_10240_wide_is_read() -> Result<()> {
    let runs = |value: u8| [128 + 80, value].repeat(128);
    let row = [vec![2, 2, 40, 0], runs(128), runs(64), runs(32), runs(130)].concat();
    let file = [b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 5120 +X 10240\n".to_vec(), row.repeat(5120)].concat();
    let folder = Folder::new();
    let panorama = Picture::open_panorama(&folder.write("wide.hdr", file))?;
    assert_eq!((panorama.width, panorama.pixels.last()), (10240, Some(&Vec3::new(2.0, 1.0, 0.5))));
    Ok(())
}

#[test]
fn a_header_cannot_ask_for_any_amount_of_memory() {
    let folder = Folder::new();
    let vast = folder.write("vast.hdr", "#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 500000 +X 1000000\n");
    assert_fails(Picture::open_panorama(&vast), &["vast.hdr", "limit"]);
}

#[test]
fn saved_pictures_read_back() -> Result<()> {
    let folder = Folder::new();
    let picture = Picture::from_fn(4, 2, |x, y| Vec3::new(x as f32 / 4.0, y as f32 / 2.0, 0.75));
    picture.save(&folder.path("a.hdr"))?;
    assert_eq!(Picture::open_panorama(&folder.path("a.hdr"))?, picture);
    assert!(difference(&Picture::open(&folder.path("a.hdr"))?, &picture.map(srgb_from_linear)) < 1e-6);
    picture.save(&folder.path("a.png"))?;
    assert_eq!(
        image::open(folder.path("a.png"))?.as_rgb8().map(|image: &RgbImage| image[(1, 0)].0),
        Some([64, 0, 191])
    );
    Ok(())
}

#[test]
fn a_failed_write_leaves_the_old_file() -> Result<()> {
    let folder = Folder::new();
    let path = folder.write("kept", "old");
    let failed =
        write_atomically(&path, |file| file.write_all(b"new").and(Err(std::io::ErrorKind::StorageFull.into())));
    assert_fails(failed, &["kept", "storage"]);
    assert_eq!(std::fs::read_to_string(&path)?, "old");
    assert_eq!(folder.root().read_dir()?.count(), 1);
    Ok(())
}
