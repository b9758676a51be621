//! Structural similarity, against its formula in double precision.

use gradiance::splats::*;
use gradiance::{Grad, Result, Vec3};

use crate::support::{assert_refused, devices};

/// The similarity around one float of images `[H, W, C]`, with zeros outside.
fn similarity(images: [&[f32]; 2], [height, width, channels]: [usize; 3], [row, column, channel]: [usize; 3]) -> f64 {
    let weight = |tap: usize| (-(tap as f64 - 5.0).powi(2) / 4.5).exp();
    let total: f64 = (0..11).map(weight).sum();
    let mut moments = [0.0; 4];
    for (down, across) in (0..121).map(|tap| (tap / 11, tap % 11)) {
        let (row, column) = ((row + down).wrapping_sub(5), (column + across).wrapping_sub(5));
        if row < height && column < width {
            let [x, y] = images.map(|image| f64::from(image[(row * width + column) * channels + channel]));
            for (moment, term) in moments.iter_mut().zip([x, y, x * x + y * y, x * y]) {
                *moment += weight(down) * weight(across) / (total * total) * term;
            }
        }
    }
    let [x, y, squares, product] = moments;
    (2.0 * x * y + 1e-4) * (2.0 * (product - x * y) + 9e-4)
        / ((x * x + y * y + 1e-4) * (squares - x * x - y * y + 9e-4))
}

#[test]
fn images_of_several_tiles_follow_the_formula() -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    for shape @ [height, width, channels] in [[43, 75, 3], [35, 215, 1], [12, 70, 5], [14, 11, 1]] {
        let [x, y] = [(); 2].map(|()| (0..height * width * channels).map(|_| rng.f32()).collect::<Vec<_>>());
        for (padding, margin) in [(Padding::Same, 0), (Padding::Valid, 5)] {
            let pixels =
                (margin..height - margin).flat_map(|row| (margin..width - margin).map(move |column| (row, column)));
            let places = pixels.flat_map(|(row, column)| (0..channels).map(move |channel| [row, column, channel]));
            let want: Vec<_> = places.map(|place| similarity([&x, &y], shape, place) as f32).collect();
            for device in devices() {
                let upload = |values: &[f32]| device.upload(values, [1, height, width, channels]);
                let (image, target) = (upload(&x)?, upload(&y)?);
                let got =
                    Ssim::new(SsimInputs { image: image.view(), target: target.view() }).padding(padding).forward()?;
                approx::assert_abs_diff_eq!(got.map.to_vec()?[..], want[..], epsilon = 1e-5);
                approx::assert_abs_diff_eq!(
                    got.mean.item()?,
                    want.iter().sum::<f32>() / want.len() as f32,
                    epsilon = 1e-5
                );
            }
        }
    }
    Ok(())
}

#[test]
fn slopes_of_another_comparison_are_refused() -> Result<()> {
    for device in devices() {
        let (image, one) = (device.full(Vec3::ONE, [1, 12, 13])?, device.full(1.0, [1])?);
        let compare = |image| Ssim::new(SsimInputs { image, target: image });
        let (outputs, slopes) = compare(image.view()).with_map(false).forward_saving()?;
        assert_eq!(outputs.map.shape(), [1, 0, 0]);
        approx::assert_abs_diff_eq!(outputs.mean.item()?, 1.0, epsilon = 1e-5);

        let mut d_image = image.zeros_like()?;
        let upstream = SsimUpstream::default().mean(one.view());
        let grads = SsimGrads::default().image(Grad::set(&mut d_image));
        let valid = compare(image.view()).padding(Padding::Valid).saved_slopes(&slopes);
        assert_refused(valid.backward(upstream, grads), &["saved_slopes", "Same", "Valid"]);
        let narrower = compare(image.view().slice(2, 1..)?).saved_slopes(&slopes);
        assert_refused(narrower.backward(upstream, SsimGrads::default()), &["saved_slopes", "13", "12"]);
    }
    Ok(())
}
