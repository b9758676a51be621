//! What filling empty texels promises.

use gradiance::sampling::*;
use gradiance::{Device, Result, Vec2};

use crate::support::{assert_refused, devices};

/// Fills a texture whose known texels hold their own column and row, and whose others hold NaN.
fn fill_places(device: &Device, [height, width]: [usize; 2], known: &[u8]) -> Result<Vec<Vec2>> {
    let texel = |index: usize| if known[index] == 0 { Vec2::NAN } else { place(index, width) };
    let texture = device.upload(&(0..known.len()).map(texel).collect::<Vec<_>>(), [height, width])?;
    let known = device.upload(known, [height, width])?;
    FillTexels::new(FillTexelsInputs { texture: texture.view(), known: known.view() }).forward()?.to_vec()
}

fn place(index: usize, width: usize) -> Vec2 {
    Vec2::new((index % width) as f32, (index / width) as f32)
}

#[test]
fn known_texels_stay_and_the_others_come_from_nearby() -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    for (sides @ [height, width], share) in [([37, 50], 0.5), ([64, 64], 0.03), ([45, 83], 0.002), ([1, 300], 0.02)] {
        let known: Vec<u8> = (0..height * width).map(|_| if rng.f32() < share { rng.u8(1..) } else { 0 }).collect();
        let sources: Vec<_> = (0..known.len()).filter(|&index| known[index] > 0).map(|at| place(at, width)).collect();
        for device in devices() {
            for (index, value) in fill_places(device, sides, &known)?.into_iter().enumerate() {
                let distance = |other: Vec2| (other - place(index, width)).abs().max_element();
                let nearest = sources.iter().map(|&source| distance(source)).fold(f32::INFINITY, f32::min);
                // A level whose texels are twice as wide as the gap bridges it, and the blends below add its width.
                let reach = if nearest <= 1.0 { 2.0001 * nearest } else { 6.0 * nearest };
                assert!(value.is_finite() && distance(value) <= reach, "{value} at {index}, {nearest} from a texel");
            }
        }
    }
    Ok(())
}

#[test]
fn one_known_texel_fills_all_and_none_gives_zeros() -> Result<()> {
    let mut known = vec![0; 33 * 70];
    for device in devices() {
        assert!(fill_places(device, [33, 70], &known)?.iter().all(|&value| value == Vec2::ZERO));
        assert_eq!(fill_places(device, [1, 1], &[0])?, [Vec2::ZERO]);
    }
    known[33 * 70 - 1] = 1;
    for device in devices() {
        assert!(
            fill_places(device, [33, 70], &known)?.iter().all(|value| value.abs_diff_eq(Vec2::new(69.0, 32.0), 1e-3))
        );
    }
    Ok(())
}

#[test]
fn a_gap_is_bridged_as_derived_by_hand() -> Result<()> {
    // Level 2 is (0.5, 7). Level 1 is (0.5, 2.125, 5.375, 7), of which the ends are known.
    let want = [0.0, 1.0, 0.5, 2.9375, 4.5625, 7.0, 7.0, 7.0];
    for device in devices() {
        for (sides, axis) in [([1, 8], 0), ([8, 1], 1)] {
            let filled = fill_places(device, sides, &[1, 1, 0, 0, 0, 0, 0, 1])?;
            let got: Vec<_> = filled.iter().map(|value| value[axis]).collect();
            approx::assert_abs_diff_eq!(got[..], want[..], epsilon = 1e-5);
        }
    }
    Ok(())
}

#[test]
fn a_texture_without_its_channel_axis_is_refused() -> Result<()> {
    let cpu = Device::cpu();
    let texture = cpu.zeros::<f32>([4, 4])?;
    let known = cpu.zeros::<u8>([4, 4])?;
    let op = FillTexels::new(FillTexelsInputs { texture: texture.view(), known: known.view() });
    assert_refused(op.forward(), &["fill_texels", "`texture`", "height, width, C"]);
    Ok(())
}
