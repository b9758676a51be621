//! Nearest neighbours against a search of all pairs, and the Gaussians that start from them.

use fastrand::Rng;
use gradiance::splats::*;
use gradiance::{Device, Result, Vec3};

use crate::support::{assert_refused, devices};

fn search_all(points: &[Vec3], own: usize) -> f64 {
    let along = |point: &Vec3, axis: usize| f64::from(point[axis]) - f64::from(points[own][axis]);
    let others = points.iter().enumerate().filter(|&(other, point)| other != own && point.is_finite());
    let mut squares: Vec<_> =
        others.map(|(_, point)| (0..3).map(|axis| along(point, axis).powi(2)).sum::<f64>()).collect();
    if squares.len() > 3 {
        squares.select_nth_unstable_by(3, f64::total_cmp);
        squares.truncate(3);
    }
    squares.iter().sum::<f64>() / squares.len().max(1) as f64
}

fn distances(device: &Device, points: &[Vec3]) -> Result<Vec<f32>> {
    let points = device.upload(points, [points.len()])?;
    NeighborDistance::new(NeighborDistanceInputs { points: points.view() }).forward()?.to_vec()
}

fn cube(rng: &mut Rng) -> Vec3 {
    Vec3::new(rng.f32(), rng.f32(), rng.f32()) - 0.5
}

type Cloud = (&'static str, fn(&mut Rng) -> Vec3);

const CLOUDS: [Cloud; 8] = [
    ("uniform", cube),
    ("plane", |rng| cube(rng) * Vec3::new(1.0, 0.0, 1.0)),
    ("line", |rng| cube(rng) * 1e-6 + rng.f32()),
    ("nested clusters", |rng| cube(rng) * 0.1f32.powi(rng.i32(-6..12))),
    ("far clusters", |rng| cube(rng) * 0.01 + rng.u32(..5) as f32 * 100.0),
    ("lattice with doubles", |rng| (cube(rng) * 6.0).round()),
    ("one place", |_| Vec3::ONE),
    ("not finite", |rng| cube(rng) + Vec3::new(0.0, [0.0, 0.0, f32::NAN, f32::NEG_INFINITY][rng.usize(..4)], 0.0)),
];

fn assert_exact(name: &str, points: &[Vec3], got: &[f32], probes: impl Iterator<Item = usize>) {
    for own in probes {
        let want = search_all(points, own);
        let is_right =
            if points[own].is_finite() { (f64::from(got[own]) - want).abs() <= 1e-6 * want } else { got[own].is_nan() };
        assert!(is_right, "{name}, point {own} of {}: {} for {want}", points.len(), got[own]);
    }
}

#[test]
fn neighbours_are_exact_in_every_kind_of_cloud() -> Result<()> {
    let mut rng = Rng::with_seed(1);
    for (name, point) in CLOUDS {
        for count in [0, 1, 2, 3, 4, 256, 257, 777] {
            let points: Vec<_> = (0..count).map(|_| point(&mut rng)).collect();
            let on_cpu = distances(&devices()[0], &points)?;
            assert_exact(name, &points, &on_cpu, 0..count);
            for device in &devices()[1..] {
                let same_bits = |(a, b): (&f32, &f32)| a == b || a.is_nan() && b.is_nan();
                assert!(distances(device, &points)?.iter().zip(&on_cpu).all(same_bits), "{name} on {device:?}");
            }
        }
    }
    Ok(())
}

#[test]
fn large_clouds_are_exact_too() -> Result<()> {
    let mut rng = Rng::with_seed(2);
    for (name, point) in CLOUDS {
        let points: Vec<_> = (0..70_001).map(|_| point(&mut rng)).collect();
        for device in devices().iter().filter(|device| !device.name().starts_with("emulated")) {
            assert_exact(name, &points, &distances(device, &points)?, (0..points.len()).step_by(7000));
        }
    }
    Ok(())
}

#[test]
fn gaussians_start_as_large_as_the_gaps() -> Result<()> {
    let mut rng = Rng::with_seed(3);
    let points: Vec<_> = (0..50).map(|_| cube(&mut rng)).collect();
    let colors: Vec<_> = (0..50).map(|_| cube(&mut rng) + 0.5).collect();
    let starts = [(FromPoints::new(1), 1.0, 0.1, 16), (FromPoints::for_mcmc(1).degree(1), 0.1, 0.5, 4)];
    for device in devices() {
        for (start, factor, opacity, terms) in starts {
            let gaussians = start.build(device.upload(&points, [50])?.view(), device.upload(&colors, [50])?.view())?;
            assert_eq!(gaussians.means.to_vec()?, points);
            assert_eq!(gaussians.coeffs.shape(), [50, terms, 3]);
            for (own, scales) in gaussians.scales.to_vec()?.into_iter().enumerate() {
                let want = (factor * search_all(&points, own).sqrt()).ln() as f32;
                assert!(scales.abs_diff_eq(Vec3::splat(want), 1e-5), "{scales} for {want}");
            }
            for (coeffs, color) in gaussians.coeffs.to_vec()?.chunks(3 * terms).zip(&colors) {
                assert!((Vec3::from_slice(coeffs) * 0.282_094_8 + 0.5).abs_diff_eq(*color, 1e-6));
                assert!(coeffs[3..].iter().all(|&coeff| coeff == 0.0));
            }
            assert!(
                gaussians.opacities.to_vec()?.iter().all(|logit| (1.0 / (1.0 + (-logit).exp()) - opacity).abs() < 1e-6)
            );
            let quats = gaussians.quats.into_scalars()?.to_vec()?;
            assert!(quats.iter().all(|part| (0.0..1.0).contains(part)));
            approx::assert_abs_diff_eq!(quats.iter().sum::<f32>() / 200.0, 0.5, epsilon = 0.08);
        }
    }
    Ok(())
}

#[test]
fn degenerate_clouds_start_with_finite_scales() -> Result<()> {
    let least = 1e-7f32.ln();
    let cases: [(&[Vec3], &[f32]); 5] = [
        (&[], &[]),
        (&[Vec3::X], &[least]),
        (&[Vec3::X; 5], &[least; 5]),
        (&[Vec3::ZERO, Vec3::NAN, Vec3::X], &[0.0, least, 0.0]),
        (&[Vec3::MAX, Vec3::MIN], &[least; 2]),
    ];
    for device in devices() {
        for (points, want) in cases {
            let points = device.upload(points, [points.len()])?;
            let scales = FromPoints::new(1).build(points.view(), points.zeros_like()?.view())?.scales.to_vec()?;
            let got: Vec<_> = scales.iter().map(|scales| scales.x).collect();
            approx::assert_abs_diff_eq!(got[..], want[..], epsilon = 1e-5);
        }
    }
    Ok(())
}

#[test]
fn a_bad_start_is_refused() -> Result<()> {
    let points = Device::cpu().zeros::<Vec3>([6])?;
    let points = points.view();
    let start = FromPoints::new(1);
    assert_refused(start.opacity(0.0).build(points, points), &["from_points", "`opacity`"]);
    assert_refused(start.scale_factor(f32::NAN).build(points, points), &["`scale_factor`", "NaN"]);
    assert_refused(start.degree(5).build(points, points), &["`degree`", "4"]);
    assert_refused(start.build(points, points.slice(0, 1..)?), &["`colors`", "[5]", "[6]"]);
    assert_refused(start.build(points.reshape([2, 3])?, points), &["`points`", "[N]"]);
    let vast = points.slice(0, ..1)?.broadcast([1 << 30])?;
    assert_refused(start.build(vast, vast), &["limit"]);
    Ok(())
}
