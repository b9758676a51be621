//! The mean structural similarity of two pictures, with the gradient of one.

use gradiance::splats::*;
use gradiance::{Grad, Result};

use crate::Bench;
use crate::inputs::bytes;

const NAME: &str = "hd_c3";

pub fn run(bench: &Bench) -> Result<()> {
    if !bench.wants(NAME, &["ssim"]) {
        return Ok(());
    }
    let shape = [1, 1080, 1920, 3];
    let image = bench.uniform::<f32>(&shape, 0.0, 1.0)?;
    let target = bench.uniform::<f32>(&shape, 0.0, 1.0)?;
    let one = bench.device.full(1.0, [1])?;
    let op =
        Ssim::new(SsimInputs { image: image.view(), target: target.view() }).padding(Padding::Valid).with_map(false);
    bench.row(NAME, "ssim", "fwd", 2 * bytes(image.view()), || op.forward())?;
    bench.row(NAME, "ssim", "fwd+bwd", 5 * bytes(image.view()), || {
        let (outputs, slopes) = op.forward_saving()?;
        let mut d_image = bench.fresh(shape)?;
        let grads = SsimGrads::default().image(Grad::set(&mut d_image));
        op.saved_slopes(&slopes).backward(SsimUpstream::default().mean(one.view()), grads)?;
        Ok((outputs, d_image))
    })
}
