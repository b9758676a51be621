//! What later releases must keep: the command's flags, and the files of version 1.
//!
//! The checkpoints here are the command's, of the built-in scenes at `--size 12`. So that they compress, their floats were
//! cut to a few bits, the moments of Adam made constant, and the light averaged over blocks. Never replace one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use gradiance::{Device, Vec3};
use gradiance_cli::field::{FieldOptions, FieldTrainer, RadianceField};
use gradiance_cli::fit::{Capture, Checkpoint, Trainer, judge};
use gradiance_cli::mesh::{MeshOptions, MeshTrainer, Subject, sky};

use crate::{edit_checkpoint, fails, figure, succeeds};

const SIZE: usize = 12;
const SPLAT: &[u8] = include_bytes!("splat-1.safetensors.gz");
const FIELD: &[u8] = include_bytes!("field-1.safetensors.gz");
const MESH_SHAPE: &[u8] = include_bytes!("mesh-shape-1.safetensors.gz");
const MESH_REFINEMENT: &[u8] = include_bytes!("mesh-refinement-1.safetensors.gz");

fn unpack(packed: &[u8], folder: &Path) -> Result<PathBuf> {
    let path = folder.join("checkpoint.safetensors");
    std::io::copy(&mut flate2::read::GzDecoder::new(packed), &mut std::fs::File::create(&path)?)?;
    Ok(path)
}

/// A model whose numbers were misread would not show the scene. `least` is well above an untrained one's PSNR.
fn assert_resumes(mut trainer: impl Trainer, path: &Path, least: f64) -> Result<()> {
    let checkpoint = Checkpoint::open(path)?;
    trainer.resume(&checkpoint)?;
    trainer.step()?;
    assert_eq!(trainer.steps_taken(), checkpoint.step() + 1);
    let picture = trainer.render_training_view(0, Vec3::ONE)?;
    let psnr = judge(picture.view(), &trainer.capture().training[0], Vec3::ONE)?.psnr;
    assert!(psnr > least, "{psnr}");
    Ok(())
}

#[test]
fn a_kept_run_of_splats_finishes() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    unpack(SPLAT, folder)?;
    let step = figure(&succeeds(folder, "inspect checkpoint.safetensors"), "step");
    fails(folder, "render checkpoint.safetensors --device cpu", "of `gradiance splat`");
    let output = succeeds(folder, "splat --device cpu --size 12 --cap 150 --refine-poses --out . --resume");
    assert!(output.contains(&format!("resumed: at step {step}")) && figure(&output, "train_psnr") > 18.5, "{output}");
    Ok(())
}

#[test]
fn a_kept_field_is_drawn_and_resumes() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let path = unpack(FIELD, scratch.path())?;
    let capture = Capture::built_in(SIZE, false)?;
    let view = &capture.training[0];
    let picture = RadianceField::open(&path, &Device::cpu())?.render(&view.camera, Vec3::ONE)?;
    let psnr = judge(picture.view(), view, Vec3::ONE)?.psnr;
    assert!(psnr > 21.0, "{psnr}");
    let mut options = FieldOptions::default();
    options.samples = Some(2048);
    assert_resumes(FieldTrainer::new(&Device::cpu(), &capture, options, 400, 0)?, &path, 21.0)
}

/// The trainer would choose another grid than the files have, as after a change of defaults.
#[test]
fn a_kept_mesh_resumes_in_either_stage() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let capture = Subject::built_in(SIZE)?.photograph(&Device::cpu(), &sky(), false)?;
    let mut options = MeshOptions::default();
    options.grid = Some(12);
    for packed in [MESH_SHAPE, MESH_REFINEMENT] {
        let trainer = MeshTrainer::new(&Device::cpu(), &capture, options, 200, 0)?;
        assert_resumes(trainer, &unpack(packed, scratch.path())?, 21.0)?;
    }
    Ok(())
}

#[test]
fn a_newer_version_is_refused_by_name() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    edit_checkpoint(&unpack(FIELD, folder)?, |header| *header = serde_json::json!({ "version": 2 }), |_, _| {})?;
    for arguments in ["inspect checkpoint.safetensors", "render checkpoint.safetensors", "field --out . --resume"] {
        fails(folder, arguments, "format version 2");
    }
    Ok(())
}

fn flags() -> BTreeSet<String> {
    let mut grammar = gradiance_cli::commands::grammar();
    grammar.build();
    let mut lines = BTreeSet::new();
    for command in grammar.get_subcommands() {
        for argument in command.get_arguments().filter(|argument| argument.get_id() != "help") {
            let mut line = format!("gradiance {} {argument}", command.get_name());
            if argument.get_action().takes_values() {
                let choices = argument.get_possible_values();
                line.extend(choices.iter().map(|choice| format!(", may be {}", choice.get_name())));
                line.extend(argument.get_default_values().iter().map(|value| format!(", default {}", value.display())));
            }
            lines.insert(line);
        }
    }
    lines
}

#[test]
fn the_flags_are_those_listed() {
    let listed = BTreeSet::from_iter(include_str!("../../../docs/api-command.txt").lines().map(String::from));
    let current = flags();
    let lines = |from: &BTreeSet<String>, but| Vec::from_iter(from.difference(but).cloned()).join("\n");
    assert!(
        listed == current,
        "removed or changed, which breaks scripts:\n{}\nto be added to docs/api-command.txt:\n{}\n",
        lines(&listed, &current),
        lines(&current, &listed)
    );
}
