//! `gradiance field` and its trainer.

use anyhow::Result;
use gradiance::{Device, Vec3};
use gradiance_cli::field::{FieldOptions, FieldTrainer, RadianceField};
use gradiance_cli::fit::{Capture, Checkpoint, Trainer, judge};
use gradiance_io::{Photograph, Picture, PointCloud};

use crate::{fails, figure, run_to, succeeds, write_scene};

fn trainer<'a>(device: &Device, capture: &'a Capture, steps: u64) -> Result<FieldTrainer<'a>> {
    let mut options = FieldOptions::default();
    options.samples = Some(2048);
    FieldTrainer::new(device, capture, options, steps, 3)
}

fn psnr(trainer: &FieldTrainer<'_>, photograph: &Photograph) -> Result<f64> {
    Ok(judge(trainer.render(&photograph.camera, Vec3::ONE)?.view(), photograph, Vec3::ONE)?.psnr)
}

#[test]
fn an_empty_mesh_is_reported() -> Result<()> {
    let (scratch, capture) = (tempfile::tempdir()?, Capture::built_in(8, false)?);
    let mut untrained = trainer(&Device::cpu(), &capture, 0)?;
    assert!(untrained.save(scratch.path())?.concat().contains("mesh.ply is empty"));
    Ok(())
}

#[test]
fn a_scene_with_a_plain_backdrop_is_trained_judged_and_drawn() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    write_scene(&folder.join("scene"), Vec3::ONE)?;
    let untrained = succeeds(folder, "field scene --device cpu --size 12 --steps 0 --out out");
    let output =
        succeeds(folder, "field scene --device cpu --size 12 --steps 200 --samples 2048 --out out --overwrite");
    assert!(figure(&output, "psnr") > figure(&untrained, "psnr") + 4.0, "{untrained}{output}");

    // The file, through the scene's own cameras, shows what the trainer saw.
    succeeds(folder, "render out/field.safetensors --scene scene --size 12 --device cpu --out out");
    let judged = Picture::open(&folder.join("out/held_out/008_16.png"))?;
    let right_half =
        Picture::from_fn(12, 12, |column, row| judged.pixels[row * judged.width + judged.width - 12 + column]);
    assert_eq!(Picture::open(&folder.join("out/views/008_16.png"))?, right_half);
    // A field that took the backdrop at its word from the start would be a grey haze.
    let redness = |picture: &Picture| picture.pixels.iter().map(|color| color.x - color.z).sum::<f32>();
    assert!(redness(&right_half) > 0.35 * redness(&judged), "{} of {}", redness(&right_half), redness(&judged));
    succeeds(folder, "render out/field.safetensors --device cpu --size 8 --frames 2 --out out");
    let inspected = succeeds(folder, "inspect out/field.safetensors");
    assert!((1.0..figure(&inspected, "cells")).contains(&figure(&inspected, "occupied_cells")), "{inspected}");

    std::fs::create_dir(folder.join("other"))?;
    std::fs::rename(folder.join("out/mesh.ply"), folder.join("other/mesh.ply"))?;
    fails(folder, "field scene --device cpu --out other", "mesh.ply");
    fails(folder, "render other/mesh.ply --device cpu --out other", "not splats");
    Ok(())
}

#[test]
fn a_transparent_subject_gives_a_mesh_in_its_place_and_colours() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let capture = Capture::built_in(24, false)?;
    let mut trainer = trainer(&Device::cpu(), &capture, 300)?;
    run_to(&mut trainer, 300)?;
    let psnr = psnr(&trainer, &capture.held_out[1])?;
    assert!(psnr > 19.0, "{psnr}");
    trainer.save(scratch.path())?;

    // All of it lies within 1.1 of the origin. The largest ball is red, and alone rises past 0.5.
    let mesh = PointCloud::open(&scratch.path().join("mesh.ply"))?;
    let strays = mesh.positions.iter().filter(|point| point.length() > 1.3).count();
    assert!(mesh.positions.len() > 500 && strays == 0, "{strays} of {}", mesh.positions.len());
    let high = mesh.positions.iter().zip(&mesh.colors).filter(|(point, _)| point.y < -0.6);
    let color: Vec3 = high.map(|(_, color)| *color).sum();
    assert!(color.x > 1.2 * color.z, "{color}");
    Ok(())
}

#[test]
fn a_checkpoint_can_be_drawn_and_resumes_to_the_same_bits() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let path = scratch.path().join("checkpoint");
    let capture = Capture::built_in(12, false)?;
    let device = Device::cpu();
    device.set_deterministic(true);
    let camera = &capture.held_out[0].camera;
    let mut whole = trainer(&device, &capture, 70)?;
    run_to(&mut whole, 37)?;
    whole.checkpoint()?.save(&path)?;
    let drawn = RadianceField::open(&path, &device)?.render(camera, Vec3::ONE)?;
    assert_eq!(drawn.to_vec()?, whole.render(camera, Vec3::ONE)?.to_vec()?);
    run_to(&mut whole, 70)?;

    let mut resumed = trainer(&device, &capture, 70)?;
    resumed.resume(&Checkpoint::open(&path)?)?;
    run_to(&mut resumed, 70)?;
    let bytes = |trainer: &FieldTrainer<'_>| -> Result<Vec<u8>> {
        let path = scratch.path().join("last");
        trainer.checkpoint()?.save(&path)?;
        Ok(std::fs::read(path)?)
    };
    assert!(bytes(&resumed)? == bytes(&whole)?);

    let mut reversed = capture.clone();
    reversed.training.reverse();
    for (other, cause) in [(Capture::built_in(16, false)?, "was 12 × 12"), (reversed, "other cameras")] {
        let refusal = trainer(&device, &other, 70)?.resume(&Checkpoint::open(&path)?).unwrap_err();
        assert!(refusal.to_string().contains(cause), "{refusal}");
    }
    Ok(())
}

#[test]
fn what_a_mask_hides_is_not_learnt() -> Result<()> {
    let device = Device::cpu();
    device.set_deterministic(true);
    let mut capture = Capture::built_in(12, false)?;
    let mut scores = Vec::new();
    for hidden in [[255, 0, 255], [0, 255, 0]] {
        for view in &mut capture.training {
            view.colors[..72].fill(hidden);
            view.mask = Some([[0; 72], [255; 72]].concat());
        }
        let mut trainer = trainer(&device, &capture, 40)?;
        let before = psnr(&trainer, &capture.training[0])?;
        run_to(&mut trainer, 40)?;
        scores.push(psnr(&trainer, &capture.training[0])?);
        assert!(scores[0] > before + 1.0, "{before} and {scores:?}");
    }
    assert_eq!(scores[0], scores[1]);

    capture.training.iter_mut().for_each(|view| view.mask = Some(vec![0; 144]));
    assert!(trainer(&device, &capture, 40).is_err_and(|error| error.to_string().contains("all masked")));
    Ok(())
}
