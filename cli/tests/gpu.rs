//! The trainers' first steps give the CPU's losses with the GPU's schedules.

use anyhow::Result;
use gradiance::Device;
use gradiance_cli::field::{FieldOptions, FieldTrainer};
use gradiance_cli::fit::{Capture, Trainer};
use gradiance_cli::mesh::{MeshOptions, MeshTrainer, Subject, sky};

fn assert_agree<T: Trainer>(start: impl Fn(&Device) -> Result<T>) -> Result<()> {
    let losses = |device: &Device| -> Result<Vec<f32>> {
        let mut trainer = start(device)?;
        (0..trainer.steps()).map(|_| Ok(trainer.step()?.item()?)).collect()
    };
    let want = losses(&Device::cpu())?;
    let gpus = [
        #[cfg(feature = "emulator")]
        Device::emulated_gpu(),
        #[cfg(feature = "gpu-tests")]
        Device::cuda(0)?,
    ];
    for device in &gpus {
        let got = losses(device)?;
        assert!(got.iter().zip(&want).all(|(got, want)| (got / want - 1.0).abs() < 0.02), "{got:?} for {want:?}");
    }
    Ok(())
}

#[test]
fn a_field() -> Result<()> {
    let capture = Capture::built_in(12, false)?;
    let mut options = FieldOptions::default();
    options.samples = Some(1024);
    assert_agree(|device| FieldTrainer::new(device, &capture, options, 4, 0))
}

#[test]
fn a_mesh_in_both_stages() -> Result<()> {
    let mut capture = Subject::built_in(16)?.photograph(&Device::cpu(), &sky(), false)?;
    capture.training = capture.training.into_iter().step_by(9).collect();
    let mut options = MeshOptions::default();
    (options.grid, options.texture, options.batch, options.samples) = (Some(8), Some(64), Some(2), Some(2));
    assert_agree(|device| MeshTrainer::new(device, &capture, options, 3, 0))
}
