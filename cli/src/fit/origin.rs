//! What every checkpoint says of the run that it is from.

use anyhow::{Result, ensure};
use gradiance::camera::{Camera, Pinhole};
use gradiance::{Vec2, Vec3};

use super::checkpoint::Checkpoint;
use super::trainer::Trainer;

/// Another machine may round a camera's numbers differently.
const TOLERANCE: f32 = 1e-4;

/// Its position, its rays through the picture's first and last corner, and `(width, height, 0)`.
fn outline(camera: &Camera) -> [Vec3; 4] {
    let Pinhole { width, height, .. } = camera.pinhole();
    let size = Vec2::new(width as f32, height as f32);
    [camera.position(), camera.direction(Vec2::ZERO), camera.direction(size), size.extend(0.0)]
}

fn outlines(trainer: &impl Trainer) -> Vec<[Vec3; 4]> {
    trainer.capture().training.iter().map(|view| outline(&view.camera)).collect()
}

/// A checkpoint with only the trainer's kind, step and cameras.
pub fn begin_checkpoint<T: Trainer>(trainer: &T) -> Checkpoint {
    let mut checkpoint = Checkpoint::new(T::KIND, trainer.steps_taken());
    let cameras = outlines(trainer);
    checkpoint.put_array("cameras", cameras.as_flattened(), &[cameras.len(), 4]);
    checkpoint
}

/// `--size` gives all pictures one longest side.
fn size_advice(outlines: &[[Vec3; 4]]) -> String {
    let mut sides = Vec::from_iter(outlines.iter().map(|[.., size]| size.max_element()));
    sides.dedup();
    if let [side] = sides[..] { format!("give --size {side}") } else { "leave out --size".into() }
}

/// Refuses the checkpoint of another kind of trainer, another capture or a longer run.
pub fn check_origin<T: Trainer>(trainer: &T, checkpoint: &Checkpoint) -> Result<()> {
    checkpoint.require_kind(T::KIND)?;
    ensure!(checkpoint.step() <= trainer.steps(), "it is at step {} of {}", checkpoint.step(), trainer.steps());
    let cameras = outlines(trainer);
    let [count] = checkpoint.sizes("cameras")?;
    ensure!(count == cameras.len(), "that run trained on {count} views, and this one on {}", cameras.len());
    let earlier = checkpoint.array::<Vec3>("cameras", &[count, 4])?;
    let earlier = earlier.as_chunks::<4>().0;
    for ((view, now), was) in trainer.capture().training.iter().zip(cameras).zip(earlier) {
        let Vec3 { x, y, .. } = was[3];
        ensure!(was[3] == now[3], "`{}` was {x} × {y} in that run: {}", view.name, size_advice(earlier));
        let is_same = now.iter().zip(was).all(|(now, was)| now.distance(*was) <= TOLERANCE * now.length());
        ensure!(is_same, "that run had other cameras, such as that of `{}`", view.name);
    }
    Ok(())
}
